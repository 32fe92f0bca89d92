"""The Crazyflie's link, through cflib's own packets, to a stand-in radio."""

import math

import pytest

import flybots
from fly.faults import Injector
from fly.radio import URL, Radio
from flybots._flying.mission import Mission
from flybots._flying.pose_sources import Lockstep
from flybots._flying.rehearsal import Rehearsal, standing_drone
from flybots._flying.session import open_link, run_flight
from flybots._support import quaternions

ROOM = [(-2, -2, 0), (2, 2, 2.5)]
PLACE = {"goal": (0.3, -0.4, 0.8), "heading": 0.9}
MODES = [
    ("crazyflie-pid", "rates"),
    ("crazyflie-pid", "attitude"),
    ("crazyflie-mellinger", "attitude"),
]


def hover_policy(controller, mode, vehicle="crazyflie-brushless"):
    options = {"vehicle": vehicle, "controller": controller, "action_mode": mode}
    budget = {"timesteps": 300_000, "threads": 1}
    return flybots.train(
        "hover", optimizer="bptt", observe_heading=True, **options, **budget
    ).policy


@pytest.fixture(scope="module")
def policies():
    return {mode: hover_policy(*mode) for mode in MODES}


def radio_for(policy, **settings):
    sim = standing_drone(Mission(policy, PLACE), 0)
    sim.set_state(position=(-0.3, 0.3, 1e-4), quaternion=(0, 0, 0.1, 0.995))
    return Radio(sim, **settings).installed()


def fly(policy, radio, **settings):
    return flybots.fly(policy, URL, radio.sample, lockstep=True, bounds=ROOM, **PLACE, **settings)


@pytest.mark.parametrize("mode", MODES, ids=" ".join)
def test_it_flies_to_the_start_turns_and_lands(policies, mode):
    """The way there takes roll, pitch and yaw, so any wrong sign or unit would show."""
    states = []
    with radio_for(policies[mode]) as radio:

        def watch(status):
            states.extend([radio.sim.get_state()] * (status.phase == "fly"))

        result = fly(policies[mode], radio, arm=True, seconds=1, watch=watch)
    assert (result.outcome, radio.crash, radio.motors_run) == ("landed", "", False)
    assert math.dist(states[0]["position"][0], PLACE["goal"]) < 0.1
    assert quaternions.heading(states[0]["quaternion"][0]) == pytest.approx(0.9, abs=0.25)


@pytest.mark.parametrize("is_ideal", [False, True])
def test_an_unbalanced_drone_settles_though_its_controller_has_no_integrator(policies, is_ideal):
    policy = hover_policy("ideal", "rates", "x500") if is_ideal else policies[MODES[2]]
    mission = Mission(policy, PLACE, seconds=0)
    for seed in range(3):
        drone = Rehearsal(standing_drone(mission, seed, rotor_thrust_range=(0.92, 1.08)), seed)
        result = run_flight(mission, drone, Lockstep(drone.sample, mission.pilot.dt), True)
        assert result.outcome == "landed"


def test_the_firmware_gets_the_command_and_reports_its_motors(policies):
    policy, reports = policies[MODES[0]], []
    with radio_for(policy) as radio:
        link, sim = open_link(URL, Mission(policy, PLACE)), radio.sim
        for _ in range(30):
            link.idle(True, None)
            radio.sample()
        for rates in [(0, 0, 0.4), (0.5, -0.8, 0)]:
            for _ in range(25):
                link.send([0.6, *rates], None)
                radio.sample()
            reports.append(report := link.receive())
        link.close()
    assert reports[0].gyro == pytest.approx([0, 0, 0.4], abs=0.1)
    assert report.gyro[:2] == pytest.approx([0.5, -0.8], abs=0.1)
    assert report.gyro == pytest.approx(sim.get_state()["body_rates"][0], rel=0.002)
    thrusts = sim.vehicle.thrust_coefficient * sim.get_state()["rotor_speeds"][0] ** 2
    assert thrusts.sum() == pytest.approx(0.6, rel=0.01)
    assert report.motors == pytest.approx(thrusts / 0.2, abs=0.02)


@pytest.mark.parametrize("arms_itself", [False, True])
def test_without_arm_no_motor_turns(policies, arms_itself):
    turned = []
    with radio_for(policies[MODES[0]], arms_itself=arms_itself) as radio:
        result = fly(policies[MODES[0]], radio, watch=lambda _: turned.append(radio.motors_run))
    assert result.outcome == "not_armed" and "--arm" in result.details[0]
    assert turned and not any(turned)


def test_a_crazyflie_that_arms_itself_ends_with_its_motors_off(policies):
    with radio_for(policies[MODES[2]], arms_itself=True) as radio:
        result = fly(policies[MODES[2]], radio, arm=True, seconds=0)
    assert (result.outcome, radio.motors_run) == ("landed", False)
    assert result.phases["done"] - result.phases["disarm"] < 0.2


def test_other_gains_are_refused(policies):
    parameters = {"pid_rate.roll_kp": 250.0}
    message = "pid_rate.roll_kp is 250, and the policy was trained with 200"
    with radio_for(policies[MODES[0]], parameters=parameters) as radio:
        with pytest.raises(ValueError, match=message):
            fly(policies[MODES[0]], radio, arm=True)
        assert not radio.motors_run


def test_more_thrust_than_the_firmware_gives_is_refused(policies):
    policy = hover_policy(*MODES[2], vehicle="crazyflie-lsy")
    with radio_for(policy) as radio, pytest.raises(ValueError, match="caps the thrust"):
        fly(policy, radio, arm=True)


def test_a_link_that_stays_lost_leaves_the_stop_to_the_firmware(policies):
    mission = Mission(policies[MODES[2]], PLACE)
    with radio_for(policies[MODES[2]]) as radio:
        link = open_link(URL, mission)
        trial = Injector("lost link", 0.2, duration=math.inf).fly(mission, radio, link)
        link.close()
    assert trial.result.outcome == "lost_link" and not trial.motors_run
