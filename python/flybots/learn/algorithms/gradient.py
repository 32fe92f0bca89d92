"""What learners share that descend a gradient after each rollout: the budget and the schedule."""

import dataclasses
from typing import Any

import numpy as np

from flybots.learn.algorithms.learner import Budget, Learner
from flybots.learn.algorithms.settings import Settings, setting
from flybots.learn.recipes.presets import Resuming, Values
from flybots.policy.mlp import MLPPolicy
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim


@dataclasses.dataclass(frozen=True)
class GradientSettings(Settings):
    timesteps: int = setting(
        10_000_000, "environment steps to train for, over all drones", (1, 10**12)
    )
    n_envs: int = setting(512, "drones that fly in parallel", (1, 10**6))
    n_steps: int = setting(64, "steps of each drone in a rollout", (1, 10**5))
    lr: float = setting(2e-3, "initial learning rate", (0, 1))
    lr_decay: bool = setting(True, "decay the learning rate linearly to zero")
    warm_up: int = setting(0, "rollouts over which the learning rate rises from zero", (0, 10**6))
    overtime: int = setting(
        0, "extra budgets to spend while held-out success is under 95%", (0, 100)
    )


@dataclasses.dataclass(frozen=True)
class MinibatchSettings(GradientSettings):
    batch_size: int = setting(2048, "samples in a minibatch", (2, 10**6))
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
    past_seats: int = setting(
        1, "drones in each world that earlier copies of the policy fly", (0, 7)
    )


class GradientLearner(Learner):
    budget_setting = "timesteps"
    continues_episodes = True
    config: GradientSettings

    @classmethod
    def budget(cls, config: GradientSettings, drones: int = 1) -> Budget:
        if not 2 <= (size := config.n_envs * config.n_steps) <= 20_000_000:
            raise ValueError(f"n_envs x n_steps must be from 2 to 20,000,000; got {size:,}")
        iterations, worlds = max(config.timesteps // size, 1), -(-config.n_envs // drones)
        steps = iterations * worlds * drones * config.n_steps
        text = f"{steps:,} steps, in rollouts of {worlds * drones} drones x {config.n_steps}"
        if config.overtime:
            text += f"; up to {1 + config.overtime} times that until it is solved"
        return Budget(iterations, worlds, text)

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if start and start.has_own_bounds:
            return (
                f"{cls.name} cannot go on from a policy whose actions have other bounds than -1 "
                "and 1; resume it with the optimizer ars or cem"
            )
        return ""

    @classmethod
    def fine_tuning(cls, tuned: Any, resuming: Resuming, start: MLPPolicy | None) -> Values:
        # A new optimiser's first steps are blind, and would undo a good policy.
        return {"warm_up": 10, "lr": tuned.lr if resuming == "other task" else tuned.lr / 5}

    def __init__(self, sim: VecSim, config: GradientSettings, start: MLPPolicy | None) -> None:
        super().__init__(sim, config, start)
        self.rollout_size = self.sim.num_envs * self.config.n_steps

    @property
    def learning_rate(self) -> float:
        done = self.iteration % self.round_length
        warmth = min((done + 1) / (self.config.warm_up + 1), 1)
        spent = done / self.round_length if self.config.lr_decay else 0
        return warmth * self.config.lr * (1 - spent)
