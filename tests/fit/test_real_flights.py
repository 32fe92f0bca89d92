"""The fit on public sets of real flights, each flight left out in turn."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from flybots import VecSim, Vehicle
from flybots.fit import fit_logs
from flybots.fit.columns import parse_mapping
from flybots.fit.flight_log import read_log
from flybots.fit.motors import fit_motors
from support.flight_logs import real_logs


@pytest.fixture(scope="module")
def neurobem():
    return fit_logs(real_logs("neurobem"), "racer")


def test_forces_on_neurobem(neurobem):
    force = neurobem.summary()["force"]
    assert force["pooled"]["with_residuals"]["xy"] <= 0.42
    assert force["pooled"]["with_residuals"]["z"] <= 0.96
    flights = {Path(name).stem: figures for name, figures in force["left_out"].items()}
    for slower in (flights["figure8_slow"], flights["figure8_medium"]):
        for axes in ("xy", "z"):
            assert slower["with_residuals"][axes] <= 0.75 * slower["given_vehicle"][axes]


def test_the_vehicle_alone_beats_the_preset_on_every_flight(neurobem):
    force = neurobem.summary()["force"]
    assert force["pooled"]["given_vehicle"] == pytest.approx({"xy": 0.50, "z": 0.94}, abs=0.005)
    for figures in (force["pooled"], *force["left_out"].values()):
        for axes in ("xy", "z"):
            assert figures["fitted_vehicle"][axes] < 0.9 * figures["given_vehicle"][axes]


@pytest.mark.parametrize("left_out", range(4))
def test_the_core_flies_the_forces_that_the_report_scored(neurobem, left_out):
    """And those come from a fit that was never given the flight."""
    paths = real_logs("neurobem")
    log = np.genfromtxt(paths[left_out], delimiter=",", names=True)
    result = fit_logs(paths[:left_out] + paths[left_out + 1 :], "racer")
    state = {
        "velocity": "vx vy vz",
        "quaternion": "qx qy qz qw",
        "body_rates": "wx wy wz",
        "rotor_speeds": "rotor1 rotor2 rotor3 rotor4",
    }

    def forces(**options):
        sim = VecSim("free", len(log), vehicle=result.vehicle, **options)
        sim.set_state(**{k: np.column_stack([log[n] for n in v.split()]) for k, v in state.items()})
        return sim.get_conditions()["force"]

    scored = neurobem.comparisons["force"][left_out]
    with_residuals = forces(residuals=result.residuals, residual_scale=0)
    np.testing.assert_allclose(with_residuals, scored.mean, atol=1e-3)
    # The report does not know which hub is which rotor's.
    assert np.sqrt(np.mean((forces() - scored.baselines["fitted_vehicle"]) ** 2)) < 0.005


def test_a_fit_that_does_worse_than_the_given_vehicle_says_so(neurobem):
    fast, _, slow, _ = real_logs("neurobem")
    assert (
        "predicts the held-out forces better" in fit_logs(slow, "racer", test_logs=fast).notes[-1]
    )
    assert not any("better" in note for note in neurobem.notes)


def test_bands_on_nanobench():
    result = fit_logs(real_logs("nanobench"), "crazyflie")
    flights = result.summary()["observation"]["left_out"]
    assert len(flights) == 5
    for figures in flights.values():
        assert 90 <= figures["pct_in_band"] <= 99
        assert figures["attitude"]["rms"] < 0.1  # whatever the signs of the two quaternions
    (note,) = result.notes
    assert "B7_oval_slow_rep1.csv: the drone never takes off" in note
    assert result.residuals.force is None
    assert result.vehicle == result.given_vehicle


IDSIA = {"px": "x", "py": "y", "pz": "z"} | {f"command{i}": f"m{i}_thrust" for i in (1, 2, 3, 4)}
IDSIA_SPEEDS = {f"rotor{i}": f"m{i}_erpm*0.0174532" for i in (1, 2, 3, 4)}


def test_a_raw_crazyflie_log_fits_as_it_is():
    columns = IDSIA | IDSIA_SPEEDS
    result = fit_logs(real_logs("idsia"), "crazyflie-brushless", mass=0.045, columns=columns)
    assert result.vehicle.thrust_coefficient == pytest.approx(3.72e-8, rel=0.1)
    assert "dropped 9 rows" in result.notes[0]
    assert "turned ax, ay, az into the body frame" in result.notes[1]
    errors = result.summary()["motors"]["pooled"]
    assert errors["fitted"] < 0.6 * errors["no_lag"]  # 70 and 139 rad/s


def test_motors_fitted_without_the_rotor_speeds_predict_them():
    (path,) = real_logs("idsia")
    vehicle = dataclasses.replace(Vehicle.load("crazyflie-brushless"), mass=0.045)
    blind = read_log(path, vehicle, parse_mapping(IDSIA))
    flight = read_log(path, vehicle, parse_mapping(IDSIA | IDSIA_SPEEDS))
    fitted, lagless = (
        np.sqrt(
            np.mean((fit_motors([blind], vehicle, off).speeds(flight) - flight.rotor_speeds) ** 2)
        )
        for off in (False, True)
    )
    assert fitted < 0.6 * lagless  # 70 and 136 rad/s
