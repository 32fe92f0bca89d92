"""What an action commands in each mode, and how the loops beneath respond."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import VecSim, Vehicle
from support.flight import (
    GRAVITY,
    IDEAL,
    LOPSIDED,
    MODES,
    PRESETS,
    exact_sim,
    random_actions,
    record,
    rotor_wrench,
    state_after,
    worst,
)

VEHICLES = [*PRESETS, pytest.param(LOPSIDED, id="lopsided")]
WEIGHT = IDEAL.mass * GRAVITY


def first_wrench(mode: str, actions, vehicle: Vehicle = IDEAL) -> tuple[np.ndarray, np.ndarray]:
    """The thrust and torque of the rotors' first command, worked out from their speeds."""
    sim = exact_sim(len(actions), vehicle=vehicle, action_mode=mode, physics_steps=1)
    force, torque = rotor_wrench(vehicle, state_after(sim, [actions])["rotor_speeds"])
    return force[:, 2], torque


def test_wrench_actions_come_back_from_the_rotors():
    actions = random_actions(1, 33, limit=0.5)[0].astype(float)
    thrust, torque = first_wrench("wrench", actions)
    assert worst(thrust, WEIGHT * (1 + 0.6 * actions[:, 0])) < 1e-12  # measured 2e-15
    assert worst(torque, 12 * actions[:, 1:] * IDEAL.inertia) < 1e-12  # measured 3e-16


def test_rates_thrust_is_linear_on_each_side_of_the_weight():
    actions = np.outer([-1, -0.5, 0, 0.5, 1], [1, 0, 0, 0])
    thrust, torque = first_wrench("rates", actions)
    most = IDEAL.max_thrust
    error = worst(thrust, [0, WEIGHT / 2, WEIGHT, (WEIGHT + most) / 2, most])
    assert error < 1e-12  # measured 4e-15
    assert worst(torque) < 1e-12  # measured 4e-16


def test_rotors_actions_are_linear_in_speed():
    speeds = state_after(exact_sim(vehicle=IDEAL), [[[-1, -0.5, 0, 1]]])["rotor_speeds"]
    assert worst(speeds, [0, 550, 1100, 2200]) < 1e-12


def test_saturation_gives_up_yaw_and_then_thrust():
    thrust, torque = first_wrench("rates", [[1, 0, 0, 0], [1, -0.1, 0, 0], [1, -0.1, 0, 1]])
    _, unsaturated = first_wrench("rates", [[0, -0.1, 0, 0]])
    assert worst(torque[1:, :2], unsaturated[:, :2]) < 1e-12  # measured 1e-16
    assert thrust[1] < thrust[0] - 0.1
    assert thrust[2] == pytest.approx(thrust[1])


def test_the_rate_loop_of_racer_has_gains_of_20_20_and_8():
    racer = Vehicle.load("racer")
    sim = exact_sim(vehicle=racer, action_mode="rates", control_rate=240, physics_steps=1)
    hover = sim.get_state()["rotor_speeds"]
    moved = state_after(sim, [[[0, 0.125, 0.125, 0.125]]])["rotor_speeds"] - hover
    _, torque = rotor_wrench(racer, hover + moved / -np.expm1(-sim.dt / racer.motor_time_constant))
    gains = torque / racer.inertia / (0.125 * np.array(racer.max_body_rates))
    assert worst(gains, (20, 20, 8)) < 1e-9  # measured 2e-13


@pytest.mark.parametrize("mode", MODES)
def test_actions_are_clipped(mode):
    actions = random_actions(10, 7, limit=3)
    np.testing.assert_array_equal(
        record(VecSim("race", 7, action_mode=mode), actions),
        record(VecSim("race", 7, action_mode=mode), actions.clip(-1, 1)),
    )


@pytest.mark.parametrize("vehicle", VEHICLES)
@pytest.mark.parametrize(("control_rate", "physics_steps"), [(100, 4), (48, 5), (50, 2)])
def test_a_step_in_each_rate_settles_without_ringing(vehicle, control_rate, physics_steps):
    sim = VecSim("free", 3, vehicle=vehicle, control_rate=control_rate, physics_steps=physics_steps)
    action = 0.25 * np.eye(4)[1:]
    flight = record(sim, [action] * (2 * control_rate))
    response = flight[..., sim.observation_slices["body_rates"]] / sim.vehicle.max_body_rates / 0.25
    assert response.max() < 1.2  # measured 1.15
    assert worst(response[3 * control_rate // 2 :], np.eye(3)) < 0.01  # measured 4.5e-5


@pytest.mark.parametrize("vehicle", VEHICLES)
def test_a_step_in_velocity_settles_at_any_heading(vehicle):
    wanted = np.array([[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0.5, 0], [0.3, 0.3, -0.3, 0.25]])
    sim = VecSim("free", 4, vehicle=vehicle, action_mode="velocity")
    sim.set_state(quaternion=Rotation.from_euler("z", 2).as_quat())
    velocity = record(sim, [wanted] * 600)[..., sim.observation_slices["velocity"]]
    speeds = np.linalg.norm(velocity, axis=-1) / np.linalg.norm(3 * wanted[:, :3], axis=-1)
    assert speeds.max() < 1.1  # measured 1.01
    error = velocity[-100:] - 3 * wanted[:, :3]
    assert worst(error[:, :3]) < 0.01  # measured 0.0014
    assert worst(error[:, 3]) < 0.15  # measured 0.079
    state = sim.get_state()
    turning = Rotation.from_quat(state["quaternion"]).apply(state["body_rates"])[:, 2]
    assert worst(turning, wanted[:, 3] * sim.vehicle.max_body_rates[2]) < 0.02  # measured 0.0038


@pytest.mark.parametrize("vehicle", VEHICLES)
def test_a_step_in_attitude_settles_at_any_heading(vehicle):
    wanted = np.array([[0, 1, 0, 0], [0, 0, -1, 0], [0.1, -0.5, 0.7, 0], [0, 0.3, 0.3, 0.25]])
    sim = VecSim("free", 4, vehicle=vehicle, action_mode="attitude", max_tilt_deg=30)
    sim.set_state(quaternion=Rotation.from_euler("z", 2).as_quat())
    states = [state_after(sim, [wanted])["quaternion"] for _ in range(200)]
    angles = Rotation.from_quat(np.vstack(states)).as_euler("ZYX").reshape(200, 4, 3)
    yaw, tilt = np.unwrap(angles[..., 0], axis=0), np.degrees(angles[..., :0:-1])
    assert worst(tilt[100:], 30 * wanted[:, 1:3]) < 1  # degrees after 1 s; measured 0.56
    assert worst(tilt) < 1.2 * 30  # measured 1.11
    turning = (yaw[-1] - yaw[99]) / (100 * sim.dt)
    assert worst(turning, wanted[:, 3] * sim.vehicle.max_body_rates[2]) < 0.02  # measured 0.0018


def test_attitude_has_the_thrust_of_rates_and_tilts_45_degrees():
    actions = np.outer([-1, -0.5, 0, 0.5, 1], [1, 0, 0, 0])
    assert worst(first_wrench("attitude", actions)[0], first_wrench("rates", actions)[0]) < 1e-12
    roll, pitch = VecSim("race", action_mode="attitude").action_channels[1:3]
    assert (roll.at_one, pitch.at_minus_one) == pytest.approx((np.pi / 4, -np.pi / 4))
