"""The fit on two public sets of real flights, each flight left out in turn."""

from pathlib import Path

import numpy as np
import pytest

from flybots import VecSim
from flybots.fit import fit_logs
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


@pytest.mark.parametrize("left_out", range(4))
def test_the_core_flies_the_forces_that_the_report_scored(neurobem, left_out):
    """And those come from a fit that was never given the flight."""
    paths = real_logs("neurobem")
    log = np.genfromtxt(paths[left_out], delimiter=",", names=True)
    result = fit_logs(paths[:left_out] + paths[left_out + 1 :], "racer")
    sim = VecSim(
        "free", len(log), vehicle=result.vehicle, residuals=result.residuals, residual_scale=0
    )
    state = {
        "velocity": "vx vy vz",
        "quaternion": "qx qy qz qw",
        "body_rates": "wx wy wz",
        "rotor_speeds": "rotor1 rotor2 rotor3 rotor4",
    }
    sim.set_state(**{k: np.column_stack([log[n] for n in v.split()]) for k, v in state.items()})
    scored = neurobem.comparisons["force"][left_out].mean
    np.testing.assert_allclose(sim.get_conditions()["force"], scored, atol=1e-3)


def test_a_fit_that_does_worse_than_the_given_vehicle_says_so(neurobem):
    fast, _, slow, _ = real_logs("neurobem")
    assert (
        "predicts the forces left out better" in fit_logs(slow, "racer", test_logs=fast).notes[-1]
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
