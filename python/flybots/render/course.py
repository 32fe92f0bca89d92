"""The gates, obstacles and bounds of one episode, as pictures show them."""

import itertools
import math

import numpy as np

from flybots.render import shapes, solids, style
from flybots.render.shapes import SQUARE, Shape, Z
from flybots.sim.descriptions import Scenery
from flybots.track import PlacedGate, PlacedObstacle

DEFAULT_OPENING = 1.2  # m


class Course:
    """A task with no track has an empty one. `laps` is 0 for a race with no finish."""

    def __init__(self, scenery: Scenery, start: np.ndarray | None, floor: float, laps: int) -> None:
        self.gates, self.start, self.floor, self.laps = scenery.gates, start, floor, laps
        self.obstacles = [
            one for one in scenery.obstacles if one.position[2] + one.half_extent[2] > floor
        ]
        self._depth = scenery.frame_depth
        self.uses: dict[int, list[int]] = {}
        """For the first gate listed with each frame, all the gates that have it."""
        for index, gate in enumerate(self.gates):
            self.uses.setdefault(gate.frame_index, []).append(index)
        self.opening = min(map(_opening, self.gates), default=DEFAULT_OPENING)
        self.scale = min(self.opening / DEFAULT_OPENING, 1.0)
        """Of the marks that have no size of their own."""
        self.gate_points = {index: self.frame(index).points.reshape(-1, 3) for index in self.uses}
        self.obstacle_points = [
            solids.obstacle_rings(one, floor).reshape(-1, 3) for one in self.obstacles
        ]
        bounds = scenery.bounds
        self.edges = solids.bounds_edges(bounds, floor) if bounds else np.empty((0, 2, 3))
        """Of the bounds."""

    def name(self, indices: list[int]) -> str:
        """The label of gates that are in one place."""
        is_finish = self.laps and len(self.gates) - 1 in indices
        return ", ".join(str(index + 1) for index in indices) + (" (finish)" if is_finish else "")

    def frame(self, index: int, padding: float | None = None) -> Shape:
        """With `padding`, it is lit as the next gate."""
        colour = style.GATE if padding is None else style.NEXT_GATE
        return solids.gate_shape(self.gates[index], self._depth, colour, padding or 0)

    def is_bulky(self, obstacle: PlacedObstacle) -> bool:
        """Whether a gate or a drone could be lost behind it."""
        return bool(np.median(obstacle.half_extent) > self.opening / 4)

    def fixtures(self, eye: np.ndarray | None = None) -> list[Shape]:
        """Obstacles, bounds, and legs. A leg only shows where a thing is, and is no obstacle.

        The edges of the bounds that would cross the picture from a fixed `eye` are left out.
        """
        edges = self.edges
        if eye is not None and len(edges):
            middles = edges.mean(axis=1)
            outward = np.round(middles - middles.mean(axis=0), 6)
            edges = edges[(outward * (eye - middles) > 0).sum(axis=1) < 2]
        things = [Shape.of(edges, style.BOUNDS)] if len(edges) else []
        bare = [self.gates[index] for index in self.uses if not self._is_held(self.gates[index])]
        feet = [foot for gate in bare for foot in solids.gate_feet(gate)]
        for obstacle in self.obstacles:
            things += solids.obstacle_shapes(obstacle, self.floor, self.is_bulky(obstacle))
            feet.append(obstacle.position - obstacle.half_extent[2] * Z)
        if legs := [(foot, self.on_floor(foot)) for foot in feet if foot[2] > self.floor + 1e-6]:
            things.append(Shape.of(legs, style.MUTED, 0.55, 0.02 * self.scale))
        return shapes.merge(things)

    def _is_held(self, gate: PlacedGate) -> bool:
        """Whether an obstacle, such as its stand, ends at its lowest bar."""
        bottom = gate.position - gate.axes[2] * (gate.height / 2 + (gate.frame_width or 0))
        tops = (one.position + one.half_extent[2] * Z for one in self.obstacles)
        return any(math.dist(top, bottom) < 0.01 for top in tops)

    def markings(self) -> list[Shape]:
        """On the floor: the start, what is above, and the finish."""
        if self.start is None:
            return []
        framed = [self.gates[index] for index in self.uses if not self.gates[index].radius]
        rings = [solids.outline(gate, solids.bar_width(gate) / 2) for gate in framed]
        for obstacle in self.obstacles:
            if obstacle.position[2] - obstacle.half_extent[2] > self.floor + 1e-6:
                rings.append(solids.footprint(obstacle))
        marks = shapes.pad(self.on_floor(self.start), 0.35 * self.scale, style.MUTED)
        if rings:
            lines = self.on_floor(np.concatenate([shapes.segments(ring) for ring in rings]))
            lines = lines[np.ptp(lines, axis=1).any(axis=1)]
            marks.append(Shape.of(lines, style.FOOTPRINT, width=0.06 * self.scale))
        return marks + ([self.finish_line()] if self.laps else [])

    def arrows(self, size: float, only_repeated: bool = False) -> list[Shape]:
        """The way through each gate, in a scene of this size."""
        colour = style.MUTED if only_repeated else style.FRONT
        return [
            solids.arrow(gate, max(_opening(gate), size / 12), colour)
            for gate in self.gates
            if len(self.uses[gate.frame_index]) > 1 or not only_repeated
        ]

    def route(self, size: float) -> Shape:
        """Dashes from each gate to the next."""
        stops = np.array([self.start, *(gate.position for gate in self.gates)])
        dashes = [
            shapes.segments(np.linspace(a, b, 2 * math.ceil(30 * math.dist(a, b) / size) + 2))[::2]
            for a, b in itertools.pairwise([*stops, stops[1]])
        ]
        return Shape.of(np.concatenate(dashes), style.MUTED, 0.6, size / 700)

    def on_floor(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points * (1 - Z) + self.floor * Z)

    def finish_line(self) -> Shape:
        """The dark squares of a chequered strip under the last gate."""
        gate = self.gates[-1]
        side = (2 * gate.radius or gate.width + 2 * solids.bar_width(gate)) / 8
        across = np.array([math.cos(gate.yaw), math.sin(gate.yaw), 0])
        axes = side * np.array([across, np.cross(Z, across)])
        squares = [((SQUARE + 1) / 2 + (n, -(n % 2))) @ axes for n in range(-4, 4)]
        return Shape.of(self.on_floor(np.add(gate.position, squares)), style.INK, 0.7)


def _opening(gate: PlacedGate) -> float:
    return 2 * gate.radius or min(gate.width, gate.height)
