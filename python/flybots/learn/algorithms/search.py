"""What ARS and CEM share: scoring many parameter vectors on the same episodes, in one batch."""

import numpy as np

from flybots.episodes.loop import fly
from flybots.learn.algorithms.learner import Learner
from flybots.learn.recipes.presets import Values
from flybots.learn.settings import TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.sim.vecsim import VecSim


class Search(Learner):
    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        super().__init__(sim, config, start, conditions)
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
