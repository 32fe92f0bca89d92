"""The vehicle that a fit starts from, and whether the logs can be of it."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from flybots._support.files import StrPath
from flybots.fit.flight_log import FlightLog
from flybots.fit.topics import RPM
from flybots.model.typical import short, typical_fields
from flybots.model.vehicle import Vehicle

NEEDED = {"mass": "its take-off mass in kg", "diagonal": "the distance of opposite motors in m"}
"""What no log can give."""

_POLE_COUNT = "Check the motors' pole count in the autopilot's parameters"
_PLAUSIBLE = 10  # a thrust coefficient is within this factor of the typical one for its size


def load_vehicle(
    vehicle: Vehicle | StrPath | None, mass: float | None, diagonal: float | None
) -> Vehicle | None:
    if vehicle is None:
        return None
    if diagonal is not None:
        raise ValueError("give --vehicle or --diagonal, not both: a vehicle has its own geometry")
    loaded = vehicle if isinstance(vehicle, Vehicle) else Vehicle.load(vehicle)
    return loaded if mass is None else dataclasses.replace(loaded, mass=mass)


def typical_vehicle(mass: float | None, diagonal: float | None) -> Vehicle:
    """An X of this mass and size."""
    if missing := [n for n, value in zip(NEEDED, (mass, diagonal), strict=True) if value is None]:
        wanted = " and ".join(f"{NEEDED[name]} (--{name})" for name in missing)
        raise ValueError(
            f"a log cannot tell everything about the drone. Give {wanted}, or a preset or "
            "file as --vehicle"
        )
    return Vehicle(name="drone", **typical_fields(mass, diagonal, thrust_to_weight=2))


def without_false_speeds(flight: FlightLog, vehicle: Vehicle, notes: list[str]) -> FlightLog:
    """An autopilot logs whatever its ESCs report. If no such drone could fly on those speeds, its
    commands still give a fit. It adds to `notes`."""
    if not flight.from_autopilot or not flight.commands or flight.measured_speeds is None:
        return flight
    if 1 / _PLAUSIBLE < (ratio := _thrust_ratio(flight, vehicle)) < _PLAUSIBLE:
        return flight
    notes.append(
        f"{flight.name}: left out its rotor speeds, as a drone like this needs {ratio**0.5:.2g} "
        "times what its ESCs report."
    )
    return dataclasses.replace(flight, rotor_speeds=None, sparse_speeds=None)


def with_measured_thrust(typical: Vehicle, flights: Sequence[FlightLog]) -> Vehicle:
    """With the thrust coefficient that the rotor speeds give, if there are any."""
    if not (measured := [flight for flight in flights if flight.measured_speeds is not None]):
        return typical
    ratio = float(np.mean([_thrust_ratio(flight, typical) for flight in measured]))
    if not 1 / _PLAUSIBLE < ratio < _PLAUSIBLE:
        raise ValueError(
            f"{measured[0].name}: rotor1 to rotor4 give {ratio:.2g} times the thrust coefficient "
            f"that is usual on this diagonal. {_unit_advice(ratio)}"
        )
    return dataclasses.replace(
        typical,
        thrust_coefficient=short(typical.thrust_coefficient * ratio),
        max_rotor_speed=short(typical.max_rotor_speed / math.sqrt(ratio)),
    )


def check_thrust(flight: FlightLog, vehicle: Vehicle) -> None:
    """Catches wrong units and the wrong vehicle, which a fit would absorb without complaint."""
    if flight.measured_speeds is None:
        return
    if not flight.from_autopilot and _look_like_commands(flight):
        raise ValueError(
            f"{flight.name}: rotor1 to rotor4 look like motor commands in microseconds: thrust "
            "grows much faster than their square. Map them as commands, with --columns "
            + " ".join(f"command{i}=rotor{i} rotor{i}=" for i in range(1, 5))
        )
    if not 0.5 < (ratio := _thrust_ratio(flight, vehicle)) < 2:
        advice = _POLE_COUNT if flight.from_autopilot else _unit_advice(ratio)
        raise ValueError(
            f"{flight.name}: on the vehicle {vehicle.name}, the accelerometer shows {ratio:.2g} "
            f"times the thrust that the rotor speeds give. {advice}. The vehicle's "
            "thrust_coefficient must be right to a factor of 2: if it is not known, give --mass "
            "and --diagonal in place of --vehicle"
        )


def _unit_advice(ratio: float) -> str:
    """Names the unit whose factor to rad/s is near the square root of `ratio`, if there is one."""
    for unit, factor in (("rpm", RPM), ("Hz", 2 * math.pi)):
        if factor**2 / 4 < ratio < factor**2 * 4:
            columns = " ".join(f"'rotor{i}=rotor{i}*{factor:.5g}'" for i in (1, 2, 3, 4))
            return (
                f"Rotor speeds must be in rad/s. If these are in {unit}, give --columns {columns}"
            )
    return "Rotor speeds must be in rad/s"


def _thrust_ratio(flight: FlightLog, vehicle: Vehicle) -> float:
    """The measured thrust, over what the measured rotor speeds give on this vehicle."""
    assert flight.measured_speeds is not None
    thrust = 4 * vehicle.thrust_coefficient * np.nanmean(flight.measured_speeds**2)
    return float(vehicle.mass * max(flight.accelerometer[:, 2].mean(), 0) / max(thrust, 1e-15))


def _look_like_commands(flight: FlightLog) -> bool:
    """A pulse of 1,000 microseconds is no thrust, so 1% more of it gives 4% or more, and not 2%."""
    speed, lift = flight.rotor_speed, flight.accelerometer[:, 2]
    if speed.min() < 900 or speed.max() > 2100 or speed.std() < 0.005 * speed.mean():
        return False
    design = np.column_stack([speed / speed.mean(), flight.body_velocity[:, 2], np.ones(len(lift))])
    return bool(np.linalg.lstsq(design, lift)[0][0] > 3.5 * lift.mean() > 0)
