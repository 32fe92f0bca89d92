"""The map of a scene from above."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Circle, Polygon

from flybots.render import shapes, solids, style
from flybots.render.figures import HALO, legend_above
from flybots.render.poses import Playback
from flybots.render.scene import Scene
from flybots.track import PlacedGate


def draw_top_view(axes: Axes, scene: Scene) -> None:
    """Gates with their numbers and directions, obstacles, goals, and paths. A path has its
    drone's colour among rivals, and otherwise that of its speed."""
    axes.set(title="From above", xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    _draw_surroundings(axes, scene)
    _draw_gates(axes, scene)
    _number_gates(axes, scene)
    for x, y, _ in scene.pads:
        axes.add_patch(Circle((x, y), scene.scenery.pad_radius, color=style.GOAL, alpha=0.2))
    if len(scene.path):
        axes.plot(*scene.path.T[:2], "--", color=style.GOAL, lw=1, label="path")
    starts = [flight.position[0] for flight in scene.flights]
    if scene.track and not starts:
        starts = [np.array(scene.track.start)]
    for index, flight in enumerate(scene.flights):
        hidden = "_" if index else ""  # a legend leaves out labels that begin so
        _draw_path(axes, scene, flight)
        if flight.goal is not None and not len(scene.path):
            moves = np.ptp(flight.goal, axis=0).max() > 0.01
            goal, form = (flight.goal, "--") if moves else (flight.goal[:1], "+")
            axes.plot(
                *goal.T[:2], form, color=style.GOAL, ms=11, mew=1.5, lw=1, label=f"{hidden}goal"
            )
        colour = flight.colour if scene.has_rivals else style.INK
        end = flight.position[-1, :2]
        axes.plot(*end, "X", color=colour, mec="w", ms=8, zorder=3, label=f"{hidden}end")
    axes.plot(
        *np.array(starts).T[:2], "o", color=style.PAPER, mec=style.INK, mew=1.3, label="start"
    )
    axes.autoscale_view()
    legend_above(axes)
    if scene.flights and not scene.has_rivals:
        colours = LinearSegmentedColormap.from_list("speed", style.SPEED)
        scale = ScalarMappable(Normalize(0, scene.top_speed), colours)
        bar = axes.figure.colorbar(scale, ax=axes, label="speed (m/s)", aspect=45, pad=0.02)
        bar.outline.set_visible(False)


def _draw_path(axes: Axes, scene: Scene, flight: Playback) -> None:
    path = flight.position[:, :2]
    if scene.has_rivals:
        axes.plot(*path.T, color=flight.colour, lw=1.1)
        return
    colours = style.speed_colours(flight.speed[:-1], scene.top_speed)
    lines = list(shapes.segments(path))
    axes.add_collection(LineCollection(lines, colors=colours, lw=1.5, capstyle="round"))


def _draw_surroundings(axes: Axes, scene: Scene) -> None:
    """As artists, which do not make the map grow, however far they reach."""
    course = scene.course
    axes.update_datalim(scene.surroundings[:, :2])
    if len(course.edges):
        look: dict[str, Any] = {"fill": False, "ec": style.MUTED, "ls": ":", "label": "bounds"}
        axes.add_artist(Polygon(course.edges[:4, 0, :2], **look))
    for index, obstacle in enumerate(course.obstacles):
        is_bulky = course.is_bulky(obstacle)
        look = {"fc": style.rgba(style.OBSTACLE, solids.SEE_THROUGH if is_bulky else 1)}
        look |= {"ec": style.OBSTACLE, "lw": 1 if is_bulky else 3, "joinstyle": "round"}
        label = "_" if index else "obstacle"
        axes.add_artist(Polygon(solids.footprint(obstacle)[:, :2], label=label, **look))


def _draw_gates(axes: Axes, scene: Scene) -> None:
    for index in scene.course.uses:
        gate = scene.gates[index]
        if gate.radius:
            rim = Circle(gate.position[:2], gate.radius, fill=False, ec=style.GATE, lw=1.5)
            axes.add_patch(rim)
            continue
        faces = list(scene.course.frame(index).points[..., :2])
        axes.add_collection(PolyCollection(faces, color=style.GATE, lw=2, joinstyle="round"))
        axes.plot(*solids.outline(gate).T[:2], color=style.SKY, lw=1.2, zorder=1.5)  # the opening
    head = {"arrowstyle": "-|>", "color": style.FRONT, "shrinkA": 0, "shrinkB": 0, "lw": 1.2}
    for gate in scene.gates:
        if _is_steep(gate):  # it has no way on a map
            way = "down" if gate.pitch < 0 else "up"
            label = "_" if way in axes.get_legend_handles_labels()[1] else way
            marker = "x" if way == "down" else "."
            axes.plot(*gate.position[:2], marker, color=style.FRONT, mew=1.5, label=label)
        else:
            tip = gate.position[:2] + _arrow(gate, scene)
            axes.annotate("", tuple(tip), gate.position[:2], arrowprops=head)
            axes.update_datalim([tip])


def _number_gates(axes: Axes, scene: Scene) -> None:
    """Beside a gate. Gates in one place share a label, or if they are flown different ways, each
    way has its label at its arrow's tip."""
    places: dict[tuple[float, ...], dict[tuple[float, ...], list[int]]] = {}
    for index, gate in enumerate(scene.gates):
        ways = places.setdefault(tuple(np.round(gate.position[:2], 1)), {})
        ways.setdefault(tuple(gate.axes[1].round(1)), []).append(index)
    for ways in places.values():
        for indices in ways.values():
            gate = scene.gates[indices[0]]
            at_tip = len(ways) > 1 and not _is_steep(gate)
            offset = _arrow(gate, scene) if at_tip else _side(gate, scene)
            if gate.pitch > 0 and _is_steep(gate):  # across from the way down
                offset = -offset
            x, y = 4 * offset / np.linalg.norm(offset)
            axes.annotate(
                scene.course.name(indices),
                tuple(gate.position[:2] + offset),
                (x, y),
                textcoords="offset points",
                ha=("right", "center", "left")[1 + (x > 1.5) - (x < -1.5)],
                va=("top", "center", "bottom")[1 + (y > 1.5) - (y < -1.5)],
                weight="bold",
                path_effects=HALO,
            )


def _is_steep(gate: PlacedGate) -> bool:
    return bool(np.linalg.norm(gate.axes[1, :2]) < 0.25)


def _arrow(gate: PlacedGate, scene: Scene) -> np.ndarray:
    way = gate.axes[1, :2] / np.linalg.norm(gate.axes[1, :2])
    return np.asarray(way * max(min(gate.width, gate.height), scene.size / 14))


def _side(gate: PlacedGate, scene: Scene) -> np.ndarray:
    """From a gate's middle to that end of it which has more clearance."""
    first = scene.gates[gate.frame_index]
    right = np.array([np.cos(first.yaw), np.sin(first.yaw)])
    points = scene.course.frame(gate.frame_index).points[..., :2] - gate.position[:2]
    end = right * (points @ right).max()
    others = np.concatenate([*scene.course.gate_points.values(), *scene.course.obstacle_points])

    def crowding(offset: np.ndarray) -> float:
        place = gate.position[:2] + offset * (1 + scene.size / 25 / np.linalg.norm(offset))
        return -min(float(np.linalg.norm(others[:, :2] - place, axis=1).min()), scene.size / 26)

    return np.asarray(min((end, -end), key=crowding))
