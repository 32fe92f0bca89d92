"""One episode, with every step of it."""

import dataclasses
from typing import Any

import numpy as np

from flybots.rotations import rotation_matrix
from flybots.sim.vecsim import VecSim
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
    goal: np.ndarray | None = None
    """Where the goal was, for the built-in tasks that have one."""

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    def __len__(self) -> int:
        return len(self.time)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.position, dtype)


def current_goals(sim: VecSim) -> np.ndarray:
    """Each drone's goal in the world, or no rows if the task is not known to have one."""
    if isinstance(sim.task, str) and "goal" in sim.observation_slices:
        return observed_points(sim, "goal")[:, 0]
    return np.empty((0, 3))


def observed_points(sim: VecSim, part: str) -> np.ndarray:
    """A part of the observation that holds points in the body frame, as drone x point x world.

    They were observed from the estimated pose, so going back through it takes the noise out.
    """
    pose = sim.get_state(estimated=True)
    seen = sim.observe()[:, sim.observation_slices[part]].reshape(sim.num_envs, -1, 3)
    return np.asarray(pose["position"][:, None] + seen @ rotation_matrix(pose["quaternion"]).mT)
