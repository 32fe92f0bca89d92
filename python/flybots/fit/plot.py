"""Draws the flights that were left out of a fit against what it predicts."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flybots.fit.comparisons import BAND, Comparison
from flybots.fit.observation import PARTS
from flybots.fit.report import short_names

MAX_FLIGHTS = 6
MAX_SAMPLES = 5000

_TITLES = {
    "force": [f"force that the given vehicle lacks, {axis} (N)" for axis in "xyz"],
    "observation": [f"error of the estimated {part}, x ({unit})" for part, unit in PARTS.items()],
}


def draw_comparisons(comparisons: Mapping[str, Sequence[Comparison]]) -> bytes:
    """A PNG with a row for each of the first flights of each model."""
    shown = {model: list(some[:MAX_FLIGHTS]) for model, some in comparisons.items()}
    count = sum(map(len, shown.values()))
    figure = Figure(figsize=(13, 0.8 + 1.9 * count), layout="constrained")
    rows = iter(figure.subplots(count, 3, squeeze=False))
    for model, some in shown.items():
        names = short_names([comparison.name for comparison in some])
        for name, comparison in zip(names, some, strict=True):
            for column, axes in enumerate(next(rows)):
                _draw(axes, comparison.time, *_series(model, comparison, column))
                if column == 0:
                    axes.text(
                        0.01, 0.97, name[-60:], transform=axes.transAxes, va="top", parse_math=False
                    )
                if comparison is some[0]:
                    axes.set_title(_TITLES[model][column], fontsize=11)
    figure.supxlabel("time in the log (s)", fontsize=11)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _series(model: str, comparison: Comparison, column: int) -> list[np.ndarray]:
    if model == "observation":
        return [
            values[:, column, 0]
            for values in (comparison.measured, comparison.mean, comparison.deviation)
        ]
    given = comparison.baselines["given_vehicle"]
    return [
        v[:, column]
        for v in (comparison.measured - given, comparison.mean - given, comparison.deviation)
    ]


def _draw(axes: Axes, *series: np.ndarray) -> None:
    steps = np.diff(series[0])
    landings = 1 + np.flatnonzero(steps > 10 * np.median(steps))  # no line crosses these
    time, measured, mean, deviation = (np.insert(v, landings, np.nan)[:MAX_SAMPLES] for v in series)
    low, high = mean - BAND * deviation, mean + BAND * deviation
    axes.plot(time, measured, color="0.15", linewidth=0.7, label="measured")
    axes.plot(time, mean, color="C0", linewidth=1.1, label="predicted without this flight")
    axes.fill_between(time, low, high, color="C0", alpha=0.25, linewidth=0, label="95% band")
    axes.margins(x=0, y=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=4)
