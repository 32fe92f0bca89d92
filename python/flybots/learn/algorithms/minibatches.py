"""Minibatch gradient descent on one of the core's networks."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from flybots.learn.algorithms.optimisers import Adam

Loss = Callable[[np.ndarray, np.ndarray], tuple[Any, ...]]
"""From the outputs for some rows of the inputs, and those rows: the loss, its gradient in the
outputs, and its gradient in any further parameters that it has."""


@dataclasses.dataclass
class Network:
    core: Any
    parameters: np.ndarray
    """The weights, and then `extra` further ones, such as PPO's log standard deviations."""
    optimiser: Adam
    is_squashed: bool = False
    """Whether a tanh follows the last layer, which the core leaves to us."""
    max_grad_norm: float = math.inf
    extra: int = 0

    def forward(self, inputs: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """With `rows`, the core keeps what its backward pass needs."""
        weights = self.parameters[: len(self.parameters) - self.extra]
        outputs: np.ndarray = self.core.forward(weights, inputs, rows, rows is not None)
        return np.tanh(outputs, out=outputs) if self.is_squashed else outputs

    def gradient(
        self, inputs: np.ndarray, loss: Loss, rows: np.ndarray
    ) -> tuple[float, np.ndarray]:
        outputs = self.forward(inputs, rows)
        value, in_outputs, *in_extra = loss(outputs, rows)
        if self.is_squashed:
            in_outputs *= 1 - np.square(outputs)
        gradient = self.core.backward(in_outputs)
        if self.extra:
            gradient = np.append(gradient, in_extra or np.zeros(self.extra, gradient.dtype))
        return value, gradient

    def fit(self, inputs: np.ndarray, loss: Loss, batches: list[np.ndarray], rate: float) -> float:
        """Takes a step for each batch of rows. Returns the mean loss, or NaN if it broke down."""
        total = 0.0
        for rows in batches:
            value, gradient = self.gradient(inputs, loss, rows)
            total += value
            if not math.isfinite(norm := float(np.linalg.norm(gradient))):
                return math.nan
            if norm > self.max_grad_norm:
                gradient *= self.max_grad_norm / norm
            self.parameters -= self.optimiser.step(gradient, rate)
        return total / len(batches)
