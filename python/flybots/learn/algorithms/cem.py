"""The cross-entropy method, with a diagonal Gaussian."""

import numpy as np

from flybots.learn.algorithms.search import Search
from flybots.learn.recipes.presets import Values
from flybots.learn.settings import TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.sim.vecsim import VecSim


def cem_update(
    candidates: np.ndarray, scores: np.ndarray, elite_fraction: float, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The elite's mean and standard deviation. The floor keeps the search from freezing."""
    count = max(round(elite_fraction * len(candidates)), 1)
    elite = candidates[np.argsort(-scores, kind="stable")[:count]]
    return elite.mean(axis=0), np.maximum(elite.std(axis=0), floor)


class CEM(Search):
    method = "Cross-entropy method"

    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        super().__init__(sim, config, start, conditions)
        self.std = np.full(self.current.parameter_count, config.noise)

    def improve(self) -> dict[str, float]:
        config, mean = self.config, self.current.parameters
        candidates = mean + self.std * self.random().standard_normal((config.population, len(mean)))
        scores = self.score(candidates)
        self.current.parameters, self.std = cem_update(
            candidates, scores, config.elite_fraction, config.noise_floor
        )
        return {"candidate_return": float(scores.mean()), "noise": float(self.std.mean())}

    def arrays(self) -> dict[str, np.ndarray]:
        return {"deviation": self.std}
