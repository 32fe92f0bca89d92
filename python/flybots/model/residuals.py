"""Residual models that were fitted to flights, and their file. docs/real-flights.md has both."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from flybots._support.checks import check_fields
from flybots._support.files import StrPath, write_bytes

FORMAT = "flybots-residuals"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 4 << 20

FREQUENCY_COUNT = 32
FEATURE_COUNT = 2 * FREQUENCY_COUNT
AERODYNAMIC_TERMS = 7

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]

_HUGE = 1e6  # the core computes in float32


@dataclasses.dataclass(frozen=True, repr=False)
class Posterior:
    """A Gaussian over the weights of a function with three outputs."""

    amplitudes: Matrix
    """Each output's coefficients on 1, speed, angular rate and tilt."""
    mean: Matrix
    """For each output, the weights of all cosines and then of all sines."""
    factor: Vector
    """The lower Cholesky factor of the covariance that the outputs share, row by row."""

    def __post_init__(self) -> None:
        _clean(self, "amplitudes", (3, 4), least=0)
        _clean(self, "mean", (3, FEATURE_COUNT))
        _clean(self, "factor", (FEATURE_COUNT * (FEATURE_COUNT + 1) // 2,))
        if np.square(self.cholesky()).sum(axis=1).max() > 1.01:
            raise ValueError("factor gives a weight more variance than the prior's, which is 1")

    def cholesky(self) -> np.ndarray:
        matrix = np.zeros((FEATURE_COUNT, FEATURE_COUNT))
        matrix[np.tril_indices(FEATURE_COUNT)] = self.factor
        return matrix


@dataclasses.dataclass(frozen=True, repr=False)
class Process:
    """Gaussian processes over the same inputs, by random Fourier features."""

    low: Vector
    """With `high`, the box of inputs that the flights covered."""
    high: Vector
    length_scales: Vector
    frequencies: Matrix
    """In radians per length scale."""
    functions: tuple[Posterior, ...]

    def __post_init__(self) -> None:
        inputs = int(np.size(self.low))
        _clean(self, "low", (inputs,))
        _clean(self, "high", (inputs,))
        _clean(self, "length_scales", (inputs,), least=1 / _HUGE)
        _clean(self, "frequencies", (FREQUENCY_COUNT, inputs))
        if (np.subtract(self.high, self.low) < 1 / _HUGE).any():
            raise ValueError(f"high must exceed low; got {self.high} and {self.low}")
        vars(self)["functions"] = tuple(_build(Posterior, function) for function in self.functions)


@dataclasses.dataclass(frozen=True, repr=False)
class ForceModel:
    """What a vehicle with this mass, thrust coefficient and drag leaves of the body force."""

    mass: float
    thrust_coefficient: float
    drag: Vector
    top_speed: float
    aerodynamics: Matrix
    """Each body axis's coefficients on the terms from rotor theory."""
    process: Process
    """Over the body-frame airspeed and the RMS rotor speed."""

    def __post_init__(self) -> None:
        for name in ("mass", "thrust_coefficient", "top_speed"):
            _clean(self, name, (), least=1e-12)
        _clean(self, "drag", (3,), least=0)
        _clean(self, "aerodynamics", (3, AERODYNAMIC_TERMS))
        vars(self)["process"] = _process("force", self.process, 4, 1)


@dataclasses.dataclass(frozen=True)
class Residuals:
    """What `flybots fit` learned, for the option `residuals`. A missing model stays the prior."""

    observation: Process | None = dataclasses.field(default=None, repr=False)
    """Errors of position, velocity and attitude, over speed, angular rate and tilt."""
    force: ForceModel | None = dataclasses.field(default=None, repr=False)
    source: str = dataclasses.field(default="", compare=False)
    """The logs that it was fitted to."""

    def __post_init__(self) -> None:
        if self.observation is None and self.force is None:
            raise ValueError("residuals need an observation model, a force model or both")
        if self.observation is not None:
            vars(self)["observation"] = _process("observation", self.observation, 3, 3)
        if self.force is not None:
            vars(self)["force"] = _build(ForceModel, self.force)
        vars(self)["source"] = str(self.source)

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """Reads a residual file, or the one in a folder that `flybots fit` wrote."""
        path = Path(source, "residuals.json") if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise FileNotFoundError(f"there is no residual file {path}; `flybots fit` writes one")
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"a residual file may have at most {MAX_FILE_BYTES:,} bytes")
            return cls.from_dict(json.loads(path.read_text(encoding="utf-8-sig")))
        except (UnicodeDecodeError, json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"{path} is damaged, or is not a residual file: {error}") from error
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error}") from error

    def save(self, path: StrPath) -> None:
        write_bytes(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        return json.dumps(self.to_dict()).encode() + b"\n"

    @classmethod
    def from_dict(cls, stored: Any) -> Self:
        if not isinstance(stored, Mapping) or stored.get("format") != FORMAT:
            raise ValueError(f"not a residual file: its format must be {FORMAT!r}")
        if stored.get("version") != FORMAT_VERSION:
            raise ValueError(
                f"the residuals have format version {stored.get('version')}, and this flybots "
                f"reads {FORMAT_VERSION}; upgrade flybots, or fit them again"
            )
        fields = {key: value for key, value in stored.items() if key not in ("format", "version")}
        residuals: Self = _build(cls, fields)
        return residuals

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": FORMAT_VERSION} | _as_dict(self)


def _as_dict(part: Any) -> dict[str, Any]:
    """`dataclasses.asdict` would visit every number, for each checkpoint of a training run."""
    values = {k: _as_dict(v) if dataclasses.is_dataclass(v) else v for k, v in vars(part).items()}
    if "functions" in values:
        values["functions"] = [_as_dict(function) for function in values["functions"]]
    return values


def _build(kind: type[Any], value: object) -> Any:
    if isinstance(value, kind):
        return value
    if not isinstance(value, Mapping):
        names = ", ".join(field.name for field in dataclasses.fields(kind))
        raise ValueError(f"expected {names}; got a {type(value).__name__}")
    check_fields("key", value, kind)
    return kind(**value)


def _process(model: str, value: object, inputs: int, functions: int) -> Process:
    process: Process = _build(Process, value)
    if (len(process.low), len(process.functions)) != (inputs, functions):
        raise ValueError(f"the {model} model must have {inputs} inputs and {functions} function(s)")
    return process


def _clean(part: object, name: str, shape: tuple[int, ...], least: float = -_HUGE) -> None:
    """Replaces a field by floats in tuples, which compare by value and cannot be changed."""
    expected = f"{' x '.join(map(str, shape))} numbers" if shape else "a number"
    problem = ValueError(f"{name} must be {expected} from {least:g} to {_HUGE:g}")
    try:
        array = np.array(getattr(part, name), np.float64)
    except (ValueError, TypeError, OverflowError):
        raise problem from None
    if array.shape != shape or not ((array >= least) & (array <= _HUGE)).all():
        raise problem
    values = array.tolist()
    if array.ndim == 2:
        values = map(tuple, values)
    vars(part)[name] = tuple(values) if shape else values
