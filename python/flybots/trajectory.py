"""One episode, with every step of it."""

import dataclasses
from typing import Any

import numpy as np

from flybots.sim.descriptions import Scenery
from flybots.track import Track


@dataclasses.dataclass(frozen=True)
class Trajectory:
    """An episode of n steps. States have n + 1 rows, from the start; the rest have n.

    As an array it is the path: `np.asarray(trajectory)` gives the positions.
    """

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    body_rates: np.ndarray
    rotor_speeds: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    info: dict[str, np.ndarray]
    reason: str
    track: Track | None
    scenery: Scenery
    task_state: dict[str, np.ndarray]
    """The keys of `VecSim.get_task_state`, with a row for each state."""

    @property
    def goal(self) -> np.ndarray | None:
        """Where the goal was, if the task has one."""
        return self.task_state.get("goal")

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    def __len__(self) -> int:
        return len(self.time)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.position, dtype)
