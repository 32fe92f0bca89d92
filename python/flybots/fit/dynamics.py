"""Fits the motor model, the vehicle and its residual force, and checks them against the logs."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from flybots.fit.airframe import fit_vehicle, hover_speed, vehicle_force, with_fitted
from flybots.fit.flight_log import FlightLog, at_least_two, rescaling
from flybots.fit.force import fit_force
from flybots.fit.motors import Motors, fit_motors, with_speeds
from flybots.model.residuals import ForceModel
from flybots.model.vehicle import Vehicle

_MAX_THRUST_RATIO = 1.25  # between two flights, at the same command; a battery's range gives less
_MIN_EXPONENT = 0.7  # of thrust in the command, from hover to full; real motors have 1 to 2
_MAX_IDLE_THRUST = 0.6  # of the weight
_MAX_LAG = 0.4  # s


class DynamicsFit(NamedTuple):
    vehicle: Vehicle
    force: ForceModel
    motors: Motors | None


def fit_dynamics(flights: Sequence[FlightLog], given: Vehicle, check: bool = True) -> DynamicsFit:
    vehicle, motors = fit_vehicle_and_motors(flights, given, check=check)
    flights = [with_speeds(flight, motors) for flight in flights]
    return DynamicsFit(vehicle, fit_force(at_least_two(flights), vehicle), motors)


def fit_vehicle_and_motors(
    flights: Sequence[FlightLog], given: Vehicle, *, lagless: bool = False, check: bool = True
) -> tuple[Vehicle, Motors | None]:
    """`check` refuses a vehicle that the flights contradict. One that is only scored needs none."""
    motors, top_speed = None, given.max_rotor_speed
    fields: dict[str, Any] = {}
    if commanded := [flight for flight in flights if flight.commands is not None]:
        measured = [flight for flight in flights if flight.rotor_speeds is not None]
        if both := [flight for flight in commanded if flight.measured_speeds is not None]:
            motors = fit_motors(both, given, lagless)
        else:  # speeds from commands must be on the scale of any that were measured
            scale = fit_vehicle(measured, given) if measured else given
            motors = fit_motors(commanded, scale, lagless)
        top_speed = round(motors.top_speed, 1)
        if motors.shows_lag and not lagless:
            fields = {"motor_time_constant": round(motors.lag, 4), "motor_time_constant_down": None}
    spinning = [with_speeds(flight, motors) for flight in flights]
    if (fastest := fastest_speed(spinning)) > 1.01 * top_speed:
        top_speed = round(fastest, 1)
    # With speed to spare for now, as a vehicle that cannot hover would hide the reason.
    spare = max(top_speed, 1.5 * np.median(spinning[0].rotor_speed))
    vehicle = fit_vehicle(spinning, given, max_rotor_speed=spare, **fields)
    if not check:
        return vehicle, motors
    if motors:
        _check_curve(commanded, vehicle, motors)
    _check_flights_agree(flights, vehicle, motors)
    return with_fitted(vehicle, max_rotor_speed=top_speed), motors


def fastest_speed(flights: Sequence[FlightLog]) -> float:
    """Of the four rotors together, but for glitches."""
    return float(np.quantile(np.concatenate([flight.rotor_speed for flight in flights]), 0.999))


def _check_curve(flights: Sequence[FlightLog], vehicle: Vehicle, motors: Motors) -> None:
    """A flat curve or a long lag is how a fit ignores commands that do not explain the thrust."""
    commands = np.linspace(0, 1, 101)
    thrust = polyval(commands, motors.curve) / hover_speed(vehicle) ** 2  # over the weight
    hover = max(float(np.interp(1, thrust, commands)), 0.01)
    is_flat = thrust[0] > _MAX_IDLE_THRUST or thrust[-1] < hover**-_MIN_EXPONENT
    if not is_flat and motors.lag < _MAX_LAG:
        return
    causes = ["The drone may have touched the ground, hung on a tether, or been damaged"]
    if ranges := [f.commands.logged_range for f in flights if f.commands and not f.from_autopilot]:
        low, high = np.min(np.array(ranges)), np.max(np.array(ranges))
        causes.append("Or the columns are not what the four motors were sent")
        if high > 2:
            causes.insert(
                0,
                f"They run from {low:.4g} to {high:.4g}, and were read as pulses of 1,000 to 2,000 "
                f"microseconds. {rescaling(high)}",
            )
    raise ValueError(
        f"{', '.join(flight.name for flight in flights[:3])}: the thrust hardly follows the motor "
        f"commands, so it has no curve to fit. {'. '.join(causes)}"
    )


def _check_flights_agree(
    flights: Sequence[FlightLog], vehicle: Vehicle, motors: Motors | None
) -> None:
    """One vehicle must give the thrust of every flight, from its commands if it has any."""
    found = []
    for flight in flights:
        if flight.commands:
            flight = dataclasses.replace(flight, rotor_speeds=None)
        flight = with_speeds(flight, motors)
        error = vehicle.mass * flight.accelerometer[:, 2] - vehicle_force(vehicle, flight)[:, 2]
        thrust = 4 * vehicle.thrust_coefficient * flight.rotor_speed**2
        for rows in flight.takeoffs == np.unique(flight.takeoffs)[:, None]:
            if rows.sum() * flight.step > 2:
                gain = 1 + error[rows].sum() / thrust[rows].sum()
                found.append((gain, f"{flight.name} from {flight.time[rows][0]:.0f} s"))
    (low, weakest), (high, strongest) = min(found, default=(1, "")), max(found, default=(1, ""))
    if high > _MAX_THRUST_RATIO * low:
        raise ValueError(
            f"the flights hover at different {'commands' if motors else 'rotor speeds'}: "
            f"{strongest} gets {high / max(low, 0.01):.2f} times the thrust over weight that "
            f"{weakest} gets from the same. Their mass, battery or propellers differ, so fit "
            "them separately"
        )
