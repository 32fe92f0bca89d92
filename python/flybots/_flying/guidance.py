"""Flies every phase but the policy's, by the cascaded controller, and clear of the course."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from flybots._flying.tracker import Scale, Tracker, least_action, nominal_model
from flybots.sim.options import has_course, resolve_options, tagged
from flybots.sim.vecsim import VecSim

MARGIN = 0.25  # m of clearance, beyond which one way is as good as another
LEAD = 0.6  # m, the farthest that a goal is set ahead, which limits the speed
STOPPING_TIME = 1.5  # s; how far ahead a stop is predicted
_AROUND = np.array([way for way in itertools.product((0, 1, -1), repeat=3) if any(way)])
SWERVES = np.vstack([[0, 0, 0], 0.3 * _AROUND / np.linalg.norm(_AROUND, axis=1, keepdims=True)])
"""The ways to brake. Each sets the goal this many seconds of the present speed from the drone."""
_CIRCLE = np.linspace(0, math.tau, 12, endpoint=False)
LANDING_PLACES = np.array(
    [(0, 0, 0), *((r * math.cos(a), r * math.sin(a), 0) for r in (0.3, 0.6, 1.2) for a in _CIRCLE)]
)
"""From the drone, in m, with the nearest first."""


class Surroundings:
    """The floor, the course and the bounds.

    Args:
        bounds: The lowest corner and the highest. The floor is at z = 0, whatever they say.
    """

    BATCH = 1024

    def __init__(self, task: str, options: Mapping[str, Any], bounds: np.ndarray) -> None:
        self._low, self._high = np.array([*bounds[0, :2], -np.inf]), bounds[1]
        self.radius: float = options["vehicle"].radius
        self._course = None
        if has_course(task):
            names = [*tagged(task, "course"), "gate_offset", "frame_width", "frame_depth"]
            own = {name: options[name] for name in [*names, "vehicle"]} | {"obs_noise": False}
            self._course = VecSim(task, self.BATCH, 0, 1, **resolve_options(task, {}, own))

    def inside(self, points: np.ndarray) -> np.ndarray:
        """How far within the bounds each point is."""
        return np.asarray(np.minimum(points - self._low, self._high - points).min(axis=-1))

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """Between a drone at each point and anything solid. It is negative in a collision."""
        found = points[..., 2].flatten()
        if self._course:
            rows = points.reshape(-1, 3)
            for start in range(0, len(rows), self.BATCH):
                batch = rows[start : start + self.BATCH]
                self._course.set_state(position=np.resize(batch, (self.BATCH, 3)))
                distances = self._course.get_clearance(2 + self.radius)[: len(batch)]
                found[start : start + self.BATCH] = distances
        return np.asarray(found.reshape(points.shape[:-1]) - self.radius)

    def clearance_along(self, corners: np.ndarray) -> np.ndarray:
        """The least clearance on slow routes (route x corner x 3), which may touch the floor."""
        shares = np.linspace(0, 1, 25)[:, None, None, None]
        points = corners[:, :-1] * (1 - shares) + corners[:, 1:] * shares
        points[..., 2] = points[..., 2].clip(self.radius + MARGIN)
        return np.asarray(self.clearance(points).min(axis=(0, 2)))


class Stop(NamedTuple):
    swerve: np.ndarray
    clearance: float
    """The least that is predicted, from anything solid and from the bounds."""


class Guidance:
    def __init__(self, options: Mapping[str, Any], tracker: Tracker, around: Surroundings) -> None:
        self._tracker, self._around = tracker, around
        self._trials = nominal_model(options, len(SWERVES))
        self._scale = Scale(tracker.model.action_channels)
        is_ideal = options["controller"] == "ideal"
        self._lacks_integrator = is_ideal and options["action_mode"] == "rates"
        """Such a rate loop leaves an unbalanced drone a steady error."""
        self.heading = 0.0
        """The heading to turn to, rad."""
        self._trim = np.zeros(3)
        """Moves the goal, for a drone that stalls beside it. An attitude loop with no integrator,
        such as Mellinger's, leaves an unbalanced drone a steady tilt from its command."""

    def towards(self, goal: np.ndarray) -> np.ndarray:
        """The command for this step of a slow flight."""
        tracker = self._tracker
        offset = goal - tracker.position
        offset *= min(LEAD / (math.hypot(*offset) + 1e-9), 1)
        if math.hypot(*tracker.drift[:2]) < 0.08:
            self._trim[:2] = (self._trim + offset * tracker.model.dt)[:2].clip(-LEAD, LEAD)
        return self._command(offset + self._trim)

    def descend(self, place: np.ndarray, height: float) -> np.ndarray:
        """Sinks more slowly near the floor, and while it is still beside the place."""
        position = self._tracker.position
        share = max(1 - math.dist(position[:2], place[:2]) / 0.4, height < 0.1, 0.1)
        sink = min(max(height / 2, 0.2), LEAD) * share
        return self.towards(np.array([*place[:2], position[2] - sink]))

    def least_thrust(self) -> np.ndarray:
        """For a drone that stands on the floor, and keeps its heading."""
        action = self._scale.action(self._command(np.zeros(3)))
        mode = self._tracker.model.options["action_mode"]
        keeps_last = self._tracker.model.action_channels[3].unit == "rad"
        return self._scale.command(np.add(least_action(mode), [0, 0, 0, action[3] * keeps_last]))

    def brake(self, stop: Stop) -> np.ndarray:
        return self._command(stop.swerve * self._tracker.speed)

    def _command(self, offset: np.ndarray) -> np.ndarray:
        self._tracker.model.set_goal(self._tracker.position + offset, self.heading)
        command = self._scale.command(self._tracker.model.cascaded_actions()[0])
        if self._lacks_integrator:
            command[1:] -= self._tracker.rate_error
        return command

    def best_stop(self) -> Stop:
        """Flies every way to brake in the simulator, and takes the clearest."""
        trials = self._trials
        stored = {k: v.repeat(len(SWERVES), 0) for k, v in self._tracker.model.snapshot().items()}
        stored["unexplained_acceleration"][:] = 0  # the trials fly the nominal drone
        trials.restore(stored)
        path = []
        for step in range(round(STOPPING_TIME / trials.dt)):
            state = trials.get_state()
            path.append(state["position"])
            if step % 2 == 0:
                speeds = np.sqrt((state["velocity"] ** 2).sum(axis=1, keepdims=True))
                trials.set_goal(state["position"] + SWERVES * speeds, self.heading)
            trials.step(trials.cascaded_actions())
        points = np.array(path[2:])  # no command changes the first two
        clear, inside = self._around.clearance(points), self._around.inside(points).min(axis=0)
        # The first 0.1 m of clearance counts most, and to leave the bounds is half as bad as a hit.
        worth = np.interp(clear, [-1, 0, 0.1, MARGIN], [-4, 0, 0.8, 1])
        scores = worth.min(axis=0) + 0.1 * worth.mean(axis=0)
        scores += np.interp(inside, [-10, 0, 0.1, MARGIN], [-0.5, 0, 0.45, 0.5])
        best = int(scores.argmax())
        return Stop(SWERVES[best], float(min(clear[:, best].min(), inside[best])))

    def landing_place(self) -> np.ndarray:
        """The nearest point at the drone's height that has a clear way there and down."""
        above = self._tracker.position + LANDING_PLACES
        routes = np.stack([np.broadcast_to(above[0], above.shape), above, above * (1, 1, 0)], 1)
        across, down = (self._around.clearance_along(routes[:, i : i + 2]) for i in (0, 1))
        score = across.clip(max=MARGIN) + down.clip(max=MARGIN)
        score -= 10 * ((across < min(across[0], 0.03) - 1e-3) | (down < 0.03))
        score += self._around.inside(above).clip(-MARGIN, MARGIN) / 2
        return np.asarray(above[score.round(2).argmax()])
