"""The default learner beside PPO, on the tasks in bench/tasks: CPU time to the same return.

Both learners run on one thread, and are scored on the same held-out episodes. Their times include
setting up and that scoring. PPO's learning rate falls over its budget, so a long run is slow to
reach a modest return: PPO trains once for each budget, and its earliest arrival counts.
"""

import argparse
import collections
import csv
import time
from pathlib import Path
from typing import NamedTuple

import flybots
from flybots.learn.training.trainer import Run

TASKS = {
    path.stem: f"{path}:{path.stem.title().replace('_', '')}"
    for path in sorted(Path(__file__).with_name("tasks").glob("*.py"))
}
SPEED_UP = 5


class Score(NamedTuple):
    """One held-out evaluation in a run of PPO."""

    task: str
    seed: int
    budget: int
    steps: int
    cpu_seconds: float
    mean_return: float


def read_scores(path: Path | None) -> list[Score]:
    if path is None or not path.exists():
        return []
    with path.open(newline="") as file:
        kinds = Score.__annotations__.items()
        return [Score(*(kind(row[name]) for name, kind in kinds)) for row in csv.DictReader(file)]


def write_scores(path: Path, scores: list[Score]) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("w", newline="") as file:
        csv.writer(file).writerows([Score._fields, *scores])
    partial.replace(path)


def train_by_ppo(name: str, seed: int, budget: int) -> list[Score]:
    # These drones cooperate, so earlier policies in the other seats would only hinder PPO.
    seats = {"past_seats": 0} if flybots.VecSim(TASKS[name]).drones > 1 else {}
    settings = {"optimizer": "ppo", "timesteps": budget, "overtime": 0, **seats}
    scores: list[Score] = []
    start = time.process_time()

    def note(run: Run) -> None:
        for row in run.history[len(scores) :]:
            seconds = time.process_time() - start
            scores.append(Score(name, seed, budget, row["steps"], seconds, row["mean_return"]))

    flybots.train(TASKS[name], seed=seed, threads=1, on_progress=note, **settings)
    return scores


def compare(name: str, seed: int, ppo: list[Score]) -> str:
    """Prints the task's row, and returns the verdict."""
    best = f"{max(score.mean_return for score in ppo):.1f}"
    flybots.VecSim(TASKS[name])  # as before PPO's runs, so that neither learner pays for imports
    start = time.process_time()
    try:
        result = flybots.train(TASKS[name], seed=seed, threads=1)
    except ValueError as error:
        print(f"| {name} | refused: {error} | | | | | | {best} |", flush=True)
        return "The default learner refuses the task"
    seconds = time.process_time() - start
    arrivals = [score.cpu_seconds for score in ppo if score.mean_return >= result.best_return]
    needed = min(arrivals) if arrivals else max(score.cpu_seconds for score in ppo)
    over = "" if arrivals else "over "
    saved = next(row for row in result.history if row["steps"] == result.best_steps)
    success = f"{saved['pct_success']:.0f}" if "pct_success" in saved else "-"
    print(
        f"| {name} | {result.config.optimizer} | {seconds:.1f} | {result.best_return:.1f} "
        f"| {success} | {over}{needed:.1f} | {over}{needed / seconds:.1f} | {best} |",
        flush=True,
    )
    if needed >= SPEED_UP * seconds:
        return f"PPO needs at least {SPEED_UP} times as long"
    if not arrivals:
        return "PPO never arrives, but its budget is too small to give the ratio"
    return "PPO wins" if needed < seconds else f"PPO needs 1 to {SPEED_UP} times as long"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS), metavar="NAME", help="[all]")
    add("--seed", type=int, default=0)
    add("--budgets", nargs="+", type=float, default=[3e6, 12e6], help="PPO's steps [3e6 12e6]")
    add("--ppo-curves", type=Path, metavar="CSV", help="reuses PPO's runs there, and adds new ones")
    add("--ppo-only", action="store_true", help="only fill that file")
    arguments = parser.parse_args()
    if arguments.ppo_only and not arguments.ppo_curves:
        parser.error("--ppo-only needs --ppo-curves")

    seed, scores = arguments.seed, read_scores(arguments.ppo_curves)
    for name in arguments.tasks:
        for budget in map(int, arguments.budgets):
            if not any(score[:3] == (name, seed, budget) for score in scores):
                scores += train_by_ppo(name, seed, budget)
                if arguments.ppo_curves:
                    write_scores(arguments.ppo_curves, scores)
    if arguments.ppo_only:
        return

    print(
        "| task | default learner | CPU s | return | success, % | PPO to that return, CPU s "
        "| ratio | PPO's best return |\n|---|---|--:|--:|--:|--:|--:|--:|"
    )
    verdicts = collections.defaultdict(list)
    for name in arguments.tasks:
        ppo = [score for score in scores if score[:2] == (name, seed)]
        verdicts[compare(name, seed, ppo)].append(name)
    print()
    for verdict, names in verdicts.items():
        print(f"{verdict} ({len(names)} of {len(arguments.tasks)}): {', '.join(names)}")


if __name__ == "__main__":
    main()
