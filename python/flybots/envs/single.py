"""One drone as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from flybots.envs.camcorder import RENDER_MODES, camcorder_for, warn_of_no_render_mode
from flybots.envs.habits import keep_names_through_array_conversion
from flybots.envs.spaces import check_alone, spaces_of
from flybots.episodes.trajectory import Trajectory
from flybots.sim.options import TaskLike
from flybots.sim.vecsim import VecSim

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class FlightEnv(gymnasium.Env[Any, np.ndarray]):
    """`info` holds `reason` by name, each reward term and the task's measures.

    `sim` is the simulator beneath, and `trajectory` the last episode that `flybots.rollout` flew.
    """

    metadata = {"render_modes": RENDER_MODES}

    def __init__(
        self,
        task: TaskLike,
        seed: int | None = None,
        render_mode: str | None = None,
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        keep_names_through_array_conversion()
        self.render_mode = render_mode
        self.sim = VecSim(task, 1, seed, autoreset=False, **options)
        check_alone(self.sim)
        self._camcorder = camcorder_for(self.sim, render_mode)
        self.observation_space, self.action_space, self._present = spaces_of(
            self.sim, flat_observation
        )
        self.metadata = self.metadata | {"render_fps": 1 / self.sim.dt}
        self.trajectory: Trajectory | None = None
        self.given_options = {name for name, value in options.items() if value is not None}
        """Those that its maker chose, and that a policy therefore cannot object to."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options; give {list(options)} when making the env")
        super().reset(seed=seed)
        observation = self.sim.reset(seed)[0]
        if self._camcorder is not None:
            self._camcorder.restart()
        return self._present(observation), {}

    def step(self, action: np.ndarray) -> Step:
        result: Step = self.sim.engine.step_single(action, self.sim.reasons)
        if self._camcorder is not None:
            self._camcorder.record(result[4])
        return result if self._present is np.asarray else (self._present(result[0]), *result[1:])

    def set_options(self, **options: Any) -> None:
        """As `VecSim.set_options`, for a vector env's `call` or SB3's `env_method` to reach."""
        self.sim.set_options(**options)
        self.given_options |= {name for name, value in options.items() if value is not None}

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, the picture now: height x width x 3 bytes."""
        if self._camcorder is None:
            warn_of_no_render_mode()
            return None
        return self._camcorder.frame(0)


class RegisteredEnv(FlightEnv):
    """What `gymnasium.make` builds. It has no time limit, as `make` wraps it in one."""

    def __init__(self, task: TaskLike, **options: Any) -> None:
        super().__init__(task, **{"max_episode_steps": 0, **options})
