"""A user's own path for `trajectory`: where to be, and optionally which way to face, in time."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flybots import tables
from flybots.checks import check_keys
from flybots.files import StrPath
from flybots.track import MAX_COORDINATE

MAX_SAMPLES = 100_000
MAX_FILE_BYTES = 64 << 20
MAX_SPEED = 200.0  # m/s, beyond any quadrotor's record
SAME_PLACE = 1e-3  # m

_COLUMNS = ("t", "x", "y", "z", "yaw")
_METRES = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3}
_SECONDS = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6}
_RADIANS = {"": 1.0, "rad": 1.0, "radians": 1.0, "deg": math.pi / 180, "degrees": math.pi / 180}
_NAMES_AND_UNITS = {
    "t": (("t", "time"), _SECONDS),
    **{axis: ((axis, f"p{axis}", f"pos{axis}", f"position{axis}"), _METRES) for axis in "xyz"},
    "yaw": (("yaw", "psi", "heading"), _RADIANS),
}
_SPELLINGS = {
    name + unit: (column, factor)
    for column, (names, units) in _NAMES_AND_UNITS.items()
    for name in names
    for unit, factor in units.items()
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FlightPath:
    """Samples of a path, in s, m and rad, with world z up. A cubic spline joins them.

    A path that ends where it began, or a sample short of that, repeats. Any other holds its end.
    """

    time: np.ndarray
    """Counted from the first sample."""
    position: np.ndarray
    yaw: np.ndarray | None = None
    name: str = "custom"

    def __post_init__(self) -> None:
        time, position = _array("time", self.time), _array("position", self.position)
        yaw = None if self.yaw is None else _array("yaw", self.yaw)
        if time.ndim != 1 or position.shape != (len(time), 3):
            raise ValueError(
                f"a path needs n times and n x 3 positions; got {time.shape} and {position.shape}"
            )
        if yaw is not None and yaw.shape != time.shape:
            raise ValueError(f"a path needs a yaw for each of its {len(time)} times, or none")
        columns = [time, position] if yaw is None else [time, position, yaw]
        _check(np.column_stack(columns), "row", range(1, len(time) + 1))
        for field, values in (("time", time - time[0]), ("position", position), ("yaw", yaw)):
            if values is not None:
                values.flags.writeable = False
            object.__setattr__(self, field, values)
        object.__setattr__(self, "name", str(self.name))

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """Reads a CSV file with the columns `t, x, y, z` and optionally `yaw`."""
        path = Path(source)
        if not path.is_file():
            raise FileNotFoundError(f"there is no path file {path}")
        try:
            return cls.from_rows(_read_rows(path), path.stem)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    @classmethod
    def from_rows(cls, rows: ArrayLike, name: str = "custom") -> Self:
        """From an array whose rows are `t, x, y, z` or `t, x, y, z, yaw`."""
        table = _array("a path", rows)
        if table.ndim != 2 or table.shape[1] not in (4, 5):
            raise ValueError(
                f"a path's rows are t, x, y, z and optionally yaw; got the shape {table.shape}"
            )
        return cls(table[:, 0], table[:, 1:4], table[:, 4] if table.shape[1] == 5 else None, name)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        check_keys("path key", values, ("time", "position", "yaw", "name"), ("time", "position"))
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {
            "time": self.time.tolist(),
            "position": self.position.tolist(),
            "yaw": None if self.yaw is None else self.yaw.tolist(),
            "name": self.name,
        }

    @property
    def is_closed(self) -> bool:
        return self._closing_time() is not None

    @property
    def duration(self) -> float:
        """Of one round if the path is closed, so with the step back to its start."""
        return float(self.time[-1] + (self._closing_time() or 0))

    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """The spline's knots, from 0 to `duration`, and its coefficients between them.

        Those have the shape (pieces, 4, 4): x, y, z and yaw, by powers of the time since the
        piece's knot, lowest first. Yaw is unwrapped, so a closed path may add whole turns to it.
        """
        from scipy.interpolate import CubicSpline

        knots, samples = self.time, np.column_stack([self.position, self._unwrapped_yaw()])
        closing = self._closing_time()
        if closing is None:
            spline = CubicSpline(knots, samples, bc_type="natural")
            return knots.copy(), np.ascontiguousarray(spline.c[::-1].transpose(1, 2, 0))
        if closing:
            knots, samples = np.append(knots, self.duration), np.vstack([samples, samples[-1]])
        # Only what is left of the yaw without its steady turning is periodic.
        yaw_rate = math.tau * round((samples[-1, 3] - samples[0, 3]) / math.tau) / knots[-1]
        samples[:, 3] -= yaw_rate * knots
        samples[-1] = samples[0]
        coefficients = CubicSpline(knots, samples, bc_type="periodic").c[::-1].transpose(1, 2, 0)
        coefficients[:, 3, 0] += yaw_rate * knots[:-1]
        coefficients[:, 3, 1] += yaw_rate
        return knots.copy(), np.ascontiguousarray(coefficients)

    def _unwrapped_yaw(self) -> np.ndarray:
        return np.zeros(len(self.time)) if self.yaw is None else np.unwrap(self.yaw)

    def _closing_time(self) -> float | None:
        """From the last sample back to the first, or None if the path does not lead there."""
        yaw = self._unwrapped_yaw()
        turns_at_ends = abs(yaw[1] - yaw[0]) + abs(yaw[-1] - yaw[-2])
        if abs(math.remainder(yaw[-1] - yaw[0], math.tau)) > min(0.1 + turns_at_ends, 1.0):
            return None
        steps = self.time[[1, -1]] - self.time[[0, -2]]
        first, last = (self.position[[1, -1]] - self.position[[0, -2]]) / steps[:, None]
        gap, velocity = self.position[0] - self.position[-1], (first + last) / 2
        step, speed = float(steps.mean()), (math.hypot(*first) + math.hypot(*last)) / 2
        distance = math.hypot(*gap)

        # The more it bends, the less its ends tell of the step between them.
        doubt = min(0.05 * speed + 0.25 * math.dist(first, last), 0.35 * speed)
        if math.dist(gap, velocity * step) < min(distance, doubt * step):
            return step
        if distance <= SAME_PLACE:
            return 0.0
        if (
            distance < speed * step
            and math.dist(gap, velocity * distance / speed) < 0.35 * distance
        ):
            return distance / speed  # the period is no whole number of steps
        return None

    def _key(self) -> tuple[bytes | None, ...]:
        """Adding 0 makes -0.0 equal to 0.0."""
        arrays = self.time, self.position, self.yaw
        return tuple(None if values is None else (values + 0).tobytes() for values in arrays)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlightPath) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self.time, self.position, self.yaw, self.name)

    def __repr__(self) -> str:
        kind = "closed" if self.is_closed else "open"
        return (
            f"<FlightPath {self.name!r}: {len(self.time):,} samples, {self.duration:g} s, {kind}>"
        )


def _array(name: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error


def _check(rows: np.ndarray, unit: str, places: Sequence[int]) -> None:
    """`places` has each row's number, as the user counts it in `unit`s."""
    if not 2 <= len(rows) <= MAX_SAMPLES:
        raise ValueError(f"a path has from 2 to {MAX_SAMPLES:,} rows; got {len(rows):,}")
    for at, column in np.argwhere(~np.isfinite(rows))[:1]:
        raise ValueError(
            f"{unit} {places[at]}: {_COLUMNS[column]} must be a finite number; "
            f"got {rows[at, column]}"
        )
    time, position = rows[:, 0], rows[:, 1:4]
    steps = np.diff(time)
    for at in np.flatnonzero(steps < 1e-9)[:1]:
        what = "runs backwards" if steps[at] < 0 else "stands still"
        raise ValueError(
            f"{unit} {places[at + 1]}: time {what}, from {time[at]} to {time[at + 1]} s"
        )
    for at, axis in np.argwhere(abs(position) > MAX_COORDINATE)[:1]:
        raise ValueError(
            f"{unit} {places[at]}: {'xyz'[axis]} must be in metres, and within "
            f"{MAX_COORDINATE:,.0f} of the origin; got {position[at, axis]:g}"
        )
    speeds = np.linalg.norm(np.diff(position, axis=0), axis=1) / steps
    for at in np.flatnonzero(speeds > MAX_SPEED)[:1]:
        raise ValueError(
            f"{unit} {places[at + 1]}: the path moves at {speeds[at]:,.0f} m/s, which no drone can "
            "follow. x, y and z must be in metres, and t in seconds"
        )
    if rows.shape[1] == 5 and _looks_like_degrees(time, rows[:, 4]):
        at = int(abs(rows[:, 4]).argmax())
        raise ValueError(
            f"{unit} {places[at]}: a yaw of {rows[at, 4]:g} looks like degrees. Give radians, or "
            "name a file's column yaw_deg. If these are radians, wrap them to within one turn"
        )


def _looks_like_degrees(time: np.ndarray, yaw: np.ndarray) -> bool:
    """Radians pass a whole turn only by adding up, in small steps and at a drone's pace."""
    turn, turned = math.tau + 0.01, abs(np.diff(yaw))
    is_wild = abs(yaw[0]) > turn or turned.max() > turn or turned.sum() > 4 * np.ptp(time)
    return bool(abs(yaw).max() > turn and is_wild)


def _read_rows(path: Path) -> np.ndarray:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"a path file may have at most {MAX_FILE_BYTES >> 20} MiB")
    header = tables.find_header(path, lambda names: sum(map(bool, map(_meaning, names))))
    if len(header.names) in (4, 5) and None not in map(tables.to_number, header.names):
        header = tables.Header(
            list(_COLUMNS[: len(header.names)]), header.line - 1, header.delimiter
        )
    indices, factors = zip(*_choose_columns(header.names), strict=True)
    numbers, lines, faults = tables.read_columns(path, header, indices)
    if faults:
        raise ValueError(faults[min(faults)])
    rows = np.asarray(numbers * factors)
    _check(rows, "line", lines.tolist())
    return rows


def _meaning(name: str) -> tuple[str, float] | None:
    """The column that a name such as `Yaw (deg)` stands for, and the factor to SI units."""
    return _SPELLINGS.get(re.sub(r"[\W_]", "", name.lower().replace("°", "deg")))


def _choose_columns(names: list[str]) -> list[tuple[int, float]]:
    found: dict[str, tuple[int, float]] = {}
    for index, name in enumerate(names):
        if meaning := _meaning(name):
            column, factor = meaning
            if column in found:
                raise ValueError(f"both {names[found[column][0]]!r} and {name!r} give {column}")
            found[column] = index, factor
    if missing := [column for column in _COLUMNS[:4] if column not in found]:
        raise ValueError(
            f"no column is named {' or '.join(missing)}. A path has the columns t, x, y, z and "
            f"optionally yaw; this file has {', '.join(name[:40] for name in names[:30])}"
        )
    return [found[column] for column in _COLUMNS if column in found]
