"""What a step of `race` costs on a course at the limits, as a ratio to one on `train`."""

import math

import numpy as np
from timing import ROUND, calls_per_second

import flybots

DRONES = 1024
JITTER = {"gate_jitter": (0.1, 0.1, 0.1), "obstacle_jitter": (0.1, 0.1, 0.1), "sensor_range": 2.0}


def crowded_track() -> flybots.Track:
    """64 gates round a ring of 50 m, with 256 obstacles on both sides of the way."""

    def on_ring(turns: float, radius: float) -> tuple[float, float, float]:
        return radius * math.cos(math.tau * turns), radius * math.sin(math.tau * turns), 1.5

    gates = [flybots.Gate(on_ring(n / 64, 50), 360 * n / 64) for n in range(64)]
    shapes = [
        {"shape": "cylinder", "radius": 0.2, "height": 3},
        {"shape": "box", "size": (0.5, 1, 3)},
        {"shape": "sphere", "radius": 0.5},
    ]
    obstacles = [
        flybots.Obstacle(position=on_ring(n / 256, 50 + 2 * (-1) ** n), **shapes[n % 3])
        for n in range(256)
    ]
    return flybots.Track(on_ring(-0.01, 50), gates, obstacles=obstacles)


def nanoseconds(**options: object) -> float:
    sim = flybots.VecSim("race", DRONES, threads=1, obs_noise=False, **options)
    actions = np.random.default_rng(0).uniform(-1, 1, (ROUND, DRONES, 4)).astype(np.float32)
    return 1e9 / DRONES / calls_per_second(lambda count: sim.step(actions[count % ROUND]))


def main() -> None:
    track = crowded_track()
    cases = {
        "`train`": {},
        "`lsy`": {"track": "lsy", "vehicle": "crazyflie-brushless"},
        "64 gates and 256 obstacles": {"track": track},
        "the same, with jitter and a sensor range": {"track": track, **JITTER},
        "the same, observing the obstacles": {"track": track, **JITTER, "observe_obstacles": True},
    }
    print("| course | ns a drone and step | x `train` |\n|---|--:|--:|")
    costs = {name: nanoseconds(**options) for name, options in cases.items()}
    for name, cost in costs.items():
        print(f"| {name} | {cost:.0f} | {cost / costs['`train`']:.1f} |")


if __name__ == "__main__":
    main()
