"""Each fault has the outcome that the manual states. bench/flying.py tries many more moments."""

import math
import os
import signal

import numpy as np
import pytest

import flybots
from fly.faults import CAUSES, OUTAGES, Injector, Model
from flybots._flying import session
from flybots._flying.pose_sources import Lockstep
from flybots._flying.session import run_flight

UNSTEERED = ("lost link", "missed deadline", "straying")
"""For a while, nothing steers a drone at racing speed, which then may have no way out."""


@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_in_a_race_ends_it_and_stops_the_motors(race, fault):
    moments = np.random.default_rng(0).uniform(0.2, 3, 4)
    trials = [Injector(fault, at).fly(race, Model(race, seed)) for seed, at in enumerate(moments)]
    for trial in trials:
        assert not trial.motors_run
        assert trial.has_landed == trial.result.has_landed
        if trial.has_landed:
            assert trial.result.outcome == CAUSES[fault]
        else:
            assert trial.stopped < trial.crashed + 1.5
    assert sum(trial.has_landed for trial in trials) >= (2 if fault in UNSTEERED else 4)


@pytest.mark.parametrize("phase", ["take off", "move", "set down", "brake", "land"])
@pytest.mark.parametrize("fault", ["stale pose", "jumping pose", "lost link", "exception"])
def test_a_fault_in_another_phase_lands_the_drone(race, fault, phase):
    trial = Injector(fault, 0.3, phase=phase).fly(race, Model(race, 0))
    assert (trial.result.outcome, trial.has_landed) == (CAUSES[fault], True)
    assert ("fly" in trial.result.phases) == (phase in ("brake", "land"))


@pytest.mark.parametrize("fault", ["stale pose", "frozen pose", "NaN in the pose"])
def test_a_pose_that_stays_away_disarms_after_half_a_second(race, fault):
    trial = Injector(fault, 1, duration=math.inf).fly(race, Model(race, 0))
    assert trial.result.outcome == CAUSES[fault] and not trial.result.has_landed
    assert 0.45 < trial.stopped - trial.began < 0.6


def test_a_pose_that_freezes_as_a_racer_leaves_the_floor_is_bridged(race):
    trial = Injector("frozen pose", 0.08).fly(race, Model(race, 0))
    assert (trial.result.outcome, trial.has_landed) == ("stale_pose", True)


def test_exact_poses_may_repeat_on_the_floor(race):
    class Exact(Model):
        def sample(self):
            time, state = super().sample()[0], self.sim.get_state()
            return [time, *state["position"][0], *state["quaternion"][0]]

    trial = Injector(None, 0).fly(race, Exact(race, 0))
    assert (trial.result.outcome, trial.result.gates_passed) == ("landed", 5)


def test_a_pose_that_stays_turned_round_is_never_believed(race):
    """As when motion capture mixes up the markers."""

    class Turned(Model):
        def sample(self):
            *sample, x, y, z, w = super().sample()
            return [*sample, *((y, -x, w, -z) if self.time > 5 else (x, y, z, w))]

    trial = Injector(None, 0).fly(race, Turned(race, 0))
    assert trial.result.outcome == "pose_jump" and trial.stopped < 5.6


@pytest.mark.parametrize("noise", [0, 5e-4], ids=["frozen", "another body"])
def test_a_pose_that_stays_on_the_floor_does_not_send_the_drone_up(race, noise):
    heights, random = [], np.random.default_rng(0)

    class Unseen(Model):
        def sample(self):
            time, _, _, height, *_ = super().sample()
            heights.append(height)
            return [time, *random.normal(0, noise, 3), 0, 0, 0.7071, 0.7071]

    trial = Injector(None, 0).fly(race, Unseen(race, 0))
    assert trial.result.outcome == "stale_pose" and not trial.motors_run
    assert max(heights) < 1


@pytest.mark.parametrize("fault", OUTAGES[:2] + OUTAGES[-2:])
def test_a_gap_of_one_step_is_no_fault(race, fault):
    trial = Injector(fault, 1, duration=race.pilot.dt).fly(race, Model(race, 0))
    assert (trial.result.outcome, trial.result.gates_passed) == ("landed", 5)


@pytest.mark.parametrize("fault", ["Ctrl-C", "exception"])
def test_before_the_take_off_a_fault_disarms(race, fault):
    trial = Injector(fault, 0.1, phase="arm").fly(race, Model(race, 0))
    assert trial.result.outcome == CAUSES[fault] and "take off" not in trial.result.phases
    assert not trial.motors_run


def test_a_drone_that_hangs_in_a_net_is_disarmed(race):
    class Caught(Model):
        def sample(self):
            before, sample = self.sim.get_state(), super().sample()
            if self.time > 5:
                self.sim.set_state(**before | {"velocity": (0, 0, 0), "body_rates": (0, 0, 0)})
                sample[1:4] = before["position"][0] + 1e-4 * math.sin(self.time)
            return sample

    trial = Injector(None, 0).fly(race, Caught(race, 0))
    assert not trial.result.has_landed and not trial.motors_run and trial.stopped < 6.5


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP])
def test_a_signal_lands_the_drone_and_then_exits(number):
    phases = []

    def watch(status):
        if status.phase == "fly" and "fly" not in phases:
            os.kill(os.getpid(), number)
        phases.append(status.phase)

    before = signal.getsignal(number)
    with pytest.raises(SystemExit) as stop:
        flybots.fly("race", watch=watch)
    assert stop.value.code == 128 + number and "land" in phases
    assert signal.getsignal(number) == before


def test_a_second_ctrl_c_stops_the_motors_in_the_air(race, monkeypatch):
    drone, pressed = Model(race, 0), []
    monkeypatch.setattr(session.time, "monotonic", lambda: drone.time)

    def watch(status):
        if status.phase in {"fly", "land"} - {*pressed} and status.position[2] > 1:
            pressed.append(status.phase)
            os.kill(os.getpid(), signal.SIGINT)
            os.kill(os.getpid(), signal.SIGINT)  # a repeat at once is the same press

    result = run_flight(race, drone, Lockstep(drone.sample, race.pilot.dt), True, watch=watch)
    assert isinstance(result.error, KeyboardInterrupt) and not result.has_landed
    assert result.phases["disarm"] - result.phases["land"] < 0.05


def test_a_second_exception_disarms(race):
    class Failing(Model):
        def receive(self):
            if self.time > 2.5:
                raise RuntimeError("a fault of the driver")
            return super().receive()

    trial = Injector(None, 0).fly(race, Failing(race, 0))
    assert trial.result.outcome == "exception" and trial.stopped < 2.6


def test_a_failing_log_or_display_does_not_drop_the_drone():

    def watch(status):
        if status.phase == "fly":
            raise OSError("the disk is full")

    result = session.run_session("race", watch=watch)
    assert (result.outcome, result.has_landed) == ("exception", True)
    with pytest.raises(OSError, match="the disk is full"):
        flybots.fly("race", watch=watch)
