"""A pinhole camera, and where it must stand to see some points."""

import math
from typing import NamedTuple

import numpy as np

from flybots.render.arguments import Angle
from flybots.render.shapes import facing

NEAR = 0.02  # m; nothing nearer is drawn
OVERVIEW_FOV = math.radians(22)


class Viewpoint(NamedTuple):
    position: np.ndarray
    rotation: np.ndarray
    """Columns: forward, left and up, as for a drone's body."""
    fov: float
    """From the top of the picture to the bottom, in radians."""

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        """World points in the camera's frame."""
        return np.asarray((points - self.position) @ self.rotation)

    def focal_length(self, size: tuple[int, int]) -> float:
        return size[1] / 2 / math.tan(self.fov / 2)

    def pixels(self, seen: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Rightward and downward from the top left corner, for points in the camera's frame."""
        tangents = seen[..., 1:] / seen[..., :1]
        return np.asarray(np.divide(size, 2) - self.focal_length(size) * tangents)

    def project(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """The pixels of world points."""
        return self.pixels(self.to_camera(points), size)


def rotation_of(angle: Angle) -> np.ndarray:
    """Of a camera. Just short of overhead, a browser still knows which way is up."""
    return facing(np.radians(angle.azimuth + 180), -np.radians(min(angle.elevation, 89.9)))


def fit_view(points: np.ndarray, angle: Angle, aspect: float) -> Viewpoint:
    """The nearest camera at this angle that has all these points in view."""
    rotation = rotation_of(angle)
    ahead, *sideways = (points @ rotation).T
    tangent = 0.94 * math.tan(OVERVIEW_FOV / 2)
    limits, centre = [], []
    for offsets, spread in zip(sideways, (tangent * aspect, tangent), strict=True):
        # The two sides of the view touch the outermost points, and meet at the camera.
        one, other = (spread * ahead + offsets).min(), (spread * ahead - offsets).min()
        limits.append((one + other) / (2 * spread))
        centre.append((one - other) / 2)
    return Viewpoint(rotation @ [min(limits), *centre], rotation, OVERVIEW_FOV)
