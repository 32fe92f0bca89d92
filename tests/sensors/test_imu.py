"""The IMU, against differences of states and the statistics that its options state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from flybots import VecSim, backends
from support.flight import FULL, GRAVITY, LOPSIDED, attitude, generic_state, random_actions, worst


def errors(sim, exact):
    """Drone x (gyro, accelerometer)."""
    return np.hstack([sim.get_imu()[name] - truth for name, truth in exact.get_imu().items()])


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("vehicle", [LOPSIDED, FULL], ids=["plain", "full"])
@pytest.mark.parametrize(("residuals", "tolerance"), [(False, 0.002), (True, 0.02)])
def test_it_reads_what_the_states_before_and_after_imply(residuals, tolerance, vehicle, backend):
    """A residual is held over a step, so a central difference has half of the last step's."""
    conditions = {"wind": (3, -2, 1), "randomize": 0.2, "obs_noise": residuals, "gravity": 8.0}
    machine = {"control_rate": 2000, "physics_steps": 1, "backend": backend}
    sim = VecSim("free", 19, vehicle=vehicle, action_mode="rotors", **conditions | machine)
    sim.set_state(**generic_state(19))
    action, states, readings = random_actions(1, 19, limit=0.3)[0], [], []
    for _ in range(3):
        sim.step(action)
        states.append(sim.get_state())
        readings.append(sim.get_imu())
    before, now, after = states
    rates = (attitude(before).inv() * attitude(after)).as_rotvec() / (2 * sim.dt)
    acceleration = (after["velocity"] - before["velocity"]) / (2 * sim.dt)
    specific_force = attitude(now).inv().apply(acceleration + np.array([0, 0, 8.0]))
    assert worst(readings[1]["gyro"], rates) < 0.001  # measured 0.0004
    assert worst(readings[1]["accelerometer"], specific_force) < tolerance  # 0.0004 and 0.011


def test_a_hovering_drone_reads_gravity_upwards():
    sim = VecSim("free")
    sim.set_state(velocity=(0, 0, 0), quaternion=(0, 0, 0, 1), body_rates=(0, 0, 0))
    sim.step([sim.hover_action])
    assert_allclose(np.hstack(list(sim.get_imu().values())), [[0, 0, 0, 0, 0, GRAVITY]], atol=1e-4)


@pytest.mark.parametrize("rate", [25, 400])
def test_noise_is_white_and_its_mean_over_a_time_falls_as_the_density_says(rate):
    density = np.repeat([0.003, 0.02], 3)
    exact = VecSim("free", 1000, control_rate=rate)
    sim = VecSim(
        "free", 1000, control_rate=rate, gyro_noise_density=0.003, accelerometer_noise_density=0.02
    )
    noise = []
    for action in random_actions(20, 1000, limit=0.1):
        sim.step(action), exact.step(action)
        noise.append(errors(sim, exact) / density)
    assert_array_equal(errors(sim, exact) / density, noise[-1])
    assert_allclose(np.std(noise, axis=(0, 1)), np.sqrt(rate), rtol=0.02)
    assert_allclose(np.mean(noise, axis=0).std(axis=0), 1 / np.sqrt(20 / rate), rtol=0.07)
    pairs = np.concatenate([noise[1:], noise[:-1]], axis=-1).reshape(-1, 12)
    assert_allclose(np.corrcoef(pairs.T), np.eye(12), atol=0.03)


def test_a_bias_is_drawn_for_each_drone_axis_and_episode():
    exact = VecSim("free", 1000, drones=2, max_episode_steps=3)
    sim = VecSim(
        "free", 1000, drones=2, max_episode_steps=3, gyro_bias=0.05, accelerometer_bias=0.4
    )
    biases = []
    for action in random_actions(4, 2000, limit=0.1):
        biases.append(errors(sim, exact))
        sim.step(action), exact.step(action)
    assert_allclose(biases[2], biases[0], atol=1e-5)
    assert_allclose(biases[0].std(axis=0), np.repeat([0.05, 0.4], 3), rtol=0.06)
    draws = np.hstack([biases[0][::2], biases[0][1::2], biases[3][::2]])
    assert_allclose(np.corrcoef(draws.T), np.eye(18), atol=0.12)
