"""Gates and obstacles as geometry, in metres and radians. Points may have leading batch axes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flybots.model.vehicle import Triple

_TINY = 1e-12


class PlacedGate(NamedTuple):
    """A gate or waypoint with its direction worked out."""

    position: Triple
    yaw: float
    pitch: float
    roll: float
    width: float
    height: float
    radius: float
    """0 for a gate with a frame."""
    is_round: bool
    frame_width: float | None
    """None where the option of that name holds."""
    frame_index: int
    """Of the first gate listed with this frame: its own, unless it is a repeat."""

    @property
    def axes(self) -> np.ndarray:
        """Rows: right, the way through, and up."""
        (cy, sy), (cp, sp), (cr, sr) = (
            (math.cos(angle), math.sin(angle)) for angle in (self.yaw, self.pitch, self.roll)
        )
        unrolled = np.array([[cy, sy, 0], [-sy * cp, cy * cp, sp], [sy * sp, -cy * sp, cp]])
        return np.asarray(np.array([[cr, 0, -sr], [0, 1, 0], [sr, 0, cr]]) @ unrolled)

    @property
    def half_opening(self) -> np.ndarray:
        """Along `axes`."""
        return np.array([self.width / 2, 0, self.height / 2])

    @property
    def corners(self) -> np.ndarray:
        """Top-right, top-left, bottom-left and bottom-right, as seen flying through. Those of a
        round gate are of the square about it."""
        signs = np.array([[1, 0, 1], [-1, 0, 1], [-1, 0, -1], [1, 0, -1]])
        return np.asarray(self.position + (signs * self.half_opening) @ self.axes)

    @property
    def bottom(self) -> float:
        """The height of the opening's lowest point, or of a waypoint."""
        if self.radius:
            return self.position[2]
        drops = self.half_opening * self.axes[:, 2]
        return self.position[2] - float(np.linalg.norm(drops, 2 if self.is_round else 1))

    def nearest_on_frame(self, points: ArrayLike, width: float, depth: float) -> np.ndarray:
        """With bars of this `width`, unless the gate has its own."""
        axes, inner = self.axes, self.half_opening
        bar = width if self.frame_width is None else self.frame_width
        local = np.subtract(points, self.position) @ axes.T
        if self.is_round:
            right, through, up = np.moveaxis(local, -1, 0)
            angle = np.arctan2(up, right)
            reach = np.clip(np.hypot(right, up), inner[0], inner[0] + bar)
            through = np.clip(through, -depth / 2, depth / 2)
            near = np.stack([reach * np.cos(angle), through, reach * np.sin(angle)], axis=-1)
        else:
            outer = np.add(inner, (bar, depth / 2, bar))
            near = np.clip(local, -outer, outer)
            gap = np.add(inner - abs(near), (0, np.inf, 0))
            to_bar = (np.arange(3) == gap.argmin(axis=-1)[..., None]) & (gap > 0)
            near = np.where(to_bar, np.copysign(inner, near), near)
        return np.asarray(self.position + near @ axes)


class PlacedObstacle(NamedTuple):
    """A cylinder, box or sphere about its centre, turned by `yaw` about the vertical."""

    shape: str
    position: Triple
    yaw: float
    half_extent: Triple
    """Along `axes`: (r, r, h / 2) of a cylinder, and (r, r, r) of a sphere."""

    @property
    def axes(self) -> np.ndarray:
        """Rows: its own x, y and z."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])

    def nearest(self, points: ArrayLike) -> np.ndarray:
        """A point inside it is its own nearest."""
        axes, half = self.axes, np.array(self.half_extent)
        local = np.subtract(points, self.position) @ axes.T
        if curved := {"box": 0, "cylinder": 2, "sphere": 3}[self.shape]:
            reach = np.linalg.norm(local[..., :curved], axis=-1, keepdims=True)
            local[..., :curved] *= np.minimum(half[0] / (reach + _TINY), 1)
        return np.asarray(self.position + np.clip(local, -half, half) @ axes)
