"""The shapes of gates, obstacles and bounds, to scale."""

import math

import numpy as np

from flybots.render import shapes, style
from flybots.render.shapes import SQUARE, Shape, Z
from flybots.track import Bounds, PlacedGate, PlacedObstacle

MIN_BAR_WIDTH = 0.01  # m
RING_SIDES = 32
SEE_THROUGH = 0.4
"""The opacity of an obstacle that would hide a gate or a drone."""
_SPHERE_SLICES = 8


def bar_width(gate: PlacedGate) -> float:
    return max(gate.frame_width or 0, MIN_BAR_WIDTH)


def outline(gate: PlacedGate, beyond: float = 0.0) -> np.ndarray:
    """A closed ring so far outside the opening, counter-clockwise as seen flying through."""
    right, _, up = gate.axes
    if gate.is_round:
        return shapes.circle(gate.position, gate.width / 2 + beyond, right, up, RING_SIDES)
    halves = np.array([gate.width, gate.height]) / 2 + beyond
    return np.asarray(gate.position + SQUARE * halves @ [right, up])


def gate_shape(gate: PlacedGate, depth: float, colour: str, padding: float = 0.0) -> Shape:
    """A frame that is `padding` thicker all round shows over a bar that it shares."""
    if gate.radius:
        return shapes.ball(gate.position, gate.radius, colour, min(0.045, gate.radius / 10))
    inner, outer = outline(gate, -padding), outline(gate, bar_width(gate) + padding)
    back = (max(depth, MIN_BAR_WIDTH) / 2 + padding) * gate.axes[1]
    rings = [inner - back, inner + back, outer + back, outer - back, inner - back]
    return Shape.of(shapes.loft(rings), colour)


def gate_feet(gate: PlacedGate) -> np.ndarray:
    """The points that stand on legs in a picture, to show where the gate is."""
    if gate.radius:
        return np.array([gate.position - gate.radius * Z])
    ring = outline(gate, bar_width(gate) / 2)[:-1]
    corners = ring[RING_SIDES // 8 :: RING_SIDES // 4] if gate.is_round else ring
    return np.asarray(corners[corners[:, 2] < gate.position[2] + 1e-3])


def arrow(gate: PlacedGate, length: float, colour: str) -> Shape:
    """From the middle of a gate, the way that it is flown."""
    right, through, up = gate.axes
    tip = gate.position + length * through
    sides = (right, -right, up, -up)
    barbs = [[tip, tip - length * (0.22 * through + 0.09 * side)] for side in sides]
    shaft = shapes.segments(np.linspace(gate.position, tip, 5))
    return Shape.of([*shaft, *barbs], colour, width=length / 32)


def obstacle_rings(obstacle: PlacedObstacle, floor: float, slices: int = 1) -> np.ndarray:
    """Level rings round the part that is above the floor, from the lowest up."""
    *halves, tall = obstacle.half_extent
    lowest = np.clip((floor - obstacle.position[2]) / tall, -1, 1)
    ring = SQUARE
    if obstacle.shape != "box":
        is_pole = halves[0] < tall / 10
        ring = shapes.circle((0, 0, 0), 1, sides=8 if is_pole else 16)[:, :2]
    heights, widths = np.linspace(lowest, 1, slices + 1), np.ones(slices + 1)
    if obstacle.shape == "sphere":
        latitudes = np.linspace(math.asin(lowest), math.pi / 2, _SPHERE_SLICES + 1)
        heights, widths = np.sin(latitudes), np.cos(latitudes)
    level = widths[:, None, None] * (ring * halves @ shapes.facing(obstacle.yaw, 0).T[:2])
    return np.asarray(obstacle.position + level + tall * heights[:, None, None] * Z)


def footprint(obstacle: PlacedObstacle) -> np.ndarray:
    """The ring round its middle."""
    return np.asarray(obstacle_rings(obstacle, -math.inf, _SPHERE_SLICES)[_SPHERE_SLICES // 2])


def obstacle_shapes(obstacle: PlacedObstacle, floor: float, is_bulky: bool) -> list[Shape]:
    """Pictures sort faces by their middles, so one that hides things is cut into slices."""
    rings = obstacle_rings(obstacle, floor, 1 if is_bulky else 4)
    opacity = SEE_THROUGH if is_bulky else 1.0
    faces = [shapes.loft(rings)]
    if obstacle.shape != "sphere":
        is_raised = rings[0, 0, 2] > floor + 1e-6
        faces.append(rings[[-1, 0] if is_raised else [-1]])
    return [Shape.of(pieces, style.OBSTACLE, opacity) for pieces in faces]


def bounds_edges(bounds: Bounds, floor: float) -> np.ndarray:
    low, high = np.array(bounds)
    rings = [shapes.rectangle(low[:2], high[:2], z) for z in (max(low[2], floor), high[2])]
    return np.concatenate([*map(shapes.segments, rings), np.stack(rings, axis=1)[:-1]])
