"""Whether a track leaves clearance for a drone, wherever jitter puts its gates and obstacles."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flybots._core_baseline import frame_distances, gate_clearance, obstacle_distances
from flybots._support.checks import refuse_doubts
from flybots.model.vehicle import Triple
from flybots.track.entries import Gate
from flybots.track.overlaps import overlaps
from flybots.track.placed import PlacedGate
from flybots.track.track import Track

_LANES = 9  # tried across an opening, and as many up it
_LOWEST_RANDOM_GATE = Gate((0, 0, 1), yaw_deg=0)
_TURN_STEP = math.radians(15)
_DIFFERENCE = 1e-7  # m
_OFF_RIDGE = np.array([3e-6, 2e-6, 1e-6])  # midway between two bars, a distance has no gradient
_PROBES = np.vstack([np.zeros(3), _OFF_RIDGE, _OFF_RIDGE + _DIFFERENCE * np.eye(3)])[:, None]


class Sizes(NamedTuple):
    """The sizes and jitters that decide the clearance. All but the first are options."""

    radius: float
    """Of the drone."""
    frame_width: float
    frame_depth: float
    gate_jitter: Triple = (0, 0, 0)
    obstacle_jitter: Triple = (0, 0, 0)
    gate_yaw_jitter_deg: float = 0
    floor: bool = False


class _Solid(NamedTuple):
    name: str
    distances: Callable[[np.ndarray], np.ndarray]
    jitter: Triple
    frame_index: int | None = None

    def touches(self, points: np.ndarray, radius: float, jitter: Triple) -> np.ndarray:
        """Whether a drone can touch it from each point, where the points have this jitter."""
        slack, distance = np.add(self.jitter, jitter), self.distances(points)
        unsure = (radius < distance) & (distance <= radius + np.linalg.norm(slack))
        if unsure.any():
            distance[unsure] = self._closest_approach(points[unsure], slack)
        return np.asarray(distance <= radius)

    def _closest_approach(self, points: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """Projected gradient descent of each point's distance, within its slack. Some steps are
        long, since plain ones creep along a wall that is nearly parallel to the slack's box."""
        least, moved = np.full(len(points), np.inf), points
        for stride in (1, 1, 64, 1, 16, 1, 4, 1, 2, 2, 1, 1, 1, 1):
            here, base, *along = self.distances(moved + _PROBES)
            least = np.minimum(least, here)
            gradient = (np.array(along) - base) / _DIFFERENCE
            step = stride * np.maximum(here, 0) * gradient
            moved = np.clip(moved - step.T, points - slack, points + slack)
        return least


def check_clearance(track: Track, sizes: Sizes) -> None:
    refuse_doubts("track", _problems(track, sizes), track.unusual)  # type: ignore[attr-defined]


def check_random_clearance(gate_offset: Triple, sizes: Sizes) -> None:
    gate = _LOWEST_RANDOM_GATE.placed(0)
    if gate_clearance(gate, sizes.radius) <= 0:
        raise ValueError(f"its gates are {gate.width:g} m wide, too narrow for {_drone(sizes)}")
    if gate.bottom + gate_offset[2] - sizes.gate_jitter[2] < -1e-9:
        cause = "with this gate_jitter, " if sizes.gate_jitter[2] else ""
        raise ValueError(f"{cause}its lowest gates would be in the ground")


def _problems(track: Track, sizes: Sizes) -> Iterator[str]:
    """Jitter is blamed only if the track is fine without it."""
    steady = Sizes(sizes.radius, sizes.frame_width, sizes.frame_depth, floor=sizes.floor)
    if faults := _faults(track, steady):
        yield from faults
    elif sizes != steady:
        jitters = [
            f"{name} {' '.join(f'{one:g}' for one in np.ravel(value))}"
            for name, value in sizes._asdict().items()
            if value != getattr(steady, name)
        ]
        for fault in _faults(track, sizes):
            yield f"with {' and '.join(jitters)}, it can happen that {fault}"


@functools.lru_cache(maxsize=16)  # a run resolves its options many times
def _faults(track: Track, sizes: Sizes) -> tuple[str, ...]:
    """One example of each kind."""
    gates = track.placed_gates()
    solids = _solids(track, gates, sizes)
    kinds = [
        _too_narrow(gates, sizes),
        _out_of_reach(track, gates, sizes),
        _blocked_start((*track.start[:2], 0) if sizes.floor else track.start, solids, sizes),
        _overlapping(gates, sizes),
        _blocked_gates(gates, solids, sizes),
    ]
    return tuple(fault for kind in kinds if (fault := next(kind, None)))


def _too_narrow(gates: Sequence[PlacedGate], sizes: Sizes) -> Iterator[str]:
    for n, gate in enumerate(gates, 1):
        if gate_clearance(gate, sizes.radius) <= 0:
            is_slim = gate_clearance(gate._replace(height=gate.width), sizes.radius) <= 0
            side = f"{gate.width:g} m wide" if is_slim else f"{gate.height:g} m high"
            yield f"gate {n} is {side}, too narrow for {_drone(sizes)}"


def _out_of_reach(track: Track, gates: Sequence[PlacedGate], sizes: Sizes) -> Iterator[str]:
    for n, gate in enumerate(gates, 1):
        if gate.bottom - sizes.gate_jitter[2] < -1e-9:
            yield f"gate {n} is in the ground"
        if track.bounds:
            low, high = np.subtract(track.bounds, gate.position)
            if (np.minimum(-low, high) < sizes.gate_jitter).any():
                yield f"gate {n} is outside the bounds"


def _blocked_start(start: Triple, solids: Sequence[_Solid], sizes: Sizes) -> Iterator[str]:
    for solid in solids:
        if solid.touches(np.array([start]), sizes.radius, (0, 0, 0)).any():
            if solid.frame_index is None:
                yield f"{solid.name} blocks the start, for {_drone(sizes)}"
            else:
                yield f"start is inside {solid.name}, for {_drone(sizes)}, {_frames(sizes)}"


def _overlapping(gates: Sequence[PlacedGate], sizes: Sizes) -> Iterator[str]:
    for i, j in overlaps(gates, sizes.frame_depth):
        yield f"gate {j} overlaps gate {i}, {_frames(sizes)}"


def _blocked_gates(
    gates: Sequence[PlacedGate], solids: Sequence[_Solid], sizes: Sizes
) -> Iterator[str]:
    """A gate is blocked if an obstacle covers its centre, where pilots aim, or if obstacles and
    other frames together leave no straight way through it."""
    firsts = [gate for index, gate in enumerate(gates) if gate.frame_index == index]
    centres = np.array([gate.position for gate in firsts])
    reaches = [np.linalg.norm(gate.half_opening) + sizes.frame_depth for gate in firsts]
    neighbours: list[list[_Solid]] = [[] for _ in firsts]
    for solid in solids:
        slack = np.linalg.norm(np.add(solid.jitter, sizes.gate_jitter)) + 2 * sizes.radius
        for index in np.flatnonzero(solid.distances(centres) <= reaches + slack):
            if solid.frame_index != firsts[index].frame_index:
                neighbours[index].append(solid)
        if solid.frame_index is None:
            for index in np.flatnonzero(solid.touches(centres, sizes.radius, sizes.gate_jitter)):
                yield _blocking([solid], firsts[index], sizes)
    for gate, near in zip(firsts, neighbours, strict=True):
        is_passable = not gate.radius and gate_clearance(gate, sizes.radius) > 0
        if is_passable and (culprits := _closing_all_lanes(gate, near, sizes)):
            yield _blocking(culprits, gate, sizes)


def _closing_all_lanes(gate: PlacedGate, solids: Sequence[_Solid], sizes: Sizes) -> list[_Solid]:
    """Those that do so together; none if a lane stays open."""
    if not solids:
        return []
    lanes, culprits = _lanes(gate, sizes), []
    for solid in solids:
        is_closed = solid.touches(lanes, sizes.radius, sizes.gate_jitter).any(axis=1)
        if is_closed.any():
            lanes = lanes[~is_closed]
            culprits.append(solid)
    return [] if len(lanes) else culprits


def _lanes(gate: PlacedGate, sizes: Sizes) -> np.ndarray:
    """Straight ways from clear before the frame to clear past it, as lane x point x 3."""
    steps = np.linspace(-1, 1, _LANES)
    places = np.stack(np.meshgrid(steps, 0, steps), axis=-1).reshape(-1, 3)
    if gate.is_round:
        places = places[np.linalg.norm(places, axis=1) <= 1]
    along = np.outer(np.linspace(-1, 1, 5), (0, sizes.frame_depth / 2 + sizes.radius, 0))
    local = (places * (gate.half_opening - sizes.radius))[:, None] + along
    return np.hstack([gate.position + local @ turned.axes for turned in _turns(gate, sizes)])


def _turns(gate: PlacedGate, sizes: Sizes) -> list[PlacedGate]:
    most = math.radians(sizes.gate_yaw_jitter_deg)
    turns = np.linspace(-most, most, 2 * math.ceil(most / _TURN_STEP) + 1)
    return [gate._replace(yaw=gate.yaw + turn) for turn in turns]


def _solids(track: Track, gates: Sequence[PlacedGate], sizes: Sizes) -> list[_Solid]:
    solids = [
        _Solid(
            f"obstacle {n}", functools.partial(obstacle_distances, obstacle), sizes.obstacle_jitter
        )
        for n, obstacle in enumerate(track.placed_obstacles(), 1)
    ]
    for index, gate in enumerate(gates):
        if not gate.radius and gate.frame_index == index:
            if gate.stand:
                post = functools.partial(obstacle_distances, gate.post(sizes.frame_width))
                solids.append(
                    _Solid(f"the stand of gate {index + 1}", post, sizes.gate_jitter, index)
                )
            name = f"the frame of gate {index + 1}"
            for turned in _turns(gate, sizes):
                frame = functools.partial(
                    frame_distances, turned, sizes.frame_width, sizes.frame_depth
                )
                solids.append(_Solid(name, frame, sizes.gate_jitter, index))
    return solids


def _blocking(solids: Sequence[_Solid], gate: PlacedGate, sizes: Sizes) -> str:
    names = list(dict.fromkeys(solid.name for solid in solids))
    culprits = f"{' and '.join(names)} {'blocks' if len(names) == 1 else 'block'}"
    bars = "" if all(solid.frame_index is None for solid in solids) else f", {_frames(sizes)}"
    return f"{culprits} gate {gate.frame_index + 1}, for {_drone(sizes)}{bars}"


def _drone(sizes: Sizes) -> str:
    return f"a drone of radius {sizes.radius:g} m"


def _frames(sizes: Sizes) -> str:
    return f"with frame_width {sizes.frame_width:g} and frame_depth {sizes.frame_depth:g} m"
