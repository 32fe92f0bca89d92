"""Our Betaflight against the real one, and racers from the recipe `hardware` under the real one.

It needs tests/firmware/build. The script trains a racer for each course and seed.
"""

import argparse
import dataclasses
import itertools
import sys
import time
from pathlib import Path

import numpy as np

import flybots

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from firmware import responses  # noqa: E402
from firmware.races import Conditions, predicted_lap, race  # noqa: E402

COURSES = {"train": "train", "uzh": "uzh", "boatyard": TESTS / "firmware/boatyard.toml"}
OFF = (0.8, 1.2)
CORNERS = [
    Conditions(*((factor, factor) for factor in corner), delay=(0.04, 0.04))
    for corner in itertools.product(OFF, repeat=4)
]
TRIALS = {  # the conditions, and the races in each
    "nominal": ([Conditions()], 40),
    "up to 20% off": ([Conditions(OFF, OFF, OFF, OFF)], 40),
    "0 to 40 ms": ([Conditions(delay=(0, 0.04))], 40),
    "every extreme": (CORNERS, 2),
}


def compare_responses() -> None:
    quad = dataclasses.replace(flybots.Vehicle.load("quad"), rotor_inertia=3e-5)
    names, commands = zip(*responses.manoeuvres().items(), strict=True)
    columns = [
        responses.relative_error(
            responses.under_model(vehicle, np.array(commands)),
            responses.under_firmware(vehicle, np.array(commands)),
        )
        for vehicle in (flybots.Vehicle.load("fpv"), quad)
    ]
    print("| manoeuvre | `fpv` | `quad` |\n|---|--:|--:|")
    for name, *errors in zip(names, *columns, strict=True):
        print(f"| {name} | {' | '.join(f'{error:.1%}' for error in errors)} |")


def race_on(course: str, seed: int) -> None:
    started = time.process_time()
    policy = flybots.train(
        "race", recipe="hardware", vehicle="fpv", track=COURSES[course], seed=seed, threads=1
    ).policy
    seconds = time.process_time() - started
    cells, laps = [], {}
    for name, (conditions, races) in TRIALS.items():
        flown = [race(policy, one, races, 1000 * seed + n) for n, one in enumerate(conditions)]
        cells.append(f"{sum(one.endings['finished'] for one in flown)} of {races * len(flown)}")
        laps[name] = np.median(np.concatenate([one.lap_times for one in flown]))
    as_trained = flybots.evaluate("race", policy, threads=1)["lap_time"]
    times = laps["nominal"], predicted_lap(policy, Conditions()), as_trained
    cells += [f"{lap:.2f}" for lap in times]
    print(f"| `{course}` | {seed} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--courses", nargs="+", choices=COURSES, default=COURSES)
    arguments = parser.parse_args()
    compare_responses()
    columns = [*TRIALS, "lap, s", "predicted, s", "as trained, s", "training, CPU s"]
    print(f"\n| course | seed | {' | '.join(columns)} |\n|---|--:|{'--:|' * len(columns)}")
    for course, seed in itertools.product(arguments.courses, arguments.seeds):
        race_on(course, seed)


if __name__ == "__main__":
    main()
