"""What there is to see. Every output draws this one description."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from flybots.model.camera import Camera
from flybots.model.path import FlightPath
from flybots.render import camera_placement, shapes, style
from flybots.render.arguments import Angle
from flybots.render.course import Course
from flybots.render.poses import Moment, Playback, Poses
from flybots.render.shapes import Shape, Z
from flybots.sim.descriptions import Scenery
from flybots.track import Track

GOAL_RADIUS = 0.25
"""Of the mark of a goal that has no size."""
LANDING_GEAR = 0.1  # m, at most
DRONE_SHARES = (0.04, 0.065)
"""From afar, a drone is enlarged to between these shares of the scene's size, so as to fit the
gates if it can. Near views are to scale."""
LABEL_SHARE = 1 / 28
"""About the height of a label in an overview, as a share of the scene's size."""
OBSTACLE_REACH, BOUNDS_REACH = 2.0, 3.0
"""An obstacle is kept in view, and bounds end the floor, if with them the scene is at most so many
times larger. Vast ones would shrink the course to a speck."""
LEVEL_CAMERA = Camera(tilt_deg=0)
"""For a task with no camera. Only a racer flies nose down, and needs the tilt."""
LINGER_SECONDS = 0.6
"""For so long after the first seat's drone has ended, the cameras stay with it."""
_DIRECTIONS = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1).T.astype(float)


class Scene:
    """The scenery and the flights among it.

    Args:
        track: That which the scenery's gates are from, for its start.
        options: The simulator's, for its vehicle and path; none for a track alone.
        extra_points: More points that the overview must show.
        angle: Of the overview; the clearest, if none is given.
        ranks: Those of the `Trajectory`, if the flights are a race of several.
    """

    def __init__(
        self,
        track: Track | None,
        scenery: Scenery,
        options: Mapping[str, Any],
        flights: Sequence[Playback] = (),
        extra_points: Iterable[np.ndarray] = (),
        angle: Angle | None = None,
        ranks: np.ndarray | None = None,
    ) -> None:
        self.track, self.scenery, self.flights = track, scenery, list(flights)
        self.options, self.gates = options, scenery.gates
        self._ranks = ranks
        self.camera: Camera = options.get("camera", LEVEL_CAMERA)
        self.aspect = self.camera.width / self.camera.height
        self.sight_parts = {name for flight in flights for name in flight.sight}
        self.has_rivals = any(flight.seat for flight in flights)
        self.path = _points_along(options["path"]) if options.get("path") else np.empty((0, 3))
        start = np.array(track.start) if track else None
        parts = [self.path, *extra_points, *(_outermost(flight.position) for flight in flights)]
        parts += [_outermost(flight.goal) for flight in flights if flight.goal is not None]
        parts += [] if start is None else [start[None]]
        self.floor = _floor(scenery.ground, np.concatenate(parts)[:, 2].min())
        is_cut_short = track is not None and len(self.gates) < len(track.gates)
        course = Course(scenery, start, self.floor, 1 if is_cut_short else options.get("laps", 0))
        self.course, self.on_floor = course, course.on_floor
        goals = {tuple(self.on_floor(one.goal[0])) for one in flights if one.goal is not None}
        self.pads = sorted(goals) if scenery.pad_radius else []

        points = np.concatenate([*parts, *course.gate_points.values()])
        most = OBSTACLE_REACH * self._size_of(points)
        near = [p for p in course.obstacle_points if self._size_of(points, p) <= most]
        points = np.concatenate([points, *near])
        self.size = self._size_of(points)
        in_view = np.concatenate([points, self.on_floor(points)])
        self.angle = angle or camera_placement.best_angle(course, in_view)
        self.labels = camera_placement.labels_in_space(course, self.angle, LABEL_SHARE * self.size)
        """Where the numbers of each frame go, for a camera that moves."""
        self.points = np.concatenate([in_view, self.labels])
        """All that the overview must show."""

        self.cell = style.round_step(max(self.size / 25, 0.5 if self.size < 6 else 1.0))
        margin = max(self.cell, course.scale)
        self.extent = _rounded_out(points[:, :2], margin, self.cell)
        """The lowest and the highest x and y of the floor."""
        corners = course.edges.reshape(-1, 3)
        most = BOUNDS_REACH * self.size
        self._is_walled = len(corners) > 0 and self._size_of(points, corners) <= most
        if self._is_walled:
            self.extent = np.array(scenery.bounds)[:, :2]
        self.surroundings = np.concatenate([corners if self._is_walled else corners[:0], *near])
        """The points of those obstacles and bounds that are near enough for a map."""

        self.top_speed = float(math.ceil(max([1.0, *(one.speed.max() for one in flights)])))
        self.span = shapes.drone_span(options["vehicle"]) if options else 0.3
        shown = np.clip(0.7 * course.opening, *np.multiply(DRONE_SHARES, self.size))
        self.enlargement = max(float(shown) / self.span, 1.0)

    @functools.cached_property
    def poses(self) -> Poses:
        return Poses(self.flights, self._ranks)

    def moment(self, time: float, followed: int | None = None) -> Moment:
        """By default it follows the first seat while that flies, and else the longest flight."""
        if followed is None:
            is_first = self.has_rivals and time < self.flights[0].duration + LINGER_SECONDS
            followed = 0 if is_first else int(self.poses.last_steps.argmax())
        return Moment(self.poses, time, followed)

    def contains(self, moment: Moment) -> bool:
        points = np.vstack([moment.positions, *([] if moment.goals is None else [moment.goals])])
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        slack = 0.5 * self.course.scale
        return bool(((low - slack <= points) & (points <= high + slack)).all())

    def readouts(self, moment: Moment) -> dict[str, str]:
        shown = {"time": f"{moment.time:.2f} s", "speed": f"{moment.speed:.1f} m/s"}
        return shown | self.progress(moment, moment.followed)

    def progress(self, moment: Moment, drone: int) -> dict[str, str]:
        flight, step = moment.poses.flights[drone], moment.steps[drone]
        if (gate := flight.gate_at(step)) is not None and flight.laps is not None:
            lap, laps = int(flight.laps[step]) + 1, self.course.laps
            shown = f"{min(lap, laps)}/{laps}" if laps else str(lap)
            return {"gate": f"{gate + 1}/{len(self.gates)}", "lap": shown}
        position = moment.positions[drone]
        if moment.goals is not None:
            return {"to goal": f"{math.dist(moment.goals[drone], position):.2f} m"}
        return {"height": f"{position[2]:.2f} m"}

    def land(self) -> Shape:
        """It reaches to the horizon."""
        middle = np.append(self.extent.mean(axis=0), self.floor)
        return Shape.of([shapes.circle(middle, 50 * self.size, sides=8)], style.LAND)

    def ground(self, near: bool = False) -> list[Shape]:
        """Flat things, each lying on the one before. A `near` view has a horizon, and a wider and
        plainer floor unless bounds end it."""
        (low, high), _ = self._grid(near)
        floor = Shape.of([shapes.rectangle(low, high, self.floor)], style.FLOOR)
        return [*([self.land()] if near else []), floor, *self.markings(near)]

    def markings(self, near: bool) -> list[Shape]:
        """The grid, and then what is painted over it."""
        (low, high), cell = self._grid(near)
        xs, ys = (
            cell * np.arange(math.ceil(a / cell - 1e-6), b / cell + 1e-6)
            for a, b in zip(low, high, strict=True)
        )
        grid = [[(x, low[1], self.floor), (x, high[1], self.floor)] for x in xs]
        grid += [[(low[0], y, self.floor), (high[0], y, self.floor)] for y in ys]
        layers = [Shape.of(grid, style.GRID, width=self.cell / 60)]
        pads = (shapes.pad(centre, self.scenery.pad_radius, style.GOAL) for centre in self.pads)
        return layers + shapes.merge(itertools.chain(*pads)) + self.course.markings()

    def reference_path(self) -> list[Shape]:
        lines = shapes.segments(self.path)
        return [Shape.of(lines, style.GOAL, 0.7, 0.012)] if len(lines) else []

    def frame(self, index: int, lit: bool) -> Shape:
        """`index` is one of `course.uses`."""
        return self.course.frame(index, self.size / 3000 if lit else None)

    def lit_frame(self, moment: Moment) -> int | None:
        return None if moment.next_gate is None else self.gates[moment.next_gate].frame_index

    def directions(self) -> list[Shape]:
        """For a view from afar. A flight shows its own way, but for a frame that it uses twice."""
        arrows = self.course.arrows(self.size, only_repeated=bool(self.options))
        return shapes.merge(arrows if self.options else [*arrows, self.course.route(self.size)])

    def drone(self, colour: str) -> list[Shape]:
        """In its body frame. Rivals must be told apart, so none of them has red front rotors."""
        front = colour if self.has_rivals else style.FRONT
        return shapes.drone_shapes(self.options["vehicle"], colour, front)

    def pointer(self, colour: str) -> list[Shape]:
        """Above the origin. Among several drones, it marks the one that is followed."""
        tip, height = 0.6 * self.span * self.enlargement * Z, self.size / 28
        rings = [shapes.circle(tip, 0), shapes.circle(tip + height * Z, 0.45 * height)]
        return [Shape.of(shapes.loft(rings), colour), Shape.of(rings[1:], colour)]

    def goal(self) -> list[Shape]:
        """Around the origin. A landing's goal is its pad."""
        if self.scenery.pad_radius:
            return []
        radius = self.scenery.goal_radius or GOAL_RADIUS
        return [shapes.ball((0, 0, 0), max(radius, 0.05), style.GOAL, 0.015)]

    def shadow(self) -> Shape:
        """Around the origin."""
        return Shape.of([shapes.circle((0, 0, 0), self.span * 0.4)], style.INK, 0.2)

    def trail_colours(self, speeds: np.ndarray) -> np.ndarray:
        """For speeds that are drone x piece. Rivals are told apart by their own colours."""
        if self.has_rivals:
            colours = [[style.rgba(flight.colour)] for flight in self.flights]
            return np.broadcast_to(colours, (*speeds.shape, 4))
        return style.speed_colours(speeds, self.top_speed)

    def _grid(self, near: bool) -> tuple[np.ndarray, float]:
        """Its extent and its cell."""
        if near and not self._is_walled:
            return _rounded_out(self.extent, 6 * self.cell, 2 * self.cell), 2 * self.cell
        return self.extent, self.cell

    def _size_of(self, *parts: np.ndarray) -> float:
        points = np.concatenate(parts)
        return max(float(np.ptp(np.vstack([points, self.on_floor(points[0])]), axis=0).max()), 3.0)


def _outermost(points: np.ndarray) -> np.ndarray:
    """A few extreme points, which approximate the convex hull."""
    return np.asarray(points[np.unique((_DIRECTIONS @ points.T).argmax(axis=1))])


def _rounded_out(points: np.ndarray, margin: float, cell: float) -> np.ndarray:
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    return np.array([cell * np.floor(low / cell), cell * np.ceil(high / cell)])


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
