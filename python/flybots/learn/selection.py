"""Which policy of a run is saved, and whether it solves the task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from flybots.episodes.summaries import progress
from flybots.learn.settings import TrainConfig

Report = Mapping[str, Any]

Criterion = Literal["time", "return", "progress", "recency", "last"]
"""What decides among the policies that succeed often enough. "last" ignores success too."""

SOLVED_PERCENT = 90.0
SAFELY_SOLVED_PERCENT = 95.0
"""On the held-out episodes, which are few and flatter the policy that they chose."""
TIME_TIE = 1.05
"""Racers within this factor of the quickest are as quick, and the latest of them is kept. Among
the checkpoints of one run, a slightly quicker one is as a rule less reliable too."""
HELD_OUT_EPISODES = 256
TIE = 3.5 / HELD_OUT_EPISODES
"""Up to three lucky episodes say nothing about which policy is better."""


def solved_percent(target: float = 100) -> float:
    return min(SOLVED_PERCENT, target - 5)


def is_solved(report: Report, target: float = 100) -> bool | None:
    """None where the task does not say what success is."""
    return report["pct_success"] >= solved_percent(target) if "pct_success" in report else None


def _has_target(report: Report, config: TrainConfig) -> bool:
    return config.optimizer == "bptt" and "lap_time" in report


def needs_overtime(report: Report, config: TrainConfig) -> bool:
    enough = config.target_success - 2 if _has_target(report, config) else SAFELY_SOLVED_PERCENT
    return bool(report.get("pct_success", 100) < enough)


def tolerated_percent(report: Report, config: TrainConfig) -> float:
    """A user's own objective may be worth some failures, but not more than a target allows."""
    return config.target_success - 2 if _has_target(report, config) else SOLVED_PERCENT


def is_better(
    row: Report,
    best: Report,
    history: Sequence[Report],
    criterion: Criterion,
    target: float = 100,
    tolerated: float = SOLVED_PERCENT,
) -> bool:
    """Both rows are in `history`.

    A tie is measured from the highest figure so far, so that a chain of ties cannot lead downhill.
    """
    if criterion == "last":
        return True
    highest = max(map(_success, history))
    enough = min(highest - 100 * TIE, target)
    if criterion in ("return", "recency"):
        enough = min(enough, tolerated)
    far_enough = (1 - TIE) * max(progress(one) for one in history if _success(one) >= enough)
    quickest = min(_time(one) for one in history if _success(one) >= enough)

    def rank(one: Report) -> tuple[float, ...]:
        success = min(_success(one), enough)
        if criterion == "return":
            return success, one["mean_return"]
        by_progress = min(progress(one), far_enough), one["mean_return"]
        if criterion == "progress" or highest < solved_percent(target):
            return success, *by_progress
        if criterion == "recency":
            return success, one["steps"]
        if math.isinf(quickest):
            return success, *by_progress
        return success, -max(_time(one), TIME_TIE * quickest), one["steps"]

    return rank(row) > rank(best)


def best_of(rows: Sequence[Report], criterion: Criterion) -> int:
    """Of several runs. Among those that succeed often enough, it takes the quickest, or else the
    one with the highest return."""
    highest = max(map(_success, rows))
    # The rest of a run cures a racer's crashes, and not a slow line.
    enough = highest / 2 if criterion == "time" else highest - 100 * TIE
    ranks = [
        (min(_success(row), enough), -_time(row) if criterion == "time" else 0, row["mean_return"])
        for row in rows
    ]
    return ranks.index(max(ranks))


def _time(report: Report) -> float:
    return float(report.get("race_time") or report.get("lap_time") or math.inf)


def _success(report: Report) -> float:
    return float(report.get("pct_success", 0))
