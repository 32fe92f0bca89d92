"""Trains on each course in bench/courses with no flag but the course, the drone and the learner."""

import argparse
import contextlib
import csv
import functools
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from flybots.learn.selection import SOLVED_PERCENT, needs_overtime
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

FOLDER = Path(__file__).parent / "courses"
EPISODES = 500


class Solved(Exception):
    pass


def stop_if_solved(run: Run) -> None:
    if not needs_overtime(run.best_row):
        raise Solved


def train(job: tuple[dict[str, str], int], optimizer: str, stops_early: bool) -> dict[str, Any]:
    course, seed = job
    keywords = {"track": FOLDER / f"{course['course']}.toml", "vehicle": course["vehicle"]}
    keywords |= {"optimizer": optimizer, "seed": seed, "threads": 1}
    start = time.process_time()
    run = Run(make_plan("race", None, None, None, keywords))
    with contextlib.suppress(Solved):
        run.finish(stop_if_solved if stops_early else None)
    seconds = time.process_time() - start
    return run.final_evaluation(EPISODES) | {"cpu": seconds}


def span(results: list[dict[str, Any]], key: str, form: str) -> str:
    values = sorted(result[key] or 0 for result in results)
    return " to ".join(dict.fromkeys(format(value, form) for value in (values[0], values[-1])))


def main() -> None:
    with (FOLDER / "index.csv").open() as file:
        courses = {row["course"]: row for row in csv.DictReader(file)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("courses", nargs="*", help="by name [all]")
    parser.add_argument("--optimizer", default="bptt", choices=["bptt", "ppo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on one thread [1]")
    parser.add_argument("--until-solved", action="store_true", help="end each run once it is")
    arguments = parser.parse_args()
    if unknown := set(arguments.courses) - set(courses):
        parser.error(f"there is no course {min(unknown)!r}; choose from {', '.join(courses)}")
    chosen = [courses[name] for name in arguments.courses or courses]

    print("| course | drone | success, % | flying lap, s | gates | CPU time, s |")
    print("|---|---|--:|--:|--:|--:|")
    work = functools.partial(
        train, optimizer=arguments.optimizer, stops_early=arguments.until_solved
    )
    solved = dict.fromkeys(arguments.seeds, 0)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        finished = pool.map(work, [(course, seed) for course in chosen for seed in solved])
        for course in chosen:
            results = [next(finished) for _ in solved]
            for seed, result in zip(solved, results, strict=True):
                solved[seed] += result["pct_success"] >= SOLVED_PERCENT
            forms = {"pct_success": ".1f", "lap_time": ".1f", "mean_gates": ".0f", "cpu": ".0f"}
            cells = " | ".join(span(results, key, form) for key, form in forms.items())
            print(f"| {course['course']} | `{course['vehicle']}` | {cells} |", flush=True)
    print(f"\nSolved, of {len(chosen)}, by seed: {solved}")


if __name__ == "__main__":
    main()
