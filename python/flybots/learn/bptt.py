"""Backpropagation through time: descends the gradient of a task's loss through the physics.

The core flies each window forwards and backwards with the policy inside. Drones fly on from one
window to the next, and gradients stop at its start. docs/gradients.md has each task's loss.
"""

import dataclasses

import numpy as np

from flybots import backends
from flybots.learn.descent import Soap
from flybots.learn.gradient import FlyingOn, GradientSettings
from flybots.learn.learner import Assignment
from flybots.learn.recipes import BPTT_GOAL_RECIPES, DEFAULT, Recipe, Resuming, Values
from flybots.learn.settings import setting
from flybots.learn.survey import Survey
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import base_of, declared, task_name
from flybots.sim.task import Task, has_methods

SLOPE_LIMIT = 100.0
"""On the length of each drone's slope in its state, at every step of the way back."""
_WITHOUT_SLOPE = ("alive_bonus", "near_bonus", "near_radius", "finish_bonus", "deadline")
"""Options of rewards that come in jumps."""
FIRST_LOOK_WEIGHT = 0.08
"""Any racer begins by looking at its gates. One that first learns to fly sideways or backwards
settles on a slower line."""


@dataclasses.dataclass(frozen=True)
class BPTTSettings(GradientSettings):
    turn_every: int = setting(60, "updates between new axes for SOAP", (1, 10**6))
    look_weight: float = setting(0.0, "on a race, the charge for looking off the gate", (0, 100))
    # At full strength from the start, the charge would keep a drone from ever trying a gate.
    caution_ramp: int = setting(
        735, "on a race, the updates over which the charges at gates rise to the full", (0, 10**9)
    )


_RACE = {
    # With fewer drones or staler axes, chance sends some seeds round a gate the long way.
    "n_envs": 64,
    "turn_every": 15,
    "timesteps": 3_276_800,
    "n_steps": 64,
    "lr": 5.5e-3,
    "shaping": {
        "residual_scale": 1.75,  # most crashes come from their rare large draws
        "spawn_mid_course_prob": 0.5,
        "spawn_jitter": 2.0,
        "max_episode_steps": 500,  # so that drones from the line begin a second lap
    },
}


class BPTT(FlyingOn):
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
        *BPTT_GOAL_RECIPES,
        Recipe(DEFAULT, "race", _RACE | {"look_weight": 0.15}),
        Recipe("fast", "race", _RACE),
    )
    evaluations = 3  # on a race, each costs as much as a hundred updates
    longest_gap = 1000
    config: BPTTSettings

    @classmethod
    def makes(cls, policy: MLPPolicy) -> bool:
        return "look_weight" in policy.training

    @classmethod
    def settings_from(cls, policy: MLPPolicy, resuming: Resuming) -> Values:
        if not cls.makes(policy):
            return {}
        return {"look_weight": policy.training["look_weight"].tolist()}

    @classmethod
    def obstacle(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        name, options = task_name(task), declared(base_of(task))
        has_gates = "track" in options
        idle = [
            key
            for key, option in options.items()
            if key in asked and option.is_reward and (has_gates or key in _WITHOUT_SLOPE)
        ]
        if has_methods(task):
            why = f"cannot send gradients through the methods that {name} has in Python"
        elif not any(option.is_reward for option in options.values()):
            why = f"needs a loss, and {name} has none"
        elif idle:
            why = f"descends a loss in which {' and '.join(idle)} would have no part"
        elif asked.get("look_weight") and not has_gates:
            return f"look_weight is for looking at gates, and {name} has none; leave it out"
        else:
            return super().obstacle(task, asked, start)
        return f"bptt {why}; use the optimizer ppo, without any setting or recipe of bptt's own"

    @classmethod
    def fine_tuning(cls, tuned: BPTTSettings, resuming: Resuming) -> Values:  # type: ignore[override]
        if resuming == "other task":  # a cautious drone would never try the new gates
            return {"lr": tuned.lr, "caution_ramp": tuned.caution_ramp}
        return {"lr": tuned.lr / 5, "caution_ramp": 0}

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.current = self.first_policy(
            assignment.start, hidden_sizes=self.config.hidden_sizes, activation="leaky_relu"
        )
        self.current.training = {"look_weight": np.array(self.config.look_weight)}
        self.shape = self.current.core_shape(backends.load(self.sim.backend))
        self.gradient = np.zeros_like(self.current.parameters)
        self.descent = Soap(
            len(self.gradient),
            self.current.sizes,
            decay=0.98,
            measure_every=3,
            turn_every=self.config.turn_every,
        )
        self.survey = Survey.of(self.sim.options) if "track" in self.sim.options else None
        self.usual_length = np.zeros(())
        """A running mean of the gradient's length."""

    @property
    def usual_gap(self) -> int:
        return -(-self.iterations // self.evaluations)  # so that none comes just before the last

    def policy(self) -> MLPPolicy:
        return self.current.with_parameters(self.current.parameters)

    def race_lesson(self) -> dict[str, float]:
        config, survey = self.config, self.survey
        assert survey is not None
        ramp = min(config.caution_ramp, 0.7 * self.iterations)
        caution = min(self.iteration / ramp, 1.0) if ramp else 1.0
        return {
            "length": survey.length,
            "progress": 1.0,
            "guide": 0.0,
            "guide_acceleration": 1.0,
            "miss": 200 * 0.045 ** (1 - caution),
            "free_share": 0.55,
            "drift": 0.0,
            "bar": 53 * caution**3,
            "margin": 0.2,
            "ground": 2.0,
            "safe_height": 0.5,
            "rates": 2e-3,
            "change": 5e-3,
            "least_speed": (0.5 * survey.acceleration) ** 0.5,
            "top_speed": 100.0,
            "look": max(config.look_weight, FIRST_LOOK_WEIGHT * (1 - caution / 0.7)),
        }

    def practise(self) -> float:
        """Flies a window, leaves its gradient in `gradient`, and returns its mean loss."""
        config, gradient, parameters = self.config, self.gradient, self.current.parameters
        race = self.race_lesson() if self.survey else {}
        loss = self.sim.engine.practise(
            self.shape, parameters, gradient, config.n_steps, SLOPE_LIMIT, race
        )
        return float(loss)

    def improve(self) -> dict[str, float]:
        loss, gradient = self.practise(), self.gradient
        self.steps += self.rollout_size
        length = float(np.linalg.norm(gradient))
        self.check_finite("the gradient is", length)
        usual = float(self.usual_length) or length
        if length > usual:  # one near miss must not undo the rest
            gradient *= usual / length
        self.usual_length[...] = usual + 0.05 * (min(length, 3 * usual) - usual)
        self.current.parameters[:] -= self.descent.step(gradient, self.learning_rate)
        return {"loss": loss, "gradient_length": length}

    def arrays(self) -> dict[str, np.ndarray]:
        descent = {f"descent_{name}": array for name, array in self.descent.state.items()}
        return descent | {"usual_length": self.usual_length}
