"""The environment that `sb3-ppo` learns in. Importing this loads torch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from flybots import sb3
from flybots.policy.mlp import MLPPolicy
from flybots.sim.vecsim import VecSim

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


class ScaledEnv(sb3.VecEnv):
    """Shows SB3 what the policy's network sees, and sums the reward terms for the log."""

    def __init__(self, like: VecSim, seed: int, policy: MLPPolicy) -> None:
        options: dict[str, Any] = {**like.options, "threads": like.threads, "backend": like.backend}
        super().__init__(like.task, like.num_worlds, seed, flat_observation=True, **options)
        self._policy = policy
        self.term_sums = dict.fromkeys(self.sim.reward_terms, 0.0)

    def reset(self) -> np.ndarray:
        return self._scale(super().reset())

    def restarted(self, who: np.ndarray) -> np.ndarray:
        """The observations, after these drones were reset on the simulator itself."""
        self._note_restart(who)
        return self._scale(self.sim.observe())

    def step_wait(self) -> "VecEnvStepReturn":
        observation, reward, ended, infos = super().step_wait()
        for name in self.term_sums:
            self.term_sums[name] += float(self.last_info[name].sum())
        for drone in np.flatnonzero(ended):
            infos[drone]["terminal_observation"] = self._scale(infos[drone]["terminal_observation"])
        return self._scale(observation), reward, ended, infos

    def _scale(self, observation: Any) -> np.ndarray:
        return np.asarray((observation - self._policy.input_centre) * self._policy.input_gain)
