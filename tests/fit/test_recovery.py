"""The fit finds parameters that are known, because our own simulator flew them."""

import dataclasses

import numpy as np
import pytest

from flybots import Vehicle
from flybots.fit import fit_logs
from flybots.fit.airframe import fit_vehicle
from flybots.fit.flight_log import read_log
from flybots.fit.gaussian_process import Likelihood, Samples, fourier_features
from flybots.fit.observation import fit_observation
from support.flight_logs import fly_logs, without, write_logs


@pytest.mark.parametrize("preset", ["racer", "crazyflie", "x500"])
def test_thrust_and_drag_are_recovered_through_sensor_noise(tmp_path, preset):
    given = Vehicle.load(preset)
    true = dataclasses.replace(
        given,
        thrust_coefficient=1.15 * given.thrust_coefficient,
        drag=tuple(np.multiply(given.drag, (1.4, 0.7, 1.2))),
    )
    logs = [without(log, "est") for log in fly_logs(3, 15, vehicle=true)]
    random = np.random.default_rng(0)
    for log in logs:
        for prefix, noise in (("a", 0.1), ("v", 0.02), ("rotor", 5)):
            for name in [name for name in log if name.startswith(prefix)]:
                log[name] = log[name] + random.normal(0, noise, len(log["t"]))
    fitted = fit_logs(write_logs(tmp_path, logs), given).vehicle
    assert fitted.thrust_coefficient == pytest.approx(true.thrust_coefficient, rel=0.02)
    assert fitted.drag == pytest.approx(true.drag, rel=0.02)


FULLER = {
    "drag": (0.05, 0.08, 0.1),
    "rotor_drag": (4e-5, 6e-5),
    "translational_lift": 0.003,
    "quadratic_drag": (0.01, 0.02, 0.03),
}


@pytest.mark.parametrize("is_given", [False, True])
def test_rotor_drag_lift_and_quadratic_drag_are_recovered(tmp_path, is_given):
    """And lost again, if the vehicle is given with them and flown without."""
    given = Vehicle.load("racer")
    true = dataclasses.replace(given, **FULLER)
    if is_given:
        given, true = true, given
    paths = write_logs(tmp_path, fly_logs(2, 8, vehicle=true, max_speed=12))
    fitted = fit_vehicle([read_log(path, given, {}) for path in paths], given)
    for name, size in FULLER.items():
        error = np.subtract(getattr(fitted, name), getattr(true, name)) / size
        assert abs(error).max() < 0.03, name


def test_exact_logs_leave_no_residual(tmp_path):
    result = fit_logs(write_logs(tmp_path, fly_logs(1, 4)), "racer")
    summary = result.summary()
    assert max(summary["force"]["pooled"]["with_residuals"].values()) < 1e-3
    assert summary["observation"]["pooled"]["position"]["rms"] == 0
    assert result.vehicle.to_dict().keys() == result.given_vehicle.to_dict().keys()  # none is on
    assert len(summary["force"]["left_out"]) == 4  # stretches of the one flight


def test_an_axis_with_no_motion_keeps_its_drag(tmp_path):
    (log,) = fly_logs(1, 3, max_speed=0.01)
    given = dataclasses.replace(Vehicle.load("racer"), drag=(0.1, 0.2, 0.3))
    result = fit_logs(write_logs(tmp_path, [without(log, "est")]), given)
    assert result.vehicle.drag == given.drag
    assert "Too little motion along body x, y, z" in result.notes[0]


def test_the_observation_prior_is_recovered(tmp_path):
    """Each flight is one draw of each function, so even 120 leave an amplitude 1% unsure."""
    options = {"observation_residual": True, "residual_scale": 0.2}  # too small to be clamped
    paths = write_logs(tmp_path, fly_logs(120, 14, rate=10, max_speed=14, **options))
    flights = [read_log(path, Vehicle.load("racer"), {}) for path in paths]
    model = fit_observation(flights)
    assert model.length_scales == pytest.approx((5, 3, 0.8), rel=0.02)

    usual = np.r_[1, np.concatenate([flight.regime for flight in flights]).mean(axis=0)]
    true = np.array([[0.015, 0.006, 0.002, 0], [0.04, 0.01, 0.003, 0], [0.004, 0, 0.002, 0.001]])
    found = [np.mean(function.amplitudes, axis=0) for function in model.functions]
    assert found @ usual == pytest.approx(0.2 * true @ usual, rel=0.02)


def test_an_error_that_every_flight_shares_is_learned(tmp_path):
    logs = fly_logs(4, 8)
    for log in logs:
        speed = np.linalg.norm([log["vx"], log["vy"], log["vz"]], axis=0)
        log["est_px"] = log["px"] + 0.05 * np.sin(speed / 2)
    result = fit_logs(write_logs(tmp_path, [without(log, "a", "rotor") for log in logs]), "racer")
    errors = np.concatenate(
        [(t.measured - t.mean)[:, 0, 0] for t in result.comparisons["observation"]]
    )
    assert np.sqrt(np.mean(errors**2)) < 0.005


@pytest.fixture
def likelihood():
    random = np.random.default_rng(1)
    flights = [
        Samples(random.normal(size=(n, 4)), random.random((n, 3)), random.normal(size=(n, 2, 3)), 1)
        for n in (20, 31, 9)
    ]
    model = Likelihood(flights, np.full(4, 3.0), 0.1)
    return model, model.start + random.normal(0, 0.3, len(model.start))


def test_the_evidence_and_posterior_are_those_of_the_dense_process(likelihood):
    model, at = likelihood
    scales, amplitudes, shared, noise = model.unpack(at)
    features = fourier_features(model.inputs / scales, model.table)
    flight = np.repeat(range(3), (20, 31, 9))
    kernel = features @ features.T * (shared[0] + (1 - shared[0]) * (flight == flight[:, None]))
    kernel += noise[0] * np.eye(60)
    units = model.targets[:, 0] / (model.regime @ amplitudes[0].T)
    solved = np.linalg.solve(kernel, units)

    found = model.evidence(at)[1][0]
    assert found.cost == pytest.approx(
        ((units * solved).sum() + 3 * np.linalg.slogdet(kernel)[1]) / 2
    )
    np.testing.assert_allclose(found.mean, shared[0] * features.T @ solved, atol=1e-10)
    explained = shared[0] ** 2 * features.T @ np.linalg.solve(kernel, features)
    np.testing.assert_allclose(found.covariance, shared[0] * np.eye(64) - explained, atol=1e-10)
    others = shared[0] * features[20:].T @ np.linalg.solve(kernel[20:, 20:], units[20:])
    np.testing.assert_allclose(found.means_without_each_flight()[0], others, atol=1e-10)


def test_the_gradient_matches_finite_differences(likelihood):
    model, at = likelihood
    steps = 1e-5 * np.eye(len(at))
    slopes = [(model.objective(at + h)[0] - model.objective(at - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(model.objective(at)[1], slopes, atol=1e-5)
