"""Whether a track leaves room for a drone, wherever jitter puts its gates and obstacles."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flybots._support.checks import refuse_doubts
from flybots.model.vehicle import Triple
from flybots.track.entries import GATE_SIZE
from flybots.track.overlaps import overlaps
from flybots.track.placed import PlacedGate
from flybots.track.track import Track

_LANES = 9  # tried across an opening, and as many up it
_LOWEST_RANDOM_GATE = 1.0  # m, of its centre
_TURN_STEP = math.radians(15)


class Room(NamedTuple):
    """What the options ask of a track. All but the first are named as they are."""

    radius: float
    """Of the drone."""
    frame_width: float
    frame_depth: float
    gate_jitter: Triple = (0, 0, 0)
    obstacle_jitter: Triple = (0, 0, 0)
    gate_yaw_jitter_deg: float = 0


class _Solid(NamedTuple):
    name: str
    nearest: Callable[[np.ndarray], np.ndarray]
    jitter: Triple
    frame_index: int | None = None

    def touches(self, points: np.ndarray, radius: float, jitter: Triple) -> np.ndarray:
        """Whether a drone can touch it from each point, where the points have this jitter."""
        slack = np.add(self.jitter, jitter)
        distance = np.linalg.norm(self.nearest(points) - points, axis=-1)
        unsure = (radius < distance) & (distance <= radius + np.linalg.norm(slack))
        if unsure.any():
            distance[unsure] = self._closest_approach(points[unsure], slack)
        return np.asarray(distance <= radius)

    def _closest_approach(self, points: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """Steps each point towards the solid, within its slack. Some steps are long, since plain
        ones creep along a wall that is nearly parallel to the slack's box."""
        least, moved = np.full(len(points), np.inf), points
        for stride in (1, 1, 64, 1, 16, 1, 4, 1, 2, 2, 1, 1, 1, 1):
            gap = self.nearest(moved) - moved
            least = np.minimum(least, np.linalg.norm(gap, axis=-1))
            moved = np.clip(moved + stride * gap, points - slack, points + slack)
        return least


def check_room(track: Track, room: Room) -> None:
    refuse_doubts("track", _lack_of_room(track, room), track.unusual)  # type: ignore[attr-defined]


def check_random_room(gate_offset: Triple, room: Room) -> None:
    if 2 * room.radius >= GATE_SIZE:
        raise ValueError(f"its gates are {GATE_SIZE:g} m wide, too narrow for {_drone(room)}")
    if _LOWEST_RANDOM_GATE + gate_offset[2] - room.gate_jitter[2] < GATE_SIZE / 2:
        cause = "with this gate_jitter, " if room.gate_jitter[2] else ""
        raise ValueError(f"{cause}its lowest gates would be in the ground")


def _lack_of_room(track: Track, room: Room) -> Iterator[str]:
    """Jitter is blamed only if the track is fine without it."""
    steady = Room(room.radius, room.frame_width, room.frame_depth)
    if faults := _faults(track, steady):
        yield from faults
    elif room != steady:
        jitters = [
            f"{name} {' '.join(f'{one:g}' for one in np.ravel(value))}"
            for name, value in room._asdict().items()
            if value != getattr(steady, name)
        ]
        for fault in _faults(track, room):
            yield f"with {' and '.join(jitters)}, it can happen that {fault}"


@functools.lru_cache(maxsize=16)  # a run resolves its options many times
def _faults(track: Track, room: Room) -> tuple[str, ...]:
    """One example of each kind."""
    gates = track.placed_gates()
    solids = _solids(track, gates, room)
    kinds = [
        _too_narrow(gates, room),
        _out_of_reach(track, gates, room),
        _blocked_start(track.start, solids, room),
        _overlapping(gates, room),
        _blocked_gates(gates, solids, room),
    ]
    return tuple(fault for kind in kinds if (fault := next(kind, None)))


def _too_narrow(gates: Sequence[PlacedGate], room: Room) -> Iterator[str]:
    for n, gate in enumerate(gates, 1):
        for side, way in ((gate.width, "wide"), (gate.height, "high")):
            if not gate.radius and side <= 2 * room.radius:
                yield f"gate {n} is {side:g} m {way}, too narrow for {_drone(room)}"


def _out_of_reach(track: Track, gates: Sequence[PlacedGate], room: Room) -> Iterator[str]:
    for n, gate in enumerate(gates, 1):
        if gate.bottom - room.gate_jitter[2] < -1e-9:
            yield f"gate {n} is in the ground"
        if track.bounds:
            low, high = np.subtract(track.bounds, gate.position)
            if (np.minimum(-low, high) < room.gate_jitter).any():
                yield f"gate {n} is outside the bounds"


def _blocked_start(start: Triple, solids: Sequence[_Solid], room: Room) -> Iterator[str]:
    for solid in solids:
        if solid.touches(np.array([start]), room.radius, (0, 0, 0)).any():
            if solid.frame_index is None:
                yield f"{solid.name} blocks the start, for {_drone(room)}"
            else:
                yield f"start is inside {solid.name}, for {_drone(room)}, {_frames(room)}"


def _overlapping(gates: Sequence[PlacedGate], room: Room) -> Iterator[str]:
    for i, j in overlaps(gates, room.frame_depth):
        yield f"gate {j} overlaps gate {i}, {_frames(room)}"


def _blocked_gates(
    gates: Sequence[PlacedGate], solids: Sequence[_Solid], room: Room
) -> Iterator[str]:
    """A gate is blocked if an obstacle covers its centre, where pilots aim, or if obstacles and
    other frames together leave no straight way through it."""
    firsts = [gate for index, gate in enumerate(gates) if gate.frame_index == index]
    centres = np.array([gate.position for gate in firsts])
    reaches = [np.linalg.norm(gate.half_opening) + room.frame_depth for gate in firsts]
    neighbours: list[list[_Solid]] = [[] for _ in firsts]
    for solid in solids:
        slack = np.linalg.norm(np.add(solid.jitter, room.gate_jitter)) + 2 * room.radius
        distances = np.linalg.norm(solid.nearest(centres) - centres, axis=1)
        for index in np.flatnonzero(distances <= reaches + slack):
            if solid.frame_index != firsts[index].frame_index:
                neighbours[index].append(solid)
        if solid.frame_index is None:
            for index in np.flatnonzero(solid.touches(centres, room.radius, room.gate_jitter)):
                yield _blocking([solid], firsts[index], room)
    for gate, near in zip(firsts, neighbours, strict=True):
        is_passable = not gate.radius and min(gate.width, gate.height) > 2 * room.radius
        if is_passable and (culprits := _closing_all_lanes(gate, near, room)):
            yield _blocking(culprits, gate, room)


def _closing_all_lanes(gate: PlacedGate, solids: Sequence[_Solid], room: Room) -> list[_Solid]:
    """Those that do so together; none if a lane stays open."""
    if not solids:
        return []
    lanes, culprits = _lanes(gate, room), []
    for solid in solids:
        is_closed = solid.touches(lanes, room.radius, room.gate_jitter).any(axis=1)
        if is_closed.any():
            lanes = lanes[~is_closed]
            culprits.append(solid)
    return [] if len(lanes) else culprits


def _lanes(gate: PlacedGate, room: Room) -> np.ndarray:
    """Straight ways from clear before the frame to clear past it, as lane x point x 3."""
    steps = np.linspace(-1, 1, _LANES)
    places = np.stack(np.meshgrid(steps, 0, steps), axis=-1).reshape(-1, 3)
    if gate.is_round:
        places = places[np.linalg.norm(places, axis=1) <= 1]
    along = np.outer(np.linspace(-1, 1, 5), (0, room.frame_depth / 2 + room.radius, 0))
    local = (places * (gate.half_opening - room.radius))[:, None] + along
    return np.hstack([gate.position + local @ turned.axes for turned in _turns(gate, room)])


def _turns(gate: PlacedGate, room: Room) -> list[PlacedGate]:
    most = math.radians(room.gate_yaw_jitter_deg)
    turns = np.linspace(-most, most, 2 * math.ceil(most / _TURN_STEP) + 1)
    return [gate._replace(yaw=gate.yaw + turn) for turn in turns]


def _solids(track: Track, gates: Sequence[PlacedGate], room: Room) -> list[_Solid]:
    solids = [
        _Solid(f"obstacle {n}", obstacle.nearest, room.obstacle_jitter)
        for n, obstacle in enumerate(track.placed_obstacles(), 1)
    ]
    bars = {"width": room.frame_width, "depth": room.frame_depth}
    for index, gate in enumerate(gates):
        if not gate.radius and gate.frame_index == index:
            name = f"the frame of gate {index + 1}"
            for turned in _turns(gate, room):
                nearest = functools.partial(turned.nearest_on_frame, **bars)
                solids.append(_Solid(name, nearest, room.gate_jitter, index))
    return solids


def _blocking(solids: Sequence[_Solid], gate: PlacedGate, room: Room) -> str:
    names = list(dict.fromkeys(solid.name for solid in solids))
    culprits = f"{' and '.join(names)} {'blocks' if len(names) == 1 else 'block'}"
    bars = "" if all(solid.frame_index is None for solid in solids) else f", {_frames(room)}"
    return f"{culprits} gate {gate.frame_index + 1}, for {_drone(room)}{bars}"


def _drone(room: Room) -> str:
    return f"a drone of radius {room.radius:g} m"


def _frames(room: Room) -> str:
    return f"with frame_width {room.frame_width:g} and frame_depth {room.frame_depth:g} m"
