"""What a simulator says of its actions and its surroundings."""

from typing import NamedTuple

from flybots.track import Bounds, PlacedGate, PlacedObstacle


class Channel(NamedTuple):
    """What one number of the smoothed action commands. It is linear on each side of 0."""

    name: str
    unit: str
    at_minus_one: float
    at_zero: float
    at_one: float


class Scenery(NamedTuple):
    """What one drone flies among. Lengths are in metres."""

    ground: float | None
    """The height at which it touches the ground, if there is one."""
    gates: tuple[PlacedGate, ...]
    """Those that are raced. Like the obstacles, they have this episode's jitter."""
    obstacles: tuple[PlacedObstacle, ...]
    bounds: Bounds | None
    """The track's own."""
    frame_depth: float
    pad_radius: float
    """Of a landing pad at the origin; 0 for none."""
    goal_radius: float
    """Of the ball that counts as at the goal; 0 for none."""
