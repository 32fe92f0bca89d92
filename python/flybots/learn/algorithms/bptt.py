"""Backpropagation through time: descends the gradient of a task's loss through the physics.

The core flies each window forwards and backwards with the policy inside. Drones fly on from one
window to the next, and gradients stop at its start. docs/gradients.md has each task's loss.
"""

import numpy as np

from flybots import backends
from flybots.learn.algorithms.learner import GradientLearner
from flybots.learn.algorithms.optimisers import Soap
from flybots.learn.algorithms.self_play import PastPolicies
from flybots.learn.recipes.course_statistics import CourseStatistics
from flybots.learn.recipes.presets import Values
from flybots.learn.recipes.race_costs import race_costs, rival_costs
from flybots.learn.recipes.vision import sensing_of
from flybots.learn.settings import TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import tagged, task_name
from flybots.sim.task import Task, has_methods
from flybots.sim.vecsim import VecSim

STATE_GRADIENT_LIMIT = 100.0
"""On the norm of each drone's gradient with respect to its state, at every step."""
STOPS_DISTURBANCES = True
"""A stop-gradient on the residuals and the downwash."""
OVERTIME_PACE = 0.75
"""Each round of overtime multiplies a racer's top speed by this, and its freedom from the line."""


def why_no_loss(task: str | Task, asked: Values) -> str:
    """What keeps the core from descending a loss that stands for the task; empty if nothing."""
    name = task_name(task)
    if has_methods(task):
        return f"cannot send gradients through the methods that {name} has in Python"
    if not tagged(task, "reward"):
        return f"needs a loss, and {name} has none"
    idle = [key for key in tagged(task, "no_cost") if key in asked]
    return f"descends a loss in which {' and '.join(idle)} would have no part" if idle else ""


class BPTT(GradientLearner):
    method = "Backpropagation through the physics"
    pretraining_name = "solo racer"
    evaluations = 3  # on a race, each costs as much as a hundred updates
    longest_gap = 1000

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if sensing_of(asked, start) != "state":
            return "bptt has no gradient through a camera; use the optimizer dagger or ppo"
        if why := why_no_loss(task, asked):
            return f"bptt {why}; use the optimizer ppo, without any setting or recipe of bptt's own"
        return super().unsupported(task, asked, start)

    def __init__(self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None) -> None:
        super().__init__(sim, config, start)
        self.current = self.first_policy(
            start, hidden_sizes=self.config.hidden_sizes, activation="leaky_relu"
        )
        self.current.training = {"look_weight": np.array(self.config.look_weight)}
        self.shape = self.current.core_shape(backends.load(self.sim.backend))
        self.gradient = np.zeros_like(self.current.parameters)
        self.optimiser = Soap(
            len(self.gradient),
            self.current.sizes,
            decay=0.98,
            measure_every=3,
            turn_every=self.config.turn_every,
        )
        self.course = CourseStatistics.of(self.sim.options) if self.sim.has_gates else None
        self.usual_length = np.zeros(())
        """A running mean of the gradient's length."""
        past_seats = self.config.past_seats if self.course else 0
        self.past = PastPolicies(self.sim, past_seats, self.current.parameters, self.round_length)

    def pretraining(self) -> Values | None:
        """Among rivals, a drone that cannot race yet would only learn to keep away from them."""
        options, start = self.sim.options, self.start
        if not self.course or self.sim.drones == 1:
            return None
        is_same_vehicle = start and start.options.get("vehicle") == options["vehicle"]
        if start and is_same_vehicle and not self.sim.differs_in_course(start.options):
            return None
        alone = {"optimizer": "bptt", "drones": 1, "downwash": False, "resume": start}
        manner = {key: getattr(self.config, key) for key in ("look_weight", "style", "top_speed")}
        unseen = {"observe_traffic": None, "rivals_observed": None}
        return alone | manner | unseen | {"hidden_sizes": self.current.hidden_sizes}

    def build_on(self, policy: MLPPolicy) -> None:
        self.current.parameters = self.first_policy(policy).parameters
        self.past.copies[:] = self.current.parameters

    @property
    def usual_gap(self) -> int:
        return -(-self.round_length // self.evaluations)  # so that none comes just before the last

    def race_costs(self, course: CourseStatistics) -> dict[str, float]:
        """A round of overtime goes through the lessons again: guided, and more slowly."""
        config, length = self.config, self.round_length
        round_, done = divmod(self.iteration, length)
        ramp = min(config.caution_ramp, 0.7 * length)
        guided = min(length if round_ else config.guided, 0.35 * length)
        caution, freedom = (min(done / over, 1.0) if over else 1.0 for over in (ramp, guided))
        pace = OVERTIME_PACE**round_
        top_speed = config.top_speed or (course.top_speed if round_ else 1e3)
        return race_costs(
            course, config.style, config.look_weight, top_speed * pace, caution, freedom * pace
        )

    def fly_horizon(self) -> float:
        """Leaves the gradient in `gradient`, and returns the mean cost of a step."""
        parameters = self.current.parameters
        cost = self.race_costs(self.course) if self.course else {}
        cost |= rival_costs(self.sim.vehicle.radius) if self.sim.drones > 1 else {}
        seats = None
        if self.past.seats:
            seats = self.past.take_seats(parameters, self.iteration, self.random())
        mean = self.sim.engine.policy_gradient(
            self.shape,
            parameters,
            self.gradient,
            steps=self.config.n_steps,
            gradient_limit=STATE_GRADIENT_LIMIT,
            stops_disturbances=STOPS_DISTURBANCES,
            cost=cost,
            past=parameters if seats is None else seats[-1],
            past_seats=self.past.seats,
        )
        return float(mean)

    def improve(self) -> dict[str, float]:
        loss, gradient = self.fly_horizon(), self.gradient
        self.steps += self.rollout_size
        length = float(np.linalg.norm(gradient))
        self.check_finite("the gradient is", length)
        usual = float(self.usual_length) or length
        if length > usual:  # one near miss must not undo the rest
            gradient *= usual / length
        self.usual_length[...] = usual + 0.05 * (min(length, 3 * usual) - usual)
        self.current.parameters[:] -= self.optimiser.step(gradient, self.learning_rate)
        return {"loss": loss, "gradient_length": length}

    def arrays(self) -> dict[str, np.ndarray]:
        optimiser = self.optimiser.arrays("descent")
        return optimiser | self.past.arrays() | {"usual_length": self.usual_length}
