"""Reads the numbers of a CSV flight log, and drops its blemished rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flybots import tables
from flybots.checks import plural
from flybots.fit import columns

MAX_LOG_BYTES = 1 << 30
MAX_BLEMISHED = 0.2
"""The share of rows beyond which they are no blemishes, but a fault of the whole log."""

_CONVERTERS = {".ulg": "pyulog's ulog2csv", ".bin": "pymavlink's mavlogdump.py"}

Log = dict[str, np.ndarray]
"""Those of `columns.QUANTITIES` that a log has, in SI units, with a row for each sample."""


class Table(NamedTuple):
    log: Log
    notes: list[str]


def read_table(path: Path, mapping: Mapping[str, columns.Source]) -> Table:
    """Raises a ValueError with the cause, for the caller to add the file's name."""
    if converter := _CONVERTERS.get(path.suffix.lower()):
        raise ValueError(
            f"it is an autopilot's binary log. Export it with {converter}, join the columns into "
            "one CSV file, and give --frame ned"
        )
    if path.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"a log may have at most {MAX_LOG_BYTES >> 20:,} MiB; split or thin it")
    header = tables.find_header(path, lambda names: columns.count_known(names, mapping))
    chosen = columns.choose(header.names, mapping)
    indices, factors = zip(*chosen.values(), strict=True)
    numbers, lines, faults = tables.read_columns(path, header, indices)
    count = len(lines) + len(faults)
    order, log = list(chosen), {}
    for quantity, names in columns.QUANTITIES.items():
        if names[0] in chosen:
            at = [order.index(name) for name in names]
            log[quantity] = numbers[:, at] * np.take(factors, at)

    for find_faults in (_bad_values, _leaping_times, _late_times):
        found = find_faults(log)
        faults |= {int(lines[row]): f"line {lines[row]}: {fault}" for row, fault in found.items()}
        if len(faults) > MAX_BLEMISHED * count:
            raise ValueError(
                f"{faults[min(faults)]}. Too many rows are faulty to be dropped: {len(faults):,} "
                f"of {count:,}"
            )
        lines = np.delete(lines, list(found))
        log = {name: np.delete(values, list(found), axis=0) for name, values in log.items()}
    if not faults:
        return Table(log, [])
    dropped = f"dropped {len(faults):,} {plural('row', len(faults))} of {count:,}"
    return Table(log, [f"{dropped}, beginning with {faults[min(faults)]}"])


def _bad_values(log: Log) -> dict[int, str]:
    faults = {}
    for quantity, values in log.items():
        if quantity == "time":
            continue
        names, lengths = ", ".join(columns.QUANTITIES[quantity]), np.linalg.norm(values, axis=1)
        if quantity.endswith("quaternion"):  # motion capture writes zeros when it loses sight
            bad, want = abs(lengths - 1) > 0.05, "a unit quaternion"
        elif quantity == "angles":  # only the yaw may add up
            bad, want = abs(values[:, :2]).max(axis=1) > 6.3, "in rad"
        else:
            bad, want = lengths > 1e5, "in SI units"
        for row in np.flatnonzero(bad).tolist():
            faults[row] = f"{names} must be {want}; their length is {lengths[row]:.3g}"
    return faults


def _leaping_times(log: Log) -> dict[int, str]:
    """A lone stamp that leaps ahead, which would make all that follow it seem late."""
    time = log["time"][:, 0]
    leaps = 1 + np.flatnonzero((time[1:-1] > time[2:]) & (time[2:] > time[:-2]))
    return {row: f"time leaps from {time[row - 1]} to {time[row]} s" for row in leaps.tolist()}


def _late_times(log: Log) -> dict[int, str]:
    time = log["time"][:, 0]
    latest, faults = np.maximum.accumulate(time), {}
    for row in (1 + np.flatnonzero(time[1:] <= latest[:-1])).tolist():
        what = "stands still" if time[row] == latest[row] else "runs backwards"
        faults[row] = f"time {what}, from {latest[row]} to {time[row]} s"
    return faults
