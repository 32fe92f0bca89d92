"""What each real controller costs, beside the ideal one at the same physics steps. One core."""

from timing import calls_per_second, use_cores

use_cores(1)

from contenders import flybots_step  # noqa: E402

DRONES = 1024
CASES = [
    ("fpv", "betaflight", "rates"),
    ("crazyflie-brushless", "crazyflie-pid", "rates"),
    ("crazyflie-brushless", "crazyflie-pid", "attitude"),
    ("crazyflie-brushless", "crazyflie-mellinger", "attitude"),
    ("crazyflie-lsy", "crazyflie-mellinger", "attitude"),
]


def nanoseconds(vehicle: str, controller: str, mode: str) -> float:
    chosen = {"vehicle": vehicle, "controller": controller, "action_mode": mode}
    step = flybots_step(
        DRONES, "race", obs_noise=False, control_rate=50, physics_steps=10, **chosen
    )
    return 1e9 / DRONES / calls_per_second(step)


def main() -> None:
    print("| vehicle | controller | action mode | ns for a drone's step | with `ideal` | ratio |")
    print("|---|---|---|--:|--:|--:|")
    for vehicle, controller, mode in CASES:
        real, ideal = (nanoseconds(vehicle, name, mode) for name in (controller, "ideal"))
        names = "".join(f"| `{name}` " for name in (vehicle, controller, mode))
        print(f"{names}| {real:.0f} | {ideal:.0f} | {real / ideal:.2f} |")


if __name__ == "__main__":
    main()
