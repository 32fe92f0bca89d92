"""Backpropagation through time: descends the gradient of a task's loss through the physics.

The core flies each window forwards and backwards with the policy inside. Drones fly on from one
window to the next, and gradients stop at its start. docs/gradients.md has each task's loss.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from flybots import backends
from flybots.learn.descent import Soap
from flybots.learn.gradient import GradientLearner, GradientSettings
from flybots.learn.learner import Assignment
from flybots.learn.recipes import DEFAULT, Recipe
from flybots.learn.settings import setting
from flybots.policy.mlp import MLPPolicy

SLOPE_LIMIT = 100.0
"""On the length of each drone's slope in its state, at every step of the way back."""
RAMP = 0.7
"""The share of a run over which the charge for nearing a frame rises. At full strength from the
start, it would keep a drone from ever trying a gate."""

TUNING = {
    "beyond": 0.4,
    "approach": 1,
    "miss": 25,
    "miss_knee": 0.5,
    "slant": 0.4,
    "free": 0.22,
    "frame": 25,
    "frame_reach": 0.35,
    "span": 0.5,
    "ground": 2,
    "ground_reach": 0.5,
    "rates": 2e-3,
    "change": 5e-3,
    "look": 0,
    "look_free": 1,
    "flown_rates": 0,
    "coast": 0,
    "corner": 0,
    "catch": 2.5,
    "previous": 1,
    "own_frame": 0,
}


@dataclasses.dataclass(frozen=True)
class BPTTSettings(GradientSettings):
    look_weight: float = setting(0.0, "on a race, the charge for looking off the gate", (0, 100))


_RACE_SHAPING = {"residual_scale": 1.5, "spawn_mid_course_prob": 0.5, "max_episode_steps": 300}


class BPTT(GradientLearner):
    name = "bptt"
    method = "Backpropagation through the physics"
    settings = BPTTSettings
    defaults = {
        "hidden_sizes": (64, 64),
        "timesteps": 2_150_400,
        "n_envs": 32,
        "n_steps": 48,
        "lr": 8e-3,
        "warm_up": 20,
    }
    recipes = (
        Recipe(DEFAULT, "race", {"look_weight": 0.1, "shaping": _RACE_SHAPING}),
        Recipe("fast", "race", {"shaping": _RACE_SHAPING}),
    )
    evaluations = 5
    longest_gap = 2000
    config: BPTTSettings

    @classmethod
    def makes(cls, policy: MLPPolicy) -> bool:
        return policy.output == "tanh" and policy.activation == "leaky_relu"

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.current = self.first_policy(
            assignment.start, hidden_sizes=self.config.hidden_sizes, activation="leaky_relu"
        )
        self.current.training = {}
        self.shape = self.current.core_shape(backends.load(self.sim.backend))
        self.gradient = np.zeros_like(self.current.parameters)
        self.descent = Soap(
            len(self.gradient), self.current.sizes, decay=0.98, measure_every=1, turn_every=10
        )
        self.usual_length = np.zeros(())
        """A running mean of the gradient's length."""

    def policy(self) -> MLPPolicy:
        return self.current.with_parameters(self.current.parameters)

    def improve(self) -> dict[str, float]:
        config, gradient, parameters = self.config, self.gradient, self.current.parameters
        caution = min(self.iteration / (RAMP * self.iterations), 1) ** 3
        tuning = TUNING | {"frame": TUNING["frame"] * caution, "look": config.look_weight}
        loss = self.sim.engine.practise(
            self.shape, parameters, gradient, config.n_steps, SLOPE_LIMIT, tuning
        )
        self.steps += self.rollout_size

        length = float(np.linalg.norm(gradient))
        self.check_finite("the gradient is", length)
        usual = float(self.usual_length) or length
        if length > usual:  # one near miss must not undo the rest
            gradient *= usual / length
        self.usual_length[...] = usual + 0.05 * (min(length, 3 * usual) - usual)
        parameters -= self.descent.step(gradient, self.learning_rate)
        return {"loss": loss, "gradient_length": length}

    def _arrays(self) -> dict[str, np.ndarray]:
        descent = {f"descent_{name}": array for name, array in self.descent.state.items()}
        return descent | {"usual_length": self.usual_length}

    def state(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self._arrays().items()} | self.sim.snapshot()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.sim.restore({name: state[name] for name in state.keys() - self._arrays().keys()})
        for name, array in self._arrays().items():
            array[...] = state[name]
