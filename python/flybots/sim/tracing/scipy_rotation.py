"""SciPy's `Rotation`, as far as tasks use it, in NumPy that can be traced."""

import functools
import operator
from typing import Any, Self

import numpy as np

from flybots.sim.tracing.arrays import call, traced
from flybots.sim.tracing.graph import Untraceable


class TracedRotation:
    def __init__(self, quaternion: Any) -> None:
        self._quaternion = traced(quaternion)

    def __getattr__(self, name: str) -> Any:
        raise Untraceable(f"calls Rotation.{name}, which the core lacks; use drones.rotation")

    @classmethod
    def from_quat(cls, quat: Any) -> Self:
        return cls(traced(quat) / np.linalg.norm(traced(quat), axis=-1, keepdims=True))

    @classmethod
    def from_rotvec(cls, rotvec: Any, degrees: bool = False) -> Self:
        half = traced(rotvec) * (np.pi / 360 if degrees else 0.5)
        angle = np.sqrt(np.sum(half * half, axis=-1, keepdims=True) + 1e-12)
        return cls(np.concatenate([half * (np.sin(angle) / angle), np.cos(angle)], axis=-1))

    @classmethod
    def from_euler(cls, seq: str, angles: Any, degrees: bool = False) -> Self:
        angles = traced(angles)
        if len(seq) == 1 and angles.shape[-1:] != (1,):
            angles = angles[..., None]
        axes = [np.eye(3)["xyz".index(letter)] for letter in seq.lower()]
        turns = [cls.from_rotvec(angles[..., [i]] * axis, degrees) for i, axis in enumerate(axes)]
        product: Self = functools.reduce(operator.mul, turns if seq.isupper() else turns[::-1])
        return product

    def __mul__(self, other: Self) -> Self:
        a, b = (one.as_quat() for one in (self, other))
        (u, s), (v, t) = (a[..., :3], a[..., 3:]), (b[..., :3], b[..., 3:])
        scalar = s * t - np.sum(u * v, axis=-1, keepdims=True)
        return type(self)(np.concatenate([s * v + t * u + np.cross(u, v), scalar], axis=-1))

    def inv(self) -> Self:
        return type(self)(self._quaternion * [-1, -1, -1, 1])

    def apply(self, vectors: Any, inverse: bool = False) -> Any:
        matrix = (self.inv() if inverse else self).as_matrix()
        return np.sum(matrix * traced(vectors)[..., None, :], axis=-1)

    def magnitude(self) -> Any:
        sine = np.linalg.norm(self._quaternion[..., :3], axis=-1)
        return 2 * np.arctan2(sine, abs(self._quaternion[..., 3]))

    def as_quat(self) -> Any:
        return self._quaternion.copy()

    def as_matrix(self) -> Any:
        x, y, z, w = call(np.moveaxis, self._quaternion, -1, 0)
        halves = [
            [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
        ]
        return 2 * call(np.moveaxis, traced(halves), (0, 1), (-2, -1))

    def as_euler(self, seq: str, degrees: bool = False) -> Any:
        if seq not in ("xyz", "ZYX"):
            raise Untraceable(f"asks for the Euler angles {seq}; the core has xyz and ZYX")
        matrix = self.as_matrix()
        roll, yaw = (
            np.arctan2(matrix[..., 2, 1], matrix[..., 2, 2]),
            np.arctan2(matrix[..., 1, 0], matrix[..., 0, 0]),
        )
        angles = np.stack([roll, -np.arcsin(matrix[..., 2, 0]), yaw], axis=-1)
        return (angles if seq == "xyz" else angles[..., ::-1]) * (180 / np.pi if degrees else 1)
