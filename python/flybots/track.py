"""Race tracks: their description, and the checks that one can be flown."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from flybots.checks import check_keys, number, refuse_doubts, triple
from flybots.files import StrPath, load_toml
from flybots.vehicle import Triple

MAX_GATES = 64
MAX_COORDINATE = 10_000.0  # m; float32 resolves 1 mm there
GATE_SIZE = 1.2
FRAME_WIDTH = 0.10
FRAME_DEPTH = 0.08
_LEAST_DEPTH = 1e-3  # m, so that openings in one plane can overlap


@dataclasses.dataclass(frozen=True)
class Gate:
    """A square gate, flown through along (-sin yaw, cos yaw, 0).

    With `radius` in place of `size` it is a frameless waypoint, passed on coming that near. A
    waypoint faces along the leg that leads to it, whatever `yaw_deg` says.
    """

    position: Triple
    yaw_deg: float | None = None
    size: float | None = None
    radius: float | None = None

    def __post_init__(self) -> None:
        position = triple("position", self.position, -MAX_COORDINATE, MAX_COORDINATE)
        clean: dict[str, object] = {"position": position}
        if self.yaw_deg is not None:
            clean["yaw_deg"] = number("yaw_deg", self.yaw_deg)
        if self.radius is None:
            if self.yaw_deg is None:
                raise ValueError("yaw_deg is missing: a gate needs it, and a waypoint a radius")
            size = number("size", GATE_SIZE if self.size is None else self.size, 0.01, 100)
            clean["size"] = size
            bottom = position[2] - size / 2
        elif self.size is None:
            clean["radius"] = number("radius", self.radius, 0.01, 100)
            bottom = position[2]
        else:
            raise ValueError("give size for a gate or radius for a waypoint, not both")
        if bottom < 0:
            raise ValueError(f"it is in the ground: it reaches down to z = {bottom:.3g} m")
        for name, value in clean.items():
            object.__setattr__(self, name, value)


class PlacedGate(NamedTuple):
    """A gate or waypoint with its direction worked out. Angles are in radians."""

    position: Triple
    yaw: float
    pitch: float
    size: float
    radius: float
    """0 for a gate with a frame."""

    @property
    def axes(self) -> np.ndarray:
        """Rows: right, the way through, and up."""
        right = np.array([math.cos(self.yaw), math.sin(self.yaw), 0.0])
        level = math.cos(self.pitch)
        normal = np.array([-right[1] * level, right[0] * level, math.sin(self.pitch)])
        return np.array([right, normal, np.cross(right, normal)])

    @property
    def corners(self) -> np.ndarray:
        """Top-right, top-left, bottom-left and bottom-right, as seen flying through."""
        signs = np.array([[1, 0, 1], [-1, 0, 1], [-1, 0, -1], [1, 0, -1]])
        return np.asarray(self.position + signs @ self.axes * self.size / 2)

    def distance_to_frame(self, point: Triple, width: float, depth: float) -> float:
        across, through, up = np.abs(self.axes @ np.subtract(point, self.position))
        outer = self.size / 2 + width
        inside = max(self.size / 2 - max(across, up), 0)
        outside = math.hypot(max(across - outer, 0), max(up - outer, 0))
        return math.hypot(inside + outside, max(through - depth / 2, 0))


@dataclasses.dataclass(frozen=True, init=False)
class Track:
    """A start and 1 to 64 gates, in the order flown. After the last gate comes the first."""

    start: Triple
    gates: tuple[Gate, ...]
    name: str = dataclasses.field(compare=False)
    unusual: dataclasses.InitVar[bool] = False
    """Accepts numbers that look like slips of unit, and skips `check_room`."""

    def __init__(
        self,
        start: Sequence[float],
        gates: Sequence[Gate | Mapping[str, Any]],
        name: str = "custom",
        unusual: bool = False,
    ) -> None:
        if not isinstance(gates, list | tuple):
            raise ValueError("gates must be a list: in TOML, begin each gate with [[gates]]")
        if not 1 <= len(gates) <= MAX_GATES:
            raise ValueError(f"a track has from 1 to {MAX_GATES} gates; got {len(gates):,}")
        object.__setattr__(self, "start", triple("start", start, -MAX_COORDINATE, MAX_COORDINATE))
        object.__setattr__(self, "gates", tuple(itertools.starmap(_read_gate, enumerate(gates, 1))))
        object.__setattr__(self, "name", str(name))
        object.__setattr__(self, "unusual", unusual)
        if self.start[2] < 0:
            raise ValueError(f"start is in the ground: z = {self.start[2]:g} m")
        if len(self.gates) == 1 and self.gates[0].radius:
            raise ValueError("gate 1: a lone waypoint makes no lap; add another")
        for i, j in self._overlaps(width=0, depth=0):
            raise ValueError(f"gate {j} overlaps gate {i}")
        refuse_doubts("track", self._doubts(), unusual)

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """Reads a shipped track by its name, or a TOML file."""
        if source == RANDOM.name:
            raise ValueError("'random' is a new track in every episode; VecSim.get_track gives one")
        return load_toml("track", source, cls._from_keys, also=(RANDOM.name,))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """A track as a policy or checkpoint stores it. It was flown, so it may be unusual."""
        return cls._from_keys({**values, "unusual": True})

    @classmethod
    def _from_keys(cls, values: Mapping[str, Any]) -> Self:
        check_keys("track key", values, ("start", "gates", "name", "unusual"), ("start", "gates"))
        return cls(**values)

    def shifted(self, offset: Sequence[float]) -> Self:
        """The track with its gates moved, and its start where it was."""
        moved = [
            dataclasses.asdict(gate) | {"position": np.add(gate.position, offset)}
            for gate in self.gates
        ]
        return type(self)(self.start, moved, self.name, self.unusual)  # type: ignore[attr-defined]

    def placed_gates(self) -> list[PlacedGate]:
        placed: list[PlacedGate] = []
        for index, gate in enumerate(self.gates):
            if gate.radius is None:
                yaw = math.radians(gate.yaw_deg or 0)
                placed.append(PlacedGate(gate.position, yaw, 0.0, gate.size or GATE_SIZE, 0.0))
                continue
            x, y, z = np.subtract(gate.position, self.gates[index - 1].position)
            across = math.hypot(x, y)
            # A vertical leg has no heading of its own.
            yaw = math.atan2(-x, y) if across > 1e-9 or not placed else placed[-1].yaw
            pitch = math.atan2(z, across)
            placed.append(PlacedGate(gate.position, yaw, pitch, GATE_SIZE, gate.radius))
        return placed

    def check_room(self, radius: float, frame_width: float, frame_depth: float) -> None:
        """Refuses a track that leaves no room for a drone of this radius, or for these frames."""
        refuse_doubts("track", self._lack_of_room(radius, frame_width, frame_depth), self.unusual)  # type: ignore[attr-defined]

    def _lack_of_room(self, radius: float, width: float, depth: float) -> Iterator[str]:
        """One example of each kind."""
        framed = [(n, gate) for n, gate in enumerate(self.placed_gates(), 1) if not gate.radius]
        drone = f"a drone of radius {radius:g} m"
        frames = f"with frame_width {width:g} and frame_depth {depth:g} m"
        for n, gate in framed:
            if gate.size <= 2 * radius:
                yield f"gate {n} is {gate.size:g} m wide, too narrow for {drone}"
                break
        for n, gate in framed:
            if gate.distance_to_frame(self.start, width, depth) <= radius:
                yield f"start is inside the frame of gate {n}, for {drone}, {frames}"
                break
        for i, j in self._overlaps(width, depth):
            yield f"gate {j} overlaps gate {i}, {frames}"
            break

    def _overlaps(self, width: float, depth: float) -> Iterator[tuple[int, int]]:
        """The numbers of each two gates that clash, with frames of this size."""
        gates = self.placed_gates()
        for (i, a), (j, b) in itertools.combinations(enumerate(gates, 1), 2):
            if a.radius or b.radius:
                # A waypoint is no obstacle, so a course may come by the same place again.
                neighbours = j - i in (1, len(gates) - 1)
                clash = neighbours and math.dist(a.position, b.position) <= a.radius + b.radius
            else:
                clash = _frames_overlap(a, b, width, max(depth, _LEAST_DEPTH))
            if clash:
                yield i, j

    def _doubts(self) -> Iterator[str]:
        positions = np.array([gate.position for gate in self.gates])
        framed = [gate.radius is None for gate in self.gates]
        if not any(framed):
            return
        legs = np.diff([self.start, *positions], axis=0)[framed]
        yaws = np.array([gate.yaw_deg for gate in self.gates if gate.radius is None])
        if _look_like_radians(yaws, legs):
            largest = yaws[abs(yaws).argmax()]
            yield (
                f"yaw_deg looks like radians: it is in degrees, and {largest:g} rad are "
                f"{math.degrees(largest):.0f}"
            )
        lowest, leg = positions[framed, 2].min(), np.median(np.linalg.norm(legs, axis=1))
        if lowest > 25 and leg > 50:
            yield (
                f"the lowest gate is {lowest:g} m high, and a usual leg {leg:,.0f} m long: "
                "positions are in metres, not mm or cm"
            )


class _RandomTrack:
    """What the core takes to mean a new track in every episode."""

    name = "random"
    start = (0.0, 0.0, 0.0)

    def placed_gates(self) -> list[PlacedGate]:
        return []


RANDOM = _RandomTrack()


def _read_gate(n: int, gate: object) -> Gate:
    if isinstance(gate, Gate):
        return gate
    try:
        if not isinstance(gate, Mapping):
            raise ValueError(f"expected a position and a yaw_deg, by name; got {gate!r}")
        check_keys("key", gate, [field.name for field in dataclasses.fields(Gate)], ["position"])
        return Gate(**gate)
    except ValueError as error:
        raise ValueError(f"gate {n}: {error}") from error


def _frames_overlap(a: PlacedGate, b: PlacedGate, width: float, depth: float) -> bool:
    """By separating axes. Both boxes stand upright, so their own axes are all there are to try."""
    gap = np.subtract(a.position, b.position)
    if np.linalg.norm(gap) > a.size + b.size + 4 * width + 2 * depth:
        return False
    axes = np.vstack([a.axes, b.axes])
    reach = np.zeros(len(axes))
    for gate in (a, b):
        outer = gate.size / 2 + width
        reach += np.abs(axes @ gate.axes.T) @ [outer, depth / 2, outer]
    return bool((np.abs(axes @ gap) < reach - 1e-9).all())


def _look_like_radians(yaws: np.ndarray, legs: np.ndarray) -> bool:
    """Small yaws alone prove nothing: the gates of a straight course have them too."""
    if abs(yaws).max() > math.tau + 0.01 or (yaws == yaws.round()).all():
        return False
    eighths = yaws / (math.pi / 4)
    is_of_pi = (abs(eighths - eighths.round()) < 0.01) & (yaws != yaws.round(1))
    along_legs = np.arctan2(-legs[:, 0], legs[:, 1])
    better_aligned = np.mean(np.cos(yaws - along_legs) - np.cos(np.radians(yaws) - along_legs))
    return bool(2 * is_of_pi.sum() > np.count_nonzero(yaws) or better_aligned > 0.3)
