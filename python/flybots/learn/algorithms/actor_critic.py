"""What both PPOs share: the networks that they start from, and staggered episodes."""

import numpy as np

from flybots.learn.algorithms.learner import GradientLearner
from flybots.learn.recipes.presets import Values
from flybots.learn.settings import TrainConfig
from flybots.policy.mlp import MLPPolicy, count_parameters, finite_floats, initial_parameters
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

HIDDEN_SIZES = (128, 128)


class ActorCritic(GradientLearner):
    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if np.size(asked.get("hidden_sizes", 1)) == 0:
            return "PPO needs at least one hidden layer; ars and cem train linear policies"
        return super().unsupported(task, asked, start)

    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        super().__init__(sim, config, start, conditions)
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
