"""What there is to see. Every output draws this one description."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from flybots.checks import counted
from flybots.files import StrPath
from flybots.path import FlightPath
from flybots.render import shapes, style
from flybots.render.playback import Moment, Playback
from flybots.render.shapes import Shape, Z
from flybots.sim.descriptions import Scenery
from flybots.sim.options import task_name
from flybots.sim.vecsim import VecSim
from flybots.track import FRAME_DEPTH, FRAME_WIDTH, PlacedGate, Track
from flybots.trajectory import Trajectory

GOAL_RADIUS = 0.25
"""Of the mark of a goal that has no size."""
LANDING_GEAR = 0.1  # m, at most
DRONE_SHARE = 0.065
"""From afar, a drone is enlarged to this share of the scene's size. Near views are to scale."""


class Scene:
    """The scenery, and room for some flights.

    Args:
        track: That which the scenery's gates are from, for its start.
        options: The simulator's, for its vehicle and path; none for a track alone.
        room: More points that must fit in.
    """

    def __init__(
        self,
        track: Track | None,
        scenery: Scenery,
        options: Mapping[str, Any],
        flights: Sequence[Playback] = (),
        room: Iterable[np.ndarray] = (),
    ) -> None:
        self.track, self.scenery, self.flights = track, scenery, list(flights)
        self.options = options
        self.gates, self.frame = scenery.gates, (scenery.frame_width, scenery.frame_depth)
        self.path = _points_along(options["path"]) if options.get("path") else np.empty((0, 3))
        self.labels = np.array([self._label_place(gate) for gate in self.gates]).reshape(-1, 3)
        """Where each gate's number goes."""

        parts = [self.labels, self.path, *room, *(flight.position for flight in flights)]
        parts += [flight.goal for flight in flights if flight.goal is not None]
        parts += [np.array([track.start]), *(gate.corners for gate in self.gates)] if track else []
        points = np.concatenate(parts)
        self.floor = _floor(scenery.ground, points[:, 2].min())
        self.points = np.concatenate([points, self.on_floor(points)])
        """All that a view of the whole must hold."""
        self.size = max(float(np.ptp(self.points, axis=0).max()), 3.0)
        self.cell = style.round_step(max(self.size / 25, 0.5 if self.size < 6 else 1.0))
        margin = max(self.cell, 1.0)
        self.low = np.floor((points[:, :2].min(axis=0) - margin) / self.cell) * self.cell
        self.high = np.ceil((points[:, :2].max(axis=0) + margin) / self.cell) * self.cell
        self.top_speed = float(math.ceil(max([1.0, *(one.speed.max() for one in flights)])))
        self.span = shapes.drone_span(options["vehicle"]) if options else 0.3
        self.enlargement = max(DRONE_SHARE * self.size / self.span, 1.0)

    @property
    def lead(self) -> Playback:
        """The flight that cameras follow: the first of the longest."""
        return max(self.flights, key=lambda flight: flight.duration)

    @property
    def is_crowded(self) -> bool:
        return len(self.flights) > 1

    def holds(self, moment: Moment) -> bool:
        points = np.array(
            [moment.position, moment.position if moment.goal is None else moment.goal]
        )
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        return bool(((low - 0.5 <= points) & (points <= high + 0.5)).all())

    def on_floor(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points * (1 - Z) + self.floor * Z)

    def readouts(self, moment: Moment) -> dict[str, str]:
        shown = {"time": f"{moment.time:.2f} s", "speed": f"{moment.trail_speeds[-1]:.1f} m/s"}
        if moment.next_gate is not None:
            gate = f"{moment.next_gate + 1}/{len(self.gates)}"
            return shown | {"gate": gate, "lap": str(moment.laps + 1)}
        if moment.goal is not None:
            return shown | {"to goal": f"{np.linalg.norm(moment.goal - moment.position):.2f} m"}
        return shown | {"height": f"{moment.position[2]:.2f} m"}

    def land(self) -> Shape:
        """It reaches to the horizon."""
        middle = np.append((self.low + self.high) / 2, self.floor)
        return Shape.of([shapes.circle(middle, 50 * self.size, sides=8)], style.LAND)

    def ground(self, near: bool = False) -> list[Shape]:
        """Flat things, each lying on the one before. A `near` view has a horizon, and a wider and
        plainer floor."""
        grid, *marks = self.markings(near)
        (a, d), (_, c) = grid.points[0], grid.points[-1]
        floor = Shape.of([[a, a + c - d, c, d, a]], style.FLOOR)
        return [*([self.land()] if near else []), floor, grid, *marks]

    def markings(self, near: bool) -> list[Shape]:
        """The grid, and then what is painted over it."""
        cell, more = (2 * self.cell, 3) if near else (self.cell, 0)
        low, high = np.floor(self.low / cell) - more, np.ceil(self.high / cell) + more
        (west, south), (east, north) = low * cell, high * cell
        corners = [(west, south, 0), (east, south, 0), (east, north, 0), (west, north, 0)]
        a, b, c, d = self.on_floor(np.array(corners))
        across, along = (high - low).astype(int) + 1
        grid = [*np.linspace([a, d], [b, c], across), *np.linspace([a, b], [d, c], along)]
        layers = [Shape.of(grid, style.GRID, width=self.cell / 60)]
        if self.track is not None:
            layers += self._pad(self.on_floor(np.array(self.track.start)), 0.35, style.MUTED)
        if self.scenery.pad_radius:
            layers += self._pad(self.on_floor(np.zeros(3)), self.scenery.pad_radius, style.GOAL)
        feet = [shapes.gate_feet(gate, self.frame[0]) for gate in self.gates if not gate.radius]
        if feet:
            layers.append(Shape.of(self.on_floor(np.array(feet)), style.INK, 0.18, 0.07))
        return layers

    def legs(self) -> list[Shape]:
        """They show where a gate stands. They are no obstacle."""
        if not self.gates:
            return []
        feet = np.concatenate([shapes.gate_feet(gate, self.frame[0]) for gate in self.gates])
        return [Shape.of(np.stack([feet, self.on_floor(feet)], axis=1), style.MUTED, 0.55, 0.02)]

    def guide(self) -> list[Shape]:
        """The user's path, if there is one."""
        lines = shapes.segments(self.path)
        return [Shape.of(lines, style.GOAL, 0.7, 0.012)] if len(lines) else []

    def gate(self, index: int, lit: bool) -> Shape:
        colour = style.NEXT_GATE if lit else style.GATE
        return shapes.gate_shape(self.gates[index], self.frame, colour)

    def route(self) -> list[Shape]:
        """For a track with no flight on it: the way through each gate, and dashes to the next."""
        stops = [*([self.track.start] if self.track else []), *(g.position for g in self.gates)]
        dashes = [
            shapes.segments(np.linspace(a, b, 2 * math.ceil(30 * math.dist(a, b) / self.size) + 2))[
                ::2
            ]
            for a, b in itertools.pairwise([*stops, self.gates[0].position])
        ]
        arrows = [shapes.arrow(gate, max(gate.size, self.size / 12)) for gate in self.gates]
        return [Shape.of(np.concatenate(dashes), style.MUTED, 0.6, self.size / 700), *arrows]

    def drone(self, episode: int) -> list[Shape]:
        """In its body frame."""
        return shapes.drone_shapes(self.options["vehicle"], episode_colour(episode))

    def pointer(self, episode: int) -> list[Shape]:
        """Above the origin. Among several drones, it marks the one that is followed."""
        if not self.is_crowded:
            return []
        tip, height = 0.6 * self.span * self.enlargement * Z, self.size / 28
        rings = [shapes.circle(tip, 0), shapes.circle(tip + height * Z, 0.45 * height)]
        colour = episode_colour(episode)
        return [Shape.of(shapes.skin(rings), colour), Shape.of(rings[1:], colour)]

    def goal(self) -> list[Shape]:
        """Around the origin. A landing's goal is its pad."""
        if self.scenery.pad_radius:
            return []
        radius = self.scenery.goal_radius or GOAL_RADIUS
        return [shapes.ball((0, 0, 0), max(radius, 0.05), style.GOAL, 0.015)]

    def shadow(self) -> Shape:
        """Around the origin."""
        return Shape.of([shapes.circle((0, 0, 0), self.span * 0.4)], style.INK, 0.2)

    def trail(self, path: np.ndarray, speeds: np.ndarray, width: float) -> Shape:
        colours = style.speed_colours((speeds[:-1] + speeds[1:]) / 2, self.top_speed)
        return Shape(shapes.segments(path), colours, np.full(len(colours), width))

    def moments(self, time: float, lead: Playback | None = None) -> list[Moment]:
        """The followed drone comes first."""
        lead = lead or self.lead
        return [one.at(time) for one in sorted(self.flights, key=lambda one: one is not lead)]

    def _label_place(self, gate: PlacedGate) -> np.ndarray:
        """Above a gate; beside it, if another gate is there."""
        reach = (gate.radius or gate.size / 2 + self.frame[0]) + 0.3
        above = np.asarray(gate.position + reach * Z)
        others = (other for other in self.gates if other is not gate)
        if any(math.dist(above, other.position) < other.size for other in others):
            return np.asarray(gate.position + (reach + 0.15) * gate.axes[0])
        return above

    def _pad(self, centre: np.ndarray, radius: float, colour: str) -> list[Shape]:
        rim = shapes.circle(centre, radius, sides=32)
        return [Shape.of([rim], colour, 0.2), Shape.of(shapes.segments(rim), colour, width=0.025)]


class Show(NamedTuple):
    """Scenes to be shown one after another."""

    title: str
    scenes: list[Scene]

    @property
    def episodes(self) -> int:
        return sum(len(scene.flights) for scene in self.scenes)


def episode_colour(episode: int) -> str:
    return style.SERIES[episode % len(style.SERIES)]


def _floor(ground: float | None, lowest: float) -> float:
    """With no ground, the floor is only a backdrop under the flight."""
    if ground is None:
        return 0.0 if lowest > -0.5 else math.floor(lowest)
    return 0.0 if 0 <= ground <= LANDING_GEAR else ground


def _points_along(path: FlightPath, count: int = 400) -> np.ndarray:
    knots, coefficients = path.pieces()
    times = np.linspace(0, path.duration, count)
    piece = np.searchsorted(knots[1:-1], times)
    powers = np.vander(times - knots[piece], 4, increasing=True)
    return np.asarray(np.einsum("nap,np->na", coefficients[piece, :3], powers))


def default_title(sim: VecSim, track: Track | None) -> str:
    course = track or sim.options.get("path")
    return style.one_line(task_name(sim.task) + (f" on {course.name}" if course else ""))


def sim_of(env: gymnasium.Env[Any, Any]) -> VecSim:
    sim = getattr(getattr(env, "unwrapped", None), "sim", None)
    if not isinstance(sim, VecSim):
        raise ValueError(f"env must come from flybots.make or gymnasium.make; got {env!r}")
    return sim


def make_show(
    env: gymnasium.Env[Any, Any],
    trajectories: Trajectory | Iterable[Trajectory],
    title: str | None = None,
) -> Show:
    """Episodes fly together in one scene, as long as they share a track."""
    sim = sim_of(env)
    flown: list[Any] = list(trajectories) if isinstance(trajectories, Iterable) else [trajectories]
    if not flown or not all(isinstance(one, Trajectory) for one in flown):
        got = ", ".join(sorted({type(one).__name__ for one in flown})) or "none"
        raise ValueError(f"give one or more trajectories from flybots.rollout; got {got}")

    scenes = []
    for place, group in itertools.groupby(enumerate(flown), lambda n: (n[1].track, n[1].scenery)):
        scenes.append(Scene(*place, sim.options, [Playback.of(one, n) for n, one in group]))
    name = default_title(sim, flown[0].track) if title is None else style.one_line(title)
    top_speed = max(scene.top_speed for scene in scenes)
    for scene in scenes:  # a colour means one speed throughout
        scene.top_speed = top_speed
    return Show(name, scenes)


def track_show(track: Track | StrPath, title: str | None = None) -> Show:
    """A track with nothing flying on it."""
    course = track if isinstance(track, Track) else Track.load(track)
    kind = "waypoint" if all(gate.radius for gate in course.gates) else "gate"
    scenery = Scenery(0.0, tuple(course.placed_gates()), FRAME_WIDTH, FRAME_DEPTH, 0.0, 0.0)
    usual = f"{course.name}: {counted(len(course.gates), kind)}"
    return Show(style.one_line(usual if title is None else title), [Scene(course, scenery, {})])
