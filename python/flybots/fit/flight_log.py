"""A flight log, checked and with its time on the ground left out."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from flybots._support.checks import counted
from flybots.fit.columns import QUANTITIES, Log, Source
from flybots.fit.consistency import check_estimator, check_signals, force_in_body_frame
from flybots.fit.ground import accidents, in_the_air
from flybots.fit.kinematics import UP, Clock, derive, rotation, to_enu, with_quaternion
from flybots.fit.log_reader import read_table
from flybots.fit.topics import NeverFlies, normalise
from flybots.model.vehicle import Vehicle

CLEARANCE = 0.2
"""How far from where it rests a drone counts as flying, m."""
MAX_GAP = 0.1
"""A longer pause between two samples splits the flight, s."""
MIN_SECONDS = 1.0
MIN_SAMPLES = 20
SEGMENTS = 4
"""A lone flight is cut into so many, since the fit compares flights with one another."""
_MIN_SPARSE_SAMPLES = 8
_SHORTEST_STOP = 2.0  # s

_ESTIMATED_POSE = (
    "its pose and velocity are only the drone's own estimate, so the errors of that cannot be "
    "fitted. They count as drag, and so does any wind"
)


class Commands(NamedTuple):
    """Those of a whole log, from 0 to 1. Each row holds until the next."""

    time: np.ndarray
    values: np.ndarray
    logged_range: tuple[float, float] | None = None
    """In flight, as a CSV has them. An autopilot's own range is not in doubt."""

    def during(self, time: np.ndarray) -> np.ndarray:
        return np.asarray(self.values[np.searchsorted(self.time, time, side="right") - 1])


@dataclasses.dataclass(frozen=True)
class FlightLog:
    """Every array has a row for each sample in the air."""

    name: str
    step: float
    """The usual time between samples."""
    time: np.ndarray
    """From the start of the log."""
    regime: np.ndarray
    """Speed, angular rate and tilt."""
    body_velocity: np.ndarray
    body_rates: np.ndarray
    rotor_speeds: np.ndarray | None
    sparse_speeds: np.ndarray | None
    """Rotor speeds from slow telemetry, with NaN between its samples."""
    commands: Commands | None
    specific_force: np.ndarray | None
    """In the body frame. A log has it if it has rotor speeds or commands."""
    estimate_errors: np.ndarray | None
    """n x 3 x 3: position and velocity in the world frame, and a body-frame rotation vector."""
    notes: list[str]
    """What was dropped, split or derived."""
    from_autopilot: bool
    differences: int
    """How often the motion was differenced to give the specific force. Each time blurs it."""

    @property
    def seconds(self) -> float:
        return len(self.time) * self.step

    @property
    def rotor_speed(self) -> np.ndarray:
        """The RMS of the four."""
        assert self.rotor_speeds is not None
        return np.asarray(np.sqrt(np.square(self.rotor_speeds).mean(axis=1)))

    @property
    def measured_speeds(self) -> np.ndarray | None:
        return self.sparse_speeds if self.rotor_speeds is None else self.rotor_speeds

    @property
    def takeoffs(self) -> np.ndarray:
        """How often the drone has left the ground again, by each sample."""
        return np.cumsum(np.diff(self.time, prepend=self.time[0]) > _SHORTEST_STOP)

    @property
    def accelerometer(self) -> np.ndarray:
        """The specific force, of a flight that is known to have it."""
        assert self.specific_force is not None
        return self.specific_force

    @property
    def estimate_error(self) -> np.ndarray:
        """`estimate_errors`, of a flight that is known to have them."""
        assert self.estimate_errors is not None
        return self.estimate_errors

    def split(self, count: int) -> list[Self]:
        """Segments of equal length, which can stand in for flights."""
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


def at_least_two(flights: Sequence[FlightLog]) -> list[FlightLog]:
    return list(flights) if len(flights) > 1 else flights[0].split(SEGMENTS)


def read_log(
    path: Path,
    vehicle: Vehicle | None,
    mapping: Mapping[str, Source],
    clearance: float = CLEARANCE,
    max_gap: float = MAX_GAP,
    frame: str = "enu",
) -> FlightLog:
    if not path.is_file():
        hint = f": it is a folder, so give {path / '*.csv'}" if path.is_dir() else ""
        raise FileNotFoundError(f"there is no log file {path}{hint}")
    try:
        logged, notes, from_autopilot = read_table(path, mapping)
        clock = _clock(logged["time"][:, 0], max_gap)
        csv_frame = None if from_autopilot else frame
        log, flying = _checked(with_quaternion(logged), csv_frame, clock, vehicle, clearance, notes)
        _check_airtime(int(flying.sum()), clock.step, clearance, notes)
        commands = None
        if "commands" in log and from_autopilot:
            # An autopilot logs one of many commands, which stands for the step around it.
            commands = Commands(clock.time - clock.step / 2, log["commands"].clip(0, 1))
        elif "commands" in log:
            commands = _normalised(clock.time, log["commands"], flying)
    except ValueError as error:
        kind = NeverFlies if isinstance(error, NeverFlies) else ValueError
        raise kind(f"{path}: {error}") from error
    if gaps := clock.piece[-1]:
        notes.append(f"split at {counted(gaps, 'gap')} of over {max_gap:g} s")
    if from_autopilot:
        notes.append(_ESTIMATED_POSE)
    in_air = {name: values[flying] for name, values in log.items()} | {"time": clock.time[flying]}
    differences = 0 if "specific_force" in logged else 1 if "velocity" in logged else 2
    return _flight_log(
        in_air,
        notes,
        name=str(path),
        step=clock.step,
        commands=commands,
        from_autopilot=from_autopilot,
        differences=differences,
    )


def _checked(
    logged: Log,
    frame: str | None,
    clock: Clock,
    vehicle: Vehicle | None,
    clearance: float,
    notes: list[str],
) -> tuple[Log, np.ndarray]:
    """Every signal in our axes, and the samples to fit. It adds to `notes`.

    Args:
        frame: A CSV's axes, which may be mistaken. None for an autopilot's log.
    """
    log = to_enu(logged, frame or "ned")
    derived, is_known = derive(log, clock)
    flying = in_the_air(log | derived, clock, vehicle, clearance) & is_known
    if frame and (turned := force_in_body_frame(logged, frame, clock, flying)) is not None:
        logged = logged | {"specific_force": turned}
        log = to_enu(logged, frame)
        notes.append("turned ax, ay, az into the body frame: the motion shows them in the world's")
    for time, what, rows in accidents(log, derived, clock, flying):
        notes.append(f"it {what} at {time:.1f} s, and that flight ends there")
        flying = flying & ~rows
    if frame:
        check_signals(logged, frame, clock, flying)
    else:
        notes += check_estimator(log, clock, flying)
    if derived:
        names = ", ".join(name for quantity in derived for name in QUANTITIES[quantity])
        notes.append(f"derived {names} from the motion, as it has no such columns")
    return log | derived, flying


def _normalised(time: np.ndarray, commands: np.ndarray, flying: np.ndarray) -> Commands:
    low, high = np.quantile(commands[flying], [0.01, 0.99]).tolist()
    # A pulse of under 1,000 is a stopped motor. One that often is in flight was something else.
    if low > 800 and high < 2200 and np.mean(commands[flying] < 1000) < 0.05:
        return Commands(time, normalise(commands, 1000, 2000), (low, high))
    if low < -0.05 or high > 1.05:
        raise ValueError(
            f"command1 to command4 run from {low:.4g} to {high:.4g}. They must be from 0 to 1, or "
            f"pulses of 1,000 to 2,000 microseconds. {rescaling(high)}"
        )
    return Commands(time, commands.clip(0, 1), (low, high))


def rescaling(highest: float) -> str:
    """Advice for commands that reach this value."""
    kind, top = ("DShot's 0 to 2,000", 2000) if highest < 2200 else ("16 bits", 65535)
    columns = " ".join(f"'command{i}=command{i}*{1 / top:.4g}'" for i in (1, 2, 3, 4))
    return f"For {kind}, give --columns {columns}"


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
    return Clock(time, usual, np.cumsum(np.r_[False, is_gap]))


def _check_airtime(samples: int, step: float, clearance: float, notes: list[str]) -> None:
    accident = "".join(f": {note}" for note in notes if note.endswith("ends there"))
    if not samples and not accident:
        raise NeverFlies(
            f"the drone never takes off: it stays within {clearance:g} m of where it rests"
        )
    if samples < max(MIN_SAMPLES, MIN_SECONDS / step - 0.5):
        raise NeverFlies(
            f"it has only {samples * step:.2g} s and {samples} samples in the air, "
            f"and a fit needs {MIN_SECONDS:g} s and {MIN_SAMPLES}{accident}"
        )


def _flight_log(log: Log, notes: list[str], **fields: Any) -> FlightLog:
    attitude = rotation(log["quaternion"])
    speed, rate = (np.linalg.norm(log[key], axis=1) for key in ("velocity", "body_rates"))
    tilt = np.arccos(np.clip(attitude.apply(UP)[:, 2], -1, 1))
    errors, sparse = None, log.get("sparse_speeds")
    if sparse is not None and np.isfinite(sparse).sum(axis=0).min() < _MIN_SPARSE_SAMPLES:
        notes.append("left out its rotor speeds, as too few were logged in flight")
        sparse = None
    if "estimated_position" in log:
        parts = [log[f"estimated_{key}"] - log[key] for key in ("position", "velocity")]
        turn = attitude.inv() * rotation(log["estimated_quaternion"])
        errors = np.stack([*parts, turn.as_rotvec()], axis=1)
        if not parts[0].any():
            notes.append("its position is only the drone's own estimate, so no error of that shows")
    return FlightLog(
        time=log["time"],
        regime=np.column_stack([speed, rate, tilt]),
        body_velocity=attitude.apply(log["velocity"], inverse=True),
        body_rates=log["body_rates"],
        rotor_speeds=log.get("rotor_speeds"),
        sparse_speeds=sparse,
        specific_force=log.get("specific_force"),
        estimate_errors=errors,
        notes=notes,
        **fields,
    )
