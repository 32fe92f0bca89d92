"""The figure of an evaluation over the values of an option."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from flybots._support.files import StrPath
from flybots.episodes.intervals import SUFFIX, return_interval
from flybots.episodes.summaries import HEADLINES, headlines
from flybots.episodes.variation import describe, spell_varied
from flybots.render import style
from flybots.render.arguments import check_output
from flybots.render.figures import figure_file
from flybots.sim.options import Option, built_in_tasks

Row = Mapping[str, Any]

_MARKERS = "osD^v"
_UNIT = re.compile(r", (degrees|pixels|Hz|(?:rad|m|s)(?:/[^ ,;]+)?)(?:[,;]|$)")
"""As an option's help text gives it."""
_MOST_LABELS = 24
_LEGEND_WIDTH = 100  # characters


class _Axis(NamedTuple):
    label: str
    places: np.ndarray
    """Of each row."""
    names: list[str]
    """Of the places 0, 1, ..., if the values are not on a scale."""


def plot_variation(rows: Sequence[Row], path: StrPath, title: str | None = None) -> Path:
    """Draws the result of `evaluate(..., vary=...)` to a `.png`, `.pdf` or `.svg`.

    The first varied option is on the x axis, with a line for each combination of the others.
    """
    target = check_output(path)
    option, *others = _varied(rows)
    axis = _axis(option, [row[option.name] for row in rows])
    settings = [{one.name: row[one.name] for one in others} for row in rows]
    lines = _distinct(settings)
    labels = [style.one_line(describe(line))[:_LEGEND_WIDTH] for line in lines[:_MOST_LABELS]]
    columns = max(_LEGEND_WIDTH // (max(map(len, labels)) + 8), 1)
    legend_inches = 0.2 * math.ceil(len(labels) / columns) if others else 0
    keys = headlines(rows)

    with figure_file(target, title, (max(3.7 * len(keys), 7.4), 3.3 + legend_inches)) as figure:
        for key, axes in zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True):
            _lay_out(axes, key, axis, has_bars=_interval(rows[0], key) is not None)
            for number, line in enumerate(lines):
                own = [n for n in np.argsort(axis.places) if settings[n] == line]
                shift = 0.5 * ((number + 0.5) / len(lines) - 0.5) if axis.names else 0
                look = {
                    "color": style.SERIES[number % len(style.SERIES)],
                    "marker": _MARKERS[number % len(_MARKERS)],
                    "linestyle": "none" if axis.names else "-",
                }
                _draw(axes, key, axis.places[own] + shift, [rows[n] for n in own], look)
        if others:
            heading = f"the first {len(labels)} of {len(lines)}" * (len(labels) < len(lines))
            handles = axes.containers[: len(labels)]
            figure.legend(handles, labels, loc="outside lower left", ncols=columns, title=heading)
    return target


def _varied(rows: Sequence[Row]) -> list[Option]:
    """No metric has the name of an option."""
    options = {k: v for task in built_in_tasks().values() for k, v in task.options.items()}
    if isinstance(rows, Sequence) and rows and all(isinstance(row, Mapping) for row in rows):
        names = [name for name in rows[0] if name in options]
        needed = {*names, "episodes", "mean_return", "std_return"}
        if names and all(needed <= row.keys() for row in rows):
            return [options[name] for name in names]
    raise ValueError("rows must be the list that flybots.evaluate returns when it is given `vary`")


def _distinct(values: Sequence[Any]) -> list[Any]:
    """In order. They need not be hashable."""
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _axis(option: Option, values: list[Any]) -> _Axis:
    """Pairs and triples are on a scale too, if all their parts that change are one number."""
    unit = f", {found[1]}" if (found := _UNIT.search(option.help)) else ""
    if option.kind in ("number", "integer") and all(isinstance(one, Real) for one in values):
        return _Axis(option.name + unit, np.array(values, float), [])
    if option.kind == "numbers" and None not in values:
        table = np.array(values, float)
        changes = np.ptp(table, axis=0) > 0
        if changes.any() and not np.ptp(table[:, changes], axis=1).any():
            parts = np.array(["x", "y", "z"] if len(changes) == 3 else ["low", "high"])[changes]
            which = "" if changes.all() else f" ({', '.join(parts)})"
            return _Axis(option.name + which + unit, table[:, changes][:, 0], [])
    distinct = _distinct(values)
    names = [textwrap.fill(style.one_line(spell_varied(value))[-48:], 24) for value in distinct]
    return _Axis(option.name + unit, np.array([distinct.index(one) for one in values]), names)


def _lay_out(axes: Axes, key: str, axis: _Axis, has_bars: bool) -> None:
    axes.set_title(HEADLINES[key].label + " (95% interval)" * has_bars)
    axes.set_xlabel(axis.label)
    if key.startswith("pct_"):
        axes.set_ylim(-3, 103)
    if axis.names:
        is_crowded = len(axis.names) * max(map(len, axis.names)) > 32
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
        axes.set_xticks(range(len(axis.names)), axis.names, **slant)
        axes.set_xlim(-0.5, len(axis.names) - 0.5)
    else:
        axes.locator_params("x", nbins=5, integer=not (axis.places % 1).any())
        # A metric that some rows lack must not shorten the axis.
        axes.update_datalim(np.column_stack([axis.places, axis.places]), updatey=False)


def _interval(row: Row, key: str) -> Sequence[float] | None:
    return return_interval(row) if key == "mean_return" else row.get(key + SUFFIX)


def _draw(axes: Axes, key: str, places: np.ndarray, rows: list[Row], look: dict[str, Any]) -> None:
    values = np.array([row.get(key) for row in rows], float)  # None becomes NaN, and leaves a gap
    ends = np.array([_interval(row, key) or (np.nan, np.nan) for row in rows])
    axes.errorbar(places, values, np.abs(ends.T - values), markersize=4, capsize=2.5, **look)
