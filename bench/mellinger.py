"""Our Mellinger controller and rigid body against crazyflow's, on steps and sweeps of each axis.

Each figure is the RMS difference over the RMS of crazyflow's response, for 2 s from a hover. The
first drone is our preset crazyflie-lsy, and the others are fitted here.
--record stores crazyflow's flights for tests/control/test_crazyflie_responses.py.
"""

import argparse
import dataclasses
import json
import math
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
from peers import HERE, python_for
from scipy.optimize import minimize

import flybots

sys.path.append(str(HERE.parent / "tests"))
from support import crazyflie_flights as flights

DRONES = ("cf21B_500", "cf2x_T350", "cf2x_L250")
LAW = "crazyflie-mellinger", "attitude"


def their_flights(drone: str) -> dict[str, Any]:
    job = {"drone": drone, "commands": flights.commands(*LAW).tolist(), "rate": flights.RATE}
    command = [python_for("crazyflow"), str(HERE / "crazyflow_responses.py")]
    with tempfile.TemporaryDirectory() as folder:  # MuJoCo writes a log wherever it runs
        output = subprocess.check_output(command, input=json.dumps(job), cwd=folder, text=True)
    return json.loads(output.splitlines()[-1])


def at_hover(theirs: dict[str, Any]) -> flybots.Vehicle:
    """With crazyflow's curves as they are at hover."""
    preset = flybots.Vehicle.load("crazyflie-lsy")
    rpm, thrust, torque = (theirs[key] for key in ("hover_rpm", "rpm2thrust", "rpm2torque"))
    up, up2, down, down2 = theirs["rotor_dyn_coef"]
    slope = thrust[1] + 2 * thrust[2] * rpm  # N / rpm
    # The square law with crazyflow's thrust and its slope there.
    coefficient = (slope * 60 / math.tau) ** 2 / (9.81 * theirs["mass"])
    tune = {**preset.controller.tune, "powerDist.idleThrust": 7000}
    return dataclasses.replace(
        preset,
        mass=theirs["mass"],
        inertia=tuple(np.diag(theirs["J"])),
        rotor_positions=(np.sign(preset.rotor_positions) * theirs["L"]).tolist(),
        thrust_coefficient=coefficient,
        torque_per_thrust=(torque[1] + 2 * torque[2] * rpm) / slope,
        max_rotor_speed=math.sqrt(theirs["thrust_max"] / coefficient),
        motor_time_constant=1 / (up + 2 * up2 * rpm),
        motor_time_constant_down=1 / (down + 2 * down2 * rpm),
        rotor_inertia=theirs["prop_inertia"],
        drag=tuple(-np.diag(theirs["drag_matrix"])),
        controller=flybots.Controller("crazyflie-mellinger", tune),
    )


def fitted(first: flybots.Vehicle, theirs: np.ndarray) -> flybots.Vehicle:
    """Their motors' lag varies with speed, and their thrust is no square law. So four constants of
    our motors are fitted to the steps and sweeps, and the random commands are held out."""
    names = "motor_time_constant", "motor_time_constant_down", "torque_per_thrust", "rotor_inertia"

    def scaled(factors: np.ndarray) -> flybots.Vehicle:
        values = {k: getattr(first, k) * x for k, x in zip(names, factors, strict=True)}
        return dataclasses.replace(first, **values)

    def loss(factors: np.ndarray) -> float:
        errors = flights.differences(flights.our_flights(scaled(factors), *LAW), theirs)
        return float(np.sum(errors[:-1] ** 6) ** (1 / 6))

    return scaled(minimize(loss, np.ones(4), method="Nelder-Mead", tol=1e-3).x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    columns, record = {}, {}
    for drone in DRONES:
        flown = their_flights(drone)
        theirs = np.array(flown["states"])
        vehicle = flybots.Vehicle.load("crazyflie-lsy")
        if drone != DRONES[0]:
            vehicle = fitted(at_hover(flown["parameters"]), theirs)
        columns[drone] = flights.differences(flights.our_flights(vehicle, *LAW), theirs)
        record |= {drone: np.float16(theirs), f"{drone} vehicle": json.dumps(vehicle.to_dict())}
    flights.print_table(columns)
    if arguments.record:
        np.savez_compressed(flights.RECORDS / "crazyflow.npz", **record)


if __name__ == "__main__":
    main()
