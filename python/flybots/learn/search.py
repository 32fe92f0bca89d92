"""What ARS and CEM share: scoring many parameter vectors on the same episodes, in one batch."""

import numpy as np

from flybots.learn.learner import Assignment, Learner
from flybots.policy.mlp import MLPPolicy
from flybots.rollouts import fly


class Search(Learner):
    def __init__(self, assignment: Assignment, candidates: int) -> None:
        config = assignment.config
        super().__init__(assignment, candidates * config.episodes_per_candidate)
        self.iterations = config.iterations
        self.candidates = candidates
        self.current = self.first_policy(assignment.start, hidden_sizes=config.hidden_sizes)
        self.current.training = {}

    @property
    def budget(self) -> str:
        return (
            f"{self.iterations} iterations x {self.candidates} candidates x "
            f"{self.config.episodes_per_candidate} episodes"
        )

    def policy(self) -> MLPPolicy:
        return self.current.with_parameters(self.current.parameters)

    def score(self, candidates: np.ndarray) -> np.ndarray:
        """Each row's mean return."""
        episodes = self.config.episodes_per_candidate
        first = self.seeds.training + (
            0 if self.config.fixed_task_seeds else self.iteration * episodes
        )
        seeds = np.arange(episodes, dtype=np.uint64) + np.uint64(first)
        self.sim.reset(np.tile(seeds, len(candidates)))
        flown = fly(self.sim, self.current, candidates)
        self.steps += int(flown.lengths.sum())
        return np.asarray(flown.returns.reshape(len(candidates), episodes).mean(axis=1))
