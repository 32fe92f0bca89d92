"""A learning curve as a figure to publish."""

from pathlib import Path

from matplotlib.ticker import EngFormatter

from flybots._support.files import StrPath
from flybots.render.arguments import check_output
from flybots.render.figures import figure_file
from flybots.render.learning_curve import STEPS_LABEL, History, curves_of


def render_learning_curve(history: History, path: StrPath, title: str | None = None) -> Path:
    """Draws the `history` of a training result to a `.png`, `.pdf` or `.svg`."""
    target = check_output(path)
    curves = curves_of(history)
    with figure_file(target, title, (3.6 * len(curves), 3.1)) as figure:
        for axes, curve in zip(
            figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True
        ):
            axes.plot(curve.steps, curve.values, "o-", lw=1.6, ms=3, markevery=[-1], clip_on=False)
            axes.set(title=curve.label, xlabel=STEPS_LABEL, xlim=(0, max(curves[0].steps.max(), 1)))
            axes.locator_params(nbins=5)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return target
