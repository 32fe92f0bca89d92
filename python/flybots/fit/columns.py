"""The quantities in a flight log, and which of a file's columns hold them."""

import difflib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flybots._support.checks import check_keys, plural

QUANTITIES = {
    "time": ("t",),
    "position": ("px", "py", "pz"),
    "quaternion": ("qx", "qy", "qz", "qw"),
    "angles": ("roll", "pitch", "yaw"),
    "velocity": ("vx", "vy", "vz"),
    "body_rates": ("wx", "wy", "wz"),
    "specific_force": ("ax", "ay", "az"),
    "rotor_speeds": ("rotor1", "rotor2", "rotor3", "rotor4"),
    "commands": ("command1", "command2", "command3", "command4"),
    "estimated_position": ("est_px", "est_py", "est_pz"),
    "estimated_velocity": ("est_vx", "est_vy", "est_vz"),
    "estimated_quaternion": ("est_qx", "est_qy", "est_qz", "est_qw"),
}
NAMES = [name for names in QUANTITIES.values() for name in names]

LARGEST = 1e5
"""No signal but the time gets so large in SI units."""

Log = dict[str, np.ndarray]
"""Those of `QUANTITIES` that a log has, in SI units, with a row for each sample."""

_ESTIMATES = ("estimated_position", "estimated_velocity", "estimated_quaternion")
# What NanoBench's Crazyflie logs call them.
_ALIASES = {
    **{f"w{axis}": f"imu_gyro_{axis}" for axis in "xyz"},
    **{f"est_p{axis}": f"est_stateEstimate_{axis}" for axis in "xyz"},
    **{f"est_v{axis}": f"est_stateEstimate_v{axis}" for axis in "xyz"},
    **{f"est_q{axis}": f"att_stateEstimate_q{axis}" for axis in "xyzw"},
}


class Source(NamedTuple):
    """A column of the file, and the factor that brings it to SI units and our axes."""

    column: str
    factor: float = 1.0


def parse_mapping(mapping: Mapping[str, str]) -> dict[str, Source]:
    """From `{"t": "timestamp*1e-6", "px": "x"}`. A name mapped to "" is not read."""
    check_keys("name in the column mapping", mapping, NAMES)
    sources = {}
    for name, text in mapping.items():
        column, star, factor = str(text).rpartition("*")
        try:
            sources[name] = Source(column, float(factor)) if star else Source(factor)
            if star and not (column.strip() and 0 < abs(sources[name].factor) < 1e12):
                raise ValueError
        except ValueError:
            raise ValueError(
                f"{name} must be mapped to COLUMN or COLUMN*FACTOR, as in t=timestamp*1e-6; "
                f"got {text!r}"
            ) from None
    return sources


def count_known(header: Sequence[str], mapping: Mapping[str, Source]) -> int:
    return len(_find(header, mapping))


def choose(header: Sequence[str], mapping: Mapping[str, Source]) -> dict[str, tuple[int, float]]:
    """The index and factor for each name of the state, and of every model that the log serves."""
    found = _find(header, mapping)
    _require([name for name, source in mapping.items() if source.column], found, header, mapping)
    wanted = _names(["time", "position", _attitude(found, mapping)])
    _require(wanted, found, header, mapping)
    for quantity, names in QUANTITIES.items():
        # A part of a vector is a mistake, but a log may have a lone yaw beside its quaternion.
        if quantity not in ("quaternion", "angles") and any(name in found for name in names):
            _require(names, found, header, mapping)
    motors = [name for name in _names(["rotor_speeds", "commands"]) if name in found]
    optional = ["velocity", "body_rates"] + (["specific_force"] if motors else [])
    wanted += [name for name in _names(optional) if name in found] + motors
    if not (lacking := [name for name in _names(_ESTIMATES) if name not in found]):
        wanted += _names(_ESTIMATES)
    elif not motors:
        raise ValueError(
            "nothing to fit. Missing columns: rotor1 to rotor4, or command1 to command4, for the "
            f"force model; {', '.join(lacking)} for the observation model. {_advice('rotor1')}"
        )

    keys = [_key(cell) for cell in header]
    for name in wanted:
        if keys.count(keys[found[name]]) > 1:
            raise ValueError(f"more than one column is named {header[found[name]].strip()!r}")
    return {name: (found[name], mapping.get(name, Source(name)).factor) for name in wanted}


def _attitude(found: Mapping[str, int], mapping: Mapping[str, Source]) -> str:
    """The quaternion, unless the angles are all that the user mapped, or all that there is."""
    for names in (mapping.keys() & found.keys(), found.keys()):
        for quantity in ("quaternion", "angles"):
            if any(name in names for name in QUANTITIES[quantity]):
                return quantity
    return "quaternion"


def _names(quantities: Sequence[str]) -> list[str]:
    return [name for quantity in quantities for name in QUANTITIES[quantity]]


def _key(cell: str) -> str:
    return cell.strip().lower()


def _find(header: Sequence[str], mapping: Mapping[str, Source]) -> dict[str, int]:
    indices = {_key(cell): index for index, cell in enumerate(header) if cell}
    found = {}
    for name in NAMES:
        spellings = [mapping[name].column] if name in mapping else [name, _ALIASES.get(name, name)]
        if matches := [indices[key] for key in map(_key, spellings) if key in indices]:
            found[name] = matches[0]
    return found


def _require(
    names: Sequence[str],
    found: Mapping[str, int],
    header: Sequence[str],
    mapping: Mapping[str, Source],
) -> None:
    if missing := [name for name in names if name not in found]:
        columns = [mapping.get(name, Source(name)).column or name for name in missing]
        unused = [cell.strip() for i, cell in enumerate(header) if i not in found.values()]
        close = difflib.get_close_matches(columns[0], unused, n=1)
        others = ", ".join(cell[:40] for cell in unused[:60]) or "none"
        raise ValueError(
            f"missing {plural('column', len(missing))} {', '.join(columns)}. "
            f"{_advice(missing[0], *close)} Its other columns: {others}"
        )


def _advice(name: str, column: str = "COLUMN") -> str:
    return f"Map one of another name with --columns {name}={column}."
