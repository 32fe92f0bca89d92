"""The base class for tasks written in Python, and what their methods are given."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flybots._core_baseline import to_body
from flybots.sim.task_names import METHODS, check_members

Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(slots=True)
class View:
    """Which drones a method is shown, and when."""

    rows: slice | np.ndarray
    size: int
    scored: Arrays | None
    """The base's reward terms and measures of the step just flown. `observe` has none."""
    state: dict[str, np.ndarray]
    """What has been read of the whole batch's state. Views of one instant share it."""
    is_estimate: bool = False


class Drones:
    """The batch, with a row for each drone in every array.

    Whatever else `Task.spawn` returned is an attribute too. `reward` and `ending` may change
    those, which then hold until the episode ends. All else can only be read.
    """

    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    rotation: np.ndarray
    """Body to world, n x 3 x 3."""
    body_rates: np.ndarray
    rotor_speeds: np.ndarray
    action: np.ndarray
    """The one just flown, clipped; zero at the start."""
    previous_action: np.ndarray
    time: np.ndarray
    """Seconds since the episode began."""
    seat: np.ndarray
    """Its number in its world."""
    flying: np.ndarray
    """False for one that ended in an earlier step, and waits for the rest of its world."""
    imu: dict[str, np.ndarray]
    """As `VecSim.get_imu`."""
    get_images: Callable[..., dict[str, np.ndarray]]
    """As `VecSim.get_images`."""
    clearance: np.ndarray
    """As `VecSim.get_clearance`."""
    get_ranges: Callable[..., np.ndarray]
    """As `VecSim.get_ranges`."""
    others: Callable[[ArrayLike], np.ndarray]
    """From an array with a row for each drone, the rows of the rest of its world, in the order of
    their seats: n x (drones - 1) x ..."""
    observation: dict[str, np.ndarray]
    """The named parts of the base's."""
    reward_terms: dict[str, np.ndarray]
    """The base's, for the step just flown. `observe` has none."""
    info: dict[str, np.ndarray]
    """The base's counts and measures. `observe` has only the counts that hold from the start."""

    def __init__(
        self, sources: Mapping[str, Callable[[View], Any]], own: Arrays, view: View
    ) -> None:
        """Each source is asked when its attribute is first read."""
        self.__dict__.update(_sources=sources, _own=own, _view=view)
        if isinstance(view.rows, slice):  # what is at hand, for a lookup that fails is slow
            self.__dict__.update(view.state)
            for name in own:
                self.__getattr__(name)

    def __len__(self) -> int:
        return int(self._view.size)

    def __getattr__(self, name: str) -> Any:
        if name in self._own:
            value = self._own[name][self._view.rows]
            value.setflags(write=self._view.scored is not None)
        elif name in self._sources:
            value = self._sources[name](self._view)
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            if isinstance(self._view.rows, slice):  # the rest of the state is now at hand
                self.__dict__.update(self._view.state)
        else:
            names = ", ".join([*self._sources, *self._own])
            raise AttributeError(f"drones have no {name!r}; they have {names}")
        self.__dict__[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._own and self._view.scored is not None:
            np.copyto(getattr(self, name), value)
        elif name in self._own or name in self._sources:
            raise ValueError(
                f"drones.{name} cannot be changed here: only reward and ending can change "
                "anything, and only the arrays of your own from spawn"
            )
        else:
            vars(self)[name] = value

    def to_body(self, vectors: ArrayLike) -> np.ndarray:
        """World vectors in each drone's body frame: one for all, one for each, or n x any x 3."""
        return to_body(self.rotation, np.asarray(vectors, float))


def _array(value: Any) -> np.ndarray:
    """An array that is being traced stays so."""
    return value if hasattr(value, "__array_function__") else np.asarray(value)


class Draws:
    """Random numbers with a row for each of the `count` drones that are starting.

    A drone's numbers depend on its seed and episode alone, and so not on the batch.
    """

    def __init__(self, count: int, draw: Callable[[int, int], np.ndarray], drones: int = 1) -> None:
        self.count = count
        self._draw, self._drones = draw, drones
        self._used = 0

    @property
    def seat(self) -> np.ndarray:
        """Each drone's number in its world."""
        return np.arange(self.count) % self._drones

    def shared(self, rows: ArrayLike) -> np.ndarray:
        """Gives all drones of a world the row of its first, as for a goal that they share."""
        return _array(rows)[:: self._drones].repeat(self._drones, axis=0)

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: int | tuple[int, ...] = ()
    ) -> np.ndarray:
        """Each row has the shape that `low`, `high` and `size` broadcast to."""
        shape = np.broadcast_shapes(np.shape(low), np.shape(high), size)
        unit = self._draw(self._used, math.prod(shape)).reshape(self.count, *shape)
        self._used += math.prod(shape)
        return _array(low + np.subtract(high, low) * unit)

    def normal(
        self, mean: ArrayLike = 0.0, deviation: ArrayLike = 1.0, size: int | tuple[int, ...] = ()
    ) -> np.ndarray:
        shape = np.broadcast_shapes(np.shape(mean), np.shape(deviation), size)
        radius = np.sqrt(-2 * np.log(self.uniform(size=shape)))
        return _array(mean + deviation * radius * np.cos(self.uniform(0, 2 * np.pi, shape)))


class Task:
    """A task of your own. A method that you leave out is the base's, and each works on a batch of
    any size.

    Keep what belongs to a drone in the arrays from `spawn`, and not on `self`: one task object
    serves several simulators at once.
    """

    base: str = "free"
    """The built-in task that it extends."""
    options: Mapping[str, Any] = {}
    """Defaults for any option of the base. Over `free`, `max_episode_steps` is 500 unless set."""

    def __new__(cls, *_arguments: Any, **_keywords: Any) -> Self:
        check_members([one for one in cls.__mro__ if one is not Task], cls.base, cls.options)
        return super().__new__(cls)

    @property
    def name(self) -> str:
        return type(self).__name__

    def spawn(self, random: Draws) -> Mapping[str, ArrayLike]:
        """Any keys of `VecSim.set_state`, over the base's start, and any of your own with a row
        for each drone. Over `hover` and `waypoint`, `goal` and `heading` are as in `set_goal`.
        The factors, `wind` and `action_delay` of `get_conditions` hold for the episode."""
        return {}

    def observe(self, drones: Drones) -> np.ndarray | Arrays:
        """Rows, or named parts of them. Learners do best with values of about 1."""
        return drones.observation

    def reward(self, drones: Drones) -> np.ndarray | Arrays:
        """A number for each drone, or named terms to be summed."""
        return drones.reward_terms

    def force(self, drones: Drones) -> np.ndarray:
        """An outside force on each drone through the next step, in N and in the world frame."""
        return np.zeros((len(drones), 3))

    def ending(self, drones: Drones) -> Mapping[str, np.ndarray]:
        """For each reason, which drones end by it now. An earlier one outranks a later, and the
        base's outrank them all."""
        return {}

    def success(self, drones: Drones) -> np.ndarray:
        """Which drones have succeeded if their episode ends now, by the time limit or by an ending
        of your own. Left out, it is as the base says, and your endings are failures."""
        raise NotImplementedError("the base judges success in the core, and cannot be called")


def has_methods(task: str | Task) -> bool:
    """Whether any part of its step runs in Python."""
    return isinstance(task, Task) and any(overrides(task, method) for method in METHODS)


def overrides(task: Task, method: str) -> bool:
    return getattr(getattr(task, method), "__func__", None) is not getattr(Task, method)
