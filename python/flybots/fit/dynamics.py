"""All that a log's motors and forces give: the motor model, the vehicle and its residual force."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from flybots.fit.airframe import fit_vehicle
from flybots.fit.flight_log import FlightLog, at_least_two
from flybots.fit.force import fit_force
from flybots.fit.motors import Motors, fit_motors, with_speeds
from flybots.residuals import ForceModel
from flybots.vehicle import Vehicle


class DynamicsFit(NamedTuple):
    vehicle: Vehicle
    force: ForceModel
    motors: Motors | None


def fit_dynamics(flights: Sequence[FlightLog], given: Vehicle) -> DynamicsFit:
    vehicle, motors = fit_vehicle_and_motors(flights, given)
    flights = [with_speeds(flight, motors) for flight in flights]
    return DynamicsFit(vehicle, fit_force(at_least_two(flights), vehicle), motors)


def fit_vehicle_and_motors(
    flights: Sequence[FlightLog], given: Vehicle, lagless: bool = False
) -> tuple[Vehicle, Motors | None]:
    if not (commanded := [flight for flight in flights if flight.commands is not None]):
        return fit_vehicle(flights, given), None
    measured = [flight for flight in flights if flight.rotor_speeds is not None]
    if both := [flight for flight in measured if flight.commands is not None]:
        motors = fit_motors(both, given, lagless)
    else:  # speeds from commands must be on the scale of any that were measured
        motors = fit_motors(commanded, fit_vehicle(measured, given) if measured else given, lagless)
    fields = {} if lagless else _fields(motors, commanded[0].name)
    return fit_vehicle([with_speeds(f, motors) for f in flights], given, **fields), motors


def _fields(motors: Motors, name: str) -> dict[str, Any]:
    if motors.steepness < 0.25 or motors.lag > 0.4:  # either is how the fit ignores them
        raise ValueError(
            f"{name}: the thrust hardly follows command1 to command4. They must be what the "
            "four motors were sent, and not the sticks or the controller's outputs"
        )
    fields: dict[str, Any] = {"max_rotor_speed": round(motors.top_speed, 1)}
    if motors.shows_lag:
        fields |= {"motor_time_constant": round(motors.lag, 4), "motor_time_constant_down": None}
    return fields
