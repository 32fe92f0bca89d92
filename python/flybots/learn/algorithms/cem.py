"""The cross-entropy method, with a diagonal Gaussian."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from flybots.learn.algorithms.learner import Assignment
from flybots.learn.algorithms.search import SEARCH_DEFAULTS, Search, SearchSettings
from flybots.learn.algorithms.settings import setting
from flybots.learn.recipes.presets import SEARCH_RECIPES


@dataclasses.dataclass(frozen=True)
class CEMSettings(SearchSettings):
    population: int = setting(40, "candidates in an iteration", (2, 10**5))
    elite_fraction: float = setting(0.25, "share that the fit keeps", (1e-6, 1))
    noise_floor: float = setting(0.01, "least deviation of a parameter", (0, 100))


def cem_update(
    candidates: np.ndarray, scores: np.ndarray, elite_fraction: float, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of the best candidates. The floor keeps the search from freezing."""
    count = max(round(elite_fraction * len(candidates)), 1)
    elite = candidates[np.argsort(-scores, kind="stable")[:count]]
    return elite.mean(axis=0), np.maximum(elite.std(axis=0), floor)


def cem_iteration(
    mean: np.ndarray,
    deviation: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    config: CEMSettings,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the next mean and deviation, and the scores of all that were tried."""
    candidates = mean + deviation * random.standard_normal((config.population, len(mean)))
    scores = score(candidates)
    return *cem_update(candidates, scores, config.elite_fraction, config.noise_floor), scores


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

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.deviation = np.full(self.current.parameter_count, self.config.noise)

    def improve(self) -> dict[str, float]:
        self.current.parameters, self.deviation, scores = cem_iteration(
            self.current.parameters, self.deviation, self.score, self.config, self.random()
        )
        return {"candidate_return": float(scores.mean()), "noise": float(self.deviation.mean())}

    def state(self) -> dict[str, np.ndarray]:
        return {"deviation": self.deviation.copy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.deviation = state["deviation"]
