"""A flight as pictures need it: where the drone is at any time, and what it is heading for."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from flybots.rotations import rotation_matrix
from flybots.trajectory import Trajectory

TRAIL_SECONDS = 2.5
TRAIL_PIECES = 60
HEADING_SECONDS = 0.4
FARTHEST = 1e6  # m; a diverged flight is shown up to here
TASK_KEYS = ("goal", "next_gate", "laps")
"""What pictures show of the task's state."""


class Pass(NamedTuple):
    gate: int
    time: float
    position: np.ndarray


class Moment(NamedTuple):
    """One drone at one time."""

    episode: int
    """From 0."""
    time: float
    position: np.ndarray
    rotation: np.ndarray
    heading: np.ndarray
    """A level unit vector that turns smoothly with the flight, for a camera to follow."""
    trail: np.ndarray
    trail_speeds: np.ndarray
    goal: np.ndarray | None
    next_gate: int | None
    last_pass: Pass | None
    laps: int
    ending: str
    """Empty while it flies."""


@dataclasses.dataclass(frozen=True)
class Playback:
    """Every array has a row for each of `time`."""

    episode: int
    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    goal: np.ndarray | None = None
    next_gate: np.ndarray | None = None
    laps: np.ndarray | None = None
    ending: str = ""

    @classmethod
    def of(cls, flown: Trajectory, episode: int = 0) -> Self:
        rows = {
            "time": flown.time,
            "position": flown.position,
            "velocity": flown.velocity,
            "quaternion": flown.quaternion,
        }
        sound = (np.abs(np.column_stack(list(rows.values()))) < FARTHEST).all(axis=1)
        rows |= {name: flown.task_state[name] for name in TASK_KEYS if name in flown.task_state}
        count = len(sound) if sound.all() else max(int(sound.argmin()), 1)
        kept = {name: values[:count].astype(float) for name, values in rows.items()}
        return cls(episode, **kept, ending=flown.reason)

    @property
    def duration(self) -> float:
        return float(self.time[-1])

    @property
    def speed(self) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.velocity, axis=1))

    def at(self, time: float) -> Moment:
        """Between two steps it interpolates, so any frame rate is smooth. At the end it rests."""
        time = min(time, self.duration)
        place = float(np.interp(time, self.time, np.arange(len(self.time))))
        step = int(place + 1e-9)
        later, share = min(step + 1, len(self.time) - 1), max(place - step, 0.0)

        def blend(values: np.ndarray, sign: float = 1.0) -> np.ndarray:
            return np.asarray((1 - share) * values[step] + share * sign * values[later])

        # q and -q are one attitude, and halfway between them is none.
        turn = blend(self.quaternion, np.sign(self.quaternion[step] @ self.quaternion[later]))
        rotation = rotation_matrix(turn / np.linalg.norm(turn))
        past = self._trail_steps(time, step)
        position = blend(self.position)
        # A finished race has no next gate to come round to, so its last stays lit.
        racing = min(step, max(len(self.time) - 2, 0)) if self.ending == "finished" else step
        return Moment(
            self.episode,
            time,
            position,
            rotation,
            self._heading(time, step),
            np.vstack([self.position[past], position]),
            np.linalg.norm(np.vstack([self.velocity[past], blend(self.velocity)]), axis=1),
            None if self.goal is None else blend(self.goal),
            None if self.next_gate is None else int(self.next_gate[racing]),
            self._last_pass(racing),
            0 if self.laps is None else int(self.laps[step]),
            self.ending.replace("_", " ") if time == self.duration else "",
        )

    def _last_pass(self, step: int) -> Pass | None:
        if self.next_gate is None:
            return None
        before = np.flatnonzero(self.next_gate[:step] != self.next_gate[step])
        if not len(before):
            return None
        last = before[-1]
        return Pass(int(self.next_gate[last]), self.time[last + 1], self.position[last + 1])

    def _trail_steps(self, time: float, step: int) -> np.ndarray:
        """The same steps from frame to frame, so that the trail does not shimmer."""
        if not step:
            return np.array([0])
        stride = max(round(TRAIL_SECONDS / (self.time[1] - self.time[0]) / TRAIL_PIECES), 1)
        first = min(int(np.searchsorted(self.time, time - TRAIL_SECONDS)), step)
        return np.arange(first - first % stride, step + 1, stride)

    def _heading(self, time: float, step: int) -> np.ndarray:
        """Where the drone has lately been going; at a crawl, where its nose has been pointing."""
        first = min(int(np.searchsorted(self.time, time - HEADING_SECONDS)), step)
        recent = slice(first, step + 1)
        age = (time - self.time[recent]) / HEADING_SECONDS
        weights = np.maximum(age * (1 - age), 1e-6)
        way = weights @ (
            self.velocity[recent] + 2 * rotation_matrix(self.quaternion[recent])[..., 0]
        )
        angle = np.arctan2(way[1], way[0])
        return np.array([np.cos(angle), np.sin(angle), 0.0])
