"""A flight log, checked and with its time on the ground left out."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np

from flybots.checks import plural
from flybots.fit.columns import QUANTITIES, Source
from flybots.fit.contradictions import check_signals
from flybots.fit.signals import UP, Clock, derive, in_our_axes, rotation, with_quaternion
from flybots.fit.table import Log, read_table
from flybots.vehicle import GRAVITY, Vehicle

CLEARANCE = 0.2
"""How far from where it rests a drone counts as flying, m."""
MAX_GAP = 0.1
"""A longer pause between two samples splits the flight, s."""
MIN_SECONDS = 1.0
MIN_SAMPLES = 20


class NeverFlies(ValueError):
    """A sound log with nothing in it to fit."""


@dataclasses.dataclass(frozen=True)
class Recording:
    """Every array has a row for each sample in the air."""

    name: str
    step: float
    """The usual time between samples."""
    time: np.ndarray
    """From the start of the log."""
    regime: np.ndarray
    """Speed, angular rate and tilt."""
    body_velocity: np.ndarray
    rotor_speed: np.ndarray | None
    """The RMS of the four."""
    force: np.ndarray | None
    """All but gravity, in the body frame."""
    estimate_errors: np.ndarray | None
    """n x 3 x 3: position and velocity in the world frame, and a body-frame rotation vector."""
    notes: list[str]
    """What was dropped, split or derived."""

    @property
    def seconds(self) -> float:
        return len(self.time) * self.step

    def split(self, count: int) -> list[Self]:
        """Stretches of equal length, which can stand in for flights."""
        edges = np.linspace(0, len(self.time), count + 1).astype(int)
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return [
            dataclasses.replace(
                self,
                name=f"{self.name}, part {part + 1} of {count}",
                **{k: v[edges[part] : edges[part + 1]] for k, v in arrays.items()},  # type: ignore[arg-type]
            )
            for part in range(count)
        ]


def read_recording(
    path: Path,
    vehicle: Vehicle,
    mapping: Mapping[str, Source],
    clearance: float = CLEARANCE,
    max_gap: float = MAX_GAP,
    frame: str = "enu",
) -> Recording:
    if not path.is_file():
        hint = f": it is a folder, so give {path / '*.csv'}" if path.is_dir() else ""
        raise FileNotFoundError(f"there is no log file {path}{hint}")
    try:
        logged, notes = read_table(path, mapping)
        logged = with_quaternion(logged)
        log = in_our_axes(logged, frame)
        clock = _clock(log["time"][:, 0], max_gap)
        derived, is_known = derive(log, clock)
        whole = log | derived
        flying = ~_near_rest(whole, vehicle, clock.step, clearance)
        flying = _without_bounces(flying, clock.step) & is_known
        check_signals(logged, frame, clock, flying)
        _check_airtime(int(flying.sum()), clock.step, clearance)
    except ValueError as error:
        kind = NeverFlies if isinstance(error, NeverFlies) else ValueError
        raise kind(f"{path}: {error}") from error
    if gaps := clock.piece[-1]:
        notes.append(f"split at {gaps:,} {plural('gap', gaps)} of over {max_gap:g} s")
    if derived:
        names = ", ".join(name for quantity in derived for name in QUANTITIES[quantity])
        notes.append(f"derived {names} from the motion, as it has no such columns")
    in_air = {name: values[flying] for name, values in whole.items()}
    in_air["time"] = clock.time[flying]
    return _recording(str(path), in_air, clock.step, vehicle.mass, notes)


def _clock(time: np.ndarray, max_gap: float) -> Clock:
    if len(time) < 2:
        raise ValueError("there is only one row below the header")
    steps = np.diff(time)
    usual = float(np.median(steps))
    if usual > max_gap * 1.1:  # a log at 10 Hz has some jitter
        raise ValueError(
            f"samples are {usual:g} s apart, and the limit is {max_gap:g} s. If time is in "
            "milliseconds, give --columns 't=t*1e-3'; else raise --max-gap"
        )
    is_gap = steps > max(max_gap, 1.5 * usual)
    return Clock(time - time[0], usual, np.cumsum(np.r_[False, is_gap]))


def _check_airtime(samples: int, step: float, clearance: float) -> None:
    if not samples:
        raise NeverFlies(
            f"the drone never takes off: it stays within {clearance:g} m of where it rests"
        )
    if samples < max(MIN_SAMPLES, MIN_SECONDS / step - 0.5):
        raise NeverFlies(
            f"it has only {samples * step:.2g} s and {samples} samples in the air, "
            f"and a fit needs {MIN_SECONDS:g} s and {MIN_SAMPLES}"
        )


def _near_rest(log: Log, vehicle: Vehicle, step: float, clearance: float) -> np.ndarray:
    """The origin may lie anywhere, and a log may begin in the air: so no height is the floor."""
    position = log["position"]
    count = len(position)
    resting = np.linalg.norm(log["velocity"], axis=1) < 0.2
    if "rotor_speeds" in log:  # something other than the rotors carries it
        thrust = vehicle.thrust_coefficient * np.square(log["rotor_speeds"]).sum(axis=1)
        carried = np.linalg.norm(log["specific_force"], axis=1) - thrust / vehicle.mass
        resting &= carried > 0.4 * GRAVITY
    else:  # it is stiller than a hover, at its lowest or at either end of the log
        half = max(1, round(0.25 / step))
        before, after = (
            position[np.clip(np.arange(count) + by, 0, count - 1)] for by in (-half, half)
        )
        resting &= np.linalg.norm(after - before, axis=1) < 0.005
        height = position[:, 2]
        floors = np.array([height.min(), height[0], height[-1]])
        resting &= (abs(height[:, None] - floors) < 0.05).any(axis=1)

    near = np.zeros(count, bool)
    for order in (slice(None), slice(None, None, -1)):  # the last rest, and then the next
        rest = np.maximum.accumulate(np.where(resting[order], np.arange(count), -1))
        distance = np.linalg.norm(position[order] - position[order][rest], axis=1)
        near[order] |= (rest >= 0) & (distance < clearance)
    return near


def _without_bounces(flying: np.ndarray, step: float) -> np.ndarray:
    """A hop of under half a second, from the ground to the ground, is not flight."""
    run = np.cumsum(np.diff(flying, prepend=flying[0]))
    is_brief = np.bincount(run)[run] * step < 0.5
    return np.asarray(flying & ~(is_brief & (run > 0) & (run < run[-1])))


def _recording(name: str, log: Log, step: float, mass: float, notes: list[str]) -> Recording:
    attitude = rotation(log["quaternion"])
    speed, rate = (np.linalg.norm(log[key], axis=1) for key in ("velocity", "body_rates"))
    tilt = np.arccos(np.clip(attitude.apply(UP)[:, 2], -1, 1))
    rotor_speed = force = errors = None
    if "rotor_speeds" in log:
        rotor_speed = np.sqrt(np.square(log["rotor_speeds"]).mean(axis=1))
        force = mass * log["specific_force"]
    if "estimated_position" in log:
        parts = [log[f"estimated_{key}"] - log[key] for key in ("position", "velocity")]
        turn = attitude.inv() * rotation(log["estimated_quaternion"])
        errors = np.stack([*parts, turn.as_rotvec()], axis=1)
    return Recording(
        name=name,
        step=step,
        time=log["time"],
        regime=np.column_stack([speed, rate, tilt]),
        body_velocity=attitude.apply(log["velocity"], inverse=True),
        rotor_speed=rotor_speed,
        force=force,
        estimate_errors=errors,
        notes=notes,
    )
