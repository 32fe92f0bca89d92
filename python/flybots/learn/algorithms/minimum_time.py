"""A racer's objective: the least time, subject to succeeding often enough.

The constraint is met by dual ascent. One multiplier weighs all the terms that stand for the risk of
a crash, and probe flights in the true conditions move it. docs/gradients.md has the cost.
"""

import math

import numpy as np

from flybots.episodes.loop import fly
from flybots.learn.recipes.course_statistics import USUAL_RATE, CourseStatistics
from flybots.learn.recipes.presets import Values
from flybots.learn.settings import FIRST_MULTIPLIER, TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

USUAL_MULTIPLIER = 4.0
"""For a policy that can race already, and whose file holds none."""
MOST_MULTIPLIER = 30.0
"""In the first budget. Beyond it, progress drowns in the noise of the barriers' gradients."""
PROBES = 14
"""In a budget. Together they fly fewer steps than training does, at a quarter of the cost each."""
PROBED_CRASHES = 0.7
"""Of an endless race's crashes, the share that a probe may be counted on to see."""
LOOK_CONE = 0.96
"""The share of the camera's half view within which a gate costs nothing."""


class MinimumTime:
    def __init__(
        self,
        task: str | Task,
        conditions: Values,
        config: TrainConfig,
        iterations: int,
        start: MLPPolicy | None,
    ) -> None:
        """`conditions` are the options in which success is judged."""
        self.course = CourseStatistics.of(conditions)
        self._task, self._conditions = task, conditions
        self._config, self._iterations = config, iterations
        self._guided = min(config.guided, 0.35 * iterations)
        first = FIRST_MULTIPLIER
        if start and not self._guided:
            first = float(start.training.get("multiplier", USUAL_MULTIPLIER))
        self.multiplier = np.array(first)

    @property
    def _slope(self) -> float:
        """Of a barrier where it is touched, in cost for each metre."""
        return (50 if self.course.is_random else 10) * float(self.multiplier)

    def _age(self, iteration: int) -> float:
        """1 when the reference path has faded."""
        return iteration % self._iterations / self._guided if self._guided else math.inf

    def gradient_limit(self, iteration: int) -> float:
        """On the norm of each drone's gradient with respect to its state. A tumbling drone's grows
        without bound, and would drown the rest. The root keeps that noise from growing as fast as
        the multiplier, which would cause more crashes and so raise the multiplier again. Early
        on, noise would also decide which way a racer goes round things."""
        return 7 * math.sqrt(self._slope) * min(0.2 + 0.32 * self._age(iteration), 1)

    def weights(self, iteration: int) -> dict[str, float]:
        """Of the terms in the core's table, in metres of progress."""
        course, config = self.course, self._config
        age = self._age(iteration)
        freedom = min(age, 1.0) ** 2
        softness = min(course.clearance / 4, 0.07 if course.has_residuals else 0.02)
        # On a very long leg, a drone strays so far that it would never feel a narrow barrier.
        softness *= min(max(max(course.legs) / 25, 1), 4)
        frames = bounds = 0.3  # with more, a flight that misses a gate is held outside its frame
        if course.is_random:  # frames that it has not learnt, and senses only roughly
            softness, frames, bounds = course.clearance / 3, 0.9, 5
        risk, barrier = float(self.multiplier), self._slope * softness
        each_step = {
            "reference_path": 2 * (1 - freedom) / USUAL_RATE,
            "detour": freedom,
            "frames": frames * barrier * freedom,
            "obstacles": 0.5 * barrier * freedom,
            "bounds": bounds * barrier,
            # A needless turn about its own axis, once learnt, is never unlearnt.
            "yaw_rate": 0.0 if course.commands_heading else 1e-3 * risk + 0.01 * (1 - freedom),
            "speed": 1e-5 * risk,
            "rivals": 8 * risk,
            "overspeed": 0.02 if config.top_speed else 0.0,
            "look": 7 / 3 * config.look_weight,
            "rates": 5e-4,
            "action_change": 2e-3,
        }
        share = USUAL_RATE / course.control_rate
        return {name: weight * share for name, weight in each_step.items()} | {
            "progress": freedom,
            "time": 3 * freedom,
            "miss": barrier,
            "softness": softness,
            "length": course.length,
            "top_speed": config.top_speed,
            "path_acceleration": 0.25 * course.acceleration * math.sqrt(course.roominess),
            "look_cone": math.cos(LOOK_CONE * course.half_view),
            # At first a light weight must turn a drone round from a gate that is far out of view.
            "look_softness": max(1 - 0.6 * age, 0.1) if config.look_weight < 0.3 else 0.1,
        }

    def is_trapped(self, iteration: int) -> bool:
        """Whether the first budget has just ended on a line that no caution could make safe."""
        is_over = iteration == self._iterations and self._guided > 0
        return is_over and bool(self.multiplier >= MOST_MULTIPLIER / 2)

    def update(self, policy: MLPPolicy, iteration: int, seed: int) -> None:
        """Call it before each iteration. Now and then it probes, and moves the multiplier."""
        rounds, done = divmod(iteration, self._iterations)
        left, gap = 1 - done / self._iterations, max(self._iterations // PROBES, 25)
        if done == 0 or done % gap or done < self._guided or left < 0.07:
            return
        trained = gap * self._config.n_envs * self._config.n_steps
        failing = self._probe(policy, trained, seed)
        allowed = 1 - self._config.target_success / 100
        aim = max(allowed - 0.06 * math.sqrt(allowed), 0.3 * allowed)  # a sampling error under it
        if not self.course.laps:
            aim *= PROBED_CRASHES
        # Practice will cure many early crashes, and caution would slow the learning.
        aim = min(max(aim, failing), aim + 0.5 * left**7)
        # A probe sees few crashes, and the logarithm keeps a chance cluster from counting in full.
        rise = 0.7 * left**0.7 * math.log((failing + 0.01) / (aim + 0.01))
        rise = min(max(rise, -0.55), 0.55)
        least = self._config.min_multiplier  # a high one is reached by half of the budget
        least = min(least, max(2 * (1 - left) * least, FIRST_MULTIPLIER))
        most = max(MOST_MULTIPLIER * 2**rounds, least)
        self.multiplier[...] = np.clip(self.multiplier * math.exp(rise), least, most)

    def _probe(self, policy: MLPPolicy, steps: int, seed: int) -> float:
        """The share of fresh episodes that crash within a few laps. One that is too slow to finish
        does not count, as more caution would slow it further."""
        course = self.course
        limit = math.ceil(course.slow_race_time * course.control_rate)
        limit = min(limit, course.time_limit)
        worlds = min(max(steps // limit, 128), 4096) // course.drones
        options = {**self._conditions, "max_episode_steps": limit}
        if not (course.laps or options["num_gates"]):
            options["laps"] = 2  # a drone that lasts so long seldom crashes later
        sim = VecSim(self._task, worlds, seed, **options)
        return 1 - float(np.mean(sim.reason_truncates[fly(sim, policy).reasons]))
