"""What both PPOs share: the networks that they start from, the budget and the schedule."""

import numpy as np

from flybots.learn.learner import Assignment, Learner
from flybots.policy.mlp import MLPPolicy, count_parameters, finite_floats, initial_parameters
from flybots.sim.vecsim import VecSim

HIDDEN_SIZES = (128, 128)


class ActorCritic(Learner):
    def __init__(self, assignment: Assignment) -> None:
        config = assignment.config
        super().__init__(assignment, config.n_envs)
        self.rollout_size = config.n_envs * config.n_steps
        self.iterations = max(config.timesteps // self.rollout_size, 1)

        self.template = self.first_policy(
            assignment.start,
            hidden_sizes=config.hidden_sizes or HIDDEN_SIZES,
            activation="leaky_relu",
            output="clip",
        )
        if self.template.output != "clip" or self.template.input_limit is not None:
            raise ValueError(
                "PPO cannot go on from a policy of ARS or CEM, whose output is squashed; "
                "resume it with the optimizer ars or cem"
            )
        self.critic_sizes = (*self.template.sizes[:-1], 1)
        kept = self.template.training
        critic = kept.get("critic")
        if critic is None:
            gain = self.template.hidden_gain
            critic = initial_parameters(self.critic_sizes, gain, self.seeds.learner + 1)
        self.first_critic = finite_floats("the critic", critic, count_parameters(self.critic_sizes))
        fresh = np.full(self.sim.action_size, config.log_std_init)
        log_std = finite_floats("log_std", kept.get("log_std", fresh), self.sim.action_size)
        if assignment.resuming == "other task":  # it has to be explored anew
            log_std = np.maximum(log_std, fresh, dtype=np.float32)
        self.first_log_std = log_std

    @property
    def budget(self) -> str:
        steps = self.iterations * self.rollout_size
        return (
            f"{steps:,} steps, in rollouts of {self.config.n_envs} drones x {self.config.n_steps}"
        )

    @property
    def learning_rate(self) -> float:
        warmth = min((self.iteration + 1) / (self.config.warm_up + 1), 1)
        return (
            warmth * self.config.lr * (1 - self.config.lr_decay * self.iteration / self.iterations)
        )

    def stagger(self, sim: VecSim) -> np.ndarray:
        """Between the first rollouts, restarts a share of the drones, and says which.

        Drones that start together reach the time limit together. Each short rollout would then
        show one moment of an episode, and the policy would chase it.
        """
        groups = -(-sim.options["max_episode_steps"] // self.config.n_steps)
        who = (np.arange(sim.num_envs) % max(groups, 1) == self.iteration) & (self.iteration > 0)
        if who.any():
            sim.reset(mask=who)
        return np.asarray(who)

    def assemble(self, actor: np.ndarray, critic: np.ndarray, log_std: np.ndarray) -> MLPPolicy:
        policy = self.template.with_parameters(actor)
        policy.training = {"critic": critic.copy(), "log_std": log_std.copy()}
        return policy
