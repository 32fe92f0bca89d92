"""One attitude at a time, as x, y, z, w. SciPy's `Rotation` would take most of a control step."""

import math

import numpy as np


def multiply(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    (a, b, c, d), (x, y, z, w) = first.tolist(), second.tolist()
    vector = d * x + a * w + b * z - c * y, d * y + b * w + c * x - a * z
    return np.array([*vector, d * z + c * w + a * y - b * x, d * w - a * x - b * y - c * z])


def inverse(attitude: np.ndarray) -> np.ndarray:
    return np.asarray(attitude * (-1, -1, -1, 1))


def rotate(attitude: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """From the body frame to the world's."""
    return multiply(multiply(attitude, np.array([*vector, 0])), inverse(attitude))[:3]


def turned(attitude: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """After a turn, which is a rotation vector in the body frame."""
    angle = math.hypot(*turn) + 1e-12
    step = np.array([*turn * (math.sin(angle / 2) / angle), math.cos(angle / 2)])
    return multiply(attitude, step)


def turn_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The shortest turn that `turned` would need."""
    change = multiply(inverse(start), end)
    sine = math.hypot(*change[:3]) + 1e-12
    angle = math.copysign(2 * math.atan2(sine, abs(change[3])), change[3])
    return np.asarray(change[:3] * (angle / sine))


def tilt(attitude: np.ndarray) -> float:
    x, y, z, w = attitude.tolist()
    return 2 * math.atan2(math.hypot(x, y), math.hypot(z, w))


def heading(attitude: np.ndarray) -> float:
    x, y, z, w = attitude.tolist()
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
