"""Which policy of a run is saved, and whether it solves the task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from flybots.episodes.summaries import progress

Report = Mapping[str, Any]

Criterion = Literal["time", "return", "progress", "recency", "last"]
"""What decides among the policies that succeed often enough. "last" ignores success too."""

SOLVED_PERCENT = 90.0
SAFELY_SOLVED_PERCENT = 95.0
"""On the held-out episodes, which are few and flatter the policy that they chose."""
RELIABLE_PERCENT = 99.0
SPEED_FOR_RELIABILITY = 1.05
"""A racer that is not that reliable must be this much faster than one that is. Late checkpoints of
the default racer differ by up to 3%; with `laps`, an early one may be 10 to 20% faster."""
HELD_OUT_EPISODES = 256
TIE = 3.5 / HELD_OUT_EPISODES
"""Up to three lucky episodes say nothing about which policy is better."""


def is_solved(report: Report) -> bool | None:
    """None where the task does not say what success is."""
    return report["pct_success"] >= SOLVED_PERCENT if "pct_success" in report else None


def needs_overtime(report: Report) -> bool:
    return bool(report.get("pct_success", 100) < SAFELY_SOLVED_PERCENT)


def is_better(row: Report, best: Report, history: Sequence[Report], criterion: Criterion) -> bool:
    """Both rows are in `history`.

    A tie is measured from the highest figure so far, so that a chain of ties cannot lead downhill.
    """
    if criterion == "last":
        return True
    highest = max(map(_success, history))
    enough = highest - 100 * TIE
    if criterion in ("return", "recency"):  # the user's objective may be worth some failures
        enough = min(enough, SOLVED_PERCENT)
    far_enough = (1 - TIE) * max(progress(one) for one in history if _success(one) >= enough)

    def rank(one: Report) -> tuple[float, ...]:
        success = min(_success(one), enough)
        if criterion == "return":
            return success, one["mean_return"]
        by_progress = min(progress(one), far_enough), one["mean_return"]
        if criterion == "progress" or highest < SOLVED_PERCENT:
            return success, *by_progress
        if criterion == "recency":
            return success, one["steps"]
        time = one.get("race_time") or one["lap_time"] or math.inf
        handicap = 1 if _success(one) >= RELIABLE_PERCENT else SPEED_FOR_RELIABILITY
        return success, -time * handicap, *by_progress

    return rank(row) > rank(best)


def _success(report: Report) -> float:
    return float(report.get("pct_success", 0))
