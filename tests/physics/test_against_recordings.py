"""The model against flights that others planned or flew."""

from dataclasses import replace

import numpy as np
import pytest

from flybots import VecSim, Vehicle
from support.flight import exact_sim, rms, rotor_actions
from support.recordings import columns, read_csv


def time_optimal_errors(vehicle: Vehicle) -> tuple[float, float]:
    """RMS errors in linear and angular acceleration, replaying each row from its own state."""
    table = read_csv("split_s/time_optimal.csv")
    state = {
        "velocity": columns(table, "v_x v_y v_z"),
        "quaternion": columns(table, "q_x q_y q_z q_w"),
        "body_rates": columns(table, "w_x w_y w_z"),
    }
    actions = rotor_actions(vehicle, columns(table, "u_1 u_3 u_2 u_4"))
    durations = np.diff(table["t"]).round(9)
    errors = {"velocity": [], "body_rates": []}
    for duration in np.unique(durations):
        rows = np.flatnonzero(durations == duration)
        sim = exact_sim(len(rows), vehicle=vehicle, control_rate=1 / duration, gravity=9.8066)
        sim.set_state(**{key: values[rows] for key, values in state.items()})
        sim.step(actions[rows])
        for key, found in errors.items():
            miss = sim.get_state()[key] - state[key][rows + 1]
            found.extend(np.linalg.norm(miss, axis=1) / duration)
    return rms(errors["velocity"]), rms(errors["body_rates"])


def test_cpc_replays_the_time_optimal_lap():
    linear, angular = time_optimal_errors(Vehicle.load("cpc"))
    assert linear < 0.1  # measured 0.0044
    assert angular < 0.1  # measured 0.027


def test_that_replay_notices_flipped_spins():
    _, angular = time_optimal_errors(replace(Vehicle.load("cpc"), rotor_spins=(-1, 1, -1, 1)))
    assert angular > 20  # measured 25.5


@pytest.fixture(scope="module")
def neurobem() -> np.ndarray:
    names = ("figure8_slow", "figure8_medium", "figure8_fast", "race_track")
    return np.concatenate([read_csv(f"neurobem/{name}.csv") for name in names])


def force_errors(table: np.ndarray, vehicle: Vehicle) -> tuple[float, float]:
    """RMS against the accelerometer, N: per axis in x and y, and in z."""
    sim = VecSim("free", len(table), vehicle=vehicle)
    sim.set_state(
        velocity=columns(table, "vx vy vz"),
        quaternion=columns(table, "qx qy qz qw"),
        rotor_speeds=columns(table, "rotor2 rotor1 rotor3 rotor4"),
    )
    error = sim.get_conditions()["force"] - 0.752 * columns(table, "ax ay az")
    return rms(error[:, :2]), rms(error[:, 2])


def test_racer_predicts_the_force_in_real_flights(neurobem):
    across, along = force_errors(neurobem, Vehicle.load("racer"))
    assert across < 0.52  # measured 0.497
    assert along < 0.96  # measured 0.942


def test_drag_halves_that_error(neurobem):
    across, along = force_errors(neurobem, replace(Vehicle.load("racer"), drag=(0, 0, 0)))
    assert across > 1.0  # measured 1.04
    assert along > 1.85  # measured 1.9
