"""The picture of a sweep: where each setting ended, and how it got there."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from flybots.render import style
from flybots.render.figures import figure_file
from flybots.render.learning_curve import STEPS_LABEL
from flybots.sweep.grid import describe
from flybots.sweep.study import Group

MOST_ROWS = 32
_RETURN = "mean_return"
_LABEL_WIDTH, _LABEL_LINES = 48, 3


def plot_sweep(groups: Sequence[Group], path: Path, title: str) -> None:
    """Rows keep the grid's order. The highest returns get a colour each, and a learning curve."""
    flown = [group for group in groups if group.finished]
    ranking = sorted(range(len(flown)), key=lambda i: -np.mean(flown[i].values(_RETURN)))
    shown = sorted(ranking[:MOST_ROWS])
    palette = style.SERIES[:-1]  # the last is a grey, for all the rest
    colours = dict(zip(sorted(ranking[: len(palette)]), palette, strict=False))
    labels = [_label(flown[index], groups) for index in shown]
    row_inches = 0.14 + 0.16 * max(map(len, labels))

    with figure_file(path, title, (12, max(3.8, 1.3 + row_inches * len(shown)))) as figure:
        ends, curves = figure.subplots(1, 2)
        for row, index in enumerate(shown):
            _draw_returns(ends, row, flown[index], colours.get(index, style.SERIES[-1]))
        for index, colour in colours.items():
            _draw_curve(curves, flown[index], colour)
        ends.set_yticks(range(len(shown)), ["\n".join(lines) for lines in labels], color=style.INK)
        ends.set(ylim=(len(shown) - 0.5, -0.5), xlabel="return: each seed, mean ± SD")
        ends.set_title("Final evaluation" + _share(len(shown), len(flown)))
        curves.set(xlabel=STEPS_LABEL, ylabel="held-out return: mean ± SD")
        curves.set_title("While training" + _share(len(colours), len(flown)))
        curves.xaxis.set_major_formatter(EngFormatter(sep=""))


def _label(group: Group, groups: Sequence[Group]) -> list[str]:
    """Space is short, so it has only the values that tell the groups apart."""
    own = {k: v for k, v in group.point.items() if any(g.point.get(k) != v for g in groups)}
    text = style.one_line(describe(own or group.point)) or "all seeds"
    return textwrap.wrap(text, _LABEL_WIDTH, max_lines=_LABEL_LINES, placeholder="…")


def _share(shown: int, total: int) -> str:
    return f", the highest {shown} of {total:,}" if shown < total else ""


def _draw_returns(axes: Axes, row: int, group: Group, colour: str) -> None:
    returns = group.values(_RETURN)
    axes.plot(returns, [row] * len(returns), "o", color=colour, alpha=0.4, markeredgewidth=0)
    if spread := group.spread(_RETURN):
        axes.errorbar(spread[0], row, xerr=spread[1], fmt="D", color=colour, capsize=4)


def _draw_curve(axes: Axes, group: Group, colour: str) -> None:
    # Episodes end early, so seeds differ in their steps. This is the stretch that all of them flew.
    histories = [outcome.history for outcome in group.finished]
    steps = np.linspace(0, min(history[-1]["steps"] for history in histories), 200)
    returns = [
        np.interp(steps, [row["steps"] for row in history], [row[_RETURN] for row in history])
        for history in histories
    ]
    mean = np.mean(returns, axis=0)
    axes.plot(steps, mean, color=colour)
    if len(returns) > 1:
        std = np.std(returns, axis=0, ddof=1)
        axes.fill_between(steps, mean - std, mean + std, color=colour, alpha=0.15, linewidth=0)
