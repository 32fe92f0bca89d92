"""The state machine of a flight.

    check -> arm -> take off -> move -> set down -> fly -> finish -> brake -> land -> disarm -> done

The policy flies in `fly` and `finish`, and the cascaded controller in the other phases in the air.
A fault only ever moves a flight to the right, in one of three ways: `stop`, `brake` or `disarm`.
"""

import enum
import math

import numpy as np

from flybots._flying.guidance import MARGIN, Guidance
from flybots._flying.link import Link, Telemetry
from flybots._flying.mission import Mission
from flybots._flying.pose_sources import Pose
from flybots._flying.tracker import Tracker
from flybots._support import quaternions
from flybots.model.vehicle import GRAVITY

LATE = 0.06  # s, after which a pose, a report or a control step is missing
LOST = 0.5  # s without a pose or a report, after which the motors are stopped
STEEP = math.radians(60)


class Phase(enum.IntEnum):
    CHECK, ARM, TAKE_OFF, MOVE, SET_DOWN, FLY, FINISH, BRAKE, LAND, DISARM, DONE = range(11)

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


SPEEDING = {Phase.TAKE_OFF: 3, Phase.MOVE: 3, Phase.SET_DOWN: 3, Phase.BRAKE: 6, Phase.LAND: 3}
"""By how many m/s the drone may gain speed in a phase of the cascaded controller."""


class Supervisor:
    """Call `step` once in each control step, until the phase is `DONE`."""

    def __init__(self, mission: Mission, link: Link, may_arm: bool) -> None:
        self._mission, self._pilot = mission, mission.pilot
        self._link, self._may_arm = link, may_arm
        self.tracker = Tracker(mission.options)
        self._guidance = Guidance(mission.options, self.tracker, mission.around)
        self._late = max(LATE, 2.5 * self._pilot.dt)

        self.phase, self.now = Phase.CHECK, math.nan
        self.phases: dict[Phase, float] = {}
        """When each phase began."""
        self.faults: dict[str, str] = {}
        """Each cause in the order met, with what happened."""
        self.has_landed = False
        self.finish_time: float | None = None
        self.gates_passed = 0 if self._pilot.track else None
        """Up to the finish."""
        self.pose: Pose | None = None
        """This step's, if it was believed."""
        self.report: Telemetry | None = None
        """The newest."""
        self.heard = -math.inf
        """When that came."""
        self.command: np.ndarray | None = None
        """This step's. None is no thrust."""

        self._raw = np.zeros(7)  # the last pose's numbers
        self._is_noisy = False  # whether they changed while the drone stood
        self._flown = np.zeros(4)  # the last command that is known to have reached the drone
        self._doubted = -math.inf  # when the drone last flew a command that we cannot know
        self._good_since = math.inf  # since when the phase's condition has held without a break
        self._progress = 0.0, 0.0  # the gates passed or the least distance to go, and since when
        self._stop = self._guidance.best_stop()
        self._route = mission.route_from(mission.start)
        self._floor = self._fastest = 0.0
        self._one_g = self._felt_climb = 0.0  # the accelerometer at rest, and its m/s since then

    # The three reactions to a fault.

    def stop(self, cause: str, detail: str) -> None:
        """Lands soon. The policy may fly on to where it is safe to brake."""
        self._abort(cause, detail, Phase.FINISH if self.phase >= Phase.FLY else Phase.BRAKE)

    def brake(self, cause: str, detail: str) -> None:
        """Brakes at once, without the policy, and lands."""
        self._abort(cause, detail, Phase.BRAKE)

    def disarm(self, cause: str, detail: str) -> None:
        """Stops the motors at once, even in the air."""
        self._abort(cause, detail, Phase.DISARM)

    def _abort(self, cause: str, detail: str, phase: Phase) -> None:
        if self.phase < Phase.DISARM:
            self.faults.setdefault(cause, f"{detail} (in the phase '{self.phase}')")
            self._enter(phase if self.phase >= Phase.TAKE_OFF else Phase.DISARM)

    def step(self, now: float, pose: Pose | None) -> None:
        elapsed, self.now = now - self.now, now
        self.phases.setdefault(self.phase, now)
        if report := self._link.receive():
            self.report, self.heard = report, now
        if Phase.TAKE_OFF <= self.phase <= Phase.LAND:
            self._track(elapsed, pose)
            self._watch(elapsed)
        else:
            self.pose = pose if pose and pose.is_valid else None
            if self.pose:
                self._is_noisy |= not self._is_repeat(self.pose) and self.tracker.seen > -math.inf
                self.tracker.place(self.pose)

        phase = None
        while phase != self.phase:  # a new phase acts in the step that enters it
            phase, self.command = self.phase, self._act()
        if self.command is not None:
            self._link.send(self.command, self.pose)
        else:
            self._link.idle(self.phase == Phase.ARM and self._wants_arming(), self.pose)

    # Sensing, and the faults.

    def _track(self, elapsed: float, pose: Pose | None) -> None:
        dt = self._pilot.dt
        if self.now - self.heard > dt / 2 or elapsed > 1.5 * dt:
            self._doubted = self.now
        if self.command is not None and self.now - self.heard < max(1.5 * dt, elapsed - dt / 2):
            self._flown = self.command  # otherwise the drone holds an earlier one
        for _ in range(max(round(min(elapsed, LOST) / dt), 1)):
            self.tracker.predict(self._flown)

        # Some systems repeat the last pose while they cannot see the drone. Only a source with no
        # noise, such as a simulator, truly repeats it, and only on the floor.
        self.pose, may_repeat = None, self._height < 0.1 and not self._is_noisy
        if pose and not pose.is_valid:
            self.stop("nan", "a pose was not a position and a unit quaternion")
        elif pose and (not self._is_repeat(pose) or may_repeat):
            knows_commands = self._doubted < self.tracker.seen - self._late
            if self.tracker.correct(pose, self.now, knows_commands):
                self.pose = pose
            else:
                self.stop("pose_jump", "a pose was far from where the drone should be")
        if self.now - self.heard > self._late or elapsed > self._late:  # nothing was steering it
            self._fastest = max(self._fastest, self.tracker.speed + 6)

    def _watch(self, elapsed: float) -> None:
        assert self.report
        unseen, unheard = self.now - self.tracker.seen, self.now - self.heard
        is_overturned = quaternions.tilt(self.tracker.quaternion) > STEEP and self.tracker.speed < 1
        if elapsed > self._late:
            self.stop("missed_deadline", f"a control step took {elapsed:.2f} s")
        if unseen > self._late:
            self.stop("stale_pose", "no new pose came")
        if unheard > self._late:
            self.stop("lost_link", "the flight controller did not answer")
        if self._mission.around.inside(self.tracker.position) < 0:
            self.brake("out_of_bounds", "the drone left the bounds")

        if not self.report.is_armed:
            self.disarm("disarmed", f"the flight controller disarmed: {self.report.blockers}")
        elif not self.report.has_control:
            self.disarm("taken_over", f"the link lost control: {self.report.blockers}")
        elif max(unseen, unheard, elapsed) > LOST:
            self.disarm("timed_out", f"the drone was out of control for {LOST} s")
        elif is_overturned and self.pose and self._height < self._mission.around.radius / 2:
            self.disarm("crashed", "the drone is on the floor, and not upright")
        elif self.tracker.speed > self._fastest or self.tracker.misfit > 1:
            self.disarm("lost_control", "the drone does not follow its commands")

    # The phases. Each returns its command, or enters a later phase.

    def _act(self) -> np.ndarray | None:
        match self.phase:
            case Phase.CHECK:
                self._check()
            case Phase.ARM:
                self._arm()
            case Phase.TAKE_OFF:
                return self._take_off()
            case Phase.MOVE:
                return self._move()
            case Phase.SET_DOWN:
                return self._set_down()
            case Phase.FLY | Phase.FINISH:
                return self._fly()
            case Phase.BRAKE:
                return self._brake()
            case Phase.LAND:
                return self._land()
            case Phase.DISARM:
                self._disarm()
        return None

    def _check(self) -> None:
        if self.report and self._has_held(self._is_sensing, 1.0):
            self._one_g = self.report.accelerometer[2]
            if fault := self._fault_in_placing():
                self.disarm("misplaced", fault)
            elif not self._may_arm:
                self.disarm("not_armed", "all is ready: give --arm (in Python, arm=True) to fly")
            else:
                self._enter(Phase.ARM)
        elif self._time_in_phase > 5 and self.now - self.heard > self._late:
            self.disarm("lost_link", "the flight controller does not answer")
        elif self._time_in_phase > 5 and not self._is_sensing:
            self.disarm("stale_pose", "no steady stream of valid poses has come")

    def _arm(self) -> None:
        assert self.report
        is_ready = self._is_sensing and self.report.is_armed and self.report.has_control
        if self._has_held(is_ready, 0.5):  # the rotors have spun up
            if fault := self._fault_in_placing():
                self.disarm("misplaced", fault)
            else:
                self._enter(Phase.TAKE_OFF)
        elif self.now - self.tracker.seen > LOST:
            self.disarm("stale_pose", "no new pose came")
        elif self.now - self.heard > LOST:
            self.disarm("lost_link", "the flight controller did not answer")
        elif self._time_in_phase > 30:
            self.disarm("not_armed", f"the flight controller did not arm: {self.report.blockers}")

    def _take_off(self) -> np.ndarray:
        if self.report and self._one_g > 0:
            load = self.report.accelerometer[2] / self._one_g
            self._felt_climb += (load - 1) * GRAVITY * self._pilot.dt
        if self.tracker.position[2] > self._route[1][2] - 0.1:
            self._enter(Phase.MOVE)
        elif self._height < 0.03 and self._felt_climb > 1.5:  # or the thrust would only rise
            self.disarm("stale_pose", "the drone climbs and its pose does not: is it another's?")
        elif self._height < 0.05 * (self._time_in_phase - 4):
            self.disarm("lost_control", "the drone did not climb")
        return self._guidance.towards(self._route[1] + (0, 0, self._height < 0.03))

    def _move(self) -> np.ndarray:
        tracker, mission = self.tracker, self._mission
        turn = math.remainder(quaternions.heading(tracker.quaternion) - mission.heading, math.tau)
        near = 0.08 * min(max(self._time_in_phase / 5, 1), 3)  # m; a noisy pose makes it wander
        is_there = math.dist(tracker.position, mission.start) < near and abs(turn) < 0.25
        if self._has_held(is_there and math.hypot(*tracker.drift) < 0.3, 0.5):
            self._enter(Phase.SET_DOWN if mission.starts_on_floor else Phase.FLY)
        elif self._time_in_phase > 30:
            self.brake("lost_control", "the drone did not settle at the start")
        return self._guidance.towards(mission.start)

    def _set_down(self) -> np.ndarray:
        """A racer that has always started from the floor would fly too high from a hover."""
        is_down = self._height < 0.02 or self._good_since < math.inf
        if self._has_held(is_down, 0.4):
            self._enter(Phase.FLY)
        elif self._time_in_phase > 10:
            self.brake("lost_control", "the drone did not come down at the start")
        if not is_down:
            return self._guidance.descend(self._mission.start, self._height)
        self.tracker.rest()
        self._doubted = self.now  # the floor holds the drone, and the model knows no floor
        return self._guidance.least_thrust()

    def _fly(self) -> np.ndarray | None:
        pilot, mission = self._pilot, self._mission
        if self.phase == Phase.FLY and self._time_in_phase >= mission.seconds:
            self._enter(Phase.FINISH)
        if self.phase == Phase.FINISH and self.now - self.heard < self._late:
            self._guidance.heading = quaternions.heading(self.tracker.quaternion)
            # The longer it waits, the less clearance will do.
            enough = MARGIN * (1 - self._time_in_phase / 3)
            is_due = self.tracker.speed < 1 or enough < 0
            if is_due or self._guidance.best_stop().clearance >= enough:
                self._enter(Phase.BRAKE)
                return None

        command = pilot.step(*self.tracker.state).values
        if pilot.track and pilot.gates_passed > self._progress[0]:
            self._progress = pilot.gates_passed, self.now
            self.gates_passed = self.gates_passed if self.finish_time else pilot.gates_passed
        if not np.isfinite(command).all():
            self.brake("nan", "the policy's command was not a number")
        elif pilot.finished and self.finish_time is None:
            self.finish_time = pilot.time
            self._enter(Phase.FINISH if mission.flies_on else Phase.BRAKE)
        elif self.finish_time is None and mission.has_strayed(*self.tracker.state[:2]):
            self.brake("strayed", "the drone left the states that the policy was trained in")
        elif mission.corridor and self.now - self._progress[1] > mission.corridor.patience:
            self.brake("strayed", "the drone took too long to pass its next gate")
        return command

    def _brake(self) -> np.ndarray:
        if self._has_held(math.hypot(*self.tracker.drift) < 0.4, 0.2):
            self._enter(Phase.LAND)
        elif self._time_in_phase > 6:
            self.disarm("lost_control", "the drone did not come to rest")
        elif round(self._time_in_phase / self._pilot.dt) % 4 == 0 and self.tracker.speed > 0.8:
            self._stop = self._guidance.best_stop()
        return self._guidance.brake(self._stop)

    def _land(self) -> np.ndarray:
        position, place = self.tracker.position, self._route[1]
        aside = math.dist(position[:2], place[:2])
        if self._height + aside < self._progress[0] - 0.02:
            self._progress = self._height + aside, self.now
        if self._height < 0.02:
            self.has_landed = True
            self._enter(Phase.DISARM)
        elif self.now - self._progress[1] > 3:
            self.disarm("stuck", "the drone stopped sinking, so it stands or hangs on something")
        return self._guidance.descend(place, self._height)

    def _disarm(self) -> None:
        """Where only the pilot's radio can disarm, the throttle stays at zero while it waits."""
        is_answer = self.report and self.heard > self.phases[Phase.DISARM] + 0.1
        is_safe = self.report and not (self.report.is_armed and self.report.has_control)
        is_silent = self.now - max(self.heard, self.phases[Phase.DISARM]) > 2
        if (is_answer and is_safe) or is_silent or self._time_in_phase > 10:
            self._enter(Phase.DONE)

    def _enter(self, phase: Phase) -> None:
        if phase <= self.phase:
            return
        self.phase, self.phases[phase], self._good_since = phase, self.now, math.inf
        tracker, guidance = self.tracker, self._guidance
        self._fastest = tracker.speed + SPEEDING.get(phase, math.inf)
        if phase == Phase.TAKE_OFF:
            self._floor = tracker.position[2]
            self._route = self._mission.route_from(tracker.position)
            guidance.heading = quaternions.heading(tracker.quaternion)
        elif phase == Phase.MOVE:
            guidance.heading = self._mission.heading
        elif phase == Phase.FLY:
            self._progress = 0, self.now
        elif phase == Phase.BRAKE:
            guidance.heading = quaternions.heading(tracker.quaternion)
        elif phase == Phase.LAND:
            self._route = np.array([tracker.position, guidance.landing_place()])
            self._progress = math.inf, self.now

    def _is_repeat(self, pose: Pose) -> bool:
        earlier, self._raw = self._raw, np.r_[pose.position, pose.quaternion]
        return bool((earlier == self._raw).all())

    def _wants_arming(self) -> bool:
        """Betaflight refuses a switch that was on before it was ready."""
        return self.report is not None and (self.report.is_armed or not self.report.blockers)

    def _fault_in_placing(self) -> str | None:
        pose = Pose(self.now, self.tracker.position, self.tracker.quaternion)
        return self._mission.fault_in_placing(pose)

    def _has_held(self, condition: bool, seconds: float) -> bool:
        self._good_since = min(self._good_since, self.now) if condition else math.inf
        return self.now - self._good_since >= seconds

    @property
    def _is_sensing(self) -> bool:
        return self.now - min(self.tracker.seen, self.heard) <= self._late

    @property
    def _time_in_phase(self) -> float:
        return self.now - self.phases[self.phase]

    @property
    def _height(self) -> float:
        """Above where the drone stood."""
        return float(self.tracker.position[2] - self._floor)
