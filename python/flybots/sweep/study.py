"""A sweep as it stands in its folder: what is done, what is left, and the tables of it."""

import contextlib
import csv
import dataclasses
import io
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from flybots._support.files import write_bytes
from flybots.episodes.intervals import SUFFIX, over_seeds
from flybots.episodes.summaries import headlines
from flybots.sweep.definition import Sweep
from flybots.sweep.grid import Cell, describe, expand, spell
from flybots.sweep.job import Arrivals, Job, Outcome
from flybots.sweep.store import Store

Rows = list[dict[str, Any]]

SECONDS_BETWEEN_TABLES = 2.0
"""Each run is saved as it ends. Rewriting the tables as often would slow a sweep of short runs."""


@dataclasses.dataclass
class Group:
    """The runs that differ only in their seed."""

    point: dict[str, Any]
    runs: int = 0
    finished: list[Outcome] = dataclasses.field(default_factory=list)
    episodes: int = 1
    """In each run's final evaluation."""

    def values(self, figure: str) -> list[float]:
        """A run may lack one: no lap, no lap time."""
        return [v for outcome in self.finished if (v := outcome.figures.get(figure)) is not None]

    def spread(self, figure: str) -> tuple[float, float | None] | None:
        """The mean, and the sample standard deviation, which one value does not have."""
        if not (values := self.values(figure)):
            return None
        return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None

    def interval(self, figure: str) -> list[float] | None:
        """The 95% interval of that mean, which one value does not have either."""
        return over_seeds(figure, self.values(figure), self.episodes)


def headline_figures(groups: Sequence[Group]) -> list[str]:
    return headlines([outcome.figures for group in groups for outcome in group.finished])


class Study:
    """Making one checks every run, and writes nothing."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        cells = {cell.name: cell for cell in expand(sweep)}
        self.store = Store(sweep.output)
        self.cells: dict[str, Cell] = {}
        self.outcomes: dict[str, Outcome] = {}
        renamed = self.store.renamed(cells)
        for cell in cells.values():
            outcome = self.store.finished(cell) if cell.job else Outcome(error=cell.refusal)
            if not outcome and (known := [name for name in cell.aliases if name in renamed]):
                earlier = dataclasses.replace(cell, name=renamed[known[0]])
                outcome = self.store.finished(earlier)
                cell = earlier if outcome else cell
            self.cells[cell.name] = cell
            if outcome:
                self.outcomes[cell.name] = outcome

    @property
    def pending(self) -> dict[str, Job]:
        return {
            name: cell.job
            for name, cell in self.cells.items()
            if cell.job and name not in self.outcomes
        }

    @property
    def failed(self) -> list[str]:
        return [name for name in self.cells if name in self.outcomes and self.outcomes[name].error]

    @property
    def finished(self) -> int:
        return len(self.outcomes) - len(self.failed)

    def collect(self, arrivals: Arrivals, on_outcome: Callable[[Cell, Outcome], None]) -> None:
        """Saves runs as they arrive. However it ends, the tables hold all that did."""
        written_at = -SECONDS_BETWEEN_TABLES
        try:
            with contextlib.closing(arrivals):
                for name, outcome in arrivals:
                    self.outcomes[name] = self.store.save(self.cells[name], outcome)
                    if time.monotonic() - written_at >= SECONDS_BETWEEN_TABLES:
                        self.write_tables()
                        written_at = time.monotonic()
                    on_outcome(self.cells[name], outcome)
        finally:
            self.write_tables()

    def groups(self) -> list[Group]:
        groups: dict[str, Group] = {}
        for name, cell in self.cells.items():
            point = {axis: value for axis, value in cell.point.items() if axis != "seed"}
            empty = Group(point, episodes=self.sweep.eval_episodes)
            group = groups.setdefault(describe(point), empty)
            group.runs += 1
            if name in self.outcomes and self.outcomes[name].error is None:
                group.finished.append(self.outcomes[name])
        return list(groups.values())

    def results(self) -> Rows:
        figures = _figure_names(self.outcomes[name] for name in self.cells if name in self.outcomes)
        rows = []
        for name, cell in self.cells.items():
            outcome = self.outcomes.get(name, Outcome())
            status = "failed" if outcome.error else "finished" if outcome.figures else "pending"
            policy = self.store.policy(cell).relative_to(self.store.folder).as_posix()
            row = {"run": name, **{axis: cell.point.get(axis) for axis in self.sweep.grid}}
            row |= {"status": status, **{key: outcome.figures.get(key) for key in figures}}
            row |= {"policy": policy if status == "finished" else None, "error": outcome.error}
            rows.append(row)
        return rows

    def summary(self) -> Rows:
        groups, rows = self.groups(), []
        figures = _figure_names(outcome for group in groups for outcome in group.finished)
        for group in groups:
            row = {axis: group.point.get(axis) for axis in self.sweep.grid if axis != "seed"}
            row |= {"runs": group.runs, "finished": len(group.finished)}
            for name in figures:
                row[name], row[f"{name}_std"] = group.spread(name) or (None, None)
                row[name + SUFFIX] = group.interval(name)
            rows.append(row)
        return rows

    def write_tables(self) -> None:
        """They hold no times or machine names, so a sweep gives the same bytes wherever it runs."""
        _write_csv(self.store.results, self.results())
        _write_csv(self.store.summary, self.summary())


def _figure_names(outcomes: Iterable[Outcome]) -> list[str]:
    return list(dict.fromkeys(name for outcome in outcomes for name in outcome.figures))


def _write_csv(path: Path, rows: Rows) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(_field, row.values()) for row in rows)])
    write_bytes(path, text.getvalue().encode(errors="backslashreplace"))


def _field(value: Any) -> str:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return "" if value is None else spell(value)
