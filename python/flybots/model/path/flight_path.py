"""Position, and optionally yaw, over time, and the spline that the simulator follows."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import check_fields, doubles, naming
from flybots._support.files import StrPath
from flybots.model.path.formats import read_path_file
from flybots.model.path.samples import Samples
from flybots.model.path.smoothing import denoise


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FlightPath:
    """Samples of a path, in s, m and rad, with world z up. A cubic spline joins them.

    A path that ends where it began, or a sample short of that, repeats. Any other holds its end.
    `load` and `from_rows` remove noise. The constructor and `from_dict` take the samples as they
    are, so a stored path always means the same curve.
    """

    time: np.ndarray
    """Counted from the first sample."""
    position: np.ndarray
    yaw: np.ndarray | None = None
    name: str = "custom"

    def __post_init__(self) -> None:
        time, position = doubles("time", self.time), doubles("position", self.position).copy()
        yaw = None if self.yaw is None else doubles("yaw", self.yaw).copy()
        if time.ndim != 1 or position.shape != (len(time), 3):
            raise ValueError(
                f"a path needs n times and n x 3 positions; got {time.shape} and {position.shape}"
            )
        if yaw is not None and yaw.shape != time.shape:
            raise ValueError(f"a path needs a yaw for each of its {len(time)} times, or none")
        samples = _as_samples(time, position, yaw)
        samples.check_values()
        samples.check_speed()
        samples.check_yaw()
        vars(self).update(time=time - time[0], position=position, yaw=yaw, name=str(self.name))
        for values in (self.time, position, yaw):
            if values is not None:
                values.flags.writeable = False

    @classmethod
    def load(cls, source: StrPath, *, smooth: bool = True) -> Self:
        """Reads a table of `t, x, y, z` and optionally `yaw`, or Crazyswarm's polynomials.

        With `smooth=False`, the curve passes through every row even if the rows are noisy.
        """
        path = Path(source)
        if not path.is_file():
            raise FileNotFoundError(f"there is no path file {path}")
        with naming(path):
            samples, has_time_unit, is_exact = read_path_file(path)
            return cls._from_samples(samples, path.stem, has_time_unit, smooth and not is_exact)

    @classmethod
    def from_rows(cls, rows: ArrayLike, name: str = "custom", *, smooth: bool = True) -> Self:
        """From rows of `t, x, y, z` and optionally `yaw`. `smooth` is as in `load`."""
        table = doubles("a path", rows)
        if table.ndim != 2 or table.shape[1] not in (4, 5):
            raise ValueError(
                f"a path's rows are t, x, y, z and optionally yaw; got the shape {table.shape}"
            )
        return cls._from_samples(Samples.of_array(table), name, has_time_unit=False, smooth=smooth)

    @classmethod
    def _from_samples(cls, samples: Samples, name: str, has_time_unit: bool, smooth: bool) -> Self:
        samples = samples.without_repeats()
        samples.check_values()
        samples = samples.in_seconds(has_time_unit)
        samples.check_yaw()
        if smooth:
            samples = denoise(samples)
        samples.check_speed()
        yaw = samples.rows[:, 4] if samples.has_yaw else None
        return cls(samples.time, samples.position, yaw, name)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        check_fields("path key", values, cls)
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
        return self._samples.closing_time() is not None

    @property
    def duration(self) -> float:
        """The period of a closed path, which includes the step from its end to its start."""
        return float(self.time[-1] + (self._samples.closing_time() or 0))

    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """The spline's knots, from 0 to `duration`, and its coefficients between them.

        Those have the shape (pieces, 4, 4): x, y, z and yaw, by powers of the time since the
        piece's knot, lowest first. Yaw is unwrapped, so a closed path may add whole turns to it.
        """
        from scipy.interpolate import CubicSpline

        knots, samples = self.time, np.column_stack([self.position, self._samples.unwrapped_yaw])
        closing = self._samples.closing_time()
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

    @property
    def _samples(self) -> Samples:
        return _as_samples(self.time, self.position, self.yaw)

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


def _as_samples(*columns: np.ndarray | None) -> Samples:
    return Samples.of_array(np.column_stack([column for column in columns if column is not None]))
