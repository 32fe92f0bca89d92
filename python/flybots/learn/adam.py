"""Adam (Kingma and Ba, 2015), on one flat array."""

import numpy as np


class Adam:
    def __init__(self, size: int, decays: tuple[float, float] = (0.9, 0.999)) -> None:
        self.moments = np.zeros((2, size), np.float32)
        self.count = np.zeros((), np.int64)
        self._decays = decays

    def descend(self, parameters: np.ndarray, gradient: np.ndarray, rate: float) -> None:
        """Changes `parameters` in place, and uses `gradient` as scratch."""
        mean, square = self.moments
        first, second = self._decays
        self.count += 1
        # The moments are kept without their factors 1 - decay, which saves passes over them.
        mean *= first
        mean += gradient
        square *= second
        square += np.square(gradient, out=gradient)
        unbias_mean = (1 - first) / (1 - first ** int(self.count))
        unbias_root = ((1 - second) / (1 - second ** int(self.count))) ** 0.5
        step = np.sqrt(square, out=gradient)
        step += 1e-5 / unbias_root
        np.divide(mean, step, out=step)
        step *= rate * unbias_mean / unbias_root
        parameters -= step
