"""What a vehicle's optional fields cost: python bench/vehicle_fields.py [--against PYTHON]

Nanoseconds for one drone's step on one thread, with all of them off and all of them on. `--against`
names the interpreter of another installation, such as one from before the fields, for all off.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import time

import numpy as np

import flybots

DRONES, STEPS, BURSTS, ROUNDS = 1024, 16, 60, 3
CASES = [("hover", "wrench"), ("race", "rates"), ("free", "rates"), ("free", "rotors")]
FIELDS = {
    "rotor_drag": (5e-5, 8e-5),
    "translational_lift": 2e-3,
    "quadratic_drag": (0.008, 0.009, 0.02),
    "rotor_inertia": 6e-6,
    "motor_time_constant_down": 0.05,
    "rotor_radius": 0.0648,
    "battery": {"cells": 6, "capacity_ah": 1.3},
}


def nanoseconds(task: str, mode: str, is_on: bool) -> float:
    """The best of many short bursts, which a busy machine disturbs least."""
    vehicle = dataclasses.replace(flybots.Vehicle.load("racer"), **FIELDS if is_on else {})
    options = {"ground_effect": True} if is_on else {}
    sim = flybots.VecSim(task, DRONES, threads=1, vehicle=vehicle, action_mode=mode, **options)
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (STEPS, DRONES, 4))
    actions = (sim.hover_action + noise).astype(np.float32)
    best = np.inf
    for _ in range(BURSTS):
        start = time.perf_counter_ns()
        for action in actions:
            sim.step(action)
        best = min(best, time.perf_counter_ns() - start)
    return best / (STEPS * DRONES)


def measure(python: str, fields: str) -> list[float]:
    return json.loads(subprocess.check_output([python, __file__, "--only", fields]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--only", choices=["off", "on"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only:
        print(json.dumps([nanoseconds(*case, arguments.only == "on") for case in CASES]))
        return
    runs = [(sys.executable, "off"), (sys.executable, "on")]
    runs += [(arguments.against, "off")] if arguments.against else []
    times = np.min([[measure(*run) for run in runs] for _ in range(ROUNDS)], axis=0)
    print(f"{flybots.backends.choose(None)}, {DRONES} drones")
    for (task, mode), (off, on, *other) in zip(CASES, times.T, strict=True):
        line = f"{task:6}{mode:7} off {off:5.1f}   on {on:5.1f}   on / off {on / off:.2f}"
        print(line + "".join(f"   other {ns:5.1f}   off / other {off / ns:.2f}" for ns in other))


if __name__ == "__main__":
    main()
