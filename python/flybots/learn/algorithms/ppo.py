"""Proximal Policy Optimization (Schulman et al., 2017).

The core flies the rollouts and runs the networks forwards and backwards. The rest is here.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from flybots import backends
from flybots.episodes.experience import Experience, collect
from flybots.learn.algorithms.actor_critic import PPO_DEFAULTS, ActorCritic, ActorCriticSettings
from flybots.learn.algorithms.gradient import (
    ContinuingLearner,
    CoreNetworkSettings,
    GradientSettings,
    SelfPlaySettings,
)
from flybots.learn.algorithms.imitation import CLASSROOM, gather_lessons, imitation_loss
from flybots.learn.algorithms.learner import Assignment, one_blas_thread
from flybots.learn.algorithms.optimisers import Adam, Soap
from flybots.learn.algorithms.self_play import PastPolicies
from flybots.learn.algorithms.settings import setting
from flybots.learn.recipes.presets import (
    DEFAULT,
    HOVER_SHAPING,
    PPO_RECIPES,
    Recipe,
    Resuming,
    Values,
)
from flybots.learn.recipes.race import PPO_RACE_RECIPE
from flybots.policy.layers import layers_of
from flybots.policy.mlp import MLPPolicy, finite_floats
from flybots.sim.codes import FLYING
from flybots.sim.options import RESIDUAL_SWITCHES

Slope = tuple[float, np.ndarray]
"""A loss and its gradient."""

IMITATION_RATE = 6e-3
CRITICS_HEAD_START = 8
"""Rollouts."""

# Most crashes come just after the start, or from a rare large draw of the residuals.
_HOVER = {"shaping": HOVER_SHAPING | {"max_episode_steps": 200, "residual_scale": 1.3}}


@dataclasses.dataclass(frozen=True)
class PPOSettings(ActorCriticSettings, CoreNetworkSettings, SelfPlaySettings):
    soap: bool = setting(True, "descend by SOAP, which needs fewer steps than Adam")
    privileged_critic: bool = setting(False, "show the critic the true state and conditions too")
    imitation: int = setting(
        0, "rollouts in which it first copies the cascaded controller", (0, 10**6)
    )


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
    """Of actions this many deviations from the mean, up to a constant."""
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

    slope = (objective == unclipped) * unclipped / np.float32(-len(ratio))  # in each log_prob
    pull = noise * slope
    return float(loss), pull * precision, (pull * noise).sum(axis=1) - slope.sum() - ent_coef


def value_loss(values: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Half the mean squared error, and its gradient in `values`."""
    error = values - targets
    return float(np.square(error).mean() / 2), error / np.float32(len(error))


def _joined(observations: np.ndarray, hidden: np.ndarray | None, which: Any = ...) -> np.ndarray:
    """The critic's inputs, as rows."""
    rows = observations[which]
    if hidden is not None:
        rows = np.concatenate([rows, hidden[which]], axis=-1)
    return np.reshape(rows, (-1, rows.shape[-1]))


class PPO(ActorCritic, ContinuingLearner):
    name = "ppo"
    settings = PPOSettings
    defaults = {**PPO_DEFAULTS, "epochs": 2, "lr": 3e-3}
    recipes = (*PPO_RECIPES, Recipe(DEFAULT, "hover", _HOVER), PPO_RACE_RECIPE)
    config: PPOSettings

    @classmethod
    def fine_tuning(cls, tuned: GradientSettings, resuming: Resuming) -> Values:
        keeps_its_way = {} if resuming == "other task" else {"imitation": 0}
        return {**super().fine_tuning(tuned, resuming), **keeps_its_way}

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._own_conditions = {k: v for k, v in self.sim.options.items() if k in CLASSROOM}
        core = backends.load(self.sim.backend)
        bfloat16 = self.config.bfloat16 and core.has_bfloat16()
        self.method = "PPO, in bfloat16" if bfloat16 else "PPO"
        self.actor_and_noise = np.concatenate([self.template.parameters, self.first_log_std])
        self.actor, self.log_std = np.split(self.actor_and_noise, [self.template.parameter_count])
        self.critic, self.judge = self.first_critic, self.template
        """The critic's parameters, and a policy with its input scaling."""
        if self.config.privileged_critic:
            self._widen_critic()
        # Actor and critic learn side by side, each on half of the threads.
        half = -(-self.sim.threads // 2)
        critic_shape = self.judge.core_shape(core, self.critic_sizes)
        self.actor_net = core.Network(self.template.core_shape(core), half, bfloat16)
        self.critic_net = core.Network(critic_shape, half, bfloat16)
        self.predictor = core.Network(critic_shape, self.sim.threads, bfloat16)
        self.actor_optimiser, self.critic_optimiser = (
            Soap(len(parameters), sizes) if self.config.soap else Adam(len(parameters))
            for parameters, sizes in (
                (self.actor_and_noise, self.template.sizes),
                (self.critic, self.critic_sizes),
            )
        )
        self.past = PastPolicies(self.sim, self.config.past_seats, self.actor, self.round_length)
        self.value_scale = np.array([0.0, 1.0], np.float32)
        """The critic predicts (return - first) / second, so rewards may have any size."""

    def policy(self) -> MLPPolicy:
        critic, rows = self._rescaled_critic(0.0, 1.0), self._privileged_rows
        policy = self.assemble(self.actor, np.delete(critic, rows), self.log_std)
        if self.config.privileged_critic:  # kept apart, so that any PPO can go on from the rest
            policy.training["critic_privileged"] = critic[rows]
        return policy

    def improve(self) -> dict[str, float]:
        config, random = self.config, self.random()
        if self._imitation:
            self._set_conditions()
        self.stagger(self.sim)
        if self.iteration < self._imitation:
            return self._imitate(random)
        flying, deviation = self.template.with_parameters(self.actor), np.exp(self.log_std)
        seats = self.past.take_seats(self.actor, self.iteration, random)
        experience = collect(
            self.sim, flying, deviation, config.n_steps, random, config.privileged_critic, seats
        )
        self.steps += self.rollout_size
        own = np.flatnonzero(experience.flew & self.past.is_learner)
        if len(own) < 2:  # advantages have no spread
            return {}
        observations = experience.observations.reshape(-1, self.sim.observation_size)
        known = _joined(experience.observations, experience.hidden)
        samples, targets = self._prepare(experience, known, own)

        batches = config.batches(own, random)
        in_actor = functools.partial(self.actor_gradient, observations, samples)
        in_critic = functools.partial(self.critic_gradient, known, targets)
        pool = ThreadPoolExecutor(min(self.sim.threads, 2), initializer=one_blas_thread)
        with one_blas_thread(), pool:
            actor = self.actor_and_noise, self.actor_optimiser, in_actor, batches, self._actor_rate
            critic = self.critic, self.critic_optimiser, in_critic, batches, self.learning_rate
            losses = [pool.submit(self._fit, *actor), pool.submit(self._fit, *critic)]

        sums = experience.info_sums[self.past.is_learner].sum(axis=0)
        terms = dict(zip(self.sim.info_kinds, sums, strict=True))
        return {
            "policy_loss": losses[0].result(),
            "value_loss": losses[1].result(),
            "action_noise": float(np.exp(self.log_std).mean()),
            **{name: float(terms[name]) / len(own) for name in self.sim.reward_terms},
        }

    def _set_conditions(self) -> None:
        classroom = {name: CLASSROOM[name] for name in self._own_conditions}
        wanted = classroom if self.iteration < self._imitation else self._own_conditions
        if any(self.sim.options[name] != value for name, value in wanted.items()):
            # Naming a residual_scale alone would switch the residuals on.
            switches = {name: self.sim.options[name] for name in RESIDUAL_SWITCHES}
            self.sim.set_options(**wanted, **switches)

    def _imitate(self, random: np.random.Generator) -> dict[str, float]:
        def act(observations: np.ndarray) -> np.ndarray:
            return np.asarray(self.actor_net.forward(self.actor, observations, None, False))

        def slope(rows: np.ndarray) -> Slope:
            actions = self.actor_net.forward(self.actor, observations, rows, True)
            loss, in_actions = imitation_loss(actions, wanted[rows], knee=0.05)
            return loss, np.append(self.actor_net.backward(in_actions), np.zeros_like(self.log_std))

        done = self.iteration / self._imitation
        share = max(1 - 3 * done, 0)
        observations, wanted = gather_lessons(self.sim, act, share, self.config.n_steps, random)
        self.steps += self.rollout_size
        rate = IMITATION_RATE * (1 - done)
        batches = self.config.batches(np.arange(len(wanted)), random)
        loss = self._fit(self.actor_and_noise, self.actor_optimiser, slope, batches, rate)
        self.past.copies[:] = self.actor  # one that cannot fly yet is no rival
        return {"imitation_loss": loss}

    @property
    def _imitation(self) -> int:
        return min(self.config.imitation, self.round_length // 2)

    @property
    def _actor_rate(self) -> float:
        """After imitation it waits for the critic, whose first advice would undo the lessons."""
        if not self._imitation:
            return self.learning_rate
        since = self.iteration - self._imitation
        return self.learning_rate * min(max(since / CRITICS_HEAD_START - 1, 0), 1)

    @property
    def _privileged_rows(self) -> slice:
        """Of the critic's parameters: the first layer's weights on what the actor cannot see."""
        inputs, width = self.critic_sizes[:2]
        return slice(self.sim.observation_size * width, inputs * width)

    def _widen_critic(self) -> None:
        sim, self.judge = self.sim, copy.copy(self.template)
        self.judge.input_centre = np.concatenate([self.template.input_centre, sim.hidden_centre])
        self.judge.input_gain = np.concatenate([self.template.input_gain, 1 / sim.hidden_spread])
        self.critic_sizes = (len(self.judge.input_gain), *self.critic_sizes[1:])
        if "critic" not in self.template.training:
            self.critic = self.new_critic()
            return
        # New inputs start with no weight, so that a trained critic predicts what it did.
        rows = self._privileged_rows
        count = rows.stop - rows.start
        kept = self.template.training.get("critic_privileged", np.zeros(count))
        # The last inputs come and go with a vehicle's optional fields.
        weights = finite_floats("the critic's privileged weights", kept, np.size(kept))[:count]
        weights = np.pad(weights, (0, count - weights.size))
        self.critic = np.insert(self.critic, rows.start, weights)

    def _prepare(
        self, experience: Experience, known: np.ndarray, own: np.ndarray
    ) -> tuple[Samples, np.ndarray]:
        """What the actor learns from, and the critic's targets. `known` is what the critic sees,
        and `own` are the samples that the learner flew."""
        config = self.config
        # An episode that was cut short is owed the value of where it stood.
        cut = self.sim.reason_truncates[experience.reasons] & experience.flew
        rewards = experience.rewards
        final = _joined(experience.final_observations, experience.final_hidden, cut)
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
        self.critic = self._rescaled_critic(*scale)
        self.value_scale[:] = scale

        actions, noise = (
            np.ascontiguousarray(array.reshape(len(returns), -1).T)
            for array in (experience.actions, experience.noise)
        )
        targets = (returns - self.value_scale[0]) / self.value_scale[1]
        return Samples(actions, log_probability(noise, self.log_std), advantages.ravel()), targets

    def actor_gradient(self, observations: np.ndarray, samples: Samples, rows: np.ndarray) -> Slope:
        means = self.actor_net.forward(self.actor, observations, rows, True).T.copy()
        is_squashed = self.template.output == "tanh"  # which the core's network leaves to us
        if is_squashed:
            np.tanh(means, out=means)
        batch = Samples(*(array.take(rows, axis=-1) for array in samples))
        loss, in_means, in_log_std = policy_loss(
            means, self.log_std, batch, self.config.clip_range, self.config.ent_coef
        )
        if is_squashed:
            in_means *= 1 - np.square(means)
        return loss, np.concatenate([self.actor_net.backward(in_means.T), in_log_std])

    def critic_gradient(
        self, observations: np.ndarray, targets: np.ndarray, rows: np.ndarray
    ) -> Slope:
        values = self.critic_net.forward(self.critic, observations, rows, True)[:, 0]
        loss, in_values = value_loss(values, targets[rows])
        return loss, self.critic_net.backward(in_values[:, None])

    def _fit(
        self,
        parameters: np.ndarray,
        descent: Adam,
        slope: Callable[[np.ndarray], Slope],
        batches: list[np.ndarray],
        rate: float,
    ) -> float:
        """Takes a step for each batch of rows, and returns the mean loss."""
        total = 0.0
        for rows in batches:
            loss, gradient = slope(rows)
            total += loss
            length = float(np.linalg.norm(gradient))
            self.check_finite("a gradient is", length)
            if length > self.config.max_grad_norm:
                gradient *= self.config.max_grad_norm / length
            parameters -= descent.step(gradient, rate)
        return total / len(batches)

    def _values(self, observations: np.ndarray) -> np.ndarray:
        scaled = self.predictor.forward(self.critic, observations, None, False)[:, 0]
        return np.asarray(self.value_scale[0] + self.value_scale[1] * scaled)

    def _rescaled_critic(self, centre: float, spread: float) -> np.ndarray:
        """The critic that predicts the same returns on another scale (van Hasselt et al., 2016)."""
        critic = self.critic.copy()
        *_, (weights, bias) = layers_of(critic, self.critic_sizes)
        weights *= self.value_scale[1] / spread
        bias[:] = (bias * self.value_scale[1] + self.value_scale[0] - centre) / spread
        return critic

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "critic": self.critic,
            "value_scale": self.value_scale,
            **self.past.arrays(),
            **{f"actor_{name}": array for name, array in self.actor_optimiser.state.items()},
            **{f"critic_{name}": array for name, array in self.critic_optimiser.state.items()},
        }
