"""Joins an autopilot's topics, each logged at its own rate, into columns on one clock."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from flybots._support.checks import counted
from flybots.fit.columns import LARGEST, QUANTITIES

RPM = np.pi / 30
LONGEST_STEP = 0.11
"""Seconds: 10 Hz, with some jitter."""
NO_VELOCITY = "its estimator has no horizontal velocity: fly with GPS, flow or motion capture"
_PAUSE = 3.5  # usual steps; nothing is interpolated across a longer one

Fields = Mapping[str, np.ndarray]


class NeverFlies(ValueError):
    """A valid log with no flight in it."""


class Topic(NamedTuple):
    names: tuple[str, ...]
    time: np.ndarray
    values: np.ndarray
    """A row for each time, and a column for each name."""

    @classmethod
    def of(cls, names: Sequence[str], time: np.ndarray, columns: Sequence[np.ndarray]) -> Self:
        """In the order of time, without the rows that are repeated or garbled."""
        values = np.column_stack(columns).astype(float)
        is_sound = (abs(values) < LARGEST).all(axis=1)
        time, rows = np.unique(time[is_sound], return_index=True)
        if len(time) < 2:
            raise ValueError(f"it has no valid samples of {', '.join(names)}")
        values = values[is_sound][rows]
        if tuple(names) == QUANTITIES["quaternion"]:  # q and -q would average to nothing
            flips = np.sum(values[1:] * values[:-1], axis=1) < 0
            values[1:] *= (-1.0) ** np.cumsum(flips)[:, None]
        return cls(tuple(names), time, values)

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.time)))

    def covers(self, clock: np.ndarray) -> np.ndarray:
        after = np.searchsorted(self.time, clock).clip(1, len(self.time) - 1)
        pause = np.where(self.time[after] == clock, 0, self.time[after] - self.time[after - 1])
        is_inside = (self.time[0] <= clock) & (clock <= self.time[-1])
        return np.asarray(is_inside & (pause <= max(_PAUSE * self.step, LONGEST_STEP)))

    def nearest(self, clock: np.ndarray, step: float) -> np.ndarray:
        """The samples as they were logged, each at its nearest tick. Other ticks get NaN."""
        rows = np.interp(clock, self.time, np.arange(len(self.time))).round().astype(int)
        is_near = abs(self.time[rows] - clock) <= step / 2
        return np.where(is_near[:, None], self.values[rows], np.nan)

    def at(self, clock: np.ndarray, step: float) -> np.ndarray:
        """A faster topic is averaged over each step, or its vibration would pass for a force."""
        from scipy.integrate import cumulative_trapezoid
        from scipy.interpolate import make_interp_spline

        if self.step > step / 1.5:
            values = make_interp_spline(self.time, self.values, k=1)(clock)
        else:
            sums = cumulative_trapezoid(self.values, self.time, axis=0, initial=0)
            integral = make_interp_spline(self.time, sums, k=1)
            values = (integral(clock + step / 2) - integral(clock - step / 2)) / step
        if self.names == QUANTITIES["quaternion"]:
            values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9)
        return np.asarray(values)


class Landings(NamedTuple):
    """The states of the autopilot's land detector. Each holds until the next."""

    time: np.ndarray
    is_landed: np.ndarray

    def check_takeoff(self) -> None:
        if len(self.time) and self.is_landed.all():
            raise NeverFlies("the drone never takes off: its autopilot has it landed throughout")

    def at(self, clock: np.ndarray) -> np.ndarray:
        return np.asarray(self.is_landed[(np.searchsorted(self.time, clock) - 1).clip(0)])


class Topics(NamedTuple):
    """What a reader found, in SI units, north-east-down with a forward-right-down body."""

    state: list[Topic]
    commands: Topic
    rotor_speeds: list[Topic]
    """One for each ESC that reports a speed."""
    landings: Landings
    notes: Sequence[str] = ()
    speeds_are_setpoints: bool = False

    @property
    def has_sparse_speeds(self) -> bool:
        """Whether the rotor speeds show the thrust curve, but not the thrust at each moment."""
        is_slow = any(topic.step > LONGEST_STEP for topic in self.rotor_speeds)
        return is_slow or self.speeds_are_setpoints


def join(topics: Topics) -> tuple[Mapping[str, np.ndarray], list[str]]:
    """The columns at the times of the motor commands, and notes on what was left out."""
    notes, clock, step = list(topics.notes), topics.commands.time, topics.commands.step
    if step > LONGEST_STEP:
        raise ValueError(f"its motor commands are logged at {1 / step:.2g} Hz, and a fit needs 10")
    speeds = topics.rotor_speeds
    if len(speeds) not in (0, 4):
        notes.append(f"left out its rotor speeds, as {len(speeds)} ESCs report one and not 4")
        speeds = []
    dense, sparse = ([], speeds) if topics.has_sparse_speeds else (speeds, [])
    used = [topics.commands, *topics.state, *dense]
    is_covered = np.all([topic.covers(clock) for topic in used], axis=0)
    if not is_covered.any():
        raise ValueError("its pose, its sensors and its motors are never logged at the same time")
    if lost := np.count_nonzero(~np.trim_zeros(is_covered)):
        notes.append(f"dropped {counted(int(lost), 'sample')} at which a signal is missing")
    columns = {"t": clock[is_covered]}
    for topic in used:
        columns |= dict(zip(topic.names, topic.at(columns["t"], step).T, strict=True))
    for topic in sparse:
        columns |= dict(zip(topic.names, topic.nearest(columns["t"], step).T, strict=True))
    return columns, notes


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """The libraries print a line for each damaged byte, and may then raise anything."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            yield
        except (PermissionError, MemoryError):
            raise
        except Exception as error:
            raise ValueError(f"it is damaged, or is not {kind}: {error}") from error


def normalise(outputs: np.ndarray, low: float, high: float) -> np.ndarray:
    """Motor commands from 0 to 1, given the outputs at idle and at full throttle."""
    return np.asarray(np.clip((outputs.astype(float) - low) / max(high - low, 1), 0, 1))


def speed_topics(escs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Topic]:
    """From each ESC's times and speeds in rad/s. One that is always zero has no telemetry."""
    reporting = [(time, abs(speeds)) for time, speeds in escs if len(time) > 1 and speeds.any()]
    return [Topic.of([f"rotor{i}"], t, [speeds]) for i, (t, speeds) in enumerate(reporting, 1)]


def not_a_quadrotor(evidence: str) -> ValueError:
    return ValueError(f"it is not the log of a quadrotor: {evidence}")
