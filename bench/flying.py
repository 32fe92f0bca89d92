"""Whole flights of `flybots fly`, from the floor to the floor, against firmware in simulation.

It uses the stand-ins of tests/fly. Betaflight's simulator build comes from tests/firmware/build.
"""

import argparse
import collections
import contextlib
import dataclasses
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import flybots
from flybots._flying.mission import Mission
from flybots._flying.rehearsal import standing_drone
from flybots._flying.session import open_link

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fly.faults import CAUSES, OUTAGES, Injector, Model, Trial
from fly.radio import URL, Radio
from fly.relay import Relay

Flight = tuple[dict[str, Any], Any]
"""Its result, and its drone afterwards."""


def summary(flights: list[Flight]) -> str:
    times = [result["finish_time"] for result, _ in flights if result["finish_time"]]
    outcomes = collections.Counter(result["outcome"] for result, _ in flights)
    return (
        f"{len(times)} of {len(flights)} finish, in a median of {np.median(times):.2f} s; "
        f"{sum(bool(drone.crash) for _, drone in flights)} crash; "
        f"{sum(drone.motors_run for _, drone in flights)} end with motors on; {dict(outcomes)}"
    )


def by_command(policy: str, seeds: range, logs: Path | None = None, **drone: Any) -> list[Flight]:
    """The poses of every second flight are one control step late."""
    mission, flights = Mission(policy, {}), []
    for seed in seeds:
        words = [policy, "--arm", "--bounds", *mission.bounds.flat]
        words += ["--log", logs / f"{seed}.csv", "--laps", 3] if logs else []
        with Relay(mission, seed, lag=seed % 2, **drone) as relay:
            _, result, errors = relay.run_command(*words)
            assert result, errors
            for _ in range(25):  # so that a hard touch-down shows
                relay.sample()
            flights.append((result, relay))
    return flights


def betaflight(arguments: argparse.Namespace) -> None:
    """The command, as a process of its own, over msp+tcp and udp."""
    print(summary(by_command(arguments.policy, range(arguments.flights))))


def crazyflie(arguments: argparse.Namespace) -> None:
    """Through cflib, to a stand-in radio."""
    for controller in ("crazyflie-pid", "crazyflie-mellinger"):
        drone = {"vehicle": "crazyflie-brushless", "controller": controller}
        policy = flybots.train("race", recipe="hardware", track="lsy", threads=1, **drone).policy
        mission, flights = Mission(policy, {}), []
        for seed in range(arguments.flights):
            with Radio(standing_drone(mission, seed), seed).installed() as radio:
                result = flybots.fly(policy, URL, radio.sample, arm=True, lockstep=True)
                radio.drone.fall()
                flights.append((vars(result), radio))
        print(f"{controller}: {summary(flights)}", flush=True)


def inject(mission: Mission, injector: Injector, seed: int, on_firmware: bool) -> Trial:
    if not on_firmware:
        return injector.fly(mission, Model(mission, seed))
    with Relay(mission, seed) as relay:
        relay.serve_settings_in_background()
        with contextlib.closing(open_link(relay.url, mission)) as link:
            return injector.fly(mission, relay, link)


def faults(arguments: argparse.Namespace) -> None:
    """Each fault, at moments drawn evenly from the race, or from the whole time in the air."""
    mission, usual = Mission(arguments.policy, {}), flybots.fly(arguments.policy).phases
    print("| fault | stated outcome | lands | motors stopped | after a crash, s |")
    print(f"|---|{'--:|' * 4}")
    for fault in arguments.only or CAUSES:
        anywhere = arguments.anywhere and fault not in ("NaN from the policy", "straying")
        first, last = ("take off", "disarm") if anywhere else ("fly", "finish")
        random, trials = np.random.default_rng(0), []
        for seed in range(arguments.flights):
            moment = random.uniform(0, 0.9 * (usual[last] - usual[first]))
            injector = Injector(fault, moment, arguments.outage, first)
            trials.append(inject(mission, injector, seed, arguments.firmware))
        counts = [
            sum(trial.result.outcome == CAUSES[fault] for trial in trials),
            sum(trial.has_landed for trial in trials),
            sum(not trial.motors_run for trial in trials),
            round(max(0, *(trial.stopped - trial.crashed for trial in trials)), 1),
        ]
        name = fault + f", {arguments.outage:g} s" * (fault in OUTAGES)
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


def loop(arguments: argparse.Namespace) -> None:
    """Flies a drone that is unlike its file, fits three logs, trains again and flies."""
    given = Mission(arguments.policy, {}).pilot.vehicle
    for factor in (1.25, 0.75):
        true = dataclasses.replace(
            given,
            mass=factor * given.mass,
            drag=tuple(factor * drag for drag in given.drag),
            motor_time_constant=factor * given.motor_time_constant,
        )
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            by_command(arguments.policy, range(101, 107, 2), folder, vehicle=true)  # one delay
            fit = flybots.fit.fit_logs(sorted(folder.glob("*.csv")), given, mass=true.mass)
            errors = [
                f"{field} {np.round(100 * (np.divide(*pair) - 1), 1)}%"
                for field in ("thrust_to_weight", "motor_time_constant", "drag")
                for pair in [(getattr(fit.vehicle, field), getattr(true, field))]
            ]
            print(f"mass, drag and lag x {factor}; errors of the fit: {', '.join(errors)}")
            tuned = flybots.train(
                "race",
                resume=arguments.policy,
                vehicle=fit.vehicle,
                residuals=fit.residuals,
                threads=1,
                **FITTED,
            )
            tuned.policy.save(folder / "tuned.npz")
            for label, policy in [("before", arguments.policy), ("after", folder / "tuned.npz")]:
                flown = by_command(str(policy), range(arguments.flights), vehicle=true)
                print(f"  {label}: {summary(flown)}", flush=True)


FITTED = {f"{name}_range": (0.9, 1.1) for name in ("mass", "thrust", "drag", "motor_lag")}
"""The narrower ranges that a measured drone needs."""


def memory(arguments: argparse.Namespace) -> None:
    """Ten minutes of racing at 100 Hz, with a log. It reads the resident size from Linux."""
    policy = flybots.train("race", vehicle="fpv", control_rate=100, threads=1).policy
    sizes, loop_times = {}, np.zeros(100_000)

    def watch(status: Any) -> None:
        loop_times[round(100 * status.time)] = status.loop_time
        if (minute := int(status.time / 60)) not in sizes:
            sizes[minute] = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6

    loop_times += 0  # so that its pages are resident from the start
    with tempfile.TemporaryDirectory() as folder:
        settings = {"laps": 0, "seconds": 600, "obs_noise": False, "log": Path(folder, "log.csv")}
        result = flybots.fly(policy, watch=watch, **settings)
    print(f"{result.outcome}, after {result.gates_passed} gates")
    print("resident MB at each minute:", *(f"{size:.2f}" for size in sizes.values()))
    print(f"the median control step takes {1000 * np.median(loop_times[loop_times > 0]):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (betaflight, crazyflie, faults, loop, memory)}
    add = parser.add_argument
    add("part", choices=parts)
    add("--policy", default="race-fpv", help="a racer for Betaflight")
    add("--flights", type=int, default=20)
    add("--firmware", action="store_true", help="faults: on Betaflight's build, not on our model")
    add("--anywhere", action="store_true", help="faults: from the take-off to the landing")
    add("--outage", type=float, default=0.2, help="faults: how long an outage lasts, s")
    add("--only", nargs="+", choices=CAUSES, metavar="FAULT")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
