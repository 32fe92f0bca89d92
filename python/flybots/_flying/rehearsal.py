"""A simulated drone, which stands in for both the link and the pose source."""

import math

import numpy as np

from flybots._flying.link import Telemetry
from flybots._flying.mission import Mission
from flybots._flying.pose_sources import Pose, Sample
from flybots._flying.tracker import EMPTY_SPACE, Scale, least_action
from flybots._support import quaternions
from flybots._support.rotations import rotation_matrix
from flybots.sim.options import chosen_options, declared, inherited, resolve_options
from flybots.sim.vecsim import VecSim

POSITION_NOISE, ATTITUDE_NOISE = 5e-4, 2e-3  # m and rad, as of motion capture
MOVING = ("gate_jitter", "gate_yaw_jitter_deg", "gate_tilt_jitter_deg", "obstacle_jitter")
OPEN_GROUND = EMPTY_SPACE | {"ground_height": 0}


def standing_drone(mission: Mission, seed: int, **changes: object) -> VecSim:
    """On the floor below the start, in the conditions of the policy's training. Only a crash ends
    its episode. The gates are where the track puts them, as no sensor will say otherwise."""
    task = mission.pilot.task if mission.pilot.track else "hover"
    options = chosen_options(mission.pilot.task, mission.options)
    options |= inherited(task, mission.options, {})
    if mission.conditions.keys() & {"action_delay", "action_delay_range"}:
        options |= {"action_delay": 0, "action_delay_range": (0, 0)}
    options |= {"floor": True, "action_smoothing": 1, "max_episode_steps": 0, "drones": 1}
    options |= {"laps": 0, "spawn_mid_course_prob": 0} if mission.pilot.track else OPEN_GROUND
    options |= changes
    options = {k: v for k, v in options.items() if k in declared(task) and k not in MOVING}
    sim = VecSim(task, 1, seed, 1, False, **resolve_options(task, mission.conditions, options))
    if not mission.pilot.track:
        sim.set_state(position=(*mission.start[:2], sim.get_state()["position"][0, 2]))
    return sim


def measured(
    time: float, position: np.ndarray, quaternion: np.ndarray, random: np.random.Generator
) -> Sample:
    noise = random.normal(size=(2, 3))
    attitude = quaternions.turned(quaternion, noise[1] * ATTITUDE_NOISE)
    return [time, *(position + noise[0] * POSITION_NOISE), *attitude]


class Rehearsal:
    """Each call of `sample` flies one control step, on the last command that it was sent."""

    def __init__(self, sim: VecSim, seed: int) -> None:
        self.sim, self.time = sim, 0.0
        self.crash = ""
        """How the simulator's episode ended, if it has."""
        self.is_armed = False
        self._scale, self._random = Scale(sim.action_channels), np.random.default_rng(seed)
        self._report: Telemetry | None = None
        self._action: np.ndarray | None = None

    def sample(self) -> Sample:
        sim, before, imu = self.sim, self.sim.get_state(), self.sim.get_imu()
        if self._action is not None:
            reason = sim.step(self._action[None])[4]["reason"][0]
        else:
            reason = self._step_without_thrust()
        if sim.reasons[reason] == "finished":  # as with `num_gates`; the drone flies on
            sim.restore(sim.snapshot() | {"reason": np.zeros_like(sim.snapshot()["reason"])})
        elif reason and not self.crash:
            self.crash = sim.reasons[reason]
        self.time += sim.dt

        after, vehicle = sim.get_state(), sim.vehicle
        # The steady command that would have changed the rotors' speeds as they did change.
        lag = vehicle.motor_time_constant * sim.get_conditions()["motor_lag_factor"][0]
        kept = math.exp(-sim.dt / lag) if lag else 0
        commands = (after["rotor_speeds"][0] - kept * before["rotor_speeds"][0]) / (1 - kept)
        self._report = Telemetry(
            is_armed=self.is_armed and not self.crash,
            has_control=True,
            gyro=imu["gyro"][0],
            accelerometer=imu["accelerometer"][0],
            motors=(commands / vehicle.max_rotor_speed).clip(0, 1),
            rotor_speeds=before["rotor_speeds"][0],
            round_trip=sim.dt,
        )
        return measured(self.time, after["position"][0], after["quaternion"][0], self._random)

    def fall(self) -> str:
        """Lets the disarmed drone come to rest, and returns `crash`."""
        for _ in range(round(5 / self.sim.dt)):
            if self.crash or not self.sim.get_state()["velocity"].any():
                break
            self.sample()
        return self.crash

    def receive(self) -> Telemetry | None:
        report, self._report = self._report, None
        return report

    def send(self, command: np.ndarray, pose: Pose | None) -> None:
        self._action = self._scale.action(command)

    def idle(self, arm: bool, pose: Pose | None) -> None:
        self._action, self.is_armed = None, arm

    def close(self) -> None:
        pass

    def _step_without_thrust(self) -> int:
        """Not every action mode can ask for that, so the rotors are stopped by hand."""
        self.sim.set_state(rotor_speeds=np.zeros(4))
        least = least_action(self.sim.options["action_mode"])
        return int(self.sim.step([least])[4]["reason"][0])


class Carried(Rehearsal):
    """A drone in the hand of someone who moves and turns it every way, as `--check` asks."""

    SWAY, TWIST = np.array([3.1, 4.3, 3.7]), np.array([4.7, 2.9, 3.4])  # rad/s, on each axis

    def sample(self) -> Sample:
        dt, gravity = self.sim.dt, self.sim.options["gravity"]
        (position, attitude), (_, later) = self._at(self.time), self._at(self.time + 1e-4)
        force = (0, 0, gravity) - self.SWAY**2 * (position - (0, 0, 1))
        gyro = quaternions.turn_between(attitude, later) / 1e-4
        force = force @ rotation_matrix(attitude)
        self._report = Telemetry(False, True, gyro, force, np.zeros(4), round_trip=dt)
        self.time += dt
        position, attitude = self._at(self.time)
        return measured(self.time, position, attitude, self._random)

    def _at(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        position = 0.2 * np.sin(self.SWAY * time) + (0, 0, 1)
        turn = 0.5 * np.sin(self.TWIST * time)
        return position, quaternions.turned(np.array([0, 0, 0, 1.0]), turn)
