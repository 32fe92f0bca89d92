"""Reads the numbers of a flight log, and drops its invalid rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flybots._support import tables
from flybots._support.checks import plural
from flybots.fit import columns
from flybots.fit.ardupilot import read_ardupilot
from flybots.fit.columns import Log
from flybots.fit.px4 import read_px4
from flybots.fit.topics import join

MAX_LOG_BYTES = 1 << 30
MAX_INVALID = 0.2
"""A log with a larger share of invalid rows is refused."""

_AUTOPILOTS = {".ulg": read_px4, ".bin": read_ardupilot}


class Table(NamedTuple):
    log: Log
    """Its time counts from the start of the log."""
    notes: list[str]
    from_autopilot: bool = False
    """Then it is in north-east-down axes, and `log` may have "landed" and "sparse_speeds"."""


def read_table(path: Path, mapping: Mapping[str, columns.Source]) -> Table:
    """Raises a ValueError with the cause, for the caller to add the file's name."""
    if (size := path.stat().st_size) > MAX_LOG_BYTES:
        raise ValueError(f"a log may have at most {MAX_LOG_BYTES >> 20:,} MiB; split or thin it")
    if not size:
        raise ValueError("the file is empty")
    if not (read := _AUTOPILOTS.get(path.suffix.lower())):
        return _read_csv(path, mapping)
    try:
        topics = read(path)
    except KeyError as error:
        raise ValueError(f"its messages lack the field {error}") from error
    named, notes = join(topics)
    chosen = columns.choose(list(named), mapping)
    numbers = np.column_stack(list(named.values()))[:, [index for index, _ in chosen.values()]]
    log = _by_quantity(numbers, chosen)
    log["time"] -= topics.commands.time[0]
    if len(topics.landings.time):
        log["landed"] = topics.landings.at(named["t"])[:, None]
    if topics.has_sparse_speeds and "rotor_speeds" in log:
        speeds = log.pop("rotor_speeds")
        log["sparse_speeds"] = np.where(speeds > 0, speeds, np.nan)  # 0 is a missed reply
    return Table(log, notes, from_autopilot=True)


def _by_quantity(numbers: np.ndarray, chosen: Mapping[str, tuple[int, float]]) -> Log:
    """`numbers` has a column for each of `chosen`."""
    scaled = dict(zip(chosen, (numbers * [factor for _, factor in chosen.values()]).T, strict=True))
    return {
        quantity: np.column_stack([scaled[name] for name in names])
        for quantity, names in columns.QUANTITIES.items()
        if names[0] in chosen
    }


def _read_csv(path: Path, mapping: Mapping[str, columns.Source]) -> Table:
    header = tables.find_header(path, lambda names: columns.count_known(names, mapping))
    chosen = columns.choose(header.names, mapping)
    numbers, lines, faults = tables.read_columns(path, header, [at for at, _ in chosen.values()])
    count, log = len(lines) + len(faults), _by_quantity(numbers, chosen)

    for find_faults in (_bad_values, _leaping_times, _late_times):
        found = find_faults(log)
        faults |= {int(lines[row]): f"line {lines[row]}: {fault}" for row, fault in found.items()}
        if len(faults) > MAX_INVALID * count:
            raise ValueError(
                f"{faults[min(faults)]}. Too many rows are faulty to be dropped: {len(faults):,} "
                f"of {count:,}"
            )
        lines = np.delete(lines, list(found))
        log = {name: np.delete(values, list(found), axis=0) for name, values in log.items()}
    log["time"] = log["time"] - log["time"][:1]
    if not faults:
        return Table(log, [])
    dropped = f"dropped {len(faults):,} {plural('row', len(faults))} of {count:,}"
    return Table(log, [f"{dropped}, beginning with {faults[min(faults)]}"])


def _bad_values(log: Log) -> dict[int, str]:
    faults = {}
    for quantity, values in log.items():
        if quantity in ("time", "commands"):
            continue
        names, lengths = ", ".join(columns.QUANTITIES[quantity]), np.linalg.norm(values, axis=1)
        if quantity.endswith("quaternion"):  # motion capture writes zeros when it loses sight
            bad, want = abs(lengths - 1) > 0.05, "a unit quaternion"
        elif quantity == "angles":  # only the yaw may add up
            bad, want = abs(values[:, :2]).max(axis=1) > 6.3, "in rad"
        else:
            bad, want = lengths > columns.LARGEST, "in SI units"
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
