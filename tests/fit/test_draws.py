"""What the core draws from a residual file, against the equations worked out here in NumPy."""

import dataclasses
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import Residuals, VecSim, Vehicle, backends
from support.flight_logs import made_up_residuals

RESIDUALS = made_up_residuals()
RACER = Vehicle.load("racer")
WIND = np.array([1.0, -0.5, 0.2])
ATTITUDE = Rotation.from_rotvec([0.4, -0.3, 1.1])
ROTORS = np.array([1000, 1250, 1100, 1400])
RATES = np.array([1.0, -2.0, 0.5])
INSIDE, NEARBY = np.array([2.0, 3.0, -1.0]), np.array([2.5, 2.0, -1.0])
EDGE, FAR = np.array([4.0, 8.5, 1.0]), np.array([25.0, 10.0, 5.0])


def outputs(sim, velocity):
    """Drones x (position, velocity, attitude, force) x 3."""
    sim.set_state(
        position=(0, 0, 0),
        velocity=velocity,
        quaternion=ATTITUDE.as_quat(),
        body_rates=RATES,
        rotor_speeds=ROTORS,
    )
    estimate = sim.get_state(estimated=True)
    turn = (ATTITUDE.inv() * Rotation.from_quat(estimate["quaternion"])).as_rotvec()
    parts = estimate["position"], estimate["velocity"] - velocity, turn
    return np.stack([*parts, sim.get_conditions()["force"]], axis=1)


def expected(velocity):
    """Means, the loading of each output on independent normal numbers, and the prior's share."""
    regime = np.array([np.linalg.norm(velocity), np.linalg.norm(RATES), 0])
    regime[2] = np.arccos(ATTITUDE.as_matrix()[2, 2])
    air, rotor = ATTITUDE.inv().apply(velocity - WIND), np.sqrt(np.mean(ROTORS**2))
    means, loadings, doubts = [], [], []
    for process, at in ((RESIDUALS.observation, regime), (RESIDUALS.force.process, [*air, rotor])):
        low, high = np.array(process.low), np.array(process.high)
        trust = max(0, 1 - np.sum(((at - np.clip(at, low, high)) * 2 / (high - low)) ** 2))
        phases = np.dot(process.frequencies, np.divide(at, process.length_scales))
        features = np.r_[np.cos(phases), np.sin(phases)] / np.sqrt(32)
        for function in process.functions:
            amplitude = trust * np.dot(function.amplitudes, [1, *regime])
            means.append(amplitude * np.dot(function.mean, features))
            loadings.append(np.outer(amplitude, features @ function.cholesky()))
            doubts.append(np.sqrt(1 - trust**2))

    force, speed, level = RESIDUALS.force, np.linalg.norm(air), np.hypot(*air[:2])
    terms = [[v, rotor * v, speed * v, air[2] * v, rotor**2, level**2, rotor * level] for v in air]
    given, logged = (
        [0, 0, v.thrust_coefficient * np.sum(ROTORS**2)] - air * v.drag for v in (RACER, force)
    )
    extra = np.sum(np.multiply(terms, force.aerodynamics), axis=1) + logged - given
    means[3] += given + extra * np.clip(3 - speed / force.top_speed, 0, 1)
    return np.array(means), np.array(loadings), np.array(doubts)[:, None]


def fitted_sim(count, **options):
    return VecSim("free", count, **{"residuals": RESIDUALS, "wind": WIND} | options)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("velocity", [INSIDE, EDGE, 2 * EDGE, FAR])
def test_with_no_spread_the_core_gives_the_mean(backend, velocity):
    got = outputs(fitted_sim(1, backend=backend, residual_scale=0), velocity)[0]
    np.testing.assert_allclose(got, expected(velocity)[0], atol=3e-5)


def test_draws_have_the_posteriors_mean_and_covariance():
    count = 20_000
    sim = fitted_sim(count)
    draws = np.hstack([outputs(sim, v).reshape(count, 12) for v in (INSIDE, NEARBY)])
    means, loadings, doubts = map(np.array, zip(*map(expected, (INSIDE, NEARBY)), strict=True))
    assert not doubts.any()
    loadings = loadings.reshape(24, 64)
    covariance = loadings @ loadings.T * np.tile(np.eye(12), (2, 2))  # outputs are independent
    deviation = np.sqrt(covariance.diagonal())
    assert abs((draws.mean(axis=0) - means.ravel()) / deviation).max() < 4 / np.sqrt(count)
    assert abs((np.cov(draws.T) - covariance) / np.outer(deviation, deviation)).max() < 0.04


def test_at_the_edge_of_the_data_the_prior_blends_in():
    draws = outputs(fitted_sim(20_000, residual_scale=0.3), EDGE)
    prior = outputs(fitted_sim(20_000, residual_scale=0.3, residuals=None, obs_noise=True), EDGE)
    _, loadings, doubts = expected(EDGE)
    assert ((doubts > 0.1) & (doubts < 0.9)).all()
    variance = np.square(0.3 * loadings).sum(axis=-1) + doubts**2 * prior.var(axis=0)
    np.testing.assert_allclose(draws.var(axis=0), variance, rtol=0.05)


def test_far_from_the_data_they_are_the_priors_own_draws():
    prior = fitted_sim(33, residuals=None, obs_noise=True)
    np.testing.assert_array_equal(outputs(fitted_sim(33), FAR), outputs(prior, FAR))
    assert np.isfinite(outputs(fitted_sim(33), np.full(3, 1e6))).all()


def test_what_the_file_lacks_stays_the_prior():
    prior = fitted_sim(7, residuals=None, obs_noise=True)
    sims = [fitted_sim(7, residuals=Residuals(RESIDUALS.observation)), fitted_sim(7)]
    np.testing.assert_array_equal(outputs(sims[0], INSIDE)[:, 3], outputs(prior, INSIDE)[:, 3])
    np.testing.assert_array_equal(outputs(sims[0], INSIDE)[:, :3], outputs(sims[1], INSIDE)[:, :3])
    np.testing.assert_array_equal(*(sim.get_conditions()["torque"] for sim in (sims[1], prior)))


@pytest.mark.parametrize("backend", [name for name in backends.available() if name != "reference"])
def test_lanes_agree_with_the_reference(backend):
    """Now and then a weight rounds to the next byte, which moves an output by 0.6% at most."""
    lanes, doubles = (outputs(fitted_sim(99, backend=b), INSIDE) for b in (backend, "reference"))
    errors = abs(lanes - doubles) / doubles.std(axis=0)
    assert np.median(errors) < 3e-4
    assert errors.max() < 0.05


def test_each_episode_has_its_own_draw():
    sim = fitted_sim(5)
    sim.reset()
    first = outputs(sim, INSIDE)
    outputs(sim, EDGE)
    np.testing.assert_array_equal(outputs(sim, INSIDE), first)
    sim.reset(mask=[True, False, False, False, False])
    assert (outputs(sim, INSIDE) != first).any(axis=(1, 2)).tolist() == [True] + [False] * 4


def race(sim, steps=60):
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, 300, 4))
    return np.array([sim.step(action[: sim.num_envs])[0] for action in actions])


def test_a_drone_flies_the_same_in_any_batch():
    options = {"residuals": RESIDUALS, "max_episode_steps": 25, "gust_speed": 1}
    whole = race(VecSim("race", 300, threads=2, **options))
    for count in (1, 7, 33):
        part = race(VecSim("race", count, threads=1, **options))
        np.testing.assert_array_equal(part, whole[:, :count])


def test_a_pickle_flies_on_without_the_file(tmp_path):
    RESIDUALS.save(tmp_path / "residuals.json")
    sim = VecSim("race", 7, residuals=tmp_path / "residuals.json")
    race(sim, 5)
    (tmp_path / "residuals.json").unlink()
    np.testing.assert_array_equal(race(pickle.loads(pickle.dumps(sim))), race(sim))


def test_near_the_data_the_force_is_the_logs_whichever_drag_the_vehicle_has():
    other = dataclasses.replace(RACER, drag=(0, 1, 0.1), thrust_coefficient=1.3e-6)
    forces = [outputs(fitted_sim(3, vehicle=vehicle), INSIDE)[:, 3] for vehicle in (RACER, other)]
    np.testing.assert_allclose(*forces, atol=1e-5)
