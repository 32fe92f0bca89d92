"""Injects a fault into a flight, on any link."""

import math
import os
import signal
from typing import NamedTuple

import numpy as np

from flybots._flying.pose_sources import Lockstep
from flybots._flying.rehearsal import Rehearsal, standing_drone
from flybots._flying.session import FlightResult, run_flight

CAUSES = {
    "stale pose": "stale_pose",
    "frozen pose": "stale_pose",
    "jumping pose": "pose_jump",
    "NaN in the pose": "nan",
    "NaN from the policy": "nan",
    "leaving the bounds": "out_of_bounds",
    "straying": "strayed",
    "missed deadline": "missed_deadline",
    "lost link": "lost_link",
    "Ctrl-C": "interrupted",
    "exception": "exception",
}
"""Each fault, and the outcome that the manual states for it."""
OUTAGES = ["stale pose", "frozen pose", "jumping pose", "NaN in the pose", "lost link"]
OUTAGES += ["missed deadline"]
"""Those that last for a time."""


class Model(Rehearsal):
    """Our model of the firmware. Like a real drone, it stays armed after a crash."""

    def __init__(self, mission, seed):
        super().__init__(standing_drone(mission, seed), seed)

    @property
    def motors_run(self):
        return self.is_armed

    def receive(self):
        report = super().receive()
        return report and report._replace(is_armed=self.is_armed)


class Trial(NamedTuple):
    result: FlightResult
    began: float
    """When the fault began, on the drone's clock."""
    crashed: float
    stopped: float
    """When the motors last ran."""
    motors_run: bool
    has_landed: bool
    """By the simulator: no crash, and at rest on the floor."""


class Injector:
    """Stands between a flight and its drone.

    The fault begins `delay` s into the `phase`, and an outage lasts for `duration` s.
    """

    def __init__(self, fault, delay, duration=0.2, phase="fly"):
        self.fault, self._delay, self._duration, self._phase = fault, delay, duration, phase
        self._start = self._crashed = math.inf
        self._has_struck, self._now, self._stopped = False, 0.0, 0.0

    def fly(self, mission, drone, link=None, **settings):
        """`drone` has `sample`, `sim`, `crash` and `motors_run`."""
        self._mission, self._drone, self._link = mission, drone, link or drone
        pilot, step, fence = mission.pilot, mission.pilot.step, vars(mission.around).copy()
        pilot.reset()
        pilot.step = lambda *state: self._spoil(step(*state))
        try:
            clock = Lockstep(self._sample, pilot.dt)
            result = run_flight(mission, self, clock, True, watch=self._watch, **settings)
        finally:
            del pilot.step
            vars(mission.around).update(fence)
        for _ in range(round(2.5 / pilot.dt)):  # the firmware's own failsafe may have to act
            self._step_drone()
        state = drone.sim.get_state()
        is_down = not drone.crash and state["position"][0, 2] < 0.2 and not state["velocity"].any()
        return Trial(result, self._start, self._crashed, self._stopped, drone.motors_run, is_down)

    def receive(self):
        report = self._link.receive()
        return None if self._is_on("lost link") else report

    def send(self, command, pose):
        if not self._is_on("lost link"):
            self._link.send(command, pose)

    def idle(self, arm, pose):
        if not self._is_on("lost link"):
            self._link.idle(arm, pose)

    def _is_on(self, fault):
        return fault == self.fault and 0 <= self._now - self._start < self._duration - 1e-6

    def _watch(self, status):
        if status.phase == self._phase and self._start == math.inf:
            dt = self._mission.pilot.dt
            self._start = self._now + (1 + round(self._delay / dt)) * dt - 1e-9

    def _step_drone(self):
        sample = np.array(self._drone.sample())
        self._now = sample[0]
        self._crashed = min(self._crashed, self._now if self._drone.crash else math.inf)
        self._stopped = self._now if self._drone.motors_run else self._stopped
        return sample

    def _sample(self):
        sample = self._step_drone()
        while self._is_on("missed deadline"):
            sample = self._step_drone()
        if self._now >= self._start and not self._has_struck:
            self._has_struck, self._frozen = True, sample[1:].copy()
            self._strike(sample[1:4])
        if self._is_on("stale pose"):
            return sample[:1]
        if self._is_on("frozen pose"):
            sample[1:] = self._frozen
        if self._is_on("jumping pose"):
            sample[1:4] += (1.0, -0.6, 0.4)
        if self._is_on("NaN in the pose"):
            sample[2] = math.nan
        return sample

    def _strike(self, position):
        if self.fault == "Ctrl-C":
            os.kill(os.getpid(), signal.SIGINT)
        if self.fault == "exception":
            raise RuntimeError("the pose source failed")
        if self.fault == "leaving the bounds":  # the nearest wall is moved to just behind the drone
            around = self._mission.around
            low, high = around._low.copy(), around._high.copy()
            side, axis = divmod(np.r_[(position - low)[:2], (high - position)[:2]].argmin(), 2)
            (high if side else low)[axis] = position[axis] + (-0.3 if side else 0.3)
            around._low, around._high = low, high

    def _spoil(self, command):
        if self._has_struck and self.fault == "NaN from the policy":
            return command._replace(values=command.values * math.nan)
        if self._has_struck and self.fault == "straying":  # it flies straight on, and climbs
            return command._replace(values=self._astray())
        return command

    def _astray(self):
        pilot = self._mission.pilot
        thrust, *turns = pilot.channels
        if turns[0].unit == "rad":
            return np.array([1.3 * thrust.at_zero, 0, 0, 0])
        x, y, z, w = self._drone.sim.get_state()["quaternion"][0]
        up = 2 * (x * z - y * w), 2 * (y * z + x * w)  # the world's z, along body x and y
        return np.array([1.5 * thrust.at_zero, -10 * up[1], 10 * up[0], 0])
