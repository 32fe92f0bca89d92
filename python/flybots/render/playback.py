"""A flight as pictures need it: where the drone was, and what it was heading for."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from flybots.episodes.trajectory import Trajectory
from flybots.render import style
from flybots.rotations import rotation_matrix

HEADING_SECONDS = 0.4
MAX_MAGNITUDE = 1e6  # m; a diverged flight is shown up to here
TASK_KEYS = ("goal", "next_gate", "laps")
"""What pictures show of the task's state."""


class Pass(NamedTuple):
    gate: int
    time: float
    position: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Playback:
    """Every array has a row for each of `time`, which is evenly spaced."""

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
        rows = {
            "time": flown.time,
            "position": flown.position,
            "velocity": flown.velocity,
            "quaternion": flown.quaternion,
        }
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

    def lap_at(self, step: int) -> int:
        """The laps that it has done."""
        return 0 if self.laps is None else int(self.laps[step])

    def gate_at(self, step: int) -> int | None:
        """The next one. A finished race has none to come round to, so its last stays."""
        return None if self.next_gate is None else int(self.next_gate[self._racing(step)])

    def last_pass(self, step: int) -> Pass | None:
        if self.next_gate is None:
            return None
        before = np.flatnonzero(self.next_gate[: self._racing(step)] != self.gate_at(step))
        if not len(before):
            return None
        last = before[-1]
        return Pass(int(self.next_gate[last]), self.time[last + 1], self.position[last + 1])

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
