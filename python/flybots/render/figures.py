"""What Matplotlib figures share: their look and their file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from flybots._support.files import write_atomically
from flybots.render import style

HALO = [withStroke(linewidth=2.5, foreground=style.PAPER)]
"""Keeps a label readable where a line crosses it."""

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,  # a $ in a title or a name is a dollar sign
    "text.usetex": False,
    "text.color": style.INK,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.labelcolor": style.INK,
    "axes.edgecolor": style.MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler("color", style.SERIES),
    "grid.color": style.RULE,
    "grid.linewidth": 0.5,
    "xtick.color": style.MUTED,
    "ytick.color": style.MUTED,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1.0,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@contextlib.contextmanager
def figure_file(path: Path, title: str | None, inches: tuple[float, float]) -> Iterator[Figure]:
    """Saves the figure when the block ends. It leaves pyplot and the user's settings alone."""
    with matplotlib.rc_context(_RC_PARAMS):
        figure = Figure(inches, dpi=150, layout="constrained")
        if title:
            figure.suptitle(style.one_line(title)[:200], x=0.008, ha="left", weight="bold", size=12)
        yield figure
        if layout := figure.get_layout_engine():  # left to `savefig`, it would draw all twice
            layout.execute(figure)
            figure.set_layout_engine(None)
        with write_atomically(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())


def legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0.1)
