"""What the training run needs of a learner."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from flybots.learn.config import TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.rollouts import check_fit
from flybots.seeds import Seeds
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

Resuming = Literal["same task", "other conditions", "other task"]
"""How a run differs from the one that it starts from. Options that go with a policy, such as the
track or the vehicle, make another task; the rest, such as residuals, make other conditions."""


class Assignment(NamedTuple):
    task: str | Task
    options: Mapping[str, Any]
    """For `VecSim` while training, with any shaping."""
    config: TrainConfig
    start: MLPPolicy | None
    """A policy to go on from."""
    resuming: Resuming | None


class Learner(abc.ABC):
    """All that a learner draws at random must follow from the seed and `iteration`, so that a
    resumed run goes on as the first would have."""

    method: str
    iterations: int
    """The budget."""

    def __init__(self, assignment: Assignment, num_envs: int) -> None:
        self.config = assignment.config
        self.seeds = Seeds.derive(self.config.seed)
        self.sim = VecSim(assignment.task, num_envs, self.seeds.training, **assignment.options)
        self.sim.reset()  # from here on, a reset goes to the next episode
        self.iteration = 0
        self.steps = 0

    @property
    @abc.abstractmethod
    def budget(self) -> str:
        """In words."""

    @abc.abstractmethod
    def policy(self) -> MLPPolicy:
        """A copy of the policy as it stands."""

    @abc.abstractmethod
    def improve(self) -> dict[str, float]:
        """One iteration. It adds to `steps`, and returns figures for the log."""

    def state(self) -> dict[str, np.ndarray]:
        """Copies of what a checkpoint needs beside the policy."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:  # noqa: B027 - optional
        """Takes what `state` gave, in a learner that started from the policy of that moment."""

    def companions(self, path: Path) -> list[Path]:
        """The other files that `save` writes beside a policy's."""
        return []

    def save(self, policy: MLPPolicy, path: Path) -> None:
        policy.save(path)

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seeds.learner, self.iteration])

    def first_policy(self, start: MLPPolicy | None, **network: Any) -> MLPPolicy:
        if start is not None:
            check_fit(self.sim, start)
            return start.with_parameters(start.parameters)
        sizes = self.sim.observation_size, self.sim.action_size
        return MLPPolicy(
            *sizes,
            input_centre=self.sim.observation_centre,
            input_gain=1 / self.sim.observation_spread,
            seed=self.seeds.learner,
            **network,
        )
