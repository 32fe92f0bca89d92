"""What each task's recipe reaches over several seeds, and how long its command takes."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

SURVIVAL = ("pct_time_limit", "{:.1f}", "% survive")
RETURN = ("mean_return", "{:.0f}", " return")
REACHED = ("pct_goal_reached", "{:.1f}", "% reach the goal")
LANDED = ("pct_landed", "{:.1f}", "% land")
ERROR = ("tracking_error", "{:.3f}", " m RMS")
LAP = ("lap_time", "{:.2f}", " s a lap")
IN_VIEW = ("pct_gate_in_view", "{:.0f}", "% in view")
FINISHED = ("pct_finished", "{:.1f}", "% finish")
RACE_TIME = ("race_time", "{:.2f}", " s")

LSY = "race --track lsy --vehicle crazyflie-brushless --laps 1"
HIDDEN_GATES = (
    "--gate-jitter 0.15 0.15 0.1 --gate-yaw-jitter-deg 11.5 --obstacle-jitter 0.15 0.15 0.05 "
    "--sensor-range 0.7 --mass-range 0.885 1.115 --action-delay-range 0.02 0.04"
)


class Row(NamedTuple):
    seeds: int
    figures: tuple[tuple[str, str, str], ...]
    """Of each: the key in the closing table, its format and its unit."""


RUNS = {
    "hover": Row(5, (RETURN, SURVIVAL)),
    "hover --fixed-task-seeds": Row(5, (RETURN, SURVIVAL)),
    "hover --episodes 2": Row(5, (RETURN, SURVIVAL)),
    "hover --episodes 2 --fixed-task-seeds": Row(5, (RETURN, SURVIVAL)),
    "hover --iterations 60 --directions 8 --episodes 8": Row(5, (RETURN, SURVIVAL)),
    "hover --optimizer cem --population 40": Row(3, (RETURN, SURVIVAL)),
    "hover --optimizer bptt": Row(10, (RETURN, SURVIVAL)),
    "waypoint": Row(3, (REACHED,)),
    "waypoint --optimizer bptt": Row(10, (REACHED,)),
    "landing": Row(3, (LANDED,)),
    "landing --optimizer bptt": Row(10, (LANDED,)),
    "trajectory": Row(10, (SURVIVAL, ERROR)),
    "trajectory --optimizer ppo": Row(3, (SURVIVAL, ERROR)),
    "race": Row(10, (SURVIVAL, LAP, IN_VIEW)),
    "race --recipe fast": Row(10, (SURVIVAL, LAP, IN_VIEW)),
    "race --starts 8": Row(10, (SURVIVAL, LAP, IN_VIEW)),
    "race --recipe pixels": Row(3, (SURVIVAL, LAP)),
    "race --recipe detections": Row(3, (SURVIVAL, LAP)),
    "race --optimizer ppo": Row(5, (SURVIVAL, LAP, IN_VIEW)),
    "race --action-delay 0.021 --randomize 0.1": Row(3, (SURVIVAL, LAP)),
    LSY: Row(3, (FINISHED, RACE_TIME)),
    f"{LSY} {HIDDEN_GATES}": Row(3, (FINISHED, RACE_TIME)),
    "race --recipe lsy --target-success 97": Row(3, (FINISHED, RACE_TIME)),
    "race --recipe lsy --target-success 92 --track lsy-5": Row(3, (FINISHED, RACE_TIME)),
    "race --optimizer ppo --no-bfloat16": Row(3, (SURVIVAL, LAP)),
    "race --optimizer ppo --no-soap --lr 2e-3": Row(3, (SURVIVAL, LAP)),
}
GRADIENTS = ["race --recipe fast", "race", "trajectory", "hover --optimizer bptt"]
LONGER = 4


def train(flags: str, seed: int, python: str = sys.executable) -> dict[str, Any]:
    """The command's result, with the seconds of the whole command: `wall` and `cpu`."""
    command = [python, "-m", "flybots", "train", *flags.split(), f"--seed={seed}", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        start, before = time.perf_counter(), os.times()
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
        wall, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return json.loads(output) | {"wall": wall, "cpu": cpu}


def median(results: list[dict[str, Any]], key: str) -> float:
    return statistics.median(result[key] for result in results)


def as_range(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(map(form.format, (min(values), max(values)))))


def measure(flags: str, row: Row, most_seeds: int) -> tuple[list[dict[str, Any]], str]:
    """The results, and the start of their line in the table."""
    results = [train(flags, seed) for seed in range(min(row.seeds, most_seeds))]
    ranges = [
        as_range([result[key] or 0 for result in results], form) + unit
        for key, form, unit in row.figures
    ]
    times = f"{median(results, 'wall'):.1f} s | {median(results, 'cpu'):.1f} s"
    return results, f"| `{flags}` | {len(results)} | {'; '.join(ranges)} | {times} |"


def learning_seconds(task: str, seed: int) -> float:
    """CPU time in bptt's updates alone, on one thread."""
    from flybots.learn.algorithms.learner import one_blas_thread
    from flybots.learn.training.plan import make_plan

    keywords = {"optimizer": "bptt", "seed": seed, "threads": 1}
    learner = make_plan(task, None, None, None, keywords).make_learner()
    with one_blas_thread():
        start = time.thread_time()
        while learner.iteration < learner.iterations:
            learner.improve()
            learner.iteration += 1
        return time.thread_time() - start


def print_beside_ppo(runs: list[str], most_seeds: int, ppo_seeds: int) -> None:
    """Each run's slowest seed against PPO's median on its task, and races at a longer budget."""
    print("| `flybots train` | seeds | range over the seeds | wall time | CPU time | x PPO's |")
    print("|---|--:|---|--:|--:|--:|")
    by_ppo: dict[str, float] = {}

    def show(flags: str, row: Row) -> list[dict[str, Any]]:
        results, line = measure(flags, row, most_seeds)
        usual = by_ppo.setdefault(flags.split()[0], median(results, "cpu"))
        print(f"{line} {max(result['cpu'] for result in results) / usual:.3f} |", flush=True)
        return results

    for flags in runs:
        task, row = flags.split()[0], RUNS[flags]
        if task not in by_ppo:
            show(f"{task} --optimizer ppo", row._replace(seeds=ppo_seeds))
        budget = show(flags, row)[0]["config"]["timesteps"]
        if LAP in row.figures:
            show(f"{flags} --timesteps {LONGER * budget}", row._replace(seeds=3))
    slowest = max(learning_seconds("hover", seed) for seed in range(most_seeds))
    print(f"\nOn hover, bptt's updates take at most {slowest:.2f} CPU s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="as they stand in the table [all]")
    parser.add_argument("--seeds", type=int, default=10, help="at most this many of each [10]")
    parser.add_argument("--beside-ppo", action="store_true", help="compare bptt's CPU time")
    parser.add_argument("--ppo-seeds", type=int, default=1, help="for that comparison [1]")
    arguments = parser.parse_args()
    if unknown := [flags for flags in arguments.runs if flags not in RUNS]:
        parser.error(f"there is no run {unknown[0]!r}; choose from {list(RUNS)}")
    if arguments.beside_ppo:
        print_beside_ppo(arguments.runs or GRADIENTS, arguments.seeds, arguments.ppo_seeds)
        return
    print("| `flybots train` | seeds | range over the seeds | wall time | CPU time |")
    print("|---|--:|---|--:|--:|")
    for flags in arguments.runs or RUNS:
        print(measure(flags, RUNS[flags], arguments.seeds)[1], flush=True)


if __name__ == "__main__":
    main()
