"""The CPU time of a training command beside another install's, and how many cores it can use."""

import argparse
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from recipes import train

import flybots

LANES = {"avx512": 16, "avx2": 8, "baseline": 4}
CORES = (2, 8, 32)


def shares(flags: str) -> tuple[float, float]:
    """Of the command's time on one thread: in the gradients, and in probes and evaluations."""
    with tempfile.TemporaryDirectory() as folder:
        profiled = [sys.executable, "-m", "cProfile", "-o", "profile", "-m", "flybots", "train"]
        command = [*profiled, *flags.split(), "--threads=1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        profile = pstats.Stats(str(Path(folder, "profile"))).get_stats_profile()
    gradients, flights = (
        sum(one.tottime for name, one in profile.func_profiles.items() if name.endswith(ending))
        for ending in (".policy_gradient>", ".fly>")
    )
    return gradients / profile.total_tt, flights / profile.total_tt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flags", nargs="?", default="race", help="of flybots train [race]")
    parser.add_argument("--against", metavar="PYTHON", help="one that has another release")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for backend in [name for name in flybots.backends.available() if name in LANES][:2]:
        os.environ[flybots.backends.ENVIRONMENT_VARIABLE] = backend
        pythons = [sys.executable, *filter(None, [arguments.against])]
        runs = [
            [train(arguments.flags, seed, python) for python in pythons]
            for seed in range(arguments.seeds)
        ]
        ours, *theirs = (
            statistics.median(run["cpu"] for run in own) for own in zip(*runs, strict=True)
        )
        beside = "".join(f", {ours / one:.2f} of the other's {one:.2f} s" for one in theirs)
        print(f"{backend}: {ours:.2f} CPU s{beside}")
        config = runs[0][0]["config"]
        if config["optimizer"] != "bptt" or config["starts"] > 1:
            continue
        gradients, flights = shares(arguments.flags)
        serial, blocks = 1 - gradients - flights, -(-config["n_envs"] // LANES[backend])
        print(f"  gradients {gradients:.0%}, other flights {flights:.0%}, serial {serial:.0%}")
        for cores in CORES:  # Amdahl's law; a block of drones is not split
            time = serial + gradients / min(cores, blocks) + flights / cores
            print(f"  at most {1 / time:.1f} times as fast on {cores} cores")


if __name__ == "__main__":
    main()
