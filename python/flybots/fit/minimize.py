"""A small quasi-Newton optimiser, which spares a dependency on SciPy."""

from collections.abc import Callable

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def minimize(
    objective: Objective, start: np.ndarray, tolerance: float = 0.01, max_steps: int = 300
) -> np.ndarray:
    """BFGS with backtracking, until three steps in a row each gain less than `tolerance`.

    `objective` returns the value and its gradient. No coordinate moves by more than 1 in a step.
    """
    at = start
    value, gradient = objective(at)
    inverse_hessian = np.eye(len(at))
    small_gains = 0
    for _ in range(max_steps):
        move = -inverse_hessian @ gradient
        move /= max(1.0, abs(move).max())
        for _ in range(20):
            new_value, new_gradient = objective(at + move)
            if new_value <= value + 1e-4 * gradient @ move:
                break
            move *= 0.3
        else:
            break
        change = new_gradient - gradient
        if (curvature := move @ change) > 1e-12:
            shear = np.eye(len(at)) - np.outer(move, change) / curvature
            inverse_hessian = shear @ inverse_hessian @ shear.T + np.outer(move, move) / curvature
        small_gains = small_gains + 1 if value - new_value < tolerance else 0
        at, value, gradient = at + move, new_value, new_gradient
        if small_gains == 3:
            break
    return at
