"""A track: its start, its gates in order, its obstacles and its bounds."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from flybots._support.checks import (
    check_fields,
    check_keys,
    even_if_unusual,
    items,
    naming,
    number,
    refuse_doubts,
    without_none,
)
from flybots._support.files import StrPath, load_toml
from flybots.model.vehicle import Triple
from flybots.track.entries import Gate, Obstacle, point
from flybots.track.overlaps import SAME_PLACE, as_repeat, overlaps
from flybots.track.placed import PlacedGate, PlacedObstacle, PlacedTrack
from flybots.track.unit_checks import unit_mistakes

MAX_GATES = 64
MAX_OBSTACLES = 256

Bounds = tuple[Triple, Triple]
"""The lowest and the highest corner."""


@dataclasses.dataclass(frozen=True, init=False)
class Track:
    """A start and 1 to 64 gates, in the order flown. After the last gate comes the first.

    A gate listed again in the same place is the same frame, flown in the direction given.
    """

    start: Triple
    gates: tuple[Gate, ...]
    name: str = dataclasses.field(compare=False)
    unusual: dataclasses.InitVar[bool] = False
    """Accepts numbers that look like mistakes of unit, and too little clearance for the drone."""
    obstacles: tuple[Obstacle, ...] = ()
    bounds: Bounds | None = None
    start_yaw_deg: float | None = None
    """Where the nose points at the start, from x towards y. None is towards the first gate."""

    def __init__(
        self,
        start: Sequence[float],
        gates: Sequence[Gate | Mapping[str, Any]],
        name: str = "custom",
        unusual: bool = False,
        *,
        obstacles: Sequence[Obstacle | Mapping[str, Any]] = (),
        bounds: Sequence[Sequence[float]] | None = None,
        start_yaw_deg: float | None = None,
    ) -> None:
        check_count("gate", gates, 1, MAX_GATES)
        check_count("obstacle", obstacles, 0, MAX_OBSTACLES)
        vars(self).update(
            start=point("start", start),
            gates=_read_gates(gates),
            name=str(name),
            unusual=unusual,
            obstacles=read_obstacles(obstacles),
            bounds=None if bounds is None else _read_bounds(bounds),
            start_yaw_deg=None if start_yaw_deg is None else number("start_yaw_deg", start_yaw_deg),
        )
        self._check_places()
        refuse_doubts("track", unit_mistakes(self.start, self.gates), unusual)

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """Reads a shipped track by its name, or a TOML file."""
        if source == RANDOM.name:
            raise ValueError("'random' is a new track in every episode; VecSim.get_track gives one")
        return load_toml("track", source, cls._from_keys, also=(RANDOM.name,))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """A track as a policy or checkpoint stores it."""
        return even_if_unusual(cls._from_keys, values)

    @classmethod
    def _from_keys(cls, values: Mapping[str, Any]) -> Self:
        keys = "start", "gates", "obstacles", "bounds", "start_yaw_deg", "name", "unusual"
        check_keys("track key", values, keys, ("start", "gates"))
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """What it does not have is left out, since runs are known by a hash of this."""
        gates = [gate.to_dict() for gate in self.gates]
        extras = {"obstacles": [one.to_dict() for one in self.obstacles], "bounds": self.bounds}
        present = {key: value for key, value in extras.items() if value}
        present |= without_none({"start_yaw_deg": self.start_yaw_deg})
        return {"start": self.start, "gates": gates, "name": self.name} | present

    def shifted(self, offset: Sequence[float]) -> Self:
        """The track with its gates moved, and all else where it was."""
        moved = [g.to_dict() | {"position": np.add(g.position, offset)} for g in self.gates]
        return dataclasses.replace(self, gates=moved)  # type: ignore[arg-type]

    @property
    def start_yaw(self) -> float | None:
        return None if self.start_yaw_deg is None else math.radians(self.start_yaw_deg)

    def placed_gates(self) -> list[PlacedGate]:
        placed: list[PlacedGate] = []
        for index, entry in enumerate(self.gates):
            gate = entry.placed(index)
            if gate.radius:
                x, y, z = np.subtract(gate.position, self.gates[index - 1].position)
                across = math.hypot(x, y)
                # A vertical leg has no heading of its own.
                yaw = math.atan2(-x, y) if across > 1e-9 or not placed else placed[-1].yaw
                gate = gate._replace(yaw=yaw, pitch=math.atan2(z, across))
            elif (first := _frame_at(gate.position, self.gates[:index])) is not None:
                with naming(f"gate {index + 1}"):
                    gate = as_repeat(gate, placed[first])
            placed.append(gate)
        return placed

    def placed_obstacles(self) -> list[PlacedObstacle]:
        return [obstacle.placed() for obstacle in self.obstacles]

    def _check_places(self) -> None:
        if self.start[2] < 0:
            raise ValueError(f"start is in the ground: z = {self.start[2]:g} m")
        if len(self.gates) == 1 and self.gates[0].radius:
            raise ValueError("gate 1: a lone waypoint makes no lap; add another")
        for i, j in overlaps(self.placed_gates(), depth=0):
            raise ValueError(f"gate {j} overlaps gate {i}")
        if self.bounds:
            places = {f"gate {n}": gate.position for n, gate in enumerate(self.gates, 1)}
            for what, place in ({"start": self.start} | places).items():
                for axis, at, low, high in zip("xyz", place, *self.bounds, strict=True):
                    if not low <= at <= high:
                        raise ValueError(
                            f"{what} is outside the bounds: its {axis} is {at:g} m, and they run "
                            f"from {low:g} to {high:g}"
                        )


RANDOM = PlacedTrack((0.0, 0.0, 0.0), name="random")
"""The core takes a track with no gates to mean a new one in every episode."""


def check_count(what: str, entries: object, low: int, high: int) -> None:
    if not isinstance(entries, list | tuple):
        raise ValueError(f"{what}s must be a list: in TOML, begin each {what} with [[{what}s]]")
    if not low <= len(entries) <= high:
        raise ValueError(f"a track has from {low} to {high} {what}s; got {len(entries):,}")


def _keys_of(kind: type[Gate | Obstacle], entry: object, *usual: str) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise ValueError(f"expected a {' and a '.join(usual)}, by name; got {entry!r}")
    if misplaced := entry.keys() & {"start", "start_yaw_deg", "bounds", "unusual"}:
        raise ValueError(f"{misplaced.pop()} belongs to the track: put it at the top of the file")
    check_fields("key", entry, kind)
    return dict(entry)


def _read_gates(entries: Sequence[object]) -> tuple[Gate, ...]:
    gates: list[Gate] = []
    for n, entry in enumerate(entries, 1):
        with naming(f"gate {n}"):
            gates.append(entry if isinstance(entry, Gate) else _read_gate(entry, gates))
    return tuple(gates)


def _read_gate(entry: object, earlier: Sequence[Gate]) -> Gate:
    """A repeat need not describe its frame again."""
    keys = _keys_of(Gate, entry, "position", "yaw_deg")
    first = _frame_at(point("position", keys["position"]), earlier)
    if first is not None and keys.get("radius") is None:
        keys = {k: getattr(earlier[first], k) for k in ("size", "shape", "frame_width")} | keys
    return Gate(**keys)


def _frame_at(place: Triple, gates: Sequence[Gate]) -> int | None:
    framed = ((index, gate) for index, gate in enumerate(gates) if gate.radius is None)
    return next((i for i, gate in framed if math.dist(gate.position, place) <= SAME_PLACE), None)


def read_obstacles(entries: Sequence[object]) -> tuple[Obstacle, ...]:
    obstacles: list[Obstacle] = []
    for n, entry in enumerate(entries, 1):
        with naming(f"obstacle {n}"):
            if isinstance(entry, Obstacle):
                obstacles.append(entry)
            else:
                obstacles.append(Obstacle(**_keys_of(Obstacle, entry, "shape", "position")))
    return tuple(obstacles)


def _read_bounds(bounds: object) -> Bounds:
    corners = items("bounds", bounds, 2, "corners, the lowest [x, y, z] and the highest")
    low, high = (point("a corner of bounds", corner) for corner in corners)
    if not np.less(low, high).all():
        raise ValueError(
            f"bounds are the lowest corner and then the highest, in x, y and z; got {bounds!r}"
        )
    return low, high
