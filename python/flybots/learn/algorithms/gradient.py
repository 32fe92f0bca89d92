"""What learners share that descend a gradient after each rollout: the budget and the schedule."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from flybots.learn.algorithms.learner import Assignment, Learner
from flybots.learn.algorithms.settings import Settings, setting
from flybots.learn.recipes.presets import Resuming, Values
from flybots.policy.mlp import MLPPolicy
from flybots.sim.task import Task


@dataclasses.dataclass(frozen=True)
class GradientSettings(Settings):
    timesteps: int = setting(10_000_000, "steps to train for, over all drones", (1, 10**12))
    n_envs: int = setting(512, "drones that fly at once", (1, 10**6))
    n_steps: int = setting(64, "steps of each between updates", (1, 10**5))
    lr: float = setting(2e-3, "learning rate at the start", (0, 1))
    lr_decay: bool = setting(True, "let the learning rate fall linearly to zero")
    warm_up: int = setting(0, "rollouts over which it first rises from zero", (0, 10**6))
    overtime: int = setting(0, "further budgets that a run may spend until it is solved", (0, 100))


@dataclasses.dataclass(frozen=True)
class MinibatchSettings(GradientSettings):
    batch_size: int = setting(2048, "samples in a gradient step", (2, 10**6))
    epochs: int = setting(3, "passes over each rollout", (1, 1000))

    def batches(self, samples: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        count = max(len(samples) // self.batch_size, 1)
        orders = (random.permutation(samples) for _ in range(self.epochs))
        return [rows for order in orders for rows in np.array_split(order, count)]


@dataclasses.dataclass(frozen=True)
class CoreNetworkSettings(MinibatchSettings):
    bfloat16: bool = setting(True, "multiply in bfloat16 where the CPU can")


@dataclasses.dataclass(frozen=True)
class SelfPlaySettings(GradientSettings):
    past_seats: int = setting(1, "of several drones, how many an earlier policy flies", (0, 7))


class GradientLearner(Learner):
    budget_setting = "timesteps"
    free_settings: ClassVar[tuple[str, ...]] = ("overtime",)
    keeps_records = True
    config: GradientSettings

    @classmethod
    def count_iterations(cls, config: GradientSettings) -> int:
        return max(config.timesteps // (config.n_envs * config.n_steps), 1)

    @classmethod
    def count_rounds(cls, config: GradientSettings) -> int:
        return 1 + config.overtime

    @classmethod
    def complete(cls, given: Values) -> Values:
        """A budget of the caller's own is all that they mean to spend."""
        return {"overtime": 0, **given} if "timesteps" in given else given

    @classmethod
    def count_worlds(cls, config: GradientSettings, drones: int) -> int:
        return -(-config.n_envs // drones)

    @classmethod
    def check(cls, config: GradientSettings) -> None:
        if not 2 <= (size := config.n_envs * config.n_steps) <= 20_000_000:
            raise ValueError(f"n_envs x n_steps must be from 2 to 20,000,000; got {size:,}")

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if start and start.has_own_bounds:
            return (
                f"{cls.name} cannot go on from a policy whose actions have other bounds than -1 "
                "and 1; resume it with the optimizer ars or cem"
            )
        return ""

    @classmethod
    def fine_tuning(cls, tuned: GradientSettings, resuming: Resuming) -> Values:
        # A new optimiser's first steps are blind, and would undo a good policy.
        return {"warm_up": 10, "lr": tuned.lr if resuming == "other task" else tuned.lr / 5}

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.rollout_size = self.sim.num_envs * self.config.n_steps

    @property
    def budget(self) -> str:
        config, steps = self.config, self.round_length * self.rollout_size
        text = f"{steps:,} steps, in rollouts of {self.sim.num_envs} drones x {config.n_steps}"
        rounds = self.count_rounds(config)
        return f"{text}; up to {rounds} times that until it is solved" if rounds > 1 else text

    @property
    def learning_rate(self) -> float:
        done = self.iteration % self.round_length
        warmth = min((done + 1) / (self.config.warm_up + 1), 1)
        spent = done / self.round_length if self.config.lr_decay else 0
        return warmth * self.config.lr * (1 - spent)


class ContinuingLearner(GradientLearner):
    """Its drones fly on from one rollout to the next, so a checkpoint holds them too."""

    @abc.abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """All else that it remembers beside the policy: the arrays themselves, not copies."""

    def state(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self.arrays().items()} | self.sim.snapshot()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.sim.restore({name: state[name] for name in state.keys() - self.arrays().keys()})
        for name, array in self.arrays().items():
            array[...] = state[name]
