"""The residual models, read from outside as the gap to a simulator without them."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from flybots import VecSim, backends
from support.flight import (
    IDEAL,
    attitude,
    exact_sim,
    generic_state,
    random_actions,
    state_after,
    worst,
)

CLAMPS = np.repeat([0.15, 0.5, 0.15, 3, 10], 3)
LENGTH_SCALES = np.array([5, 3, 0.8])


def amplitudes(speed: float, rate: float, tilt: float) -> np.ndarray:
    by_model = [
        0.015 + 0.006 * speed + 0.002 * rate,
        0.04 + 0.01 * speed + 0.003 * rate,
        0.004 + 0.002 * rate + 0.001 * tilt,
        0.1 + 0.06 * speed + 0.02 * rate,
        0.5 + 0.3 * speed + 0.2 * rate,
    ]
    return np.repeat(by_model, 3)


def noisy_sim(count: int, **options) -> VecSim:
    sim = VecSim("free", count, vehicle=IDEAL, **{"obs_noise": True} | options)
    sim.reset()
    return sim


def outputs(sim: VecSim, speed: float, rate: float, tilt: float, heading: float = 0) -> np.ndarray:
    """Drone x 15: position, velocity, attitude, force per mass and torque per inertia."""
    turn = Rotation.from_euler("z", heading)
    sim.set_state(
        position=(0, 0, 0),
        velocity=turn.apply([0.6, 0, 0.8]) * speed,
        body_rates=turn.apply([0, 0.8, -0.6]) * rate,
        quaternion=(turn * Rotation.from_euler("x", tilt)).as_quat(),
        rotor_speeds=(0, 0, 0, 0),
    )
    true, seen, conditions = sim.get_state(), sim.get_state(estimated=True), sim.get_conditions()
    np.testing.assert_array_equal(seen["body_rates"], true["body_rates"])
    return np.hstack(
        [
            seen["position"] - true["position"],
            seen["velocity"] - true["velocity"],
            (attitude(true).inv() * attitude(seen)).as_rotvec(),
            conditions["force"] / IDEAL.mass,
            conditions["torque"] / IDEAL.inertia,
        ]
    )


@pytest.mark.parametrize("regime", [(0, 0, 0), (3, 0, 0), (0, 4, 0), (0, 0, 2.5), (2, 2, 0.5)])
def test_outputs_are_independent_normals_of_the_stated_amplitude(regime):
    draws = outputs(noisy_sim(8000), *regime) / amplitudes(*regime)
    assert worst(draws.mean(0)) < 0.045  # measured 0.033
    assert worst(np.cov(draws.T), np.eye(15)) < 0.06  # measured 0.038
    assert stats.kstest(draws.ravel(), "norm").statistic < 0.008  # measured 0.005


def test_draws_have_the_rbf_covariance():
    regimes = np.random.default_rng(0).uniform(0, 2, (24, 3)) * LENGTH_SCALES
    sim = noisy_sim(2000, residual_scale=0.1)  # too small to be clamped
    draws = np.array([(outputs(sim, *z) / (0.1 * amplitudes(*z))).ravel() for z in regimes])
    gaps = (regimes[:, None] - regimes) / LENGTH_SCALES
    kernel = np.exp(-(gaps**2).sum(-1) / 2)
    assert kernel.min() < 0.1
    assert worst(draws @ draws.T / draws.shape[1], kernel) < 0.06  # measured 0.041


def test_outputs_are_clamped():
    largest = np.abs(outputs(noisy_sim(500, residual_scale=20), 10, 5, 1)).max(0)
    assert worst(largest / CLAMPS, 1) < 1e-4  # measured 2.1e-7


def test_one_regime_gives_one_value_until_the_next_episode():
    sim = noisy_sim(500, action_mode="rates")
    scale = amplitudes(2, 2, 0.5)
    first = outputs(sim, 2, 2, 0.5) / scale
    state_after(sim, random_actions(5, 500))
    assert worst(outputs(sim, 2, 2, 0.5, heading=2) / scale, first) < 1e-3  # measured 2.4e-5
    sim.reset()
    assert abs(np.mean(first * outputs(sim, 2, 2, 0.5) / scale)) < 0.04  # measured 0.0012


@pytest.mark.parametrize("backend", backends.available()[:-1])
def test_lanes_agree_with_doubles(backend):
    exact = outputs(noisy_sim(333, backend="reference"), 7, 4, 1)
    error = np.abs(outputs(noisy_sim(333, backend=backend), 7, 4, 1) - exact) / amplitudes(7, 4, 1)
    assert np.median(error) < 2e-4  # measured 7.6e-5
    # A weight may round to the neighbouring byte, which is 0.0055 of the amplitude.
    assert error.max() < 0.012  # measured 0.0056


def test_each_model_has_its_own_switch():
    both = outputs(noisy_sim(7), 2, 2, 0.5)
    sensed = outputs(noisy_sim(7, dynamics_residual=False), 2, 2, 0.5)
    felt = outputs(noisy_sim(7, obs_noise=False, dynamics_residual=True), 2, 2, 0.5)
    assert worst(sensed[:, 9:]) == 0
    assert worst(felt[:, :9]) < 1e-15
    np.testing.assert_array_equal(np.hstack([sensed[:, :9], felt[:, 9:]]), both)


def test_the_observation_residual_leaves_flight_and_reward_alone():
    clean = VecSim("race", 33, obs_noise=False)
    drifted = VecSim("race", 33, dynamics_residual=False)
    for action in random_actions(60, 33):
        (seen, reward, *_), (seen_drifted, reward_drifted, *_) = (
            sim.step(action) for sim in (clean, drifted)
        )
        np.testing.assert_array_equal(reward_drifted, reward)
        assert (seen != seen_drifted).any(axis=1).all()


def test_the_residual_wrench_acts_through_the_whole_step():
    sim = exact_sim(7, vehicle=IDEAL, dynamics_residual=True, physics_steps=5)
    start = generic_state(7) | {"body_rates": np.zeros(3), "rotor_speeds": np.zeros(4)}
    sim.set_state(**start)
    conditions = sim.get_conditions()
    end = state_after(sim, np.full((1, 7, 4), -1))
    linear = attitude(start).apply(conditions["force"]) / IDEAL.mass - (0, 0, 9.81)
    angular = conditions["torque"] / IDEAL.inertia
    assert worst((end["velocity"] - start["velocity"]) / sim.dt, linear) < 2e-4  # measured 4.6e-5
    assert worst(end["body_rates"] / sim.dt, angular) < 1e-3  # measured 3.7e-4
