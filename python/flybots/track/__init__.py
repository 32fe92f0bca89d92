"""Race tracks: their description, their geometry, and the checks that one can be flown."""

from flybots.track.entries import FRAME_DEPTH, FRAME_WIDTH, MAX_COORDINATE, Gate, Obstacle
from flybots.track.placed import PlacedGate, PlacedObstacle
from flybots.track.track import RANDOM, Bounds, Track

__all__ = [
    "FRAME_DEPTH",
    "FRAME_WIDTH",
    "MAX_COORDINATE",
    "RANDOM",
    "Bounds",
    "Gate",
    "Obstacle",
    "PlacedGate",
    "PlacedObstacle",
    "Track",
]
