"""The learning curve that each training command saves.

Pillow draws it, since Matplotlib takes half as long to load and draw as a racer takes to train.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from flybots._support.files import StrPath, write_atomically
from flybots.render import style

History = Sequence[Mapping[str, Any]]

STEPS_LABEL = "simulation steps"
_METRICS = {
    "mean_return": "held-out return",
    "mean_gates": "gates passed",
    "lap_time": "flying lap (s)",
    "race_time": "race time (s)",
    "tracking_error": "tracking error (m)",
    "final_distance": "final distance (m)",
    "mean_length": "episode length (steps)",
}
_MAX_CURVES = 3
# Pixels. The picture is drawn at this size and halved, which smooths its lines.
_PANEL = 960, 780
_LEFT, _TOP, _RIGHT, _BOTTOM = 150, 170, 900, 650


class Curve(NamedTuple):
    label: str
    steps: np.ndarray
    values: np.ndarray


def curves_of(history: History) -> list[Curve]:
    """The return, and the metrics that tell most about this task."""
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
    for key, label in _METRICS.items():
        values = np.array([row.get(key) for row in rows], float)  # None becomes NaN
        if (known := np.isfinite(values)).any():
            curves.append(Curve(label, steps[known], values[known]))
    if not curves:
        raise ValueError("history has no finite mean_return")
    return curves[:_MAX_CURVES]


def save_learning_curve(history: History, policy_path: StrPath) -> Path:
    """Writes `hover.curve.png` beside `hover.npz`, and returns its path."""
    policy, curves = Path(policy_path), curves_of(history)
    image = Image.new("RGB", (_PANEL[0] // 2 * len(curves), _PANEL[1] // 2))
    for index, curve in enumerate(curves):
        image.paste(_panel(curve, max(curves[0].steps.max(), 1)), (index * _PANEL[0] // 2, 0))
    title = style.one_line(policy.stem)
    ImageDraw.Draw(image).text((12, 10), title, style.INK, style.font(20, bold=True))
    with write_atomically(target := policy.with_suffix(".curve.png")) as file:
        image.save(file, "png", compress_level=1)
    return target


def _panel(curve: Curve, steps: float) -> Image.Image:
    image = Image.new("RGB", _PANEL, style.PAPER)
    draw, font = ImageDraw.Draw(image), style.font(30)
    margin = 0.05 * (np.ptp(curve.values) or abs(curve.values[0]) or 1)
    low, high = curve.values.min() - margin, curve.values.max() + margin
    for value in _ticks(low, high):
        y = np.interp(value, (low, high), (_BOTTOM, _TOP))
        draw.line((_LEFT, y, _RIGHT, y), style.RULE, 2)
        draw.text((_LEFT - 14, y), _short(value), style.MUTED, font, "rm")
    for value in _ticks(0, steps):
        x = np.interp(value, (0, steps), (_LEFT, _RIGHT))
        draw.line((x, _TOP, x, _BOTTOM), style.RULE, 2)
        draw.text((x, _BOTTOM + 14), _short(value), style.MUTED, font, "ma")
    draw.line((_LEFT, _TOP, _LEFT, _BOTTOM, _RIGHT, _BOTTOM), style.MUTED, 2)
    draw.text((_LEFT, _TOP - 20), curve.label, style.INK, font, "ld")
    draw.text(((_LEFT + _RIGHT) / 2, _BOTTOM + 64), STEPS_LABEL, style.INK, font, "ma")
    xs = np.interp(curve.steps, (0, steps), (_LEFT, _RIGHT))
    ys = np.interp(curve.values, (low, high), (_BOTTOM, _TOP))
    draw.line(list(zip(xs, ys, strict=True)), style.SERIES[0], 6, "curve")
    draw.ellipse((xs[-1] - 8, ys[-1] - 8, xs[-1] + 8, ys[-1] + 8), style.SERIES[0])
    return image.reduce(2)


def _ticks(low: float, high: float) -> list[float]:
    step = style.round_step((high - low) / 5)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _short(value: float) -> str:
    size, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e4 else (1, "")
    return f"{value / size:.5g}{suffix}"
