"""Estimates the drone's state: the simulator predicts each step, and the pose corrects it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flybots._flying.pose_sources import Pose
from flybots._support import quaternions
from flybots.model.vehicle import GRAVITY
from flybots.sim.descriptions import Channel
from flybots.sim.options import inherited, resolve_options, tagged
from flybots.sim.vecsim import VecSim

# The time constants in s with which the estimate forgets an error. The first is short, since a
# policy bears the pose's noise far better than the bias from a wrong delay in the model. The last
# is long, since a policy that observes body rates has met no noise in them.
MOTION_TIME, BIAS_TIME, ATTITUDE_TIME, RATE_TIME = 0.008, 0.3, 0.01, 0.05
GAP = 0.1  # s without a pose, after which one error no longer tells velocity from position
EMPTY_SPACE = {"ground_height": -1e5, "arena_half_width": 1e5, "arena_height": 1e5}
EMPTY_SPACE |= {"max_tilt_deg": 180}
"""The options with which `hover` has no endings."""


def nominal_model(options: Mapping[str, Any], copies: int = 1) -> VecSim:
    """The policy's drone and controller in empty space, with a goal for the cascaded controller."""
    own = inherited("hover", options, {})
    own = {name: value for name, value in own.items() if name not in tagged("hover", "view")}
    own |= {"gravity": options["gravity"], "action_smoothing": 1, "observe_heading": True}
    own["action_delay"] = sum(options["action_delay_range"]) / 2 or options["action_delay"]
    own |= EMPTY_SPACE | {"max_episode_steps": 0}
    return VecSim("hover", copies, 0, 1, False, **resolve_options("hover", {}, own))


def least_action(mode: str) -> list[int]:
    """The action for the least thrust."""
    return {"rotors": [-1, -1, -1, -1], "velocity": [0, 0, -1, 0]}.get(mode, [-1, 0, 0, 0])


class Scale:
    """Between actions from -1 to 1, and commands in physical units."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        low, self._zero, high = np.array([channel[2:] for channel in channels]).T
        self._down, self._up = self._zero - low, high - self._zero

    def command(self, action: np.ndarray) -> np.ndarray:
        return np.asarray(self._zero + action * np.where(action > 0, self._up, self._down))

    def action(self, command: np.ndarray) -> np.ndarray:
        change = command - self._zero
        return np.asarray(change / np.where(change > 0, self._up, self._down))


class Tracker:
    """An alpha-beta-gamma filter about the nominal model, which also bridges a gap in the poses."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.model = nominal_model(options)
        self._scale = Scale(self.model.action_channels)
        self._hover_speeds = self.model.get_state()["rotor_speeds"][0]
        self.place(Pose(-math.inf, np.zeros(3), np.array([0, 0, 0, 1.0])))

    @property
    def state(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """As `Pilot.step` takes it."""
        return self.position, self.velocity, self.quaternion, self.body_rates

    @property
    def speed(self) -> float:
        return math.hypot(*self.velocity)

    @property
    def misfit(self) -> float:
        """Under 1 for a drone that flies at all like its model, and over 1 in a net."""
        return max(math.hypot(*self._bias) / 8, math.hypot(*self.rate_error) / 3)

    def place(self, pose: Pose) -> None:
        """For a drone at rest."""
        self.position, self.quaternion = pose.position, pose.quaternion
        self.velocity, self.body_rates = np.zeros(3), np.zeros(3)
        self.drift = np.zeros(3)
        """The velocity without its noise, averaged over about 0.1 s."""
        self.seen = pose.time
        """When the last pose that was believed was measured."""
        self._bias = np.zeros(3)
        """The acceleration that the model misses in a hover, in the body frame. It grows with the
        thrust, as the errors of mass, thrust and alignment do."""
        self.rate_error = np.zeros(3)
        """By how much the drone has lately turned faster than the model, in rad/s."""
        self._rate_offset = np.zeros(3)
        """The same over a shorter time, which corrects the model's body rates."""
        self._load = 1.0
        self._has_jumped = False
        self.model.set_state(body_rates=self.body_rates)
        self._write()

    def rest(self) -> None:
        """For a drone that has been set down. What has been learnt of it stays."""
        self.velocity, self.body_rates = np.zeros(3), np.zeros(3)
        self._write()

    def predict(self, command: np.ndarray) -> None:
        """Flies one control step."""
        self.drift += (self.velocity - self.drift) * min(self.model.dt / 0.1, 1)
        self.model.step(self._scale.action(command)[None])
        state = {name: rows[0].astype(float) for name, rows in self.model.get_state().items()}
        self._load = float((state["rotor_speeds"] ** 2).sum() / (self._hover_speeds**2).sum())
        change = quaternions.rotate(state["quaternion"], self._bias) * (self._load * self.model.dt)
        self.position = state["position"] + change * (self.model.dt / 2)
        self.velocity = state["velocity"] + change
        self.quaternion = state["quaternion"]
        self.body_rates = state["body_rates"] + self._rate_offset
        self._write()

    def correct(self, pose: Pose, now: float, knows_commands: bool) -> bool:
        """Returns False, and keeps the prediction, for a pose that the drone cannot have reached.

        Args:
            knows_commands: Whether the drone has flown the commands that `predict` was given.
        """
        age, span = now - pose.time, max(pose.time - self.seen, self.model.dt / 2)
        error = pose.position - (self.position - self.velocity * age)
        then = quaternions.turned(self.quaternion, self.body_rates * -age)
        turn = quaternions.turn_between(then, pose.quaternion)
        doubt = 1 if knows_commands else 8
        reach = 0.1 + 0.01 * self.speed + doubt * 5 * span**2  # m
        swing = 0.5 + (doubt - 1) * (0.1 + span) + span  # rad
        if math.hypot(*error) > reach or math.hypot(*turn) > swing:
            self._has_jumped = True
            return False

        if span > GAP or self._has_jumped:
            self.position = self.position + error
            self.quaternion = quaternions.turned(self.quaternion, turn)
            if not self._has_jumped:
                self.velocity = self.velocity + error / span
        else:
            fast, slow = math.exp(-span / MOTION_TIME), math.exp(-span / BIAS_TIME)  # the poles
            alpha, gamma = 1 - fast**2 * slow, (1 - fast) ** 2 * (1 - slow)
            beta = 3 - alpha - gamma / 2 - 2 * fast - slow
            self.position = self.position + error * alpha
            self.velocity = self.velocity + error * (beta / span)
            if knows_commands:
                missed = quaternions.rotate(quaternions.inverse(self.quaternion), error)
                self._bias += missed * (gamma / span**2 / max(self._load, 1))
                self.rate_error += (turn / span - self.rate_error) * (1 - slow)
            share = 1 - math.exp(-span / ATTITUDE_TIME)
            self.quaternion = quaternions.turned(self.quaternion, turn * share)
            change = (turn / span - self._rate_offset) * (1 - math.exp(-span / RATE_TIME))
            self.body_rates = self.body_rates + change
            self._rate_offset = self._rate_offset + change
        self.seen, self._has_jumped = pose.time, False
        self._write()
        return True

    def _write(self) -> None:
        # The model keeps its own body rates, since its rate loop would amplify their noise. The
        # bias replaces the cascaded controller's integrator, which knows nothing of gaps and jumps.
        stored = self.model.snapshot()
        stored["position"][:], stored["position_remainder"][:] = self.position, 0
        stored["velocity"][:] = stored["expected_velocity"][:] = self.velocity
        hover_load = GRAVITY / max(GRAVITY + self._bias[2], 1)
        stored["unexplained_acceleration"][:] = quaternions.rotate(
            self.quaternion, self._bias * hover_load
        )
        stored["quaternion"][:] = self.quaternion / math.hypot(*self.quaternion)
        self.model.restore(stored)
