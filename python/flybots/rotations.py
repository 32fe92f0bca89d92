"""Attitudes as arrays. Quaternions are x, y, z, w, and map body to world."""

import numpy as np

_XX, _XY, _XZ, _XW, _YY, _YZ, _YW, _ZZ, _ZW = 0, 1, 2, 3, 5, 6, 7, 10, 11
"""Places in the outer product of a quaternion with itself."""
# Row by row, a rotation matrix is the identity plus two of those products, each times +-2.
_PRODUCTS = np.array(
    [[_YY, _XY, _XZ, _XY, _XX, _YZ, _XZ, _YZ, _XX], [_ZZ, _ZW, _YW, _ZW, _ZZ, _XW, _YW, _XW, _YY]]
)
_FACTORS = (
    2.0 * np.array([[-1, 1, 1, 1, -1, 1, 1, 1, -1], [-1, -1, 1, 1, -1, -1, -1, 1, -1]])[..., None]
)
_IDENTITY = np.eye(3).reshape(9, 1)


def rotation_matrix(quaternion: np.ndarray) -> np.ndarray:
    """From unit quaternions x, y, z, w on the last axis. Few calls, as one drone pays for each."""
    columns = quaternion.reshape(-1, 4).T
    terms = (columns[:, None] * columns).reshape(16, -1).take(_PRODUCTS, axis=0) * _FACTORS
    entries: np.ndarray = terms[0] + terms[1] + _IDENTITY
    return entries.T.reshape(*quaternion.shape[:-1], 3, 3)


def yaw_matrix(yaw: np.ndarray) -> np.ndarray:
    """Turns anticlockwise about the vertical, by angles in radians."""
    return rotation_matrix(np.stack([0 * yaw, 0 * yaw, np.sin(yaw / 2), np.cos(yaw / 2)], axis=-1))


def unit_quaternions(rows: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(rows, axis=-1, keepdims=True)
    if (length < 1e-6).any():
        raise ValueError("quaternion must not be zero; level flight is (0, 0, 0, 1)")
    return np.asarray(rows / length)
