"""Augmented Random Search (Mania, Guy and Recht, 2018)."""

from collections.abc import Callable

import numpy as np

from flybots.learn.config import TrainConfig
from flybots.learn.learner import Assignment
from flybots.learn.search import Search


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


def ars_iteration(
    parameters: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    config: TrainConfig,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns better parameters, and the scores of all that were tried."""
    deltas = random.standard_normal((config.directions, len(parameters)))
    scores = score(parameters + config.noise * np.concatenate([deltas, -deltas]))
    plus, minus = np.split(scores, 2)
    step = ars_update(deltas, plus, minus, config.top_directions, config.step_size)
    return parameters + step, scores


class ARS(Search):
    method = "Augmented Random Search"

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment, candidates=2 * assignment.config.directions)

    def improve(self) -> dict[str, float]:
        self.current.parameters, scores = ars_iteration(
            self.current.parameters, self.score, self.config, self.random()
        )
        return {"candidate_return": float(scores.mean())}
