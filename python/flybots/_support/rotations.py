"""Attitudes as arrays. Quaternions are x, y, z, w, and map body to world."""

import numpy as np


def rotation_matrix(quaternion: np.ndarray) -> np.ndarray:
    """From unit quaternions x, y, z, w on the last axis."""
    x, y, z, w = np.moveaxis(np.asarray(quaternion, float), -1, 0)
    rows = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    matrices: np.ndarray = 2 * np.array(rows)
    return np.moveaxis(matrices, (0, 1), (-2, -1))


def unit_quaternions(rows: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(rows, axis=-1, keepdims=True)
    if (length < 1e-6).any():
        raise ValueError("quaternion must not be zero; level flight is (0, 0, 0, 1)")
    return np.asarray(rows / length)
