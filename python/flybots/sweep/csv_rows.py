"""The rows of `results.csv` and `summary.csv`.

They hold no times or machine names, so the same sweep gives the same bytes wherever it runs.
"""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flybots._support.files import write_atomically
from flybots.sweep.grid import Cell, spell
from flybots.sweep.job import Outcome
from flybots.sweep.store import Store
from flybots.sweep.summary import Group, figure_names

Rows = list[dict[str, Any]]

_FORMULA_STARTS = ("=", "+", "-", "@")


def result_rows(
    axes: Sequence[str], cells: Sequence[Cell], outcomes: Mapping[str, Outcome], store: Store
) -> Rows:
    figures = figure_names(outcomes[cell.name] for cell in cells if cell.name in outcomes)
    rows = []
    for cell in cells:
        outcome = outcomes.get(cell.name, Outcome())
        status = "failed" if outcome.error else "finished" if cell.name in outcomes else "pending"
        policy = store.policy(cell).relative_to(store.folder).as_posix()
        rows.append(
            {
                "run": cell.name,
                **{name: cell.point.get(name) for name in axes},
                "status": status,
                **{name: outcome.figures.get(name) for name in figures},
                "policy": policy if status == "finished" else None,
                "error": outcome.error,
            }
        )
    return rows


def summary_rows(axes: Sequence[str], groups: Sequence[Group]) -> Rows:
    figures = figure_names(outcome for group in groups for outcome in group.finished)
    rows = []
    for group in groups:
        row = {name: group.point.get(name) for name in axes if name != "seed"}
        row |= {"runs": group.runs, "finished": len(group.finished)}
        for name in figures:
            row[name], row[f"{name}_std"] = group.spread(name) or (None, None)
        rows.append(row)
    return rows


def write_csv(path: Path, rows: Rows) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0])
    writer.writerows(map(_field, row.values()) for row in rows)
    with write_atomically(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def _field(value: Any) -> str:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"  # a spreadsheet would run it
    return "" if value is None else spell(value)
