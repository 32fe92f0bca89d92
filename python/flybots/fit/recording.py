"""A flight log, checked and with its time on the ground left out."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np

from flybots.fit.columns import QUANTITIES, Source
from flybots.fit.table import Table, read_table
from flybots.vehicle import GRAVITY, Vehicle

CLEARANCE = 0.2
"""How far from where it rests a drone counts as flying, m."""
MAX_GAP = 0.1
"""The longest pause between two samples, s."""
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
) -> Recording:
    if not path.is_file():
        hint = f": it is a folder, so give {path / '*.csv'}" if path.is_dir() else ""
        raise FileNotFoundError(f"there is no log file {path}{hint}")
    try:
        table = read_table(path, mapping)
        step = _check_time(table, max_gap)
        _check_values(table, step)
        flying = ~_near_rest(table.quantities, vehicle, step, clearance)
        flying = _without_bounces(flying, step)
        if not flying.any():
            raise NeverFlies(
                f"the drone never takes off: it stays within {clearance:g} m of where it rests"
            )
        if flying.sum() < max(MIN_SAMPLES, MIN_SECONDS / step - 0.5):
            raise NeverFlies(
                f"it has only {flying.sum() * step:.2g} s and {flying.sum()} samples in the air, "
                f"and a fit needs {MIN_SECONDS:g} s and {MIN_SAMPLES}"
            )
    except ValueError as error:
        kind = NeverFlies if isinstance(error, NeverFlies) else ValueError
        raise kind(f"{path}: {error}") from error
    log = {name: values[flying] for name, values in table.quantities.items()}
    log["time"] -= table.quantities["time"][0]
    return _derive(str(path), log, step, vehicle.mass)


def _check_time(table: Table, max_gap: float) -> float:
    time = table.quantities["time"][:, 0]
    if len(time) < 2:
        raise ValueError("there is only one row below the header")
    steps = np.diff(time)
    if (steps <= 0).any():
        at = int(np.argmax(steps <= 0))
        what = "stands still" if steps[at] == 0 else "runs backwards"
        raise ValueError(
            f"line {table.lines[at + 1]}: time {what}, from {time[at]} to {time[at + 1]} s"
        )
    usual = float(np.median(steps))
    longest = max_gap * 1.01  # a log at 10 Hz has some jitter
    if usual > longest:
        raise ValueError(
            f"samples are {usual:g} s apart, and the limit is {max_gap:g} s. If time is in "
            "milliseconds, give --columns 't=t*1e-3'; else raise --max-gap"
        )
    if (steps > longest).any():
        at = int(np.argmax(steps > longest))
        raise ValueError(
            f"line {table.lines[at + 1]}: a gap of {steps[at]:.3g} s, where the limit is "
            f"{max_gap:g} s. Split the log there, or raise --max-gap"
        )
    return usual


def _check_values(table: Table, step: float) -> None:
    """Wrong units, axes or columns would still give a fit, so they are looked for."""
    log = table.quantities
    for quantity, values in log.items():
        names = ", ".join(QUANTITIES[quantity])
        lengths = np.linalg.norm(values, axis=1)
        is_quaternion = quantity.endswith("quaternion")
        bad = abs(lengths - 1) > 0.05 if is_quaternion else lengths > 1e5
        if quantity != "time" and bad.any():
            at = int(np.argmax(bad))
            want = "a unit quaternion" if is_quaternion else "in SI units"
            raise ValueError(
                f"line {table.lines[at]}: {names} must be {want}; their length is {lengths[at]:.3g}"
            )
    span = min(max(1, round(0.1 / step)), len(table.lines) - 1)
    position, velocity, time = log["position"], log["velocity"], log["time"]
    moved = (position[span:] - position[:-span]) / (time[span:] - time[:-span])
    logged = (velocity[span:] + velocity[:-span]) / 2
    error, speed = (np.median(np.linalg.norm(v, axis=1)) for v in (moved - logged, logged))
    if error > 0.5 * speed + 0.1:
        raise ValueError(
            f"vx, vy, vz differ from how px, py, pz change by {error:.3g} m/s, at a usual speed of "
            f"{speed:.3g} m/s. Both must be in the world frame and in metres, and t in seconds"
        )


def _near_rest(
    log: Mapping[str, np.ndarray], vehicle: Vehicle, step: float, clearance: float
) -> np.ndarray:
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


def _derive(name: str, log: Mapping[str, np.ndarray], step: float, mass: float) -> Recording:
    from scipy.spatial.transform import Rotation

    attitude = Rotation.from_quat(log["quaternion"])
    rotation = attitude.as_matrix()
    speed, rate = (np.linalg.norm(log[key], axis=1) for key in ("velocity", "body_rates"))
    regime = np.stack([speed, rate, np.arccos(np.clip(rotation[:, 2, 2], -1, 1))], axis=1)
    rotor_speed = force = errors = None
    if "rotor_speeds" in log:
        rotor_speed = np.sqrt(np.square(log["rotor_speeds"]).mean(axis=1))
        force = mass * log["specific_force"]
    if "estimated_position" in log:
        parts = [log[f"estimated_{key}"] - log[key] for key in ("position", "velocity")]
        turn = attitude.inv() * Rotation.from_quat(log["estimated_quaternion"])
        errors = np.stack([*parts, turn.as_rotvec()], axis=1)
    body_velocity = np.einsum("nji,nj->ni", rotation, log["velocity"])
    return Recording(
        name, step, log["time"][:, 0], regime, body_velocity, rotor_speed, force, errors
    )
