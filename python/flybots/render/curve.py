"""The learning curve that training leaves beside a policy.

It is drawn with Pillow alone: a short run takes little longer than importing Matplotlib would.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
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
_PANEL = (440, 360)
_FINE = 2
"""Pillow does not smooth lines, so they are drawn this much larger and then scaled down."""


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


def short_number(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{round(value, 12) + 0.0:g}"


def save_learning_curve(history: History, policy_path: StrPath, title: str | None = None) -> Path:
    """Writes `hover.curve.png` beside `hover.npz`, and returns its path."""
    policy = Path(policy_path)
    target = check_output(policy.with_suffix(".curve.png"))
    curves = curves_of(history)
    last = max(float(curves[0].steps.max()), 1.0)
    image = Image.new("RGB", (_PANEL[0] * len(curves), _PANEL[1] + 44), style.PAPER)
    for index, curve in enumerate(curves):
        image.paste(_panel(curve, last), (index * _PANEL[0], 44))
    heading = style.one_line(policy.stem if title is None else title)[:200]
    ImageDraw.Draw(image).text((16, 12), heading, style.INK, style.font(19, bold=True))
    with write_atomically(target) as file:
        image.save(file, "png", compress_level=1)
    return target


def _panel(curve: Curve, last_step: float) -> Image.Image:
    width, height = (_FINE * side for side in _PANEL)
    left, top, right, bottom = 62 * _FINE, 34 * _FINE, width - 24 * _FINE, height - 56 * _FINE
    image = Image.new("RGB", (width, height), style.PAPER)
    pen, font, gap = ImageDraw.Draw(image), style.font(14 * _FINE), 8 * _FINE

    levels = _ticks(curve.values.min(), curve.values.max())
    for level, y in zip(levels, np.linspace(bottom, top, len(levels)).tolist(), strict=True):
        pen.line([(left, y), (right, y)], style.RULE, _FINE)
        pen.text((left - gap, y), short_number(level), style.MUTED, font, "rm")
    for steps in _ticks(0, last_step):
        if steps <= last_step:
            x = left + (right - left) * steps / last_step
            pen.line([(x, bottom), (x, bottom + gap / 2)], style.MUTED, _FINE)
            pen.text((x, bottom + gap), short_number(steps), style.MUTED, font, "ma")
    pen.line([(left, bottom), (right, bottom)], style.MUTED, _FINE)
    pen.text((left, top - 1.5 * gap), curve.label, style.INK, font, "ls")
    pen.text(((left + right) / 2, height - 1.5 * gap), STEPS_LABEL, style.INK, font, "ms")

    xs = np.interp(curve.steps, (0, last_step), (left, right)).tolist()
    ys = np.interp(curve.values, (levels[0], levels[-1]), (bottom, top)).tolist()
    pen.line(list(zip(xs, ys, strict=True)), style.SERIES[0], 2 * _FINE + 1, "curve")
    dot = 4 * _FINE
    pen.ellipse((xs[-1] - dot, ys[-1] - dot, xs[-1] + dot, ys[-1] + dot), style.SERIES[0])
    return image.reduce(_FINE)


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose the range."""
    if high - low <= 1e-6 * abs(high):
        low, high = low - max(abs(low) / 10, 1), high + max(abs(high) / 10, 1)
    step = style.round_step((high - low) / 6)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
