"""The base class for tasks written in Python, and what their methods are given."""

import abc
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots.rotations import rotation_matrix

Arrays = Mapping[str, np.ndarray]


class Drones:
    """The batch, with a row for each drone in every array.

    Whatever else `Task.spawn` returned is an attribute too, and keeps the changes that `reward`
    and `ending` make in place until the episode ends.
    """

    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    body_rates: np.ndarray
    rotor_speeds: np.ndarray
    action: np.ndarray
    """The one just flown, clipped; zero at the start."""
    previous_action: np.ndarray
    time: np.ndarray
    """Seconds since the episode began."""

    def __init__(self, arrays: Arrays) -> None:
        self.__dict__.update(arrays)

    def __getattr__(self, name: str) -> np.ndarray:
        raise AttributeError(f"drones have no {name!r}; they have {', '.join(self.__dict__)}")

    @functools.cached_property
    def rotation(self) -> np.ndarray:
        """Body to world, n x 3 x 3."""
        return rotation_matrix(self.quaternion)

    def to_body(self, vectors: ArrayLike) -> np.ndarray:
        """World vectors in each drone's body frame."""
        x, y, z = np.broadcast_to(vectors, self.position.shape).T
        rows = self.rotation.transpose(1, 2, 0)
        return np.asarray(rows[0] * x + rows[1] * y + rows[2] * z).T


class Draws:
    """Random numbers with a row for each of the `count` drones that are starting.

    A drone's numbers depend on its seed and episode alone, and so not on the batch.
    """

    def __init__(self, count: int, draw: Callable[[int, int], np.ndarray]) -> None:
        self.count = count
        self._draw = draw
        self._used = 0

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: int | tuple[int, ...] = ()
    ) -> np.ndarray:
        """Each row has the shape that `low`, `high` and `size` broadcast to."""
        shape = np.broadcast_shapes(np.shape(low), np.shape(high), size)
        unit = self._draw(self._used, math.prod(shape)).reshape(self.count, *shape)
        self._used += math.prod(shape)
        return np.asarray(low + np.subtract(high, low) * unit)

    def normal(
        self, mean: ArrayLike = 0.0, deviation: ArrayLike = 1.0, size: int | tuple[int, ...] = ()
    ) -> np.ndarray:
        shape = np.broadcast_shapes(np.shape(mean), np.shape(deviation), size)
        radius = np.sqrt(-2 * np.log(self.uniform(size=shape)))
        return np.asarray(mean + deviation * radius * np.cos(self.uniform(0, 2 * np.pi, shape)))


class Task(abc.ABC):
    """A task of your own, on the physics of `free`. Each method works on a batch of any size.

    Keep what belongs to a drone in the arrays from `spawn`, and not on `self`: one task object
    serves several simulators at once.
    """

    options: Mapping[str, Any] = {}
    """Defaults for any option of `free`. `max_episode_steps` is 500 unless set."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @abc.abstractmethod
    def spawn(self, random: Draws) -> Mapping[str, ArrayLike]:
        """Any keys of `VecSim.set_state`, and any of your own with a row for each drone."""

    @abc.abstractmethod
    def observe(self, drones: Drones) -> np.ndarray | Arrays:
        """Rows, or named parts of them. Learners do best with values of about 1."""

    @abc.abstractmethod
    def reward(self, drones: Drones) -> np.ndarray | Arrays:
        """A number for each drone, or named terms to be summed."""

    def ending(self, drones: Drones) -> Mapping[str, np.ndarray]:
        """For each reason, which drones end by it now. An earlier one outranks a later."""
        return {}
