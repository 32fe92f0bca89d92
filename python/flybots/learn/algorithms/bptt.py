"""Backpropagation through time: descends the gradient of a task's cost through the physics.

The core flies each horizon forwards and backwards with the policy inside. Drones fly on from one
horizon to the next, and gradients stop at its start. docs/gradients.md has each task's cost.
"""

import dataclasses
import logging
from typing import Any

import numpy as np

from flybots import backends
from flybots.episodes.evaluation import evaluate
from flybots.learn.algorithms.learner import GradientLearner
from flybots.learn.algorithms.minimum_time import MinimumTime
from flybots.learn.algorithms.optimisers import Soap
from flybots.learn.algorithms.own_task import flat_terms, reward_scale, why_no_cost
from flybots.learn.algorithms.self_play import PastPolicies
from flybots.learn.recipes.presets import Values
from flybots.learn.recipes.vision import sensing_of
from flybots.learn.settings import FIRST_MULTIPLIER, RACE_SETTINGS, TrainConfig, own_settings
from flybots.policy.mlp import MLPPolicy, initial_parameters
from flybots.sim.options import task_name
from flybots.sim.task import Task, has_methods
from flybots.sim.vecsim import VecSim

GOAL_GRADIENT_LIMIT = 2.0
"""On the norm of each drone's gradient with respect to its state, at every step. A goal task's cost
is summed over steps, so the limit is for each Hz of the control rate."""
OWN_GRADIENT_LIMIT = 20.0
"""The same for a task in Python, in rewards of a step. Its terms may be far steeper."""
ENDINGS_WEIGHT = 2.0
"""Of the barrier before each of a task's own failures, in rewards of a step."""
IS_EXACT = False
"""The gradients of the residuals' random functions take time, and train no better a policy."""
REFINING_RATE = 0.4
"""Of the learning rate. At the full one, a racer may lose the line that it was chosen for."""
PACES = (0.95, 0.8, 0.65)
"""The top speeds of the slower rivals in self-play, over the learner's mean speed."""


class BPTT(GradientLearner):
    method = "Backpropagation through the physics"
    evaluations = 3
    longest_gap = 1000

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if sensing_of(asked, start) != "state":
            return "bptt has no gradient through a camera; use the optimizer dagger or ppo"
        if why := why_no_cost(task, asked, start):
            return f"bptt {why}; use the optimizer ppo, without any setting or recipe of bptt's own"
        return super().unsupported(task, asked, start)

    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        super().__init__(sim, config, start, conditions)
        self.current = self.first_policy(
            start, hidden_sizes=config.hidden_sizes, activation=config.activation
        )
        self.shape = self.current.core_shape(backends.load(sim.backend))
        self.gradient = np.zeros_like(self.current.parameters)
        self.optimiser = Soap(
            len(self.gradient),
            self.current.sizes,
            momentum=0.85 if sim.has_gates else 0.9,
            decay=0.98,
            measure_every=3,
            turn_every=config.turn_every,
        )
        self.usual_norm = np.zeros(())
        """A running mean of the gradient's norm."""
        self.average = self.current.with_parameters(self.current.parameters)
        """Of the recent policies. Probes fly it, since the optimiser's jitter will pass, and more
        caution would not cure the crashes that it causes."""
        self.pretraining_name = "solo racer" if sim.drones > 1 else "start"
        self.refines = config.starts > 1 and sim.has_gates and sim.drones == 1
        """Whether this run begins from the best of several short ones."""
        self.pretraining_tries = config.starts if self.refines else 1
        self.race = None
        if sim.has_gates:
            if self.refines:
                config = dataclasses.replace(config, guided=0)
            self.race = MinimumTime(sim.task, conditions, config, self.round_length, start)
        self.reward_scale = reward_scale(sim) if has_methods(sim.task) and not self.race else 1.0
        if flat := flat_terms(sim):
            logging.getLogger("flybots").warning(
                f"The reward of {task_name(sim.task)} has no gradient in {', '.join(flat)}. bptt "
                "follows its other terms, and the whole reward chooses the policy to save."
            )
        past_seats = config.past_seats if self.race else 0
        self.past = PastPolicies(sim, past_seats, self.current.parameters, self.round_length)
        self.solo_racers = np.zeros((1 + len(PACES), len(self.gradient)), np.float32)
        """Rivals that give way to nobody: the racer that this run began with, and slower ones."""

    def policy(self) -> MLPPolicy:
        policy = super().policy()
        policy.training = {"look_weight": np.array(self.config.look_weight)}
        if self.race:
            policy.training["multiplier"] = self.race.multiplier.copy()
        return policy

    def pretraining(self) -> Values | None:
        """Which way a racer goes round things is settled early, and differs from seed to seed.
        Among rivals, a drone that cannot race yet would only learn to keep away from them."""
        options, start, config = self.sim.options, self.start, self.config
        network = {"hidden_sizes": self.current.hidden_sizes, "activation": self.current.activation}
        if self.refines:
            shorter = {"timesteps": max(config.timesteps // 3, 1)}
            once = {"starts": 1, "overtime": 0, "resume": start}
            return own_settings("bptt", vars(config)) | network | shorter | once
        if not self.race or self.sim.drones == 1:
            return None
        is_same_vehicle = start and start.options.get("vehicle") == options["vehicle"]
        if start and is_same_vehicle and not self.sim.differs_in_course(start.options):
            return None
        alone = {"optimizer": "bptt", "drones": 1, "downwash": False, "resume": start}
        manner = {key: getattr(config, key) for key in (*RACE_SETTINGS, "starts")}
        unseen = {"observe_traffic": None, "rivals_observed": None}
        return alone | manner | unseen | network

    def build_on(self, policy: MLPPolicy) -> None:
        self.current.parameters = self.first_policy(policy).parameters
        self.past.copies[:] = self.average.parameters[:] = self.current.parameters
        if self.race:
            self.race.multiplier[...] = policy.training["multiplier"]

    @property
    def usual_gap(self) -> int:
        return -(-self.round_length // self.evaluations)  # so that none comes just before the last

    def fly_horizon(self) -> float:
        """Leaves the gradient in `gradient`, and returns the mean cost of a step."""
        sim = self.sim
        cost = {"rivals": 10.0, "rival_margin": sim.vehicle.radius / 0.3}
        cost["endings"] = ENDINGS_WEIGHT * self.reward_scale
        limit = OWN_GRADIENT_LIMIT if has_methods(sim.task) else GOAL_GRADIENT_LIMIT
        limit *= self.reward_scale / sim.dt
        mean = sim.engine.policy_gradient(
            self.shape,
            self.current.parameters,
            self.gradient,
            steps=self.config.n_steps,
            gradient_limit=self.race.gradient_limit(self.iteration) if self.race else limit,
            is_exact=IS_EXACT,
            cost=cost | self.race.weights(self.iteration) if self.race else cost,
            past=self._rival() if self.past.seats else self.current.parameters,
            past_seats=self.past.seats,
        )
        return float(mean)

    def improve(self) -> dict[str, float]:
        if self.race:
            seed = self.seeds.learner + (self.iteration << 16)
            if self.race.is_trapped(self.iteration):
                self.current.parameters[:] = initial_parameters(
                    self.current.sizes, self.current.hidden_gain, seed
                )
                self.race.multiplier[...] = FIRST_MULTIPLIER
            self.average.parameters[:] += 0.05 * (self.current.parameters - self.average.parameters)
            self.race.update(self.average, self.iteration, seed)
        cost, gradient = self.fly_horizon(), self.gradient
        self.steps += self.rollout_size
        norm = float(np.linalg.norm(gradient))
        self.check_finite("the gradient is", norm)
        usual = float(self.usual_norm) or norm
        if norm > usual:  # one near miss must not undo the rest
            gradient *= usual / norm
        self.usual_norm[...] = usual + 0.05 * (min(norm, 3 * usual) - usual)
        rate = self.learning_rate * (REFINING_RATE if self.refines else 1)
        self.current.parameters[:] -= self.optimiser.step(gradient, rate)
        figures = {"loss": cost, "gradient_length": norm}
        return figures | {"multiplier": float(self.race.multiplier)} if self.race else figures

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = self.optimiser.arrays("descent") | {"usual_length": self.usual_norm}
        if self.race:
            arrays |= {"multiplier": self.race.multiplier, "average": self.average.parameters}
        return arrays | self.past.arrays() | ({"solo": self.solo_racers} if self.past.seats else {})

    def _rival(self) -> np.ndarray:
        """The parameters that fly the past seats. They stay for a few horizons, as a pace does."""
        parameters = self.current.parameters
        if not self.solo_racers.any():
            self.solo_racers[:] = [parameters, *map(self._slowed, PACES)]
        random = np.random.default_rng([self.seeds.learner, self.iteration // 8])
        seats = self.past.take_seats(parameters, self.iteration, random)
        assert seats is not None
        return np.asarray(random.choice([seats[-1], *self.solo_racers]))

    def _slowed(self, pace: float) -> np.ndarray:
        """The present policy, briefly trained to fly alone at this share of its speed."""
        assert self.race
        task, alone = self.sim.task, {"drones": 1, "downwash": False}
        conditions = {**self.conditions, **alone}
        endless: dict[str, Any] = conditions | {"laps": 0}
        lap = evaluate(task, self.current, 16, **endless)["lap_time"]
        if lap is None:
            return self.current.parameters
        size = self.round_length // 6 * 32 * self.config.n_steps
        speed = pace * sum(self.race.course.legs) / lap
        config = dataclasses.replace(
            self.config, top_speed=speed, n_envs=32, timesteps=max(size, 1)
        )
        machine = {"threads": self.sim.threads, "backend": self.sim.backend}
        sim = VecSim(task, 32, self.seeds.training, **{**self.sim.options, **alone, **machine})
        slower = BPTT(sim, config, self.policy(), conditions)
        while slower.iteration < slower.iterations:
            slower.improve()
            slower.iteration += 1
        return slower.current.parameters
