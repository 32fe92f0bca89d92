"""The learning curve of a training run."""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from flybots.files import StrPath, write_atomically
from flybots.render import style
from flybots.render.output import check_output

History = Sequence[Mapping[str, Any]]

STEPS_LABEL = "simulation steps"
_MEASURES = {
    "mean_return": "held-out return",
    "mean_gates": "gates passed",
    "lap_time": "flying lap (s)",
    "tracking_error": "tracking error (m)",
    "final_distance": "final distance (m)",
    "mean_length": "episode length (steps)",
}
_MOST_CURVES = 3
_PANEL = (540, 465)
"""Pixels."""
_THOUSANDS = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))
_FINE = 2
"""Pillow's lines are jagged, so it draws this much larger and then shrinks."""


class Curve(NamedTuple):
    label: str
    steps: np.ndarray
    values: np.ndarray


def curves_of(history: History) -> list[Curve]:
    """The return, and the measures that tell most about this task."""
    rows = list(history) if isinstance(history, Sequence) else []
    if not rows or not all(
        isinstance(r, Mapping) and {"steps", "mean_return"} <= set(r) for r in rows
    ):
        raise ValueError(
            "history must be the `history` of a result of flybots.train: "
            "one or more rows, each with `steps` and `mean_return`"
        )
    steps = np.array([row["steps"] for row in rows], float)
    curves = []
    for key, label in _MEASURES.items():
        values = np.array([row.get(key) for row in rows], float)  # None becomes NaN
        if (known := np.isfinite(values)).any():
            curves.append(Curve(label, steps[known], values[known]))
    if not curves:
        raise ValueError("history has no finite mean_return")
    return curves[:_MOST_CURVES]


def render_learning_curve(history: History, path: StrPath, title: str | None = None) -> Path:
    """Draws the `history` of a training result to a `.png`, `.pdf` or `.svg`."""
    from matplotlib.ticker import EngFormatter

    from flybots.render.figures import figure_file

    target = check_output(path)
    curves = curves_of(history)
    count = len(curves)
    with figure_file(target, title, (3.6 * count, 3.1)) as figure:
        for index, curve in enumerate(curves):
            axes = figure.add_subplot(1, count, index + 1)
            axes.plot(curve.steps, curve.values, "o-", lw=1.6, ms=3, markevery=[-1], clip_on=False)
            axes.set_title(curve.label, y=1)
            axes.set(xlabel=STEPS_LABEL, xlim=(0, max(curves[0].steps.max(), 1)))
            axes.locator_params(nbins=5)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return target


def save_learning_curve(history: History, policy_path: StrPath, title: str | None = None) -> Path:
    """Writes `hover.curve.png` beside `hover.npz`, and returns its path.

    Every training command ends here, and Matplotlib takes longer to load than some take to learn.
    """
    policy, curves = Path(policy_path), curves_of(history)
    target = check_output(policy.with_suffix(".curve.png"))
    width, height = _PANEL
    image = Image.new("RGB", (_FINE * width * len(curves), _FINE * height), style.PAPER)
    pen = _Pen(image)
    pen.text(
        (14, 12), style.one_line(policy.stem if title is None else title)[:200], "la", 25, True
    )
    for index, curve in enumerate(curves):
        _sketch(pen, curve, index * width, max(curves[0].steps.max(), 1))
    with write_atomically(target) as file:
        image.reduce(_FINE).save(file, "png", compress_level=1)
    return target


class _Pen:
    """Takes pixels of the finished picture."""

    def __init__(self, image: Image.Image) -> None:
        self._draw = ImageDraw.Draw(image)

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str, width: int = 1) -> None:
        points = _FINE * np.column_stack(np.broadcast_arrays(xs, ys))
        self._draw.line(points.ravel().tolist(), colour, _FINE * width, "curve")

    def dot(self, x: float, y: float, colour: str) -> None:
        self._draw.ellipse([_FINE * side for side in (x - 5, y - 5, x + 5, y + 5)], colour)

    def text(
        self, at: tuple[float, float], text: str, anchor: str, size: int = 19, bold: bool = False
    ) -> None:
        font = style.font(_FINE * size, bold)
        self._draw.text((_FINE * at[0], _FINE * at[1]), text, style.INK, font, anchor)


def _sketch(pen: _Pen, curve: Curve, start: int, most_steps: float) -> None:
    left, right, top, bottom = start + 92, start + _PANEL[0] - 32, 92, _PANEL[1] - 72
    margin = 0.05 * max(np.ptp(curve.values), 0.01 * np.abs(curve.values).max()) or 1
    low, high = curve.values.min() - margin, curve.values.max() + margin
    to_x = functools.partial(np.interp, xp=(0, most_steps), fp=(left, right))
    to_y = functools.partial(np.interp, xp=(low, high), fp=(bottom, top))

    unit, suffix = next(pair for pair in _THOUSANDS if most_steps >= pair[0])
    for steps in _ticks(0, most_steps):
        pen.line(to_x(steps), (top, bottom), style.RULE)
        pen.text((to_x(steps), bottom + 8), f"{steps / unit:g}{suffix}" if steps else "0", "ma")
    for value in _ticks(low, high):
        pen.line((left, right), to_y(value), style.RULE)
        pen.text((left - 8, to_y(value)), f"{value:g}", "rm")
    pen.line((left, left, right), (top, bottom, bottom), style.MUTED, 2)
    pen.text((left, top - 12), curve.label, "ls", 22)
    pen.text(((left + right) / 2, bottom + 36), STEPS_LABEL, "ma")
    pen.line(to_x(curve.steps), to_y(curve.values), style.SERIES[0], 3)
    pen.dot(to_x(curve.steps[-1]), to_y(curve.values[-1]), style.SERIES[0])


def _ticks(low: float, high: float) -> list[float]:
    step = style.round_step((high - low) / 5)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
