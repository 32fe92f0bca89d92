"""What Matplotlib figures share: their look, their file, and the map of a scene from above."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke

from flybots.files import write_atomically
from flybots.render import style
from flybots.render.scene import Scene

HALO = [withStroke(linewidth=2.5, foreground=style.PAPER)]
"""Keeps a label readable where a line crosses it."""

_LOOK: dict[Any, Any] = {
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
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@contextlib.contextmanager
def figure_file(path: Path, title: str | None, inches: tuple[float, float]) -> Iterator[Figure]:
    """Saves the figure when the block ends. It leaves pyplot and the user's settings alone."""
    with matplotlib.rc_context(_LOOK):
        figure = Figure(inches, dpi=150, layout="constrained")
        if title:
            figure.suptitle(style.one_line(title)[:200], x=0.008, ha="left", weight="bold", size=12)
        yield figure
        with write_atomically(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())


def draw_from_above(axes: Axes, scene: Scene) -> None:
    """Gates with their numbers and directions, goals, and paths coloured by speed."""
    axes.set(title="From above", xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    _draw_gates(axes, scene)
    if "pad_radius" in scene.options:
        axes.add_patch(Circle((0, 0), scene.options["pad_radius"], color=style.GOAL, alpha=0.2))
    starts = [flight.position[0] for flight in scene.flights]
    if scene.track and not starts:
        starts = [np.array(scene.track.start)]
    for index, flight in enumerate(scene.flights):
        first = "_" * index  # a legend leaves out labels that begin so
        trail = scene.trail(flight.position, flight.speed, 0)
        lines = list(trail.points[..., :2])
        axes.add_collection(LineCollection(lines, colors=trail.colours, lw=1.5, capstyle="round"))
        if flight.goal is not None:
            moves = np.ptp(flight.goal, axis=0).max() > 0.01
            goal, form = (flight.goal, "--") if moves else (flight.goal[:1], "+")
            axes.plot(
                *goal.T[:2], form, color=style.GOAL, ms=11, mew=1.5, lw=1, label=f"{first}goal"
            )
        axes.plot(
            *flight.position[-1, :2], "X", color=style.INK, mec="w", ms=8, label=f"{first}end"
        )
    axes.plot(
        *np.array(starts).T[:2], "o", color=style.PAPER, mec=style.INK, mew=1.3, label="start"
    )
    axes.autoscale_view()
    legend_above(axes)
    if scene.flights:
        colours = LinearSegmentedColormap.from_list("speed", style.SPEED)
        scale = ScalarMappable(Normalize(0, scene.top_speed), colours)
        bar = axes.figure.colorbar(scale, ax=axes, label="speed (m/s)", aspect=45, pad=0.02)
        bar.outline.set_visible(False)


def legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0.1)


def _draw_gates(axes: Axes, scene: Scene) -> None:
    labels: dict[tuple[float, ...], tuple[np.ndarray, list[str]]] = {}
    for number, gate in enumerate(scene.gates, 1):
        centre = np.array(gate.position[:2])
        right, through = gate.axes[:2, :2]
        if gate.radius:
            axes.add_patch(
                Circle(gate.position[:2], gate.radius, fill=False, ec=style.GATE, lw=1.5)
            )
        else:
            axes.plot(*gate.corners[:2, :2].T, color=style.GATE, lw=4, solid_capstyle="butt")
        tip = centre + through * max(gate.size, scene.size / 14)
        head = {"arrowstyle": "-|>", "color": style.FRONT, "shrinkA": 0, "shrinkB": 0, "lw": 1.2}
        if np.linalg.norm(through) > 0.1:  # a waypoint right above the last has no way on a map
            axes.annotate("", tuple(tip), tuple(centre), arrowprops=head)
        place = centre + right * ((gate.radius or gate.size / 2) + scene.size / 22)
        axes.update_datalim([tip, place])
        # Gates above one another share a label.
        labels.setdefault(tuple(centre.round(1)), (place, []))[1].append(str(number))
    for (x, y), numbers in labels.values():
        axes.text(
            x, y, ", ".join(numbers), weight="bold", ha="center", va="center", path_effects=HALO
        )
