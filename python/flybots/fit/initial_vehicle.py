"""The vehicle that a fit starts from, and whether the logs can be of it."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from flybots.checks import number
from flybots.files import StrPath
from flybots.fit.flight_log import FlightLog
from flybots.vehicle import GRAVITY, Vehicle

NEEDED = {"mass": "its take-off mass in kg", "diagonal": "the distance of opposite motors in m"}
"""What no log can give."""

_CORNERS = ((1, -1), (-1, -1), (-1, 1), (1, 1))
_IN_RAD_S = "Rotor speeds must be in rad/s (from rpm: --columns 'rotor1=rotor1*0.10472' ...)"


def load_vehicle(
    vehicle: Vehicle | StrPath | None, mass: float | None, diagonal: float | None
) -> Vehicle | None:
    if vehicle is None:
        return None
    if diagonal is not None:
        raise ValueError("give --vehicle or --diagonal, not both: a vehicle has its own geometry")
    loaded = vehicle if isinstance(vehicle, Vehicle) else Vehicle.load(vehicle)
    return loaded if mass is None else dataclasses.replace(loaded, mass=mass)


def typical_vehicle(
    mass: float | None, diagonal: float | None, flights: Sequence[FlightLog]
) -> Vehicle:
    """An X of this mass and size. Its ratios are about the presets' medians."""
    if missing := [n for n, value in zip(NEEDED, (mass, diagonal), strict=True) if value is None]:
        wanted = " and ".join(f"{NEEDED[name]} (--{name})" for name in missing)
        raise ValueError(
            f"a log cannot tell everything about the drone. Give {wanted}, or a preset or "
            "file as --vehicle"
        )
    mass = number("mass, in kg,", mass, 0.005, 150)
    arm = number("diagonal, in m,", diagonal, 0.03, 4) / 2
    if not 2 < mass / arm**2 < 1000:  # the presets have from 15 to 50
        raise ValueError(f"no drone has {mass:g} kg on a diagonal of {2 * arm:g} m: mind the units")
    coefficient, fastest = 5e-3 * arm**4, 0.0
    if measured := [flight for flight in flights if flight.rotor_speeds is not None]:
        ratio = mass * np.mean([_coefficient_per_mass(flight) for flight in measured]) / coefficient
        if not 1 / 10 < ratio < 10:
            raise ValueError(
                f"{measured[0].name}: rotor1 to rotor4 give {ratio:.2g} times the thrust "
                f"coefficient that is usual on a diagonal of {2 * arm:g} m. {_IN_RAD_S}"
            )
        coefficient *= ratio
        fastest = max(flight.rotor_speed.max() for flight in measured)
    reach, moment = _short(arm / math.sqrt(2)), mass * arm**2
    return Vehicle(
        name="drone",
        mass=mass,
        inertia=(_short(0.2 * moment), _short(0.2 * moment), _short(0.35 * moment)),
        rotor_positions=tuple((x * reach, y * reach, 0) for x, y in _CORNERS),
        rotor_spins=(1, -1, 1, -1),
        thrust_coefficient=_short(coefficient),
        torque_per_thrust=_short(0.13 * arm),
        max_rotor_speed=_short(max(fastest, math.sqrt(2 * mass * GRAVITY / (4 * coefficient)))),
        motor_time_constant=0.05,
        drag=(_short(0.25 * mass),) * 3,
        radius=_short(1.4 * arm),
    )


def check_thrust(flight: FlightLog, vehicle: Vehicle) -> None:
    """Catches wrong units and the wrong vehicle, which a fit would absorb without complaint."""
    if flight.rotor_speeds is None:
        return
    if _look_like_commands(flight):
        raise ValueError(
            f"{flight.name}: rotor1 to rotor4 look like motor commands in microseconds: thrust "
            "grows much faster than their square. Map them as commands, with --columns "
            + " ".join(f"command{i}=rotor{i} rotor{i}=" for i in range(1, 5))
        )
    ratio = vehicle.mass * _coefficient_per_mass(flight) / vehicle.thrust_coefficient
    if not 0.5 < ratio < 2:
        raise ValueError(
            f"{flight.name}: on the vehicle {vehicle.name}, az shows {ratio:.2g} times the thrust "
            f"that rotor1 to rotor4 give. {_IN_RAD_S}, az in m/s^2 and +9.81 at rest, and the "
            "vehicle's thrust_coefficient right to a factor of 2. If that is not known, give "
            "--mass and --diagonal in place of --vehicle"
        )


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _coefficient_per_mass(flight: FlightLog) -> float:
    return float(flight.accelerometer[:, 2].mean() / max(4 * np.mean(flight.rotor_speed**2), 1e-9))


def _look_like_commands(flight: FlightLog) -> bool:
    """A pulse of 1,000 microseconds is no thrust, so 1% more of it gives 4% or more, and not 2%."""
    speed, lift = flight.rotor_speed, flight.accelerometer[:, 2]
    if speed.min() < 900 or speed.max() > 2100 or speed.std() < 0.005 * speed.mean():
        return False
    design = np.column_stack([speed / speed.mean(), flight.body_velocity[:, 2], np.ones(len(lift))])
    return bool(np.linalg.lstsq(design, lift)[0][0] > 3.5 * lift.mean() > 0)
