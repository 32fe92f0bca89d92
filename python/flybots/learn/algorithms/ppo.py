"""Proximal Policy Optimization (Schulman et al., 2017).

The core flies the rollouts and runs the networks forwards and backwards. The rest is here.
"""

import copy
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from flybots import backends
from flybots.episodes.experience import Experience, collect
from flybots.learn.algorithms.actor_critic import ActorCritic
from flybots.learn.algorithms.imitation import CASCADE_CONDITIONS, imitation_loss, label_by_cascade
from flybots.learn.algorithms.learner import one_blas_thread
from flybots.learn.algorithms.minibatches import Network
from flybots.learn.algorithms.optimisers import Adam, Soap
from flybots.learn.algorithms.self_play import PastPolicies
from flybots.learn.recipes.presets import Values
from flybots.learn.settings import TrainConfig
from flybots.policy.layers import layers_of
from flybots.policy.mlp import MLPPolicy, finite_floats
from flybots.sim.codes import FLYING
from flybots.sim.options import resolve_options
from flybots.sim.vecsim import VecSim

IMITATION_RATE = 6e-3
CRITICS_HEAD_START = 8
"""Rollouts."""


class Samples(NamedTuple):
    """Samples run along the last axis, which NumPy sums and broadcasts fastest."""

    actions: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray


def estimate_advantages(
    rewards: np.ndarray, values: np.ndarray, ended: np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """Generalised advantage estimation. `values` has one step more than the others."""
    discount = np.float32(gamma) * ~ended
    advantages = rewards + discount * values[1:] - values[:-1]
    discount *= lam
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += discount[step] * advantages[step + 1]
    return np.asarray(advantages)


def log_probability(noise: np.ndarray, log_std: np.ndarray) -> np.ndarray:
    """Of actions this many standard deviations from the mean, up to a constant."""
    return np.asarray(-0.5 * np.square(noise).sum(axis=0) - log_std.sum())


def policy_loss(
    means: np.ndarray, log_std: np.ndarray, batch: Samples, clip_range: float, ent_coef: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """The clipped surrogate less the entropy bonus, and its gradients in `means` and `log_std`."""
    precision = np.exp(-log_std)[:, None]
    noise = (batch.actions - means) * precision
    ratio = np.exp(np.minimum(log_probability(noise, log_std) - batch.log_probs, 20))
    centred = batch.advantages - batch.advantages.mean()
    advantages = centred / (centred.std(ddof=1) + np.float32(1e-8))

    unclipped = ratio * advantages
    objective = np.minimum(unclipped, np.clip(ratio, 1 - clip_range, 1 + clip_range) * advantages)
    loss = -objective.mean() - ent_coef * log_std.sum()

    in_log_prob = (objective == unclipped) * unclipped / np.float32(-len(ratio))
    pull = noise * in_log_prob
    in_log_std = (pull * noise).sum(axis=1) - in_log_prob.sum() - ent_coef
    return float(loss), pull * precision, in_log_std


def value_loss(
    targets: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> tuple[float, np.ndarray]:
    """Half the mean squared error, and its gradient in `values`."""
    error = values - targets[rows, None]
    return float(np.square(error).mean() / 2), error / np.float32(len(error))


def _joined(
    observations: np.ndarray, privileged: np.ndarray | None, which: Any = ...
) -> np.ndarray:
    """The critic's inputs, as rows."""
    rows = observations[which]
    if privileged is not None:
        rows = np.concatenate([rows, privileged[which]], axis=-1)
    return np.reshape(rows, (-1, rows.shape[-1]))


class PPO(ActorCritic):
    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        super().__init__(sim, config, start, conditions)
        easier = {name: CASCADE_CONDITIONS.get(name, value) for name, value in sim.options.items()}
        easier = resolve_options(sim.task, easier) if config.imitation else easier
        self._conditions = dict(sim.options), easier
        """The task's options after imitation, and during it."""
        self._imitation = min(config.imitation, self.round_length // 2)
        core, template = backends.load(sim.backend), self.template
        bfloat16 = config.bfloat16 and core.has_bfloat16()
        self.method = "PPO, in bfloat16" if bfloat16 else "PPO"

        def network(
            shape: Any, parameters: np.ndarray, sizes: Sequence[int], **more: Any
        ) -> Network:
            """Actor and critic learn side by side, each on half of the threads."""
            optimiser = Soap(len(parameters), sizes) if config.soap else Adam(len(parameters))
            net = core.Network(shape, -(-sim.threads // 2), bfloat16)
            return Network(net, parameters, optimiser, max_grad_norm=config.max_grad_norm, **more)

        parameters = np.concatenate([template.parameters, self.first_log_std])
        self.weights, self.log_std = np.split(parameters, [template.parameter_count])
        more = {"is_squashed": template.output == "tanh", "extra": sim.action_size}
        self.actor = network(template.core_shape(core), parameters, template.sizes, **more)
        scaling = self._widen_critic() if config.privileged_critic else template
        shape = scaling.core_shape(core, self.critic_sizes)
        self.critic = network(shape, self.first_critic.copy(), self.critic_sizes)
        self.predictor = core.Network(shape, sim.threads, bfloat16)
        self.past = PastPolicies(self.sim, self.config.past_seats, self.weights, self.round_length)
        self.value_scale = np.array([0.0, 1.0], np.float32)
        """The critic predicts (return - first) / second, so rewards may have any size."""

    def policy(self) -> MLPPolicy:
        critic, rows = self._rescaled_critic(0.0, 1.0), self._privileged_rows
        policy = self.assemble(self.weights, np.delete(critic, rows), self.log_std)
        if self.config.privileged_critic:  # kept apart, so that any PPO can go on from the rest
            policy.training["critic_privileged"] = critic[rows]
        return policy

    def improve(self) -> dict[str, float]:
        config, random = self.config, self.random()
        is_imitating = self.iteration < self._imitation
        if self._imitation and self.sim.options != self._conditions[is_imitating]:
            self.sim.set_options(**self._conditions[is_imitating])
        self.stagger(self.sim)
        if is_imitating:
            return self._imitate(random)
        flying, std = self.template.with_parameters(self.weights), np.exp(self.log_std)
        seats = self.past.take_seats(self.weights, self.iteration, random)
        experience = collect(
            self.sim, flying, std, config.n_steps, random, config.privileged_critic, seats
        )
        self.steps += self.rollout_size
        own = np.flatnonzero(experience.flew & self.past.is_learner)
        if len(own) < 2:  # advantages have no spread
            return {}
        observations = experience.observations.reshape(-1, self.sim.observation_size)
        known = _joined(experience.observations, experience.privileged)
        samples, targets = self._prepare(experience, known, own)

        batches = self.batches(own, random)
        actor = observations, functools.partial(self.actor_loss, samples), batches, self._actor_rate
        critic = known, functools.partial(value_loss, targets), batches, self.learning_rate
        pool = ThreadPoolExecutor(min(self.sim.threads, 2), initializer=one_blas_thread)
        with one_blas_thread(), pool:
            losses = [pool.submit(self.actor.fit, *actor), pool.submit(self.critic.fit, *critic)]

        sums = experience.info_sums[self.past.is_learner].sum(axis=0)
        terms = dict(zip(self.sim.info_kinds, sums, strict=True))
        return {
            "policy_loss": losses[0].result(),
            "value_loss": losses[1].result(),
            "action_noise": float(np.exp(self.log_std).mean()),
            **{name: float(terms[name]) / len(own) for name in self.sim.reward_terms},
        }

    def _imitate(self, random: np.random.Generator) -> dict[str, float]:
        done, config = self.iteration / self._imitation, self.config
        beta = max(1 - 3 * done, 0)
        observations, labels = label_by_cascade(self.sim, self.actor, beta, config.n_steps, random)
        self.steps += self.rollout_size
        batches, rate = self.batches(np.arange(len(labels)), random), IMITATION_RATE * (1 - done)
        loss = self.actor.fit(observations, imitation_loss(labels, knee=0.05), batches, rate)
        self.past.copies[:] = self.weights  # one that cannot fly yet is no rival
        return {"imitation_loss": loss}

    @property
    def _actor_rate(self) -> float:
        """After imitation it waits for the critic, whose first advice would undo it."""
        if not self._imitation:
            return self.learning_rate
        since = self.iteration - self._imitation
        return self.learning_rate * min(max(since / CRITICS_HEAD_START - 1, 0), 1)

    @property
    def _privileged_rows(self) -> slice:
        """Of the critic's parameters: the first layer's weights on what the actor cannot see."""
        inputs, width = self.critic_sizes[:2]
        return slice(self.sim.observation_size * width, inputs * width)

    def _widen_critic(self) -> MLPPolicy:
        """Gives it the privileged inputs. Returns a policy that has its input scaling."""
        sim, scaling = self.sim, copy.copy(self.template)
        scaling.input_centre = np.concatenate([self.template.input_centre, sim.privileged_centre])
        scaling.input_gain = np.concatenate([self.template.input_gain, 1 / sim.privileged_spread])
        self.critic_sizes = (len(scaling.input_gain), *self.critic_sizes[1:])
        if "critic" not in self.template.training:
            self.first_critic = self.new_critic()
            return scaling
        # New inputs start with no weight, so that a trained critic predicts what it did.
        rows = self._privileged_rows
        count = rows.stop - rows.start
        kept = self.template.training.get("critic_privileged", np.zeros(count))
        # The last inputs come and go with a vehicle's optional fields.
        weights = finite_floats("the critic's privileged weights", kept, np.size(kept))[:count]
        weights = np.pad(weights, (0, count - weights.size))
        self.first_critic = np.insert(self.first_critic, rows.start, weights)
        return scaling

    def _prepare(
        self, experience: Experience, known: np.ndarray, own: np.ndarray
    ) -> tuple[Samples, np.ndarray]:
        """What the actor learns from, and the critic's targets. `known` is what the critic sees,
        and `own` are the samples that the learner flew."""
        config = self.config
        # An episode that was cut short is owed the value of where it stood.
        cut = self.sim.reason_truncates[experience.reasons] & experience.flew
        rewards = experience.rewards
        final = _joined(experience.final_observations, experience.final_privileged, cut)
        rewards[cut] += config.gamma * self._values(final)
        values = self._values(known).reshape(config.n_steps + 1, -1)
        ended = experience.reasons != FLYING
        advantages = estimate_advantages(rewards, values, ended, config.gamma, config.gae_lambda)

        returns = (advantages + values[:-1]).ravel()
        with np.errstate(over="ignore", invalid="ignore"):
            seen = np.array([returns[own].mean(), returns[own].std() + 1e-6])
        self.check_finite("the returns, or their squares, are", seen)
        weight = max(0.1, 1 / (self.iteration + 1))
        scale = (1 - weight) * self.value_scale + weight * seen
        self.critic.parameters[:] = self._rescaled_critic(*scale)
        self.value_scale[:] = scale

        actions, noise = (
            np.ascontiguousarray(array.reshape(len(returns), -1).T)
            for array in (experience.actions, experience.noise)
        )
        targets = (returns - self.value_scale[0]) / self.value_scale[1]
        return Samples(actions, log_probability(noise, self.log_std), advantages.ravel()), targets

    def actor_loss(self, samples: Samples, means: np.ndarray, rows: np.ndarray) -> tuple[Any, ...]:
        batch = Samples(*(array.take(rows, axis=-1) for array in samples))
        loss, in_means, in_log_std = policy_loss(
            means.T.copy(), self.log_std, batch, self.config.clip_range, self.config.ent_coef
        )
        return loss, in_means.T, in_log_std

    def _values(self, observations: np.ndarray) -> np.ndarray:
        scaled = self.predictor.forward(self.critic.parameters, observations, None, False)[:, 0]
        return np.asarray(self.value_scale[0] + self.value_scale[1] * scaled)

    def _rescaled_critic(self, centre: float, spread: float) -> np.ndarray:
        """The critic that predicts the same returns on another scale (van Hasselt et al., 2016)."""
        critic = self.critic.parameters.copy()
        *_, (weights, bias) = layers_of(critic, self.critic_sizes)
        weights *= self.value_scale[1] / spread
        bias[:] = (bias * self.value_scale[1] + self.value_scale[0] - centre) / spread
        return critic

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "critic": self.critic.parameters,
            "value_scale": self.value_scale,
            **self.past.arrays(),
            **self.actor.optimiser.arrays("actor"),
            **self.critic.optimiser.arrays("critic"),
        }
