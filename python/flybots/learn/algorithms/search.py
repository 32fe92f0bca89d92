"""What ARS and CEM share: scoring many parameter vectors on the same episodes, in one batch."""

import abc
import dataclasses
from typing import Any

import numpy as np

from flybots.episodes.loop import fly
from flybots.learn.algorithms.learner import Budget, Learner
from flybots.learn.algorithms.settings import Settings, setting
from flybots.learn.recipes.presets import Resuming, Values
from flybots.policy.mlp import MLPPolicy
from flybots.sim.vecsim import VecSim

SEARCH_DEFAULTS: Values = {
    "iterations": 200,
    "episodes_per_candidate": 16,
    "fixed_task_seeds": False,
}


@dataclasses.dataclass(frozen=True)
class SearchSettings(Settings):
    iterations: int = setting(120, "updates of the policy", (1, 10**7))
    noise: float = setting(0.03, "standard deviation of the parameter perturbations", (1e-9, 100))
    episodes_per_candidate: int = setting(8, "episodes that score each candidate", (1, 10**4))
    fixed_task_seeds: bool = setting(True, "fly the same episodes in every iteration")
    input_limit: float = setting(
        0.0, "clip normalised observations to this; 0 is no limit", (0, 1e6)
    )


class Search(Learner):
    budget_setting = "iterations"
    config: SearchSettings

    @classmethod
    @abc.abstractmethod
    def count_candidates(cls, config: Any) -> int:
        """In an iteration."""

    @classmethod
    def budget(cls, config: Any, drones: int = 1) -> Budget:
        candidates, episodes = cls.count_candidates(config), config.episodes_per_candidate
        size = f"{candidates:,} candidates x {episodes:,} episodes"
        if candidates * episodes > 1_000_000:
            raise ValueError(f"{size} is over the limit of 1,000,000 episodes in an iteration")
        text = f"{config.iterations} iterations x {size}"
        return Budget(config.iterations, candidates * episodes, text)

    @classmethod
    def makes(cls, policy: MLPPolicy) -> bool:
        return policy.output == "tanh" and policy.activation == "tanh"

    @classmethod
    def fine_tuning(cls, tuned: Any, resuming: Resuming, start: MLPPolicy | None) -> Values:
        return {"input_limit": 0.0}  # the policy keeps its own

    def __init__(self, sim: VecSim, config: SearchSettings, start: MLPPolicy | None) -> None:
        super().__init__(sim, config, start)
        self.current = self.first_policy(start, hidden_sizes=config.hidden_sizes)
        self.current.training = {}
        self.current.input_limit = config.input_limit or self.current.input_limit

    def score(self, candidates: np.ndarray) -> np.ndarray:
        """Each row's mean return."""
        episodes = self.config.episodes_per_candidate
        first = self.seeds.training + (
            0 if self.config.fixed_task_seeds else self.iteration * episodes
        )
        seeds = np.arange(episodes, dtype=np.uint64) + np.uint64(first)
        self.sim.reset(np.tile(seeds, len(candidates)))
        flown = fly(self.sim, self.current, candidates)
        self.check_finite("a return is", flown.returns)
        self.steps += int(flown.lengths.sum())
        return np.asarray(flown.returns.reshape(len(candidates), -1).mean(axis=1))
