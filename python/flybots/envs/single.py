"""One drone as a Gymnasium environment."""

import inspect
from typing import Any

import gymnasium
import numpy as np

from flybots._support.checks import unknown, without_none
from flybots.envs.adapter import Adapter
from flybots.envs.compatibility import as_reasons
from flybots.sim.options import TaskLike, as_task, declared, task_name
from flybots.sim.vecsim import VecSim

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class FlightEnv(Adapter, gymnasium.Env[Any, np.ndarray]):
    """`info` holds `reason` by name, each reward term and the task's measures."""

    def __init__(
        self,
        task: TaskLike,
        seed: int | None = None,
        render_mode: str | None = None,
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        sim = VecSim(task, 1, seed, autoreset=False, **options)
        super().__init__(sim, render_mode, flat_observation, options)
        self._check_one_drone()
        self.observation_space, self.action_space = self._spaces()
        self._reasons = as_reasons(sim.reasons)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options; give {list(options)} when making the env")
        super().reset(seed=seed)
        observation = self.sim.reset(seed)[0]
        if self._recorder:
            self._recorder.restart()
        return self._format(observation), {}

    def step(self, action: np.ndarray) -> Step:
        result: Step = self.sim.engine.step_single(action, self._reasons)
        if self._recorder:
            self._recorder.record(result[4]["reason"])
        return (self._format(result[0]), *result[1:]) if self._shapes else result

    def set_options(self, **options: Any) -> None:
        """As `VecSim.set_options`, for a vector env's `call` or SB3's `env_method` to reach."""
        self.sim.set_options(**options)
        self.given_options |= without_none(options).keys()

    def render(self) -> Any:
        return self._draw(0)


class UnexpectedKeywordError(TypeError, ValueError):
    """Libraries try a keyword on `gymnasium.make`, and drop it on Python's own type and wording."""


class RegisteredEnv(FlightEnv):
    """What `gymnasium.make` builds. It has no time limit, as `make` wraps it in one."""

    def __init__(self, task: TaskLike, **options: Any) -> None:
        task = as_task(task)
        known = {*declared(task), *_ARGUMENTS}
        for name in options:
            if name not in known:
                cause = unknown(f"{task_name(task)} option", name, declared(task))
                raise UnexpectedKeywordError(f"unexpected keyword argument {name!r}: {cause}")
        super().__init__(task, **{"max_episode_steps": 0, **options})


_ARGUMENTS = {*inspect.signature(FlightEnv).parameters, *inspect.signature(VecSim).parameters}
