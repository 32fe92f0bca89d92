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
from flybots.learn.race_lesson import STYLES, race_lesson
from flybots.learn.race_recipes import BPTT_RACE_RECIPES
from flybots.learn.recipes import BPTT_GOAL_RECIPES, Resuming, Values
from flybots.learn.settings import setting
from flybots.learn.survey import Survey
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import base_of, declared, task_name
from flybots.sim.task import Task, has_methods

SLOPE_LIMIT = 100.0
"""On the length of each drone's slope in its state, at every step of the way back."""
_WITHOUT_SLOPE = ("alive_bonus", "near_bonus", "near_radius", "finish_bonus", "deadline")
"""Options of rewards that come in jumps."""
OVERTIME_PACE = 0.75
"""Each round of overtime multiplies a racer's top speed by this, and its freedom from the line."""


@dataclasses.dataclass(frozen=True)
class BPTTSettings(GradientSettings):
    turn_every: int = setting(60, "updates between new axes for SOAP", (1, 10**6))
    look_weight: float = setting(0.0, "on a race, the charge for looking off the gate", (0, 100))
    caution_ramp: int = setting(
        735, "on a race, the updates over which the charges at gates rise to the full", (0, 10**9)
    )
    guided: int = setting(0, "and those over which the planned line gives up the lead", (0, 10**9))
    top_speed: float = setting(0.0, "on a race, more is charged for, m/s; 0 is none", (0, 1000))
    style: str = setting("steady", "on a race, how much room to leave", list(STYLES))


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
    recipes = (*BPTT_GOAL_RECIPES, *BPTT_RACE_RECIPES)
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
            return {"lr": tuned.lr, "caution_ramp": tuned.caution_ramp, "guided": tuned.guided}
        return {"lr": tuned.lr / 5, "caution_ramp": 0, "guided": 0}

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
        return -(-self.round_length // self.evaluations)  # so that none comes just before the last

    def policy(self) -> MLPPolicy:
        return self.current.with_parameters(self.current.parameters)

    def race_lesson(self, survey: Survey) -> dict[str, float]:
        """A round of overtime goes through the lessons again: guided, and more slowly."""
        config, length = self.config, self.round_length
        round_, done = divmod(self.iteration, length)
        ramp = min(config.caution_ramp, 0.7 * length)
        guided = min(length if round_ else config.guided, 0.35 * length)
        caution, freedom = (min(done / over, 1.0) if over else 1.0 for over in (ramp, guided))
        pace = OVERTIME_PACE**round_
        top_speed = config.top_speed or (survey.top_speed if round_ else 1e3)
        return race_lesson(
            survey, config.style, config.look_weight, top_speed * pace, caution, freedom * pace
        )

    def practise(self) -> float:
        """Flies a window, leaves its gradient in `gradient`, and returns its mean loss."""
        config, gradient, parameters = self.config, self.gradient, self.current.parameters
        race = self.race_lesson(self.survey) if self.survey else {}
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
