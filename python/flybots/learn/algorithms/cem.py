"""The cross-entropy method, with a diagonal Gaussian."""

import dataclasses

import numpy as np

from flybots.learn.algorithms.search import SEARCH_DEFAULTS, Search, SearchSettings
from flybots.learn.algorithms.settings import setting
from flybots.learn.recipes.presets import SEARCH_RECIPES
from flybots.policy.mlp import MLPPolicy
from flybots.sim.vecsim import VecSim


@dataclasses.dataclass(frozen=True)
class CEMSettings(SearchSettings):
    population: int = setting(40, "candidates in an iteration", (2, 10**5))
    elite_fraction: float = setting(
        0.25, "share of the candidates that the Gaussian is fitted to", (1e-6, 1)
    )
    noise_floor: float = setting(0.01, "least standard deviation of a parameter", (0, 100))


def cem_update(
    candidates: np.ndarray, scores: np.ndarray, elite_fraction: float, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The elite's mean and standard deviation. The floor keeps the search from freezing."""
    count = max(round(elite_fraction * len(candidates)), 1)
    elite = candidates[np.argsort(-scores, kind="stable")[:count]]
    return elite.mean(axis=0), np.maximum(elite.std(axis=0), floor)


class CEM(Search):
    name = "cem"
    method = "Cross-entropy method"
    settings = CEMSettings
    defaults = {**SEARCH_DEFAULTS, "noise": 0.1, "noise_floor": 0.02}
    recipes = SEARCH_RECIPES
    config: CEMSettings

    @classmethod
    def count_candidates(cls, config: CEMSettings) -> int:
        return config.population

    def __init__(self, sim: VecSim, config: CEMSettings, start: MLPPolicy | None) -> None:
        super().__init__(sim, config, start)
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
