"""Which policy of a run is the best, and whether it solves the task."""

from collections.abc import Mapping, Sequence
from typing import Any

from flybots.episodes.summaries import progress

Report = Mapping[str, Any]

SOLVED_PERCENT = 90.0
SAFELY_SOLVED_PERCENT = 95.0
"""On the held-out episodes, which are few and flatter the policy that they chose."""
HELD_OUT_EPISODES = 256
TIE = 3.5 / HELD_OUT_EPISODES
"""Up to three lucky episodes say nothing about which policy is better."""


def is_solved(report: Report) -> bool | None:
    """None where the task does not say what success is."""
    return report["pct_success"] >= SOLVED_PERCENT if "pct_success" in report else None


def needs_overtime(report: Report) -> bool:
    return bool(report.get("pct_success", 100) < SAFELY_SOLVED_PERCENT)


def is_better(row: Report, best: Report, history: Sequence[Report]) -> bool:
    """By success, then progress, then return. Both rows are in `history`.

    A tie is measured from the highest figure so far, so that a chain of ties cannot lead downhill.
    """
    enough_success = max(map(_success, history)) - TIE
    contenders = (other for other in history if _success(other) >= enough_success)
    enough_progress = max(map(progress, contenders)) * (1 - TIE)

    def rank(one: Report) -> tuple[float, float, float]:
        success = min(_success(one), enough_success)
        return success, min(progress(one), enough_progress), one["mean_return"]

    return rank(row) > rank(best)


def _success(report: Report) -> float:
    return float(report.get("pct_success", 0)) / 100
