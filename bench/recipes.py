"""What each task's recipe reaches over several seeds, and how long its command takes."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

SURVIVAL = ("pct_time_limit", "{:.1f}", "% last")
RETURN = ("mean_return", "{:.0f}", " return")
RUNS = {
    "hover": (5, RETURN, SURVIVAL),
    "hover --fixed-task-seeds": (5, RETURN, SURVIVAL),
    "hover --episodes 2": (5, RETURN, SURVIVAL),
    "hover --episodes 2 --fixed-task-seeds": (5, RETURN, SURVIVAL),
    "hover --iterations 60 --directions 8 --episodes 8": (5, RETURN, SURVIVAL),
    "hover --optimizer cem --population 40": (3, RETURN, SURVIVAL),
    "waypoint": (3, ("pct_goal_reached", "{:.1f}", "% reach the goal")),
    "landing": (3, ("pct_landed", "{:.1f}", "% land")),
    "trajectory": (3, SURVIVAL, ("tracking_error", "{:.3f}", " m RMS")),
    "race": (5, SURVIVAL, ("mean_gates", "{:.1f}", " gates"), ("lap_time", "{:.2f}", " s a lap")),
    "race --no-bfloat16": (3, SURVIVAL, ("lap_time", "{:.2f}", " s a lap")),
    "race --no-soap --lr 2e-3": (3, SURVIVAL, ("lap_time", "{:.2f}", " s a lap")),
}


def train(flags: str, seed: int) -> dict[str, Any]:
    command = [sys.executable, "-m", "flybots", "train", *flags.split(), f"--seed={seed}", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
        return json.loads(output) | {"wall": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(RUNS), help="as they stand in the table")
    print("| `flybots train` | seeds | range over the seeds | wall time |\n|---|--:|---|--:|")
    for flags in parser.parse_args().runs:
        seeds, *figures = RUNS[flags]
        results = [train(flags, seed) for seed in range(seeds)]
        cells = []
        for key, form, unit in figures:
            values = sorted(result[key] or 0 for result in results)
            cells.append(f"{form.format(values[0])} to {form.format(values[-1])}{unit}")
        wall = statistics.median(result["wall"] for result in results)
        print(f"| `{flags}` | {seeds} | {'; '.join(cells)} | {wall:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
