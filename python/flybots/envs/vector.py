"""A batch of drones as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from flybots._support.checks import check_keys, unknown
from flybots.envs.adapter import Adapter
from flybots.envs.compatibility import ObjectArray, as_reasons
from flybots.episodes.summaries import INFO_TYPES
from flybots.sim.codes import FLYING
from flybots.sim.dict_observations import rows_of
from flybots.sim.options import TaskLike
from flybots.sim.state import clean_mask
from flybots.sim.vecsim import VecSim

_AUTORESET: dict[AutoresetMode, Any] = {
    AutoresetMode.NEXT_STEP: "next_step",
    AutoresetMode.SAME_STEP: True,
    AutoresetMode.DISABLED: False,
}


class FlightVectorEnv(Adapter, VectorEnv[Any, np.ndarray, np.ndarray]):
    """Gives the values that `SyncVectorEnv` over `gymnasium.make` would, from one `VecSim`."""

    metadata = Adapter.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: TaskLike,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        seed: int | None = None,
        render_mode: str | None = None,
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        modes = {mode.value: mode for mode in AutoresetMode}
        mode = modes.get(autoreset_mode) if isinstance(autoreset_mode, str) else autoreset_mode
        if mode not in _AUTORESET:
            raise unknown("autoreset_mode", autoreset_mode, modes)
        if options.get("max_episode_steps") == -1:  # Gymnasium's way to say "no limit"
            options["max_episode_steps"] = 0
        sim = VecSim(task, num_envs, seed, autoreset=_AUTORESET[mode], **options)
        super().__init__(sim, render_mode, flat_observation, options)
        self._check_one_drone()
        self.autoreset_mode = self.metadata["autoreset_mode"] = mode
        self.num_envs = sim.num_envs
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._reason_names = np.array(as_reasons(sim.reasons), object)
        # As for a single env in Gymnasium's `TimeLimit`, `truncated` alone tells of the limit.
        self._reason_names[self._reason_names == "time_limit"] = self._reason_names[FLYING]
        self._waiting = np.zeros(self.num_envs, bool)  # ended, and not yet restarted
        self._steps = np.zeros(self.num_envs, np.int32)
        self._options = self.sim.options

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        check_keys("reset option", options or {}, ["reset_mask"])
        mask = clean_mask((options or {}).get("reset_mask"), self.num_envs)
        mask = np.ones(self.num_envs, bool) if mask is None else mask
        if isinstance(seed, Sequence) and None in seed:
            seeds = [one or 0 for one in seed]
            seeded = clean_mask([one is not None for one in seed], self.num_envs) & mask
            self.sim.reset(mask=mask & ~seeded)
            observation = self.sim.reset(seeds, seeded)
        else:
            observation = self.sim.reset(seed, mask)  # type: ignore[arg-type]
        if isinstance(seed, int):
            super().reset(seed=seed)
        self._waiting[mask] = False
        self._steps[mask] = 0
        if self._recorder:
            self._recorder.restart(mask)
        return self._format(observation), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self.sim.options is not self._options:
            self._follow_new_options()
        if self.autoreset_mode == AutoresetMode.DISABLED and self._waiting.any():
            raise RuntimeError(
                f"env {self._waiting.argmax()} has ended, and autoreset is disabled: "
                'call reset(options={"reset_mask": terminated | truncated})'
            )
        observation, reward, terminated, truncated, raw = self.sim.step(actions)
        stepped = ~self._waiting
        self._steps += stepped
        # Gymnasium's time limit truncates even an episode that terminates on its last step.
        if limit := self.sim.options["max_episode_steps"]:
            truncated |= self._steps == limit
        ended = terminated | truncated
        self._steps[ended] = 0
        if self._recorder:
            same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
            self._recorder.record(raw["reason"], ended if same_step else self._waiting)

        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            info = self._final_info(raw, ended) | self._info(raw, ~ended)
        else:
            info = self._info(raw, stepped)
            self._waiting = ended
        return self._format(observation), reward.astype(np.float64), terminated, truncated, info

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_options": None}  # a mapping proxy cannot be pickled

    def render(self) -> Any:
        return self._draw(None)

    def _follow_new_options(self) -> None:
        """Another course restarts the episodes, and another rate recounts their steps."""
        self._options, stored = self.sim.options, self.sim.snapshot()
        self._waiting = stored["reason"][:, 0, 0] != FLYING
        self._steps[:] = np.where(self._waiting, 0, stored["steps"][:, 0, 0])

    def _info(self, raw: dict[str, np.ndarray], mask: np.ndarray) -> dict[str, Any]:
        if not mask.any():
            return {}
        names = self._reason_names[raw["reason"]]
        names[~mask] = None
        info = {"reason": names.view(ObjectArray), "_reason": mask.copy()}
        for name, kind in self.sim.info_kinds.items():
            info[name] = np.multiply(raw[name], mask, dtype=INFO_TYPES.get(kind, float))
            info[f"_{name}"] = mask.copy()
        return info

    def _final_info(self, raw: dict[str, np.ndarray], ended: np.ndarray) -> dict[str, Any]:
        if not ended.any():
            return {}
        observations = np.full(self.num_envs, None, object)
        observations[ended] = np.fromiter(rows_of(self._format(raw["final_obs"][ended])), object)
        return {
            "final_obs": observations.view(ObjectArray),
            "_final_obs": ended.copy(),
            "final_info": self._info(raw, ended),
            "_final_info": ended.copy(),
        }
