"""The picture of a sweep: where each setting ended, and how it got there."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from flybots.episodes.intervals import is_share
from flybots.episodes.summaries import HEADLINES
from flybots.render import style
from flybots.render.figures import figure_file
from flybots.render.learning_curve import STEPS_LABEL
from flybots.sweep.grid import describe
from flybots.sweep.study import Group, headline_figures

MOST_ROWS = 32
_RETURN = "mean_return"
_LABEL_WIDTH, _LABEL_LINES = 48, 3
_CURVE_INCHES = 2.2


def plot_sweep(groups: Sequence[Group], path: Path, title: str) -> None:
    """A column for each headline metric, with its final values above its learning curves.

    Rows keep the grid's order. The highest returns get a colour each, and learning curves.
    """
    flown = [group for group in groups if group.finished]
    ranking = sorted(range(len(flown)), key=lambda i: -np.mean(flown[i].values(_RETURN)))
    shown = sorted(ranking[:MOST_ROWS])
    palette = style.SERIES[:-1]  # the last is a grey, for all the rest
    colours = dict(zip(sorted(ranking[: len(palette)]), palette, strict=False))
    labels = [_label(flown[index], groups) for index in shown]
    end_inches = max(len(shown) * (0.07 + 0.16 * max(map(len, labels))), 0.8)
    keys = headline_figures(flown)
    size = 13, 2.0 + end_inches + _CURVE_INCHES

    with figure_file(path, title, size) as figure:
        heights = end_inches, _CURVE_INCHES
        panels = figure.subplots(2, len(keys), squeeze=False, height_ratios=heights)
        for key, (ends, curves) in zip(keys, panels.T, strict=True):
            for row, index in enumerate(shown):
                _draw_ends(ends, row, flown[index], key, colours.get(index, style.SERIES[-1]))
            for index, colour in colours.items():
                _draw_curve(curves, flown[index], key, colour)
            ends.set(ylim=(len(shown) - 0.5, -0.5), xlabel=HEADLINES[key].label)
            ends.set_yticks(range(len(shown)), [""] * len(shown))
            curves.set(xlabel=STEPS_LABEL, ylabel=HEADLINES[key].label)
            curves.xaxis.set_major_formatter(EngFormatter(sep=""))
            curves.set_xlim(left=0)
            for axes in (ends, curves):
                axes.locator_params("x", nbins=5)
        ends, curves = panels[:, 0]
        ends.set_yticklabels(["\n".join(lines) for lines in labels], color=style.INK)
        text = "Final evaluation: each seed, and the mean with its 95% interval"
        ends.set_title(text + _share(len(shown), len(flown)))
        text = "Held-out episodes while training: mean ± SD over seeds"
        curves.set_title(text + _share(len(colours), len(flown)))


def _label(group: Group, groups: Sequence[Group]) -> list[str]:
    """Space is short, so it has only the values that tell the groups apart."""
    own = {k: v for k, v in group.point.items() if any(g.point.get(k) != v for g in groups)}
    text = style.one_line(describe(own or group.point)) or "all seeds"
    return textwrap.wrap(text, _LABEL_WIDTH, max_lines=_LABEL_LINES, placeholder="…")


def _share(shown: int, total: int) -> str:
    return f" (the {shown} highest returns of {total:,})" if shown < total else ""


def _draw_ends(axes: Axes, row: int, group: Group, key: str, colour: str) -> None:
    values = group.values(key)
    axes.plot(values, [row] * len(values), "o", color=colour, alpha=0.4, markeredgewidth=0)
    if interval := group.interval(key):
        axes.plot(interval, [row, row], "|-", color=colour, markersize=8)
    if values:
        axes.plot(np.mean(values), row, "D", color=colour, markersize=5)


def _draw_curve(axes: Axes, group: Group, key: str, colour: str) -> None:
    """A seed that never has the metric, as with no lap, is left out."""
    seeds = [
        np.array(known, float).T
        for outcome in group.finished
        if (known := [(r["steps"], r[key]) for r in outcome.history if r.get(key) is not None])
    ]
    if not seeds:
        return
    # Seeds differ in their steps and in their first lap. This is the stretch that they all have.
    first, last = max(steps[0] for steps, _ in seeds), min(steps[-1] for steps, _ in seeds)
    if first > last:
        return
    steps = np.linspace(first, last, 200)
    values = [np.interp(steps, *seed) for seed in seeds]
    mean = np.mean(values, axis=0)
    axes.plot(steps, mean, color=colour, marker="." if first == last else "")
    if len(values) > 1:
        std = np.std(values, axis=0, ddof=1)
        band = np.clip([mean - std, mean + std], *((0, 100) if is_share(key) else (None, None)))
        axes.fill_between(steps, *band, color=colour, alpha=0.15, linewidth=0)
