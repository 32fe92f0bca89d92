"""Open-loop flights with each aerodynamic field, against RotorPy's own integrator."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from flybots import Vehicle, backends
from support.flight import AIR, LOPSIDED
from support.open_loop import HOLD, START, WIND, miss, open_loop

Multirotor = pytest.importorskip("rotorpy.vehicles.multirotor").Multirotor

NO_DRAG = replace(LOPSIDED, drag=(0, 0, 0))  # RotorPy has no linear drag


@functools.cache
def flown_by_rotorpy(vehicle: Vehicle) -> np.ndarray:
    parameters = {
        **dict(zip(("Ixx", "Iyy", "Izz"), vehicle.inertia, strict=True)),
        **dict.fromkeys(("Ixy", "Ixz", "Iyz"), 0),
        **dict(zip(("c_Dx", "c_Dy", "c_Dz"), vehicle.quadratic_drag, strict=True)),
        **dict(zip(("k_d", "k_z"), vehicle.rotor_drag, strict=True)),
        "k_h": vehicle.translational_lift,
        "mass": vehicle.mass,
        "num_rotors": 4,
        "rotor_pos": dict(enumerate(np.array(vehicle.rotor_positions))),
        "rotor_directions": -np.array(vehicle.rotor_spins),  # those of the reaction torques
        "rotor_speed_min": 0,
        "rotor_speed_max": vehicle.max_rotor_speed,
        "k_eta": vehicle.thrust_coefficient,
        "k_m": vehicle.thrust_coefficient * vehicle.torque_per_thrust,
        "tau_m": vehicle.motor_time_constant,
    }
    drone = Multirotor(parameters, integrator_kwargs={"rtol": 1e-7, "atol": 1e-7})
    keys = ("x", "v", "q", "w", "rotor_speeds")
    state = dict(zip(keys, map(np.array, START.values()), strict=True)) | {"wind": np.array(WIND)}
    positions = []
    for speeds in open_loop(vehicle)[1]:
        state = drone.step(state, {"cmd_motor_speeds": speeds}, HOLD * 0.01)
        positions.append(state["x"])
    return np.array(positions)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("names", [*zip(AIR), tuple(AIR)], ids="+".join)
def test_two_seconds_agree_within_a_millimetre(names, backend):
    vehicle = replace(NO_DRAG, **{name: AIR[name] for name in names})
    expected = flown_by_rotorpy(vehicle)
    error = miss(vehicle, expected, backend=backend)
    assert error < 0.001  # measured 0.00027
    assert miss(NO_DRAG, expected) > 0.5
    assert 3.5 < miss(vehicle, expected, physics_steps=2) / error < 4.5
