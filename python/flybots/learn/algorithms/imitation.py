"""Teaches a network what the cascaded controller would do, as DAgger does (Ross et al., 2011)."""

from collections.abc import Callable

import numpy as np

from flybots.episodes.experience import have_ended
from flybots.sim.vecsim import VecSim

CLASSROOM = {
    "guide_acceleration": 0.0,
    "residual_scale": 0.3,
    "spawn_jitter": 2.0,
    "max_episode_steps": 1000,
}
"""Options while it imitates. The teacher flies at its own pace, and has little use for its
integrators, which a network could not copy."""
NOISE = 0.1
"""On the actions that are flown, so that the lessons show how to recover."""


def gather_lessons(
    sim: VecSim,
    student: Callable[[np.ndarray], np.ndarray],
    teachers_share: float,
    steps: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Flies a blend of both pilots. Returns rows of observations, and the teacher's actions, for
    the steps in which a drone flew."""
    observations = np.empty((steps, sim.num_envs, sim.observation_size), np.float32)
    wanted = np.empty((steps, sim.num_envs, sim.action_size), np.float32)
    noise = NOISE * random.standard_normal((steps, sim.num_envs, sim.action_size), np.float32)
    flew = np.empty((steps, sim.num_envs), bool)
    observation = sim.observe()
    for step in range(steps):
        observations[step], wanted[step] = observation, sim.cascaded_actions()
        flew[step] = ~have_ended(sim)
        blend = teachers_share * wanted[step] + (1 - teachers_share) * student(observation)
        observation = sim.step(blend + noise[step])[0]
    return observations[flew], wanted[flew]


def imitation_loss(
    actions: np.ndarray, wanted: np.ndarray, knee: float
) -> tuple[float, np.ndarray]:
    """A smooth absolute error, which a lost drone's wild lessons cannot swamp, and its gradient."""
    error = actions - wanted
    size = np.sqrt(np.square(error) + np.float32(knee**2))
    return float(size.mean()), error / (size * np.float32(error.size))
