"""Turns gradients into steps, for a network whose parameters are one flat array."""

import itertools
from collections.abc import Sequence

import numpy as np


class Adam:
    """Kingma and Ba, 2015."""

    def __init__(
        self, size: int, momentum: float = 0.9, decay: float = 0.999, epsilon: float = 1e-5
    ) -> None:
        self.state: dict[str, np.ndarray] = {
            "count": np.zeros((), np.int64),
            "moments": np.zeros((2, size), np.float32),
        }
        """Changed only in place, so that a checkpoint can be copied into it."""
        self._decays = momentum, decay
        self._epsilon = epsilon

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}_{name}": array for name, array in self.state.items()}

    def step(self, gradient: np.ndarray, rate: float) -> np.ndarray:
        """What to subtract from the parameters. It takes the place of `gradient`."""
        mean, square = self.state["moments"]
        first, second = self._decays
        self.state["count"] += 1
        count = int(self.state["count"])
        # The moments are kept without their factors 1 - decay, which saves passes over them.
        mean *= first
        mean += gradient
        square *= second
        square += np.square(gradient, out=gradient)
        unbias_mean = (1 - first) / (1 - first**count)
        unbias_root = ((1 - second) / (1 - second**count)) ** 0.5
        np.sqrt(square, out=gradient)
        gradient += self._epsilon / unbias_root
        np.divide(mean, gradient, out=gradient)
        gradient *= rate * unbias_mean / unbias_root
        return gradient


class Soap(Adam):
    """Adam along the principal axes of each layer's gradients (Vyas et al., 2024).

    A drone's observations are strongly correlated, and so are the units that read them. Plain
    Adam crawls along the narrow valleys that this makes.
    """

    def __init__(
        self,
        size: int,
        layer_sizes: Sequence[int],
        momentum: float = 0.9,
        decay: float = 0.99,
        measure_every: int = 4,
        turn_every: int = 48,
        memory: float = 0.94,
    ) -> None:
        """Every so many steps it measures the gradients' covariance, of which `memory` is kept,
        and turns to its axes."""
        super().__init__(size, momentum, decay, epsilon=1e-7)
        self._measure_every, self._turn_every, self._memory = measure_every, turn_every, memory
        # A layer's bias follows its weights, and so is one more row of them.
        self._shapes = [(rows + 1, columns) for rows, columns in itertools.pairwise(layer_sizes)]
        self._sides: list[list[np.ndarray]] = []
        """For each layer's rows and columns: the gradients' covariance, and its axes."""
        for layer, shape in enumerate(self._shapes):
            sides = [np.array([np.zeros((n, n)), np.eye(n)], np.float32) for n in shape]
            self.state |= {f"rows_{layer}": sides[0], f"columns_{layer}": sides[1]}
            self._sides.append(sides)

    def step(self, gradient: np.ndarray, rate: float) -> np.ndarray:
        count = int(self.state["count"])
        is_early = count < self._turn_every
        for layer, matrix in enumerate(self._matrices(gradient)):
            rows, columns = self._sides[layer]
            if is_early or count % self._measure_every == 0:
                rows[0] = self._memory * rows[0] + matrix @ matrix.T
                columns[0] = self._memory * columns[0] + matrix.T @ matrix
            if count.bit_count() <= 1 if is_early else count % self._turn_every == 0:
                self._turn(layer)
            np.matmul(rows[1].T @ matrix, columns[1], out=matrix)
        step = super().step(gradient, rate)
        for (rows, columns), matrix in zip(self._sides, self._matrices(step), strict=True):
            np.matmul(rows[1] @ matrix, columns[1].T, out=matrix)
        return step

    def _turn(self, layer: int) -> None:
        """Finds new axes, and carries the moments over to them."""
        turns = []
        for covariance, axes in self._sides[layer]:
            new_axes = np.linalg.eigh(covariance)[1]
            turns.append(new_axes.T @ axes)
            axes[:] = new_axes
        left, right = turns
        mean, square = (self._matrices(moment)[layer] for moment in self.state["moments"])
        mean[:] = left @ mean @ right.T
        square[:] = left**2 @ square @ right.T**2

    def _matrices(self, flat: np.ndarray) -> list[np.ndarray]:
        matrices, start = [], 0
        for rows, columns in self._shapes:
            matrices.append(flat[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return matrices
