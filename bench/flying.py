"""Whole flights of `flybots fly`, from the floor to the floor, against firmware in simulation.

It uses the stand-ins of tests/fly. Betaflight's simulator build comes from tests/firmware/build.
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import sys
import tempfile
from pathlib import Path

import numpy as np

import flybots
from flybots._flying.mission import Mission
from flybots._flying.rehearsal import standing_drone
from flybots._flying.session import _open_link

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fly.faults import CAUSES, OUTAGES, Injector, Model  # noqa: E402
from fly.radio import URL, Radio  # noqa: E402
from fly.relay import Relay  # noqa: E402

FIELD = (-6, -6, 0, 14.5, 14.5, 8)  # the bounds of the track `train`, in simulation


def summary(flights: list[tuple[dict, bool]]) -> str:
    """Of each flight's result, and whether the drone ended whole and with its motors off."""
    times = [result["finish_time"] for result, _ in flights if result["finish_time"]]
    whole = sum(result["outcome"] == "landed" and is_safe for result, is_safe in flights)
    outcomes = collections.Counter(result["outcome"] for result, _ in flights)
    return (
        f"{len(times)} of {len(flights)} finish, in a median of {np.median(times):.2f} s; "
        f"{whole} also land and disarm; {dict(outcomes)}"
    )


def betaflight(arguments: argparse.Namespace) -> None:
    """The command, as a process of its own, over msp+tcp and udp."""
    mission, flights = Mission(arguments.policy, {}), []
    for seed in range(arguments.flights):
        with Relay(mission, seed) as relay:
            _, result, errors = relay.run_command(arguments.policy, "--arm", "--bounds", *FIELD)
            assert result, errors
            flights.append((result, not (relay.crash or relay.motors_run)))
    print(summary(flights))


def crazyflie(arguments: argparse.Namespace) -> None:
    """Through cflib, to a stand-in radio. Give a policy for a Crazyflie's controller."""
    mission, flights = Mission(arguments.policy, {}), []
    for seed in range(arguments.flights):
        with Radio(standing_drone(mission, seed), seed).installed() as radio:
            result = flybots.fly(arguments.policy, URL, radio.sample, arm=True, lockstep=True)
            flights.append((vars(result), not (radio.drone.crash or radio.motors_run)))
    print(summary(flights))


def faults(arguments: argparse.Namespace) -> None:
    """Each fault, at random moments of the race, with outages of 0.2 s."""
    mission = Mission(arguments.policy, {})
    race_time = flybots.fly(arguments.policy).finish_time
    print("| fault | stated outcome | lands | motors stopped |\n|---|--:|--:|--:|")
    for fault in arguments.only or CAUSES:
        random, trials = np.random.default_rng(arguments.seed), []
        for seed in range(arguments.seed, arguments.seed + arguments.flights):
            injector = Injector(fault, random.uniform(0, 0.9 * race_time), arguments.outage)
            with contextlib.ExitStack() as stack:
                drone, link = Model(mission, seed), None
                if arguments.firmware:
                    drone = stack.enter_context(Relay(mission, seed))
                    drone.serve_settings_in_background()
                    link = stack.enter_context(contextlib.closing(_open_link(drone.url, mission)))
                trials.append(trial := injector.fly(mission, drone, link))
            if arguments.verbose and not (
                trial.has_landed and trial.result.outcome == CAUSES[fault]
            ):
                print(
                    seed,
                    f"{trial.began:.2f} {drone.crash} {trial.stopped:.2f}",
                    trial.result.details,
                    {k: round(v, 2) for k, v in trial.result.phases.items() if v > 2},
                )
        counts = [
            sum(trial.result.outcome == CAUSES[fault] for trial in trials),
            sum(trial.has_landed for trial in trials),
            sum(not trial.motors_run for trial in trials),
        ]
        name = fault + f", {arguments.outage:g} s" * (fault in OUTAGES)
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (betaflight, crazyflie, faults)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--policy", default="race-fpv")
    parser.add_argument("--flights", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--firmware", action="store_true", help="faults: on Betaflight's own build")
    parser.add_argument("--outage", type=float, default=0.2, help="faults: in s")
    parser.add_argument("--only", nargs="+", choices=CAUSES, metavar="FAULT")
    parser.add_argument("--verbose", action="store_true", help="faults: describe each failure")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
