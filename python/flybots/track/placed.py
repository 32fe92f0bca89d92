"""Gates and obstacles in metres and radians, as the core takes them."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from flybots._core_baseline import gate_shape, gate_stand
from flybots.model.vehicle import Triple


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
    stand: float = 0.0
    """The width of its post. A simulator reports that post as an obstacle, and 0 here."""

    @property
    def axes(self) -> np.ndarray:
        """Rows: right, the way through, and up."""
        return np.array(gate_shape(self)[0])

    @property
    def half_opening(self) -> np.ndarray:
        """Along `axes`."""
        return np.array([self.width / 2, 0, self.height / 2])

    @property
    def corners(self) -> np.ndarray:
        """Top-right, top-left, bottom-left and bottom-right, as seen flying through. Those of a
        round gate are of the square about it."""
        return np.array(gate_shape(self)[1])

    def post(self, frame_width: float) -> "PlacedObstacle":
        """Its stand, under bars of this width unless it has its own."""
        position, yaw, half_extent = gate_stand(self, frame_width)
        return PlacedObstacle("box", tuple(position), yaw, tuple(half_extent))

    @property
    def bottom(self) -> float:
        """The height of the opening's lowest point, or of a waypoint."""
        if self.radius:
            return self.position[2]
        (right, _, up), _ = gate_shape(self)
        drops = abs(right[2]) * self.width / 2, abs(up[2]) * self.height / 2
        return self.position[2] - (math.hypot(*drops) if self.is_round else sum(drops))


class PlacedObstacle(NamedTuple):
    """A cylinder, box or sphere about its centre, turned by `yaw` about the vertical."""

    shape: str
    position: Triple
    yaw: float
    half_extent: Triple
    """Along its own x, y and z: (r, r, h / 2) of a cylinder, and (r, r, r) of a sphere."""


@dataclasses.dataclass(frozen=True)
class PlacedTrack:
    """What the core reads of a track, with none of the checks of a `Track`."""

    start: Triple
    gates: tuple[PlacedGate, ...] = ()
    obstacles: tuple[PlacedObstacle, ...] = ()
    name: str = "custom"
    bounds = None
    start_yaw = None

    def placed_gates(self) -> tuple[PlacedGate, ...]:
        return self.gates

    def placed_obstacles(self) -> tuple[PlacedObstacle, ...]:
        return self.obstacles
