"""Starting on the ground, and coming back to it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import flybots
from flybots import Gate, Obstacle, Track, VecSim
from support.flight import GRAVITY, IDEAL, LOPSIDED, reasons, state_after, worst
from support.racing import race_sim

IDLE = np.array([[-1.0, 0, 0, 0]])


@pytest.mark.parametrize("task", ["free", "hover", "waypoint", "trajectory", "race"])
def test_a_drone_starts_standing_and_stays_so(task):
    line = {"spawn_mid_course_prob": 0, "obs_noise": False} if task == "race" else {}
    sim = VecSim(task, 5, floor=True, action_mode="rotors", autoreset=False, **line)
    first = sim.get_state()
    assert_allclose(first["position"][:, 2], sim.get_scenery().ground or 0, atol=2e-4)
    assert worst(first["rotor_speeds"]) == worst(first["quaternion"][:, :2]) == 0
    for _ in range(20):
        info = sim.step(np.full((5, 4), -0.7))[-1]
    assert reasons(sim, info) == ["flying"] * 5
    assert_allclose(sim.get_state()["position"], first["position"], atol=1e-4)
    assert_allclose(sim.get_imu()["accelerometer"], [(0, 0, GRAVITY)] * 5, atol=1e-3)


def test_it_lifts_off_when_the_rotors_reach_its_weight():
    options = {"control_rate": 1000, "physics_steps": 1, "backend": "reference"}
    sim = VecSim("free", vehicle=LOPSIDED, floor=True, **options)
    heights = sim.unroll(np.tile([0.5, 0, 0, 0], (80, 1, 1))).position[:, 0, 2]
    thrust = (sim.action_channels[0].at_zero + sim.action_channels[0].at_one) / 2
    share = np.sqrt(LOPSIDED.mass * GRAVITY / thrust)
    expected = -LOPSIDED.motor_time_constant * np.log(1 - share)
    assert np.argmax(heights > 0) * 1e-3 == pytest.approx(expected, abs=1.5e-3)


@pytest.mark.parametrize(
    ("velocity", "roll_deg", "ending"),
    [
        ((0.2, 0, -0.6), 20, "flying"),
        ((0, 0, -1.1), 0, "ground_contact"),
        ((1.5, 0, -0.1), 0, "ground_contact"),
        ((0, 0, -0.1), 80, "ground_contact"),
    ],
)
def test_only_a_gentle_touch_is_no_crash(velocity, roll_deg, ending):
    sim = race_sim(floor=True, vehicle=IDEAL)
    attitude = Rotation.from_euler("x", roll_deg, degrees=True).as_quat()
    sim.set_state(position=(0, 0, 0.005), velocity=velocity, quaternion=attitude)
    for _ in range(10):
        info = sim.step(IDLE)[-1]
    assert reasons(sim, info) == [ending]
    assert (worst(sim.get_state()["velocity"]) == 0) == (ending == "flying")


def test_with_no_task_it_stops_any_fall():
    sim = VecSim("free", floor=True)
    sim.set_state(position=(0, 0, 2), velocity=(3, 0, -20), quaternion=(1, 0, 0, 0))
    state = state_after(sim, [IDLE] * 30)
    assert worst(state["position"][:, 2]) < 1e-6
    assert worst(state["velocity"]) == 0


def test_a_start_past_a_gate_is_still_in_flight():
    state = VecSim("race", 200, floor=True, spawn_mid_course_prob=0.5).get_state()
    stands = state["position"][:, 2] < 1e-3
    assert 70 < stands.sum() < 130
    assert ((state["rotor_speeds"] == 0).all(axis=1) == stands).all()


def test_gradients_teach_a_drone_to_take_off():
    """Exact gradients would be zero, since the first policy's thrust never lifts it."""
    policy = flybots.train("hover", floor=True, optimizer="bptt", threads=1).policy
    assert flybots.evaluate("hover", policy, 50)["pct_success"] == 100


def test_a_start_above_an_obstacle_is_refused():
    table = Obstacle("box", (0, 0, 0.3), size=(1, 1, 0.6))
    track = Track((0, 0, 1), [Gate((0, 4, 1.5), 0)], obstacles=[table])
    VecSim("race", track=track)
    with pytest.raises(ValueError, match="obstacle 1 blocks the start"):
        VecSim("race", track=track, floor=True)
