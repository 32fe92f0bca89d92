"""What the Gymnasium, PettingZoo and stable-baselines3 envs share: spaces and rendering."""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from flybots._support.checks import unknown, without_none
from flybots.envs.frame_recorder import FrameRecorder
from flybots.episodes.trajectory import Trajectory
from flybots.sim.dict_observations import as_dict, dict_shapes
from flybots.sim.options import task_name
from flybots.sim.vecsim import VecSim

RENDER_MODES = ["rgb_array"]


class Adapter:
    """An env over the simulator `sim`."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}
    trajectory: Trajectory | None = None
    """The last episode that `flybots.rollout` flew."""

    def __init__(
        self, sim: VecSim, render_mode: str | None, flat_observation: bool, options: dict[str, Any]
    ) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise unknown("render_mode", render_mode, ["None", *RENDER_MODES])
        self.sim, self.render_mode = sim, render_mode
        self.metadata = self.metadata | {"render_fps": 1 / sim.dt}
        self.given_options = set(without_none(options))
        """Those that its maker chose, and that a policy therefore cannot object to."""
        self._recorder = FrameRecorder(sim) if render_mode else None
        self._shapes = {} if flat_observation else dict_shapes(sim)
        self._format: Any = functools.partial(as_dict, sim) if self._shapes else np.asarray
        """Gives one of the simulator's observations, or rows of them, the space's form."""

    def _spaces(self) -> tuple[gymnasium.Space[Any], Box]:
        """One drone's observation and action. The first is a `Dict` if it has images."""
        action = Box(-1.0, 1.0, (self.sim.action_size,), np.float32)
        if not self._shapes:
            return unbounded(self.sim.observation_size), action
        observation = Dict(image=Box(0, 255, self._shapes["image"], np.uint8))
        if "vector" in self._shapes:
            observation["vector"] = unbounded(*self._shapes["vector"])
        return observation, action

    def _check_one_drone(self) -> None:
        if self.sim.drones > 1:
            raise ValueError(
                f"a Gymnasium env has one drone in each world, and this {task_name(self.sim.task)} "
                f"has drones={self.sim.drones}. Give drones=1 to fly alone, or use "
                "flybots.pettingzoo.parallel_env, flybots.sb3.VecEnv or flybots.VecSim"
            )

    def _draw(self, drone: int | None) -> Any:
        """A picture of one drone, height x width x 3 bytes, or a tuple with one of each."""
        if self._recorder is None:
            gymnasium.logger.warn('render() gives nothing without render_mode="rgb_array"')
            return None
        if drone is None:
            return tuple(map(self._recorder.draw, range(self.sim.num_envs)))
        return self._recorder.draw(drone)


def unbounded(size: int) -> Box:
    return Box(-np.inf, np.inf, (size,), np.float32)
