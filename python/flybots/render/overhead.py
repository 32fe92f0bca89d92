"""The map of a scene from above."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Circle

from flybots.render import style
from flybots.render.figures import HALO, legend_above
from flybots.render.scene import Scene


def draw_from_above(axes: Axes, scene: Scene) -> None:
    """Gates with their numbers and directions, goals, and paths coloured by speed."""
    axes.set(title="From above", xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    _draw_gates(axes, scene)
    if scene.scenery.pad_radius:
        axes.add_patch(Circle((0, 0), scene.scenery.pad_radius, color=style.GOAL, alpha=0.2))
    if len(scene.path):
        axes.plot(*scene.path.T[:2], "--", color=style.GOAL, lw=1, label="path")
    starts = [flight.position[0] for flight in scene.flights]
    if scene.track and not starts:
        starts = [np.array(scene.track.start)]
    for index, flight in enumerate(scene.flights):
        hidden = "_" if index else ""  # a legend leaves out labels that begin so
        trail = scene.trail(flight.position, flight.speed, 0)
        lines = list(trail.points[..., :2])
        axes.add_collection(LineCollection(lines, colors=trail.colours, lw=1.5, capstyle="round"))
        if flight.goal is not None and not len(scene.path):
            moves = np.ptp(flight.goal, axis=0).max() > 0.01
            goal, form = (flight.goal, "--") if moves else (flight.goal[:1], "+")
            axes.plot(
                *goal.T[:2], form, color=style.GOAL, ms=11, mew=1.5, lw=1, label=f"{hidden}goal"
            )
        axes.plot(
            *flight.position[-1, :2], "X", color=style.INK, mec="w", ms=8, label=f"{hidden}end"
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
