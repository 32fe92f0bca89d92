"""What both PPOs share: their settings, and the networks that they start from."""

import dataclasses

import numpy as np

from flybots.learn.algorithms.gradient import GradientLearner, MinibatchSettings
from flybots.learn.algorithms.learner import Assignment
from flybots.learn.algorithms.settings import setting
from flybots.learn.recipes.presets import Resuming, Values
from flybots.policy.mlp import MLPPolicy, count_parameters, finite_floats, initial_parameters
from flybots.sim.vecsim import VecSim

HIDDEN_SIZES = (128, 128)
GENTLE_LOG_STD = -2.0
PPO_DEFAULTS: Values = {"hidden_sizes": HIDDEN_SIZES, "timesteps": 4_000_000, "n_steps": 32}


@dataclasses.dataclass(frozen=True)
class ActorCriticSettings(MinibatchSettings):
    gamma: float = setting(0.99, "discount for each step", (0, 1))
    gae_lambda: float = setting(0.95, "how far advantages look ahead", (0, 1))
    clip_range: float = setting(0.2, "limit on the probability ratio's change", (1e-6, 10))
    ent_coef: float = setting(0.0, "weight of the entropy bonus", (0, 10))
    max_grad_norm: float = setting(0.5, "limit on a gradient's length", (1e-9, 1e9))
    log_std_init: float = setting(-0.7, "log of the first action noise", (-10, 2))


class ActorCritic(GradientLearner):
    config: ActorCriticSettings

    @classmethod
    def makes(cls, policy: MLPPolicy) -> bool:
        is_ours = policy.output == "clip" or "critic" in policy.training
        return is_ours and not policy.has_own_bounds

    @classmethod
    def settings_from(cls, policy: MLPPolicy, resuming: Resuming) -> Values:
        if "log_std" in policy.training or resuming == "other task":
            return {}
        # It has never flown with noise, and would be retrained to put up with much of it.
        return {"log_std_init": GENTLE_LOG_STD}

    @classmethod
    def complete(cls, given: Values) -> Values:
        if np.size(given.get("hidden_sizes", 1)) == 0:
            raise ValueError(
                "PPO needs at least one hidden layer; ars and cem train linear policies"
            )
        return super().complete(given)

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        config = self.config
        self.template = self.first_policy(
            assignment.start,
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
        fresh = np.full(self.sim.action_size, config.log_std_init)
        log_std = finite_floats("log_std", kept.get("log_std", fresh), self.sim.action_size)
        if assignment.resuming == "other task":  # it has to be explored anew
            log_std = np.maximum(log_std, fresh, dtype=np.float32)
        self.first_log_std = log_std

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
