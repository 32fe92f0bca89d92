"""Trains a racer on each course in bench/courses, and compares its lap with the optimal lap."""

import argparse
import contextlib
import csv
import functools
import math
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from flybots.learn.selection import SOLVED_PERCENT, needs_overtime
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

FOLDER = Path(__file__).parent / "courses"
EPISODES = 1000
FORMS = {"success": ".1f", "lap": ".2f", "optimum": ".2f", "ratio": ".2f", "cpu": ".1f"}


class Solved(Exception):
    pass


def stop_if_solved(run: Run) -> None:
    if not needs_overtime(run.best_row, run.config):
        raise Solved


def train(
    job: tuple[dict[str, str], int], folder: Path, arguments: argparse.Namespace
) -> dict[str, Any]:
    course, seed = job
    keywords = {"track": folder / f"{course['course']}.toml", "vehicle": course["vehicle"]}
    keywords |= {"optimizer": arguments.optimizer, "seed": seed, "threads": 1}
    if arguments.target_success is not None:
        keywords["target_success"] = arguments.target_success
    start = time.process_time()
    run = Run(make_plan("race", None, arguments.recipe, None, keywords))
    with contextlib.suppress(Solved):
        run.finish(stop_if_solved if arguments.until_solved else None)
    seconds = time.process_time() - start
    report = run.final_evaluation(EPISODES)
    lap, optimum = report["lap_time"] or math.inf, float(course["optimum"])
    figures = {"seed": seed, "success": report["pct_success"], "lap": lap, "cpu": seconds}
    return course | figures | {"optimum": optimum, "ratio": lap / optimum}


def span(results: list[dict[str, Any]], key: str) -> str:
    values = sorted(result[key] for result in results)
    return " to ".join(
        dict.fromkeys(format(value, FORMS[key]) for value in (values[0], values[-1]))
    )


def write_csv(path: Path, results: list[dict[str, Any]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["course", "vehicle", "seed", *FORMS], lineterminator="\n")
        writer.writeheader()
        writer.writerows(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("courses", nargs="*", help="by name [all]")
    add("--held-out", action="store_true", help="use the courses that no recipe was tuned on")
    add("--optimizer", default="bptt", choices=["bptt", "ppo"])
    add("--recipe", help="as for flybots train")
    add("--target-success", type=float, metavar="PERCENT", help="as for flybots train")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--jobs", type=int, default=1, help="runs at once, each on one thread [1]")
    add("--until-solved", action="store_true", help="end each run once it is")
    add("--csv", type=Path, metavar="FILE", help="write a row for each run")
    arguments = parser.parse_args()
    folder = FOLDER / "held-out" if arguments.held_out else FOLDER
    with (folder / "index.csv").open() as file:
        courses = {row["course"]: row for row in csv.DictReader(file)}
    if unknown := set(arguments.courses) - set(courses):
        parser.error(f"there is no course {min(unknown)!r}; choose from {', '.join(courses)}")
    chosen, seeds = [courses[name] for name in arguments.courses or courses], arguments.seeds

    print("| course | drone | success, % | lap, s | optimum, s | lap / optimum | CPU time, s |")
    print("|---|---|--:|--:|--:|--:|--:|")
    work, runs = functools.partial(train, folder=folder, arguments=arguments), []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        finished = pool.map(work, [(course, seed) for course in chosen for seed in seeds])
        for course in chosen:
            results = [next(finished) for _ in seeds]
            cells = " | ".join(span(results, key) for key in FORMS)
            print(f"| {course['course']} | `{course['vehicle']}` | {cells} |", flush=True)
            runs += results
            if arguments.csv:  # after each course, so that an interrupted run keeps its rows
                write_csv(arguments.csv, runs)

    solved = {
        seed: sum(run["success"] >= SOLVED_PERCENT for run in runs if run["seed"] == seed)
        for seed in seeds
    }
    print(f"\nSolved, of {len(chosen)}, by seed: {solved}")
    print(f"Median lap / optimum: {statistics.median(run['ratio'] for run in runs):.3f}")
    print(f"Mean CPU time: {statistics.mean(run['cpu'] for run in runs):.1f} s")


if __name__ == "__main__":
    main()
