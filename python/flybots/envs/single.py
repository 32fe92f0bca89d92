"""One drone as a Gymnasium environment."""

import inspect
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from flybots.checks import unknown
from flybots.sim.codes import FLYING, TIME_LIMIT
from flybots.sim.options import TaskLike
from flybots.sim.vecsim import VecSim

if TYPE_CHECKING:
    from flybots.envs.trajectory import Trajectory
    from flybots.render.camcorder import Camcorder

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]

RENDER_MODES = ["rgb_array"]


def spaces_of(sim: VecSim) -> tuple[gymnasium.spaces.Box, gymnasium.spaces.Box]:
    """The observation and action space of one drone."""
    largest = float(np.finfo(np.float32).max)
    return (
        gymnasium.spaces.Box(-largest, largest, (sim.observation_size,), np.float32),
        gymnasium.spaces.Box(-1.0, 1.0, (sim.action_size,), np.float32),
    )


def camcorder_for(sim: VecSim, render_mode: str | None) -> "Camcorder | None":
    """Without a render mode, nothing that draws is loaded and nothing is recorded."""
    if render_mode is None:
        return None
    if render_mode not in RENDER_MODES:
        raise unknown("render_mode", render_mode, ["None", *RENDER_MODES])
    from flybots.render.camcorder import Camcorder

    return Camcorder(sim)


def warn_of_no_render_mode() -> None:
    gymnasium.logger.warn(
        'render() gives nothing unless the env is made with render_mode="rgb_array"'
    )


class FlightEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """`info` holds `reason` by name, each reward term and the task's measures.

    `sim` is the simulator beneath, and `trajectory` the last episode that `flybots.rollout` flew.
    """

    metadata = {"render_modes": RENDER_MODES}

    def __init__(
        self,
        task: TaskLike,
        seed: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.render_mode = render_mode
        self.sim = VecSim(task, 1, seed, autoreset=False, **options)
        self._camcorder = camcorder_for(self.sim, render_mode)
        self.observation_space, self.action_space = spaces_of(self.sim)
        self.metadata = self.metadata | {"render_fps": 1 / self.sim.dt}
        self.trajectory: Trajectory | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options; give {list(options)} when making the env")
        super().reset(seed=seed)
        observation = self.sim.reset(seed)[0]
        if self._camcorder is not None:
            self._camcorder.restart()
        return observation, {}

    def step(self, action: np.ndarray) -> Step:
        result: Step = self.sim.engine.step_single(action, self.sim.reasons)
        if self._camcorder is not None:
            self._camcorder.record(result[4])
        return result

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, the picture now: height x width x 3 bytes."""
        if self._camcorder is None:
            warn_of_no_render_mode()
            return None
        return self._camcorder.frames()[0]


class RegisteredEnv(FlightEnv):
    """What `gymnasium.make` builds. It has no time limit, as `make` wraps it in one."""

    def __init__(self, task: TaskLike, **options: Any) -> None:
        options.setdefault("max_episode_steps", 0)
        super().__init__(task, **options)
        self._wrapper_limit = _limit_of_calling_make()
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: np.ndarray) -> Step:
        result: Step = self.sim.engine.step_single(action, self.sim.reasons)
        self._steps += 1
        if self._steps == self._wrapper_limit and result[4]["reason"] == self.sim.reasons[FLYING]:
            result[4]["reason"] = self.sim.reasons[TIME_LIMIT]
        if self._camcorder is not None:
            self._camcorder.record(result[4])
        return result


def _limit_of_calling_make() -> int | None:
    """Gymnasium tells an env nothing of the limit that it is wrapped in, and allows no wrapper of
    ours beside a native vector env. The limit is read here only to give that ending its name."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not gymnasium.make.__code__:
        frame = frame.f_back
    if frame is None:
        return None
    caller = frame.f_locals
    registered = getattr(caller.get("env_spec"), "max_episode_steps", None)
    return caller.get("max_episode_steps") or registered
