"""What a simulator says of its observation, its actions and its surroundings."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from flybots.track import FRAME_DEPTH, FRAME_WIDTH, Bounds, PlacedGate, PlacedObstacle, Track


def slices_of(parts: Sequence[Mapping[str, Any]]) -> dict[str, slice]:
    """The columns of each of the parts that a core's layout lists."""
    edges = itertools.pairwise(itertools.accumulate((part["size"] for part in parts), initial=0))
    return {part["name"]: slice(*ends) for part, ends in zip(parts, edges, strict=True)}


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
    """The track's own, and then the gates' stands."""
    bounds: Bounds | None
    """The track's own."""
    frame_depth: float
    pad_radius: float
    """Of a landing pad at the origin; 0 for none."""
    goal_radius: float
    """Of the ball that counts as at the goal; 0 for none."""

    @classmethod
    def of(cls, track: Track | None) -> Self:
        """The ground and a track as its file has it, with no simulator to ask."""
        if track is None:
            return cls(0.0, (), (), None, FRAME_DEPTH, 0.0, 0.0)
        gates = tuple(
            gate._replace(frame_width=FRAME_WIDTH) if gate.frame_width is None else gate
            for gate in track.placed_gates()
        )
        posts = [gate.post(FRAME_WIDTH) for gate in gates if gate.stand]
        return cls(
            0.0, gates, (*track.placed_obstacles(), *posts), track.bounds, FRAME_DEPTH, 0.0, 0.0
        )
