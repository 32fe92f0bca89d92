"""The mean and spread over seeds."""

import dataclasses
import statistics
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from flybots.sweep.grid import Cell, describe
from flybots.sweep.job import Outcome


class Spread(NamedTuple):
    mean: float
    std: float | None
    """The sample standard deviation, which one value does not have."""


@dataclasses.dataclass
class Group:
    """The runs that differ only in their seed."""

    point: dict[str, Any]
    runs: int = 0
    finished: list[Outcome] = dataclasses.field(default_factory=list)

    def values(self, figure: str) -> list[float]:
        """A run may lack one: no lap, no lap time."""
        return [v for outcome in self.finished if (v := outcome.figures.get(figure)) is not None]

    def spread(self, figure: str) -> Spread | None:
        if not (values := self.values(figure)):
            return None
        std = statistics.stdev(values) if len(values) > 1 else None
        return Spread(statistics.fmean(values), std)


def group_by_settings(cells: Iterable[Cell], outcomes: Mapping[str, Outcome]) -> list[Group]:
    groups: dict[str, Group] = {}
    for cell in cells:
        point = {name: value for name, value in cell.point.items() if name != "seed"}
        group = groups.setdefault(describe(point), Group(point))
        group.runs += 1
        if cell.name in outcomes and outcomes[cell.name].error is None:
            group.finished.append(outcomes[cell.name])
    return list(groups.values())


def figure_names(outcomes: Iterable[Outcome]) -> list[str]:
    return list(dict.fromkeys(name for outcome in outcomes for name in outcome.figures))
