"""Geometry in metres. The pictures and the live viewer both draw these."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from flybots.model.vehicle import Vehicle
from flybots.render import style

X, Y, Z = np.eye(3)

SQUARE = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1), (1, 1)])
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


class Shape(NamedTuple):
    """n pieces of k points each. With k = 2 they are lines, and otherwise convex polygons.

    With k = 4 they are faces of a solid, counter-clockwise from outside, which are lit.
    """

    points: np.ndarray
    colours: np.ndarray
    """n x RGBA."""
    widths: np.ndarray
    """Of lines. With 0, a line is a hair wide at any distance."""

    @classmethod
    def of(cls, points: ArrayLike, colour: str, opacity: float = 1.0, width: float = 0.0) -> Self:
        pieces = np.asarray(points, float)
        colours = np.full((len(pieces), 4), style.rgba(colour, opacity))
        return cls(pieces, colours, np.full(len(pieces), width))

    def placed(self, position: ArrayLike, rotation: np.ndarray) -> Self:
        """`rotation` is a rotation matrix, times any scale."""
        scale = float(np.linalg.norm(rotation[0]))
        return type(self)(self.points @ rotation.T + position, self.colours, scale * self.widths)


def merge(shapes: Iterable[Shape]) -> list[Shape]:
    """As few shapes as can hold these: drawing costs more by the shape than by the piece."""
    kinds: dict[int, list[Shape]] = {}
    for shape in shapes:
        kinds.setdefault(shape.points.shape[1], []).append(shape)
    return [Shape(*map(np.concatenate, zip(*kind, strict=True))) for kind in kinds.values()]


def facing(bearing: float, pitch: float) -> np.ndarray:
    """A rotation with no roll. `bearing` is from world x, and `pitch` is upward."""
    level = np.array([math.cos(bearing), math.sin(bearing), 0.0])
    cos, sin = math.cos(pitch), math.sin(pitch)
    return np.column_stack([cos * level + sin * Z, (-level[1], level[0], 0), cos * Z - sin * level])


def segments(path: np.ndarray) -> np.ndarray:
    return np.stack([path[:-1], path[1:]], axis=1)


def circle(
    centre: ArrayLike, radius: float, u: np.ndarray = X, v: np.ndarray = Y, sides: int = 16
) -> np.ndarray:
    """Its last point is its first."""
    angles = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    return np.asarray(np.add(centre, radius * (np.cos(angles) * u + np.sin(angles) * v)))


def box(centre: ArrayLike, halves: ArrayLike) -> np.ndarray:
    return np.asarray((_CORNERS * np.asarray(halves) + centre)[_FACES])


def rectangle(low: ArrayLike, high: ArrayLike, z: float) -> np.ndarray:
    """Level, between two corners in x and y. Its last point is its first."""
    return np.asarray(np.c_[np.where(SQUARE > 0, high, low), np.full(len(SQUARE), z)])


def loft(rings: ArrayLike) -> np.ndarray:
    """The faces between closed rings, each counter-clockwise as seen from the next."""
    points = np.asarray(rings)
    corners = [points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]]
    return np.stack(corners, axis=2).reshape(-1, 4, 3)


def rods(lines: Shape) -> np.ndarray:
    """The faces of a square bar round each line, for where lines cannot be drawn."""
    along = lines.points[:, 1] - lines.points[:, 0]
    axes = np.linalg.svd(along[:, None])[2][:, 1:]  # two unit vectors across each
    rings = lines.widths[:, None, None] / 2 * (SQUARE @ axes)
    return np.concatenate(
        [loft(ends[:, None] + ring) for ends, ring in zip(lines.points, rings, strict=True)]
    )


def ball(centre: ArrayLike, radius: float, colour: str, width: float) -> Shape:
    """Three rings, so that what is inside stays in view."""
    rings = [segments(circle(centre, radius, u, v, 24)) for u, v in ((X, Y), (Y, Z), (Z, X))]
    return Shape.of(np.concatenate(rings), colour, width=width)


def pad(centre: ArrayLike, radius: float, colour: str) -> list[Shape]:
    rim = circle(centre, radius, sides=32)
    return [Shape.of([rim], colour, 0.2), Shape.of(segments(rim), colour, width=radius / 16)]


def rotor_radius(vehicle: Vehicle) -> float:
    pairs = itertools.combinations(np.array(vehicle.rotor_positions), 2)
    return 0.44 * min(float(np.linalg.norm(a - b)) for a, b in pairs)


def drone_span(vehicle: Vehicle) -> float:
    """From rotor tip to rotor tip."""
    arm = np.linalg.norm(vehicle.rotor_positions, axis=1).max()
    return 2 * (float(arm) + rotor_radius(vehicle))


def drone_shapes(vehicle: Vehicle, colour: str, front_colour: str) -> list[Shape]:
    """In the body frame, with each rotor in its true place. The nose is red. A `body` is
    drawn by its edges."""
    radius = rotor_radius(vehicle)
    shapes = [
        Shape.of(box((0, 0, 0), radius * np.array([0.8, 0.36, 0.16])), style.INK),
        Shape.of(box(radius * (0.3 * Z - 0.1 * X), radius * np.array([0.55, 0.28, 0.14])), colour),
        Shape.of(box(0.96 * radius * X, radius * np.array([0.16, 0.2, 0.16])), style.FRONT),
    ]
    for motor in np.array(vehicle.rotor_positions):
        hub = motor + 0.3 * radius * Z
        tint = front_colour if motor[0] > 0 else colour
        rim = circle(hub, radius)
        shapes += [
            Shape.of([[0.3 * motor, motor]], style.INK, width=0.2 * radius),
            Shape.of([[motor, hub]], style.INK, width=0.3 * radius),
            Shape.of([rim], tint, opacity=0.45),
        ]
    if vehicle.body:
        faces = box((0, 0, 0), np.divide(vehicle.body, 2))
        edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2, 3)
        edges = np.unique(np.sort(edges, axis=1), axis=0)
        shapes.append(Shape.of(edges, style.MUTED, width=0.06 * radius))
    return merge(shapes)
