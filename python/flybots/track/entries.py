"""Gates and obstacles as a user writes them down, in metres and degrees."""

import dataclasses
import math
from typing import Any, cast

import numpy as np

from flybots._support.checks import check_keys, items, number, triple, unknown, without_none
from flybots.model.vehicle import Triple
from flybots.track.placed import PlacedGate, PlacedObstacle

MAX_COORDINATE = 10_000.0  # m; float32 resolves 1 mm there
GATE_SIZE = 1.2
FRAME_WIDTH = 0.10
FRAME_DEPTH = 0.08
STAND_WIDTH = 0.10
GATE_SHAPES = ("rectangle", "circle")
OBSTACLE_SIZES = {"cylinder": ("radius", "height"), "box": ("size",), "sphere": ("radius",)}


@dataclasses.dataclass(frozen=True)
class Gate:
    """An opening in a frame, flown through along (-sin yaw, cos yaw, 0) unless it is pitched.

    With `radius` in place of `size` it is a frameless waypoint, passed on coming that near. A
    waypoint faces along the leg that leads to it, whatever `yaw_deg` says.
    """

    position: Triple
    yaw_deg: float | None = None
    size: float | tuple[float, float] | None = None
    """Width and height, or one number. Of a circle, the diameter."""
    radius: float | None = None
    _: dataclasses.KW_ONLY
    pitch_deg: float = 0.0
    """Of the way through, above the level: -90 is a dive gate."""
    roll_deg: float = 0.0
    """About the way through. Positive lowers the right side."""
    shape: str = "rectangle"
    frame_width: float | None = None
    """In place of the option of that name."""
    stand: float = 0.0
    """The width of a square post under the frame, which moves with it. True is 0.1 m."""

    def __post_init__(self) -> None:
        clean: dict[str, object] = {"position": point("position", self.position)}
        if self.yaw_deg is not None:
            clean["yaw_deg"] = number("yaw_deg", self.yaw_deg)
        vars(self).update(clean | (self._as_gate() if self.radius is None else self._as_waypoint()))
        if (bottom := self.placed(0).bottom) < -1e-9:
            raise ValueError(f"it is in the ground: it reaches down to z = {bottom:.3g} m")

    def _as_gate(self) -> dict[str, object]:
        if self.shape not in GATE_SHAPES:
            raise unknown("shape", self.shape, GATE_SHAPES)
        pitch = number("pitch_deg", self.pitch_deg, -90, 90)
        if self.yaw_deg is None and abs(pitch) != 90:
            raise ValueError("yaw_deg is missing: a gate needs it, and a waypoint a radius")
        width, height = _sides(GATE_SIZE if self.size is None else self.size, 2, 0.01, 100)
        if self.shape == "circle" and width != height:
            raise ValueError(f"a circle's size is one number, its diameter; got {self.size!r}")
        bar = self.frame_width
        stand = self.stand * STAND_WIDTH if isinstance(self.stand, bool) else self.stand
        return {
            "size": width if width == height else (width, height),
            "pitch_deg": pitch,
            "roll_deg": number("roll_deg", self.roll_deg),
            "frame_width": None if bar is None else number("frame_width", bar, 0, 10),
            "stand": number("stand", stand, 0, 5),
        }

    def _as_waypoint(self) -> dict[str, object]:
        if self.size is not None:
            raise ValueError("give size for a gate or radius for a waypoint, not both")
        if framed := self._further_keys():
            raise ValueError(
                f"radius makes it a waypoint, which has no frame and no {next(iter(framed))}; "
                'a round gate has shape = "circle", and its diameter as size'
            )
        return {"radius": number("radius", self.radius, 0.01, 100)}

    def _further_keys(self) -> dict[str, Any]:
        defaults = {f.name: f.default for f in dataclasses.fields(self) if f.kw_only}
        return {k: getattr(self, k) for k, usual in defaults.items() if getattr(self, k) != usual}

    def to_dict(self) -> dict[str, Any]:
        """Keyword fields at their defaults are left out, since runs are known by a hash of this."""
        leading = (field.name for field in dataclasses.fields(self) if not field.kw_only)
        return {name: getattr(self, name) for name in leading} | self._further_keys()

    def placed(self, index: int) -> PlacedGate:
        """By itself. `Track.placed_gates` also turns waypoints and finds repeats."""
        size = self.size or GATE_SIZE
        width, height = size if isinstance(size, tuple) else (size, size)
        yaw, pitch, roll = map(math.radians, (self.yaw_deg or 0, self.pitch_deg, self.roll_deg))
        outline = width, height, self.radius or 0.0, self.shape == "circle", self.frame_width
        return PlacedGate(self.position, yaw, pitch, roll, *outline, index, self.stand)


@dataclasses.dataclass(frozen=True)
class Obstacle:
    """An upright "cylinder" with `radius` and `height`, a "box" with `size` and perhaps `yaw_deg`,
    or a "sphere" with `radius`. `position` is its centre."""

    shape: str
    position: Triple
    _: dataclasses.KW_ONLY
    radius: float | None = None
    height: float | None = None
    size: Triple | float | None = None
    """Along x, y and z before it is turned, or one number for a cube."""
    yaw_deg: float | None = None
    """Anticlockwise, seen from above."""

    def __post_init__(self) -> None:
        if self.shape not in list(OBSTACLE_SIZES):
            raise unknown("shape", self.shape, OBSTACLE_SIZES)
        sizes = OBSTACLE_SIZES[self.shape]
        allowed = ["shape", "position", *sizes] + (["yaw_deg"] if self.shape == "box" else [])
        check_keys(f"{self.shape} key", self.to_dict(), allowed, sizes)
        clean: dict[str, object] = {"position": point("position", self.position)}
        limits = 0.001, MAX_COORDINATE
        if self.shape == "box":
            clean["size"] = _sides(self.size, 3, *limits)
            clean["yaw_deg"] = 0.0 if self.yaw_deg is None else number("yaw_deg", self.yaw_deg)
        else:
            clean |= {name: number(name, getattr(self, name), *limits) for name in sizes}
        vars(self).update(clean)
        if (top := self.position[2] + self.placed().half_extent[2]) <= 0:
            raise ValueError(f"it is all under the ground: it reaches up to z = {top:.3g} m")

    def to_dict(self) -> dict[str, Any]:
        return without_none(vars(self))

    def placed(self) -> PlacedObstacle:
        across = 2 * (self.radius or 0)
        x, y, z = cast(Triple, self.size or (across, across, self.height or across))
        yaw = math.radians(self.yaw_deg or 0)
        return PlacedObstacle(self.shape, self.position, yaw, (x / 2, y / 2, z / 2))


def point(name: str, value: object) -> Triple:
    return triple(name, value, -MAX_COORDINATE, MAX_COORDINATE)


def _sides(size: object, count: int, low: float, high: float) -> tuple[float, ...]:
    is_list = isinstance(size, list | tuple | np.ndarray)
    sides = items("size", size, count, "numbers, or one number") if is_list else [size] * count
    return tuple(number("size", side, low, high) for side in sides)
