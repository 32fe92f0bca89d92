"""A lopsided airframe, and a pose that freezes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from flybots import VecSim
from support.flight import IDEAL, LOPSIDED, exact_sim, generic_state, random_actions, worst


def test_a_shifted_centre_of_mass_flies_as_rotors_shifted_the_other_way():
    actions, state = random_actions(20, 1), generic_state(1)
    sim = exact_sim(centre_of_mass_jitter=0.02)
    shift = sim.get_conditions()["centre_of_mass"][0]
    assert worst(shift) > 1e-3
    moved = replace(LOPSIDED, rotor_positions=np.subtract(LOPSIDED.rotor_positions, shift))
    flights = []
    for one in (sim, exact_sim(vehicle=moved)):
        one.set_state(**state)
        flights.append((one.get_conditions()["torque"], one.unroll(actions).body_rates))
    for found, expected in zip(*flights, strict=True):
        assert_allclose(found, expected, atol=1e-9)


def test_each_rotor_has_its_own_thrust():
    sim = exact_sim(3, vehicle=IDEAL, rotor_thrust_range=(0.7, 1.2))
    factors = sim.get_conditions()["rotor_thrust_factors"]
    shares = np.random.default_rng(0).uniform(0.3, 0.6, (10, 3, 4))
    alike = exact_sim(3, vehicle=IDEAL).unroll(2 * shares * np.sqrt(factors) - 1)
    flight = sim.unroll(2 * shares - 1)
    assert_allclose(flight.body_rates, alike.body_rates, atol=1e-9)
    assert_allclose(flight.position, alike.position, atol=1e-9)


def test_the_draws_are_uniform_independent_and_new_in_each_episode():
    ranges = {"controller_gain_range": (0.5, 1.5), "rotor_thrust_range": (0.5, 1.5)}
    sim = VecSim("free", 2000, centre_of_mass_jitter=0.01, **ranges)

    def draws():
        sim.reset()
        drawn = sim.get_conditions()
        factors = np.c_[drawn["controller_gain_factor"], drawn["rotor_thrust_factors"]]
        return np.c_[factors - 0.5, drawn["centre_of_mass"][:, :2] * 50 + 0.5]

    both = np.c_[draws(), draws()]
    assert min(stats.kstest(column, "uniform").pvalue for column in both.T) > 1e-3
    assert worst(np.corrcoef(both.T), np.eye(14)) < 0.08


@pytest.mark.parametrize("obs_noise", [False, True])
def test_a_pose_freezes_as_often_and_as_long_as_asked(obs_noise):
    sim = VecSim("free", 100, pose_dropout=0.05, pose_dropout_time=0.08, obs_noise=obs_noise)
    live = VecSim("free", 100, obs_noise=obs_noise)
    actions = random_actions(400, 100, limit=0.2)
    seen, true = (np.array([one.step(a)[0] for a in actions]) for one in (sim, live))
    assert_array_equal(seen[..., 15:], true[..., 15:])  # the gyro
    is_frozen = (seen[1:, :, :15] == seen[:-1, :, :15]).all(axis=2)
    assert_allclose(seen[1:][~is_frozen], true[1:][~is_frozen], atol=1e-5)
    edges = np.diff(is_frozen.T.astype(int), prepend=0, append=0).ravel()
    lengths = np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0)
    assert len(lengths) / (~is_frozen).sum() == pytest.approx(0.05, rel=0.06)
    assert (lengths.min(), lengths.max()) == (1, 8)
    assert lengths.mean() == pytest.approx(4.5, rel=0.05)
    assert_array_equal(sim.get_state(estimated=True)["velocity"], seen[-1, :, 3:6])
