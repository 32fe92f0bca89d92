"""What one drone observes and commands, in Gymnasium's terms."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from flybots.sim.dict_observations import as_dict, dict_shapes
from flybots.sim.options import task_name
from flybots.sim.vecsim import VecSim


class Spaces(NamedTuple):
    observation: gymnasium.Space[Any]
    action: gymnasium.spaces.Box
    present: Callable[[np.ndarray], Any]
    """Turns one of the simulator's observations, or rows of them, into the space's form."""


def spaces_of(sim: VecSim, flat_observation: bool = False) -> Spaces:
    """A `Dict` if the observation has pictures, unless it is wanted flat."""
    action = gymnasium.spaces.Box(-1.0, 1.0, (sim.action_size,), np.float32)
    shapes = dict_shapes(sim)
    if flat_observation or not shapes:
        return Spaces(numbers(sim.observation_size), action, np.asarray)
    space = gymnasium.spaces.Dict(image=gymnasium.spaces.Box(0, 255, shapes["image"], np.uint8))
    if "vector" in shapes:
        space["vector"] = numbers(*shapes["vector"])
    return Spaces(space, action, functools.partial(as_dict, sim))


def numbers(count: int) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(-np.inf, np.inf, (count,), np.float32)


def check_alone(sim: VecSim) -> None:
    if sim.drones > 1:
        task = task_name(sim.task)
        raise ValueError(
            f"a Gymnasium env has one drone in each world, and this {task} has drones="
            f"{sim.drones}. Give drones=1 to fly alone, or use flybots.pettingzoo.parallel_env, "
            "flybots.sb3.VecEnv or flybots.VecSim"
        )
