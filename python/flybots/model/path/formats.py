"""Reads a path file: a table of samples, which may be TUM's or EuRoC's, or polynomial pieces."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flybots._support import tables
from flybots.model.path.samples import COLUMNS, MAX_SAMPLES, Samples

MAX_FILE_BYTES = 64 << 20
POLYNOMIAL_STEP = 0.02  # s between the samples taken of polynomials
MAX_POLYNOMIAL_GAP = 0.01  # m between pieces; coefficients are often saved with few digits

_METRES = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3}
_SECONDS = {
    **dict.fromkeys(["", "s", "sec", "seconds"], 1.0),
    **{"ms": 1e-3, "us": 1e-6, "ns": 1e-9},
}
_RADIANS = {"": 1.0, "rad": 1.0, "radians": 1.0, "deg": math.pi / 180, "degrees": math.pi / 180}
# TUM has tx, EuRoC p_RS_R_x, and `rostopic echo -p` field.pose.position.x.
_PREFIXES = ("", "p", "pos", "position", "t", "prsr", "fieldposeposition", "fieldposeposeposition")
_NAMES_AND_UNITS = {
    "t": (("t", "time", "timestamp"), _SECONDS),
    **{axis: ([prefix + axis for prefix in _PREFIXES], _METRES) for axis in "xyz"},
    "yaw": (("yaw", "psi", "heading"), _RADIANS),
}
_POLYNOMIAL_NAMES = ["duration", *(f"{axis}^{power}" for axis in COLUMNS[1:] for power in range(8))]


class _Meaning(NamedTuple):
    column: str
    factor: float
    """To SI units."""
    name: str
    unit: str


_MEANINGS = {
    name + unit: _Meaning(column, factor, name, unit)
    for column, (names, units) in _NAMES_AND_UNITS.items()
    for name in names
    for unit, factor in units.items()
}


class PathFile(NamedTuple):
    samples: Samples
    has_time_unit: bool
    """False if the times may be in another unit than seconds."""
    is_exact: bool = False


def read_path_file(path: Path) -> PathFile:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"a path file may have at most {MAX_FILE_BYTES >> 20} MiB")
    header = tables.find_header(path, _count_known)
    if _count_known(header.names) < 4:
        header = _implied_header(path) or header
    if _polynomial_columns(header.names):
        return PathFile(_sample_polynomials(path, header), has_time_unit=True, is_exact=True)
    chosen = _choose_columns(header.names)
    numbers, lines = _read(path, header, list(chosen))
    rows = numbers * [meaning.factor for meaning in chosen.values()]
    return PathFile(Samples(rows, lines), has_time_unit=bool(next(iter(chosen.values())).unit))


def _read(path: Path, header: tables.Header, indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    numbers, lines, faults = tables.read_columns(path, header, indices)
    if faults:
        raise ValueError(faults[min(faults)])
    return numbers, lines


def _meaning(name: str) -> _Meaning | None:
    """Of a name such as `Yaw (deg)`. Case folding turns the micro sign into a mu."""
    plain = name.casefold().replace("°", "deg").replace("\N{GREEK SMALL LETTER MU}", "u")
    return _MEANINGS.get(re.sub(r"[\W_]", "", plain))


def _count_known(names: list[str]) -> int:
    return sum(map(bool, map(_meaning, names))) + len(_polynomial_columns(names))


def _implied_header(path: Path) -> tables.Header | None:
    """For a file whose columns have no names. None if a line above the numbers may name them."""
    first = tables.find_header(path, _is_data)
    width = len(first.names)
    named = tables.find_header(path, lambda cells: len(cells) == width)
    if not _is_data(first.names) or named.line < first.line:
        return None
    numbers = [tables.to_number(cell) or 0 for cell in first.names]
    is_pose = width >= 8 and width != 12 and abs(math.hypot(*numbers[4:8]) - 1) < 0.01
    if width == len(_POLYNOMIAL_NAMES):
        names = _POLYNOMIAL_NAMES
    elif width in (4, 5):
        names = list(COLUMNS[:width])
    elif is_pose:
        names = [*COLUMNS[:4], *[""] * (width - 4)]
    else:
        kitti = ". This looks like a KITTI pose file, which has no times" * (width == 12)
        raise ValueError(
            f"line {first.line} has {width} numbers, and no header names them. Without a header, "
            "the columns are t, x, y, z and optionally yaw, or as in a TUM file t, x, y, z and a "
            f"unit quaternion{kitti}"
        )
    return tables.Header(names, first.line - 1, first.delimiter)


def _is_data(cells: list[str]) -> bool:
    """Mostly numbers, so that a bad cell in the first row is reported as such."""
    return sum(tables.to_number(cell) is not None for cell in cells) > max(len(cells) / 2, 2)


def _choose_columns(names: list[str]) -> dict[int, _Meaning]:
    """By their index in the file, and in the order of COLUMNS."""
    known = {index: meaning for index, name in enumerate(names) if (meaning := _meaning(name))}
    chosen: dict[int, _Meaning] = {}
    for column in COLUMNS:
        found = [index for index, meaning in known.items() if meaning.column == column]
        # Beside a `t`, a `timestamp` is another clock's. Beside an `x`, a `tx` is no position.
        usual = [i for i in found if known[i].name not in ("timestamp", f"t{column}")] or found
        if len(usual) > 1:
            raise ValueError(f"both {names[usual[0]]!r} and {names[usual[1]]!r} give {column}")
        chosen |= {index: known[index] for index in usual}
    given = {meaning.column for meaning in chosen.values()}
    if missing := [column for column in COLUMNS[:4] if column not in given]:
        raise ValueError(
            f"no column is named {' or '.join(missing)}. A path has the columns t, x, y, z and "
            f"optionally yaw; this file has {', '.join(name[:40] for name in names[:30])}"
        )
    return chosen


def _polynomial_columns(names: list[str]) -> dict[int, tuple[int, int]]:
    """The axis and power of each name such as `y^2`, by its index. Empty for a table of samples."""
    matches = (re.fullmatch(r"(x|y|z|yaw)\^(\d\d?)", name.lower()) for name in names)
    terms = {i: (COLUMNS.index(m[1]) - 1, int(m[2])) for i, m in enumerate(matches) if m}
    return terms if any(power == 0 for _, power in terms.values()) else {}


def _sample_polynomials(path: Path, header: tables.Header) -> Samples:
    """Each row is a piece: its duration, and coefficients on the time since its start."""
    names, terms = [name.lower() for name in header.names], _polynomial_columns(header.names)
    axes, powers = np.transpose(list(terms.values()))
    needed = [
        f"{axis}^{n}"
        for axis in COLUMNS[1 : max(axes.max(), 2) + 2]
        for n in range(powers.max() + 1)
    ]
    for name in ["duration", *needed]:
        if names.count(name) != 1:
            raise ValueError(f"polynomials need one column named {name}; got {names.count(name)}")
    numbers, lines = _read(path, header, [names.index(name) for name in ["duration", *needed]])
    pieces, durations = Samples(numbers, lines), numbers[:, 0]
    coefficients = numbers[:, 1:].reshape(len(numbers), -1, powers.max() + 1)

    def evaluate(piece: np.ndarray, time: np.ndarray) -> np.ndarray:
        basis = np.vander(time, powers.max() + 1, increasing=True)
        return np.asarray(np.einsum("nap,np->na", coefficients[piece], basis))

    for at in np.flatnonzero(durations <= 0)[:1]:
        raise pieces.error(at, f"a piece's duration must be positive; got {durations[at]:g}")
    knots, longest = np.append(0, durations.cumsum()), (MAX_SAMPLES - 1) * POLYNOMIAL_STEP
    if knots[-1] > longest:
        raise ValueError(
            f"polynomials may last {longest:,.0f} s in all; these last {knots[-1]:,g} s"
        )
    ends = evaluate(np.arange(len(durations)), durations)
    gaps = np.linalg.norm(coefficients[1:, :3, 0] - ends[:-1, :3], axis=1)
    for at in np.flatnonzero(gaps > MAX_POLYNOMIAL_GAP)[:1]:
        cause = f"this piece starts {gaps[at]:.3g} m from the end of the one before"
        raise pieces.error(at + 1, cause)

    time = np.linspace(0, knots[-1], math.ceil(knots[-1] / POLYNOMIAL_STEP) + 1)
    piece = np.searchsorted(knots[1:-1], time)
    values = evaluate(piece, time - knots[piece])
    values[:, 3:] = np.remainder(values[:, 3:] + math.pi, math.tau) - math.pi
    return Samples(np.column_stack([time, values]), lines[piece])
