"""A sweep as it stands in its folder: what is done, what is left, and the tables of it."""

import contextlib
import dataclasses
import time
from collections.abc import Callable

from flybots.sweep import csv_rows
from flybots.sweep.definition import Sweep
from flybots.sweep.grid import Cell, expand
from flybots.sweep.job import Arrivals, Job, Outcome
from flybots.sweep.store import Store
from flybots.sweep.summary import Group, group_by_settings

SECONDS_BETWEEN_TABLES = 2.0
"""Each run is saved as it ends. Rewriting the tables as often would slow a sweep of short runs."""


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
        return group_by_settings(self.cells.values(), self.outcomes)

    def results(self) -> csv_rows.Rows:
        cells = list(self.cells.values())
        return csv_rows.result_rows(list(self.sweep.grid), cells, self.outcomes, self.store)

    def summary(self) -> csv_rows.Rows:
        return csv_rows.summary_rows(list(self.sweep.grid), self.groups())

    def write_tables(self) -> None:
        csv_rows.write_csv(self.store.results, self.results())
        csv_rows.write_csv(self.store.summary, self.summary())
