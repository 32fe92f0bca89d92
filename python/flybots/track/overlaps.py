"""Gates that stand in one place: repeats of a frame, and openings that cut into each other."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from flybots.track.placed import PlacedGate

SAME_PLACE = 0.005  # m
_SAME_OUTLINE = 0.01  # of the opening's size, which is about 1 degree of turn
_LEAST_DEPTH = 1e-3  # m, so that openings in one plane can overlap
_ROUND_SIDES = 16


def as_repeat(gate: PlacedGate, first: PlacedGate) -> PlacedGate:
    """`gate` as another pass through the frame of `first`, in whose place it stands."""
    gate = gate._replace(position=first.position)
    slack = _SAME_OUTLINE * max(first.width, first.height)
    again = f"it stands where gate {first.frame_index + 1} does, and so is the same frame"
    if np.linalg.norm(np.cross(gate.axes[1], first.axes[1])) > 2 * _SAME_OUTLINE:
        yaw, pitch = math.degrees(first.yaw), math.degrees(first.pitch)
        ways = [f"yaw_deg = {math.remainder(yaw + turn, 360):g}" for turn in (0, 180)]
        if pitch:
            ways = [f"{ways[0]}, pitch_deg = {pitch:g}", f"{ways[1]}, pitch_deg = {-pitch:g}"]
        raise ValueError(f"{again}, which is flown with {ways[0]}, or back with {ways[1]}")
    apart = np.linalg.norm(gate.corners[:, None] - first.corners, axis=-1).min(axis=1).max()
    misfit = abs(gate.width - first.width) if first.is_round else apart
    if misfit > slack or (gate.is_round, gate.frame_width) != (first.is_round, first.frame_width):
        raise ValueError(f"{again}, but its size, shape, roll_deg or frame_width differs")
    if gate.stand not in (0, first.stand):
        raise ValueError(f"{again}, so give its stand there")
    return gate._replace(stand=0.0, frame_index=first.frame_index)


def overlaps(gates: Sequence[PlacedGate], depth: float) -> Iterator[tuple[int, int]]:
    """The numbers of each two gates whose openings, this deep, overlap. Their bars may."""
    for (i, a), (j, b) in itertools.combinations(enumerate(gates), 2):
        apart = math.dist(a.position, b.position)
        if a.radius or b.radius:
            # A waypoint is no obstacle, so a course may come by the same place again.
            clash = j - i in (1, len(gates) - 1) and apart <= a.radius + b.radius
        else:
            reach = (math.hypot(a.width, a.height) + math.hypot(b.width, b.height)) / 2 + depth
            clash = (
                (a.frame_index, b.frame_index) == (i, j)
                and apart < reach
                and _openings_overlap(a, b, max(depth, _LEAST_DEPTH))
            )
        if clash:
            yield i + 1, j + 1


def _openings_overlap(a: PlacedGate, b: PlacedGate, depth: float) -> bool:
    """By separating axes. Each opening is the sum of its edges, so these say how far it reaches."""
    edges = np.vstack([_half_edges(a, depth), _half_edges(b, depth)])
    axes = np.cross(edges[:, None], edges).reshape(-1, 3)
    lengths = np.linalg.norm(axes, axis=1)
    axes = axes[lengths > 1e-12] / lengths[lengths > 1e-12, None]
    reach = abs(axes @ edges.T).sum(axis=1)
    return bool((abs(axes @ np.subtract(a.position, b.position)) < reach - 1e-9).all())


def _half_edges(gate: PlacedGate, depth: float) -> np.ndarray:
    """One of each direction. A circle counts as the polygon inside it."""
    local = np.diag(gate.half_opening)[::2]
    if gate.is_round:
        angles = np.linspace(0, math.pi, _ROUND_SIDES // 2 + 1)
        rim = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1) * gate.half_opening
        local = np.diff(rim, axis=0) / 2
    return np.asarray(np.vstack([local, [0, depth / 2, 0]]) @ gate.axes)
