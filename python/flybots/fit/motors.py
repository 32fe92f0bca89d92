"""From motor commands to rotor speeds: a thrust curve, a delay and a first-order lag."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from flybots.fit.airframe import hover_speed
from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import SAMPLE_SPACING
from flybots.vehicle import GRAVITY, Vehicle

LONGEST_STEP = 0.051
"""Seconds between samples, beyond which they say nothing of the lag or the delay."""

_NOISE = 0.03  # of a sample, as a share of the hover; it weighs the data against the priors
_SHORTEST_LAG = 1e-6  # s
_MEMORY = 2.0  # s; no command acts for longer
# Takes the value at 0 and two rises to a quadratic that never falls between 0 and 1.
_RISING = np.array([[1, 0, 0], [0, 2, 0], [0, -1, 1]])


class Motors(NamedTuple):
    """All four are alike."""

    curve: np.ndarray
    """The square of the settled speed, as coefficients on 1, the command and its square."""
    lag: float
    delay: float
    flown: tuple[float, float] = (0, 1)
    """The range of the commands. Beyond it, the curve is extrapolated."""
    shows_lag: bool = False
    """Whether the logs pin it down."""
    shows_delay: bool = False

    @property
    def top_speed(self) -> float:
        return float(np.sqrt(self.curve.sum()))

    @property
    def steepness(self) -> float:
        """The share of thrust gained for a share of command, amid those flown: 1 to 2 as a rule."""
        command = sum(self.flown) / 2
        slope = self.curve[1] + 2 * self.curve[2] * command
        return float(command * slope / max(polyval(command, self.curve), 1e-9))

    def speeds(self, flight: FlightLog) -> np.ndarray:
        """At each sample, from the commands alone and in their order."""
        from scipy.linalg import solve_banded

        assert flight.commands is not None
        time, commands = flight.commands
        rows = slice(*np.searchsorted(time, flight.time[[0, -1]] + (-_MEMORY, _MEMORY)))
        time, targets = time[rows], np.sqrt(np.maximum(polyval(commands[rows], self.curve), 1e-9))

        # The lag's exact recursion over uneven steps, as a bidiagonal system.
        decay = np.exp(-np.diff(time) / self.lag)
        bands = np.array([np.ones(len(time)), np.r_[-decay, 0]])
        pushes = np.vstack([targets[:1], (1 - decay)[:, None] * targets[:-1]])
        reached = solve_banded((1, 0), bands, pushes, check_finite=False)

        then = np.maximum(flight.time - self.delay, time[0])
        last = np.searchsorted(time, then, side="right") - 1
        left = np.exp((time[last] - then) / self.lag)[:, None]
        return np.asarray(targets[last] + (reached[last] - targets[last]) * left)


def with_speeds(flight: FlightLog, motors: Motors | None) -> FlightLog:
    """The logged ones if it has any, else those that its commands give."""
    if flight.rotor_speeds is not None or motors is None:
        return flight
    return dataclasses.replace(flight, rotor_speeds=motors.speeds(flight))


def logged_speeds(flight: FlightLog) -> np.ndarray:
    """In the order of the commands: each rotor goes with the one whose changes it follows."""
    from scipy.optimize import linear_sum_assignment

    assert flight.rotor_speeds is not None
    usual = Motors(np.array([0, 0, 1.0]), lag=0.04, delay=0).speeds(flight)
    order = linear_sum_assignment((usual - usual.mean(axis=0)).T @ flight.rotor_speeds, True)[1]
    return flight.rotor_speeds[:, order]


def fit_motors(flights: Sequence[FlightLog], vehicle: Vehicle, lagless: bool = False) -> Motors:
    """To the flights' rotor speeds, or if they have none, to their accelerometers.

    Args:
        vehicle: Without rotor speeds, its thrust coefficient sets their scale.
        lagless: Fits the curve alone, to compare with.
    """
    from scipy.optimize import least_squares

    hover, step = hover_speed(vehicle), max(flight.step for flight in flights)
    measure = _thrust_errors if flights[0].rotor_speeds is None else _speed_errors
    errors = measure(flights, hover)

    def motors(x: np.ndarray) -> Motors:
        lag, delay = (_SHORTEST_LAG, 0.0) if lagless else map(float, x[3:])
        return Motors(hover**2 * _RISING @ x[:3], lag, delay)

    def surprises(x: np.ndarray) -> np.ndarray:
        """A priori, thrust begins near zero and is between linear and square in the command."""
        priors = [x[0] / 0.3, (2 * x[1] - x[2]) / (x[1] + x[2])]
        priors += [(x[3] - vehicle.motor_time_constant) / 0.3, x[4] / 0.2]
        return np.concatenate([errors(motors(x)), priors])

    # A command is taken to hold until the next row. In a thinned log, it acts half a step earlier.
    bounds = [-10, 0, 1e-3, _SHORTEST_LAG, -step / 2], [10, 100, 100, 0.5, 0.2]
    found = least_squares(
        surprises, [0, 1, 2, 0.04, 0.01], bounds=bounds, x_scale=[1, 1, 1, 0.02, 0.02], ftol=1e-5
    )
    best = motors(found.x)
    independent = sum(flight.seconds for flight in flights) / SAMPLE_SPACING
    variances = np.linalg.pinv(found.jac.T @ found.jac).diagonal() * 2 * found.cost / independent
    lag_doubt, delay_doubt = np.sqrt(variances[3:])
    shows_lag = step < LONGEST_STEP and lag_doubt < max(best.lag / 4, 0.003)
    shows_delay = shows_lag and best.delay > max(2 * delay_doubt, 0.001)
    commands = np.concatenate([f.commands.during(f.time) for f in flights if f.commands])
    low, high = np.quantile(commands, [0.001, 0.999]).round(3).tolist()
    return best._replace(
        flown=(low, high), shows_lag=bool(shows_lag), shows_delay=bool(shows_delay)
    )


def _weights(flights: Sequence[FlightLog]) -> np.ndarray:
    steps = np.concatenate([np.full(len(flight.time), flight.step) for flight in flights])
    return np.asarray(np.sqrt(steps / SAMPLE_SPACING) / _NOISE)


def _speed_errors(flights: Sequence[FlightLog], hover: float) -> Callable[[Motors], np.ndarray]:
    logged = np.concatenate([logged_speeds(flight) for flight in flights])
    weights = _weights(flights)[:, None] / (2 * hover)  # the four count as one

    def errors(motors: Motors) -> np.ndarray:
        return np.ravel((np.concatenate([motors.speeds(f) for f in flights]) - logged) * weights)

    return errors


def _thrust_errors(flights: Sequence[FlightLog], hover: float) -> Callable[[Motors], np.ndarray]:
    """Less what drag, lift and a sagging battery explain: a priori, 0.3 g at 10 m/s or in 600 s."""
    lift = np.concatenate([flight.accelerometer[:, 2] for flight in flights]) / GRAVITY
    x, y, z = np.concatenate([flight.body_velocity for flight in flights]).T / 10
    sag = np.concatenate([(f.time - f.time.mean()) / 600 for f in flights]) * lift
    terms = np.array([z, z * np.sqrt(abs(lift)), z * np.hypot(np.hypot(x, y), z), x**2 + y**2, sag])
    weights = _weights(flights)
    air = np.linalg.qr(np.vstack([0.3 * (terms * weights).T, np.eye(len(terms))]))[0]

    def errors(motors: Motors) -> np.ndarray:
        speeds = np.concatenate([motors.speeds(flight) for flight in flights])
        left = np.r_[(np.mean(speeds**2, axis=1) / hover**2 - lift) * weights, np.zeros(len(terms))]
        return np.asarray(left - air @ (air.T @ left))

    return errors
