"""What both PPOs share: their settings, and the networks that they start from."""

import dataclasses
from typing import Any

import numpy as np

from flybots.learn.algorithms.gradient import GradientLearner, MinibatchSettings
from flybots.learn.algorithms.settings import setting
from flybots.learn.recipes.presets import Resuming, Values
from flybots.policy.mlp import MLPPolicy, count_parameters, finite_floats, initial_parameters
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

HIDDEN_SIZES = (128, 128)
GENTLE_LOG_STD = -2.0
PPO_DEFAULTS: Values = {"hidden_sizes": HIDDEN_SIZES, "timesteps": 4_000_000, "n_steps": 32}


@dataclasses.dataclass(frozen=True)
class ActorCriticSettings(MinibatchSettings):
    gamma: float = setting(0.99, "discount factor", (0, 1))
    gae_lambda: float = setting(0.95, "lambda of generalised advantage estimation", (0, 1))
    clip_range: float = setting(0.2, "clipping range of the probability ratio", (1e-6, 10))
    ent_coef: float = setting(0.0, "weight of the entropy bonus", (0, 10))
    max_grad_norm: float = setting(0.5, "gradients are clipped to this norm", (1e-9, 1e9))
    log_std_init: float = setting(-0.7, "initial log standard deviation of the actions", (-10, 2))


class ActorCritic(GradientLearner):
    config: ActorCriticSettings

    @classmethod
    def makes(cls, policy: MLPPolicy) -> bool:
        is_ours = policy.output == "clip" or "critic" in policy.training
        return is_ours and not policy.has_own_bounds

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if np.size(asked.get("hidden_sizes", 1)) == 0:
            return "PPO needs at least one hidden layer; ars and cem train linear policies"
        return super().unsupported(task, asked, start)

    @classmethod
    def fine_tuning(cls, tuned: Any, resuming: Resuming, start: MLPPolicy | None) -> Values:
        changes = dict(super().fine_tuning(tuned, resuming, start))
        if resuming != "other task" and start and "log_std" not in start.training:
            # It has never flown with noise, and would be retrained to put up with much of it.
            changes["log_std_init"] = GENTLE_LOG_STD
        return changes

    def __init__(self, sim: VecSim, config: ActorCriticSettings, start: MLPPolicy | None) -> None:
        super().__init__(sim, config, start)
        self.template = self.first_policy(
            start,
            hidden_sizes=config.hidden_sizes or HIDDEN_SIZES,
            activation="leaky_relu",
            output="clip",
        )
        widths = self.template.hidden_sizes
        if not widths and self.template.output == "tanh":  # no line could tell its returns
            widths = HIDDEN_SIZES
        self.critic_sizes = (self.template.observation_size, *widths, 1)
        kept = self.template.training
        critic = kept["critic"] if "critic" in kept else self.new_critic()
        self.first_critic = finite_floats("the critic", critic, count_parameters(self.critic_sizes))
        log_std = kept.get("log_std", np.full(sim.action_size, config.log_std_init))
        self.first_log_std = finite_floats("log_std", log_std, sim.action_size)

    def new_critic(self) -> np.ndarray:
        gain = self.template.hidden_gain
        return initial_parameters(self.critic_sizes, gain, self.seeds.learner + 1)

    def stagger(self, sim: VecSim) -> np.ndarray:
        """Between the first rollouts, restarts a share of the drones, and says which.

        Drones that start together reach the time limit together. Each short rollout would then
        show one moment of an episode, and the policy would chase it.
        """
        groups = -(-sim.options["max_episode_steps"] // self.config.n_steps)
        world = np.arange(sim.num_envs) // sim.drones
        who = (world % max(groups, 1) == self.iteration) & (self.iteration > 0)
        if who.any():
            sim.reset(mask=who)
        return np.asarray(who)

    def assemble(self, actor: np.ndarray, critic: np.ndarray, log_std: np.ndarray) -> MLPPolicy:
        policy = self.template.with_parameters(actor)
        policy.training = {"critic": critic.copy(), "log_std": log_std.copy()}
        return policy
