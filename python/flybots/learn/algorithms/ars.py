"""Augmented Random Search (Mania, Guy and Recht, 2018)."""

import dataclasses

import numpy as np

from flybots.learn.algorithms.search import SEARCH_DEFAULTS, Search, SearchSettings
from flybots.learn.algorithms.settings import setting
from flybots.learn.recipes.presets import DEFAULT, HOVER_SHAPING, SEARCH_RECIPES, Recipe

# A linear policy leans in proportion to the distance. With the limit, a far goal is no further
# than one that it has practised.
_HOVER = {"input_limit": 2.0, "shaping": HOVER_SHAPING}


@dataclasses.dataclass(frozen=True)
class ARSSettings(SearchSettings):
    directions: int = setting(16, "perturbations, each tried with both signs", (1, 10**4))
    top_directions: int = setting(8, "how many of the best directions make the update", (1, 10**4))
    step_size: float = setting(0.02, "step size of an update", (0, 100))


def ars_update(
    deltas: np.ndarray, plus: np.ndarray, minus: np.ndarray, top: int, step_size: float
) -> np.ndarray:
    """The step, from the returns on either side of each direction."""
    best = np.argsort(-np.maximum(plus, minus), kind="stable")[:top]
    spread = np.concatenate([plus[best], minus[best]]).std()
    if spread == 0:
        return np.zeros(deltas.shape[1])
    weighted = np.einsum("d,dp->p", plus[best] - minus[best], deltas[best])
    return np.asarray(step_size / (top * spread) * weighted)


class ARS(Search):
    name = "ars"
    method = "Augmented Random Search"
    settings = ARSSettings
    defaults = {
        **SEARCH_DEFAULTS,
        "directions": 32,
        "top_directions": 16,
        "step_size": 0.03,
        "noise": 0.04,
    }
    recipes = (*SEARCH_RECIPES, Recipe(DEFAULT, "hover", _HOVER))
    config: ARSSettings

    @classmethod
    def count_candidates(cls, config: ARSSettings) -> int:
        if config.top_directions > config.directions:
            raise ValueError(
                f"top_directions ({config.top_directions}) cannot exceed directions "
                f"({config.directions}); set both"
            )
        return 2 * config.directions

    def improve(self) -> dict[str, float]:
        config, parameters = self.config, self.current.parameters
        deltas = self.random().standard_normal((config.directions, len(parameters)))
        scores = self.score(parameters + config.noise * np.concatenate([deltas, -deltas]))
        plus, minus = np.split(scores, 2)
        step = ars_update(deltas, plus, minus, config.top_directions, config.step_size)
        self.current.parameters = parameters + step
        return {"candidate_return": float(scores.mean())}
