"""A stable-baselines3 `VecEnv` directly on `VecSim`. Importing this loads torch."""

# ruff: noqa: E402
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from flybots._support.checks import import_extra

import_extra("stable_baselines3", "sb3", "training with stable-baselines3")

from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from flybots.envs.adapter import Adapter
from flybots.sim.dict_observations import rows_of
from flybots.sim.options import TaskLike
from flybots.sim.vecsim import VecSim


class VecEnv(Adapter, vec_env.VecEnv):
    """Takes what `VecSim` takes, and logs episodes with no `Monitor`.

    Only a drone that has just ended has anything in its info: SB3's own keys, `reason`, and the
    task's counts and measures. `last_info` has the last step's arrays for the whole batch.

    With several `drones`, `num_envs` counts worlds, and SB3 gets an env for each drone. One that
    has ended waits for its world. Each such step is `done`, so that no value flows through it, and
    has `waiting` in its info in place of an `episode`.
    """

    def __init__(
        self,
        task: TaskLike,
        num_envs: int = 1,
        seed: int | None = 0,
        render_mode: str | None = None,
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        sim = VecSim(task, num_envs, seed, autoreset=True, **options)
        super().__init__(sim, render_mode, flat_observation, options)
        vec_env.VecEnv.__init__(self, sim.num_envs, *self._spaces())
        self.metadata["render_fps"] = 1 / sim.dt  # SB3 has overwritten it
        self.last_info: dict[str, np.ndarray] = {}
        self._actions = np.empty(0)
        self._returns = np.zeros(self.num_envs)
        self._steps = 0
        self._first_steps = [0] * self.num_envs
        """When each drone's episode began."""
        self._waiting = np.zeros(self.num_envs, bool)
        self._blank_infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        self._measures = [name for name, kind in self.sim.info_kinds.items() if kind != "reward"]
        self._started = time.time()

    def reset(self) -> Any:
        """Task options from `set_options` take effect here, and stay."""
        wanted = self._options
        self._reset_options()
        if any(wanted):
            self._check_for_all(i for i, one in enumerate(wanted) if repr(one) == repr(wanted[0]))
            self.sim.set_options(**wanted[0])
        observation = self.sim.reset(self._seeds[0])  # world i gets that seed + i
        self._reset_seeds()
        self._note_restart()
        return self._format(observation)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, self.last_info = self.sim.step(self._actions)
        self._returns += reward
        self._steps += 1
        ended = terminated | truncated
        # New dicts for all would cost as much as the step, so they serve until one is written to.
        if any(self._blank_infos):
            self._blank_infos = [{} for _ in range(self.num_envs)]
        infos = self._blank_infos.copy()
        restarted = ended
        if self.sim.drones == 1:
            self._describe_endings(ended.nonzero()[0], truncated, infos)
        else:
            self._describe_endings((ended & ~self._waiting).nonzero()[0], truncated, infos)
            self._describe_waiting(infos)
            restarted = ended.reshape(-1, self.sim.drones).all(axis=1).repeat(self.sim.drones)
            self._waiting = ended & ~restarted
        if self._recorder:
            self._recorder.record(self.last_info["reason"], restarted)
        return self._format(observation), reward, ended, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An option of the task, or an attribute of this env or of its simulator."""
        owner = self if hasattr(self, attr_name) else self.sim
        options = self.sim.options
        value = options[attr_name] if attr_name in options else getattr(owner, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Changes an option of the task at once, as `VecSim.set_options` does."""
        self._check_for_all(self._get_indices(indices))
        before = self.sim.options
        self.sim.set_options(**{attr_name: value})
        if self.sim.differs_in_course(before):
            self._note_restart()

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise NotImplementedError("there are no single envs to call: use the methods of `.sim`")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Says yes to Monitor, whose `episode` records this class writes itself."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return list(self._draw(None)) if self._recorder else [None] * self.num_envs

    def _check_for_all(self, drones: Iterable[int]) -> None:
        if set(drones) != set(range(self.num_envs)):
            raise ValueError("the drones share one simulator, so an option must be set for all")

    def _note_restart(self, mask: np.ndarray | None = None) -> None:
        drones = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        self._returns[drones], self._waiting[drones] = 0, False
        for drone in drones.tolist():
            self._first_steps[drone] = self._steps
        if self._recorder:
            self._recorder.restart(mask)

    def _describe_endings(
        self, drones: np.ndarray, truncated: np.ndarray, infos: list[dict[str, Any]]
    ) -> None:
        if not len(drones):
            return
        batch, reasons, first_steps = self.last_info, self.sim.reasons, self._first_steps
        now, seconds, rows = self._steps, time.time() - self._started, drones.tolist()
        for drone, observation, total, code, is_truncated in zip(
            rows,
            self._final_observations(drones),
            self._returns[drones].tolist(),
            batch["reason"][drones].tolist(),
            truncated[drones].tolist(),
            strict=True,
        ):
            infos[drone] = {
                "terminal_observation": observation,
                "episode": {"r": total, "l": now - first_steps[drone], "t": seconds},
                "reason": reasons[code],
                "TimeLimit.truncated": is_truncated,
            }
            first_steps[drone] = now
        for name in self._measures:
            for drone, value in zip(rows, batch[name][drones].tolist(), strict=True):
                infos[drone][name] = value
        self._returns[drones] = 0

    def _describe_waiting(self, infos: list[dict[str, Any]]) -> None:
        drones = self._waiting.nonzero()[0]
        for drone, last in zip(drones.tolist(), self._final_observations(drones), strict=True):
            infos[drone] = {"terminal_observation": last, "waiting": True}
            self._first_steps[drone] = self._steps

    def _final_observations(self, drones: np.ndarray) -> list[Any]:
        return rows_of(self._format(self.last_info["final_obs"].take(drones, axis=0)))
