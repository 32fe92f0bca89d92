"""Draws the held-out flights against the fit's predictions."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flybots.fit.observation import PARTS
from flybots.fit.report_tables import short_names
from flybots.fit.validation import BAND, Comparison

MAX_FLIGHTS = 6
MAX_SAMPLES = 5000

_TITLES = {
    "force": [f"force that the given vehicle lacks, {axis} (N)" for axis in "xyz"],
    "observation": [f"error of the estimated {part}, x ({unit})" for part, unit in PARTS.items()],
}


def draw_comparisons(
    comparisons: Mapping[str, Sequence[Comparison]], motors: Mapping[str, Any] | None
) -> bytes:
    """A PNG with a row for the motors, and one for each of the first flights of each model."""
    shown = {model: list(comparisons.get(model, ())[:MAX_FLIGHTS]) for model in _TITLES}
    count = sum(map(len, shown.values()))
    heights = [2.8 * bool(motors) + 0.01, 0.8 + 1.9 * count]
    figure = Figure(figsize=(13, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, rest = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    if motors:
        left, right = top.subplots(1, 2, width_ratios=[1, 2])
        _draw_curve(left, motors["thrust_curve"], motors["commands_flown"])
        _draw_motors(right, comparisons.get("motors", ()))
    rows = iter(rest.subplots(count, 3, squeeze=False))
    legend: dict[str, Artist] = {}
    for model, some in shown.items():
        names = short_names([comparison.name for comparison in some])
        for name, comparison in zip(names, some, strict=True):
            for column, axes in enumerate(next(rows)):
                _draw(axes, comparison.time, *_series(model, comparison, column))
                if column == 0 and comparison is some[0]:
                    legend |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
                if column == 0:
                    axes.text(
                        0.01, 0.97, name[-60:], transform=axes.transAxes, va="top", parse_math=False
                    )
                if comparison is some[0]:
                    axes.set_title(_TITLES[model][column], fontsize=11)
    rest.supxlabel("time in the log (s)", fontsize=11)
    rest.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _draw_curve(axes: Axes, curve: Sequence[float], flown: tuple[float, float]) -> None:
    for (low, high), style, label in (((0, 1), ":", "extrapolated"), (flown, "-", "flown")):
        commands = np.linspace(low, high)
        thrust = np.polynomial.Polynomial(curve)(commands).clip(0)
        axes.plot(commands, thrust, style, color="C0", label=label)
    axes.legend(frameon=False)
    axes.set(title="a rotor's settled thrust (N)", xlabel="command", xlim=(0, 1), ylim=(0, None))


def _draw_motors(axes: Axes, comparisons: Sequence[Comparison]) -> None:
    """The most dynamic three seconds of the first flight: a lag does not show over more."""
    if not comparisons:
        axes.set_axis_off()
        return
    first = comparisons[0]
    peak = first.time[abs(first.mean - first.baselines["no_lag"])[:, 0].argmax()]
    rows = abs(first.time - peak) < 1.5
    for values, color, label in (
        (first.baselines["no_lag"], "0.7", "with no lag"),
        (first.measured, "0.15", "measured"),
        (first.mean, "C0", "from the commands"),
    ):
        axes.plot(first.time[rows], values[rows, 0], color=color, linewidth=1.1, label=label)
    what = "a rotor's speed (rad/s)" if first.measured.shape[1] > 1 else "force along z (N)"
    axes.set(title=f"{what}, on a held-out flight", xlabel="time in the log (s)")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _series(model: str, comparison: Comparison, column: int) -> list[np.ndarray]:
    if model == "observation":
        return [
            values[:, column, 0]
            for values in (comparison.measured, comparison.mean, comparison.std)
        ]
    given, fitted = (comparison.baselines[f"{name}_vehicle"] for name in ("given", "fitted"))
    series = comparison.measured - given, comparison.mean - given, comparison.std
    return [values[:, column] for values in (*series, fitted - given)]


def _draw(axes: Axes, *series: np.ndarray) -> None:
    steps = np.diff(series[0])
    landings = 1 + np.flatnonzero(steps > 10 * np.median(steps))  # no line crosses these
    cut = (np.insert(values, landings, np.nan)[:MAX_SAMPLES] for values in series)
    time, measured, mean, std, *vehicle = cut
    low, high = mean - BAND * std, mean + BAND * std
    axes.plot(time, measured, color="0.15", linewidth=0.7, label="measured")
    for force in vehicle:
        axes.plot(time, force, color="C1", linewidth=0.8, label="fitted vehicle alone")
    axes.plot(time, mean, color="C0", linewidth=1.1, label="predicted without this flight")
    axes.fill_between(time, low, high, color="C0", alpha=0.25, linewidth=0, label="95% band")
    axes.margins(x=0, y=0.15)
    axes.locator_params(nbins=4)
