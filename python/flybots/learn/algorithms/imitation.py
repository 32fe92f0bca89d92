"""DAgger (Ross et al., 2011): a student flies, and regresses on its teacher's actions there.

The learner `dagger` has a network for a teacher. PPO may begin with the cascaded controller.
"""

import numpy as np

from flybots.episodes.experience import have_ended
from flybots.learn.algorithms.minibatches import Loss, Network
from flybots.sim.vecsim import VecSim

CASCADE_CONDITIONS = {
    "guide_acceleration": 0.0,
    "residual_scale": 0.3,
    "spawn_jitter": 2.0,
    "max_episode_steps": 1000,
}
"""Options while the cascaded controller teaches. It flies at its own pace, and has little use for
its integrators, which a network could not copy."""
NOISE = 0.1
"""On the actions that are flown with it, so that the samples show how to recover."""


def imitation_loss(labels: np.ndarray, knee: float) -> Loss:
    """A smooth absolute error, which a lost drone's wild labels cannot swamp."""

    def loss(actions: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        error = actions - labels[rows]
        size = np.sqrt(np.square(error) + np.float32(knee**2))
        return float(size.mean()), error / (size * np.float32(error.size))

    return loss


def label_by_cascade(
    sim: VecSim, student: Network, beta: float, steps: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Flies a blend in which the teacher's share is `beta`. Returns rows of observations and of
    the teacher's actions, for the steps in which a drone flew."""
    noise = NOISE * random.standard_normal((steps, sim.num_envs, sim.action_size), np.float32)
    observation, samples = sim.observe(), []
    for step in range(steps):
        label, flies = sim.cascaded_actions(), ~have_ended(sim)
        samples.append((observation[flies], label[flies]))
        blend = beta * label + (1 - beta) * student.forward(observation)
        observation = sim.step(blend + noise[step])[0]
    observations, labels = (np.concatenate(part, dtype="f") for part in zip(*samples, strict=True))
    return observations, labels
