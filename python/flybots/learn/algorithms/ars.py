"""Augmented Random Search (Mania, Guy and Recht, 2018)."""

import numpy as np

from flybots.learn.algorithms.search import Search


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
    method = "Augmented Random Search"

    def improve(self) -> dict[str, float]:
        config, parameters = self.config, self.current.parameters
        deltas = self.random().standard_normal((config.directions, len(parameters)))
        scores = self.score(parameters + config.noise * np.concatenate([deltas, -deltas]))
        plus, minus = np.split(scores, 2)
        step = ars_update(deltas, plus, minus, config.top_directions, config.step_size)
        self.current.parameters = parameters + step
        return {"candidate_return": float(scores.mean())}
