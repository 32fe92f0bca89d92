"""The poses of a scene's drones at any time, interpolated from their recorded flights."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from flybots._support.rotations import rotation_matrix
from flybots.episodes.trajectory import Trajectory
from flybots.render import style

HEADING_SECONDS = 0.4
TRAIL_SECONDS, TRAIL_PIECES = 2.5, 60
MAX_MAGNITUDE = 1e6  # m; a diverged flight is shown up to here
MOTION_KEYS = ("position", "velocity", "quaternion")
TASK_KEYS = ("goal", "next_gate", "laps")
"""What pictures show of the task's state."""


@dataclasses.dataclass(frozen=True, eq=False)
class Playback:
    """One flight. Every array has a row for each of `time`, which is evenly spaced."""

    episode: int
    """From 0."""
    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    goal: np.ndarray | None = None
    next_gate: np.ndarray | None = None
    laps: np.ndarray | None = None
    ending: str = ""
    """Empty if the rows stop while it flies."""
    sight: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    seat: int | None = None
    """From 0, in a world of several drones."""
    pilot: str = ""
    """Its name, where the seats have different ones."""

    @classmethod
    def of(
        cls, flown: Trajectory, episode: int = 0, seat: int | None = None, pilot: str = ""
    ) -> Self:
        rows = {name: getattr(flown, name) for name in ("time", *MOTION_KEYS)}
        is_valid = (np.abs(np.column_stack(list(rows.values()))) < MAX_MAGNITUDE).all(axis=1)
        rows |= {name: flown.task_state[name] for name in TASK_KEYS if name in flown.task_state}
        count = len(is_valid) if is_valid.all() else max(int(is_valid.argmin()), 1)
        kept = {name: values[:count] for name, values in rows.items()}
        ending = "" if flown.reason == "flying" else flown.reason
        return cls(episode, **kept, ending=ending, sight=flown.sight, seat=seat, pilot=pilot)

    @property
    def duration(self) -> float:
        return float(self.time[-1])

    @property
    def speed(self) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.velocity, axis=1))

    @property
    def colour(self) -> str:
        return style.SERIES[(self.episode if self.seat is None else self.seat) % len(style.SERIES)]

    def ending_at(self, step: int) -> str:
        """In words; empty while it flies."""
        return self.ending.replace("_", " ") if step == len(self.time) - 1 else ""

    def gate_at(self, step: int) -> int | None:
        """The next one. A finished race has none to come round to, so its last stays."""
        return None if self.next_gate is None else int(self.next_gate[self._racing(step)])

    def last_pass(self, step: int) -> int | None:
        """The row at which it last passed a gate, and so began to fly to `gate_at(step)`."""
        gates = np.empty(0) if self.next_gate is None else self.next_gate[: self._racing(step) + 1]
        rows = np.flatnonzero(np.diff(gates))
        return int(rows[-1]) + 1 if len(rows) else None

    def heading(self, time: float, step: int) -> np.ndarray:
        """A level unit vector that turns smoothly, for a camera to follow: where the drone has
        lately been going, or at a crawl, where its nose has been pointing."""
        first = min(int(np.searchsorted(self.time, time - HEADING_SECONDS)), step)
        recent = slice(first, step + 1)
        age = (time - self.time[recent]) / HEADING_SECONDS
        weights = np.maximum(age * (1 - age), 1e-6)
        way = weights @ (
            self.velocity[recent] + 2 * rotation_matrix(self.quaternion[recent])[..., 0]
        )
        angle = np.arctan2(way[1], way[0])
        return np.array([np.cos(angle), np.sin(angle), 0.0])

    def _racing(self, step: int) -> int:
        return min(step, max(len(self.time) - 2, 0)) if self.ending == "finished" else step


class Poses:
    """Flights that are shown at once: the drones of one world, or else episodes flown alone.

    `ranks` are those of a `Trajectory`. If they run out, the last row holds.
    """

    def __init__(self, flights: Sequence[Playback], ranks: np.ndarray | None = None) -> None:
        self.flights, self.ranks = list(flights), ranks
        self.starts, ends = np.array([flight.time[[0, -1]] for flight in flights]).T
        self.duration = float(ends.max())
        self.last_steps = np.array([len(flight.time) - 1 for flight in flights])
        self.first_rows = np.cumsum(self.last_steps + 1) - (self.last_steps + 1)
        """Of each flight, in the arrays that follow."""
        self.position, self.velocity, self.quaternion = (
            np.concatenate([getattr(flight, name) for flight in flights]) for name in MOTION_KEYS
        )
        goals = [flight.goal for flight in flights if flight.goal is not None]
        self.goal = np.concatenate(goals) if goals else None
        self.speed = np.linalg.norm(self.velocity, axis=1)
        self.dt = float(((ends - self.starts) / np.maximum(self.last_steps, 1)).max()) or 1.0
        self.trail_stride = max(round(TRAIL_SECONDS / self.dt / TRAIL_PIECES), 1)
        self.trail_pieces = max(round(TRAIL_SECONDS / self.dt / self.trail_stride), 1)


class Moment:
    """The poses at one time. It interpolates between steps, so any frame rate is smooth. A drone
    that has ended keeps its last pose.

    Names in the plural have a row for every drone. The rest are of the one that is followed.
    """

    def __init__(self, poses: Poses, time: float, followed: int = 0) -> None:
        self.poses, self.followed, self.flight = poses, followed, poses.flights[followed]
        self.time = min(time, poses.duration)
        places = np.clip((time - poses.starts) / poses.dt, 0, poses.last_steps)
        self.steps = (places + 1e-9).astype(int)
        self._shares = np.maximum(places - self.steps, 0)[:, None]
        self._rows = poses.first_rows + self.steps
        self._later = self._rows + (self.steps < poses.last_steps)

        self.positions = self._blend(poses.position)
        self.goals = None if poses.goal is None else self._blend(poses.goal)
        # q and -q are one attitude, and halfway between them is none.
        agreement = (poses.quaternion[self._rows] * poses.quaternion[self._later]).sum(axis=1)
        blended = self._blend(poses.quaternion, np.sign(agreement)[:, None])
        self.quaternions = blended / np.linalg.norm(blended, axis=1, keepdims=True)
        self.rotations = rotation_matrix(self.quaternions)

        self.flight_time, self.step = min(time, self.flight.duration), int(self.steps[followed])
        self.has_several = len(self.positions) > 1
        self.position, self.rotation = self.positions[followed], self.rotations[followed]
        self.speed = float(np.linalg.norm(self._blend(poses.velocity)[followed]))
        self.next_gate = self.flight.gate_at(self.step)
        self.ending = self.flight.ending_at(self.step)

    @property
    def sight(self) -> dict[str, np.ndarray]:
        return {name: rows[self.step] for name, rows in self.flight.sight.items()}

    def as_sensed(self) -> "Moment":
        """At the step that `sight` is from."""
        since = self._shares[self.followed, 0] * self.poses.dt
        return Moment(self.poses, self.time - since, self.followed)

    @functools.cached_property
    def trail_numbers(self) -> np.ndarray:
        """Drone x piece, oldest first. A piece keeps its number and its steps from frame to
        frame, so that a trail does not shimmer. Those below 0 have no length."""
        newest = self.steps // self.poses.trail_stride
        return np.asarray(newest[:, None] + np.arange(1 - self.poses.trail_pieces, 1))

    def trails(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of `trail_numbers`: the piece's two ends, and the speed at the first."""
        poses = self.poses
        rows = poses.first_rows[:, None] + np.maximum(self.trail_numbers, 0) * poses.trail_stride
        knots = np.concatenate([poses.position[rows], self.positions[:, None]], axis=1)
        return np.stack([knots[:, :-1], knots[:, 1:]], axis=2), poses.speed[rows]

    def _blend(self, values: np.ndarray, sign: np.ndarray | float = 1.0) -> np.ndarray:
        shares = self._shares
        return np.asarray((1 - shares) * values[self._rows] + shares * sign * values[self._later])
