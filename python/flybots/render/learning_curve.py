"""The learning curve of a training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter

from flybots._support.files import StrPath
from flybots.render.arguments import check_output
from flybots.render.figures import figure_file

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


def render_learning_curve(history: History, path: StrPath, title: str | None = None) -> Path:
    """Draws the `history` of a training result to a `.png`, `.pdf` or `.svg`."""
    target = check_output(path)
    curves = curves_of(history)
    count = len(curves)
    # Every training command ends here, and fixed margins take half the time of fitted ones.
    with figure_file(target, title, (3.6 * count, 3.1), fitted=False) as figure:
        for index, curve in enumerate(curves):
            axes = figure.add_axes(((index + 0.17) / count, 0.15, 0.77 / count, 0.65))
            axes.plot(curve.steps, curve.values, "o-", lw=1.6, ms=3, markevery=[-1], clip_on=False)
            axes.set_title(curve.label, y=1)
            axes.set(xlabel=STEPS_LABEL, xlim=(0, max(curves[0].steps.max(), 1)))
            axes.locator_params(nbins=5)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return target


def save_learning_curve(history: History, policy_path: StrPath, title: str | None = None) -> Path:
    """Writes `hover.curve.png` beside `hover.npz`, and returns its path."""
    policy = Path(policy_path)
    heading = policy.stem if title is None else title
    return render_learning_curve(history, policy.with_suffix(".curve.png"), heading)
