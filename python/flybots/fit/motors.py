"""From motor commands to rotor speeds: a thrust curve, a delay and a first-order lag."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from flybots.fit.airframe import hover_speed
from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import SAMPLE_SPACING
from flybots.fit.kinematics import DIFFERENCE_SPAN, Clock
from flybots.model.vehicle import GRAVITY, Vehicle

LONGEST_STEP = 0.051
"""Seconds between samples, beyond which they say nothing of the lag or the delay."""

_LEAST_NOISE = 3e-4  # of a sample, as a share of the hover
_CORRELATION_TIME = 4.0  # s; of errors from gusts, ground effect and the battery
_AVERAGING = 0.3  # s
# The prior on the curve: thrust at idle over the weight, and the share of the rise from idle that
# is quadratic. Its mean is ArduPilot's default MOT_THST_EXPO, and 0.4 to 0.9 is common.
_IDLE_STD, _EXPO, _EXPO_STD = 0.1, 0.65, 0.15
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
    """Whether the logs identify it."""
    shows_delay: bool = False

    @property
    def top_speed(self) -> float:
        return float(np.sqrt(self.curve.sum()))

    def speeds(self, flight: FlightLog) -> np.ndarray:
        """At each sample, from the commands alone and in their order."""
        from scipy.linalg import solve_banded

        assert flight.commands is not None
        time, commands, _ = flight.commands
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


Errors = Callable[[Motors], np.ndarray]


def with_speeds(flight: FlightLog, motors: Motors | None) -> FlightLog:
    """The logged ones if it has any, else those that its commands give."""
    if flight.rotor_speeds is not None or motors is None:
        return flight
    return dataclasses.replace(flight, rotor_speeds=motors.speeds(flight))


def logged_speeds(flight: FlightLog) -> np.ndarray:
    """In the order of the commands: each rotor goes with the one whose changes it follows."""
    from scipy.optimize import linear_sum_assignment

    speeds = flight.measured_speeds
    assert speeds is not None
    usual = Motors(np.array([0, 0, 1.0]), lag=0.04, delay=0).speeds(flight)
    changes = np.nan_to_num(speeds - np.nanmean(speeds))
    order = linear_sum_assignment((usual - usual.mean(axis=0)).T @ changes, True)[1]
    return np.asarray(speeds[:, order])


def fit_motors(flights: Sequence[FlightLog], vehicle: Vehicle, lagless: bool = False) -> Motors:
    """To the flights' rotor speeds, or if they have none, to their accelerometers.

    Args:
        vehicle: Without rotor speeds, its thrust coefficient sets their scale.
        lagless: Fits the curve alone, to compare with.
    """
    if flights[0].measured_speeds is None:
        return _fit(flights, vehicle, lagless, _thrust_errors)
    motors = _fit(flights, vehicle, lagless, _speed_errors)
    if any(flight.rotor_speeds is not None for flight in flights):
        return motors
    # Slow telemetry gives the curve, but its own latency would pass for the motors'.
    timing = _fit(flights, vehicle, lagless, _thrust_errors)
    return timing._replace(curve=motors.curve)


def _fit(
    flights: Sequence[FlightLog],
    vehicle: Vehicle,
    lagless: bool,
    measure: Callable[[Sequence[FlightLog], float, float], Errors],
) -> Motors:
    """The maximum a posteriori estimate. A first fit measures the noise, which sets how much the
    prior counts: it shapes the curve of a gentle flight in gusts, and not that of a clean log."""
    from scipy.optimize import least_squares

    hover, step = hover_speed(vehicle), max(flight.step for flight in flights)
    lag_std, delay_std = (0.3, 0.2) if step < LONGEST_STEP else (0.03, 0.01)

    def motors(x: np.ndarray) -> Motors:
        lag, delay = (_SHORTEST_LAG, 0.0) if lagless else map(float, x[3:])
        return Motors(hover**2 * _RISING @ x[:3], lag, delay)

    def residuals(x: np.ndarray, errors: Errors) -> np.ndarray:
        expo = (x[2] - x[1]) / (x[1] + x[2])
        priors = [x[0] / _IDLE_STD, (expo - _EXPO) / _EXPO_STD]
        priors += [(x[3] - vehicle.motor_time_constant) / lag_std, x[4] / delay_std]
        return np.concatenate([errors(motors(x)).ravel(), priors])

    # A command is taken to hold until the next row. In a thinned log, it acts half a step earlier.
    bounds = [-10, 0, 1e-3, _SHORTEST_LAG, -step / 2], [10, 100, 100, 0.5, 0.2]
    options = {"bounds": bounds, "x_scale": [1, 1, 1, 0.02, 0.02], "ftol": 1e-5}
    errors = measure(flights, hover, _LEAST_NOISE)
    first = least_squares(residuals, [0, 1, 2, 0.04, 0.01], args=(errors,), **options)
    left = errors(motors(first.x))
    errors = measure(flights, hover, _LEAST_NOISE * max(_effective_noise(left, step), 1))
    best = motors(least_squares(residuals, first.x, args=(errors,), **options).x)

    independent = sum(flight.seconds for flight in flights) / SAMPLE_SPACING
    variances = np.linalg.pinv(first.jac.T @ first.jac).diagonal() * np.sum(left**2) / independent
    lag_error, delay_error = np.sqrt(variances[3:])
    shows_lag = step < LONGEST_STEP and lag_error < max(best.lag / 4, 0.003)
    shows_delay = shows_lag and best.delay > max(2 * delay_error, 0.001)
    commands = np.concatenate([f.commands.during(f.time) for f in flights if f.commands])
    low, high = np.quantile(commands, [0.001, 0.999]).round(3).tolist()
    return best._replace(
        flown=(low, high), shows_lag=bool(shows_lag), shows_delay=bool(shows_delay)
    )


def _effective_noise(errors: np.ndarray, step: float) -> float:
    """The size of the white noise that averages out as slowly as these errors do."""
    from scipy.ndimage import uniform_filter1d

    rows = min(round(_CORRELATION_TIME / step), len(errors))
    power = np.mean(uniform_filter1d(errors, rows, axis=0) ** 2) * rows
    # Each of the fit's ten numbers has absorbed the error of one such stretch.
    return float(np.sqrt(power * (1 + 10 * rows / len(errors))))


def _whitening(
    flights: Sequence[FlightLog], measured: np.ndarray, noise: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Weighs the errors in `measured`, and takes out two things that would flatten the curve.

    Flights differ in charge and payload, so each has a gain, of which only the mean counts. And a
    slowly logged command is a noisy sample of the true ones, so its errors are averaged over time.
    """
    from scipy.ndimage import uniform_filter1d

    steps = np.concatenate([np.full(len(flight.time), flight.step) for flight in flights])
    weights = np.sqrt(steps / SAMPLE_SPACING)[:, None] / noise
    width = round(_AVERAGING / steps.max()) if steps.max() > LONGEST_STEP else 1
    starts = np.flatnonzero(np.concatenate([np.diff(f.takeoffs, prepend=-1) for f in flights]))
    counts, sums = np.diff(starts, append=len(steps)), np.add.reduceat(measured, starts).clip(1e-9)

    def whiten(errors: np.ndarray) -> np.ndarray:
        gains = np.add.reduceat(errors, starts) / sums - errors.sum(axis=0) / sums.sum(axis=0)
        errors = errors - np.repeat(gains, counts, axis=0) * measured
        return np.asarray(uniform_filter1d(errors, width, axis=0) * weights)

    return whiten


def _speed_errors(flights: Sequence[FlightLog], hover: float, noise: float) -> Errors:
    logged = np.concatenate([logged_speeds(flight) for flight in flights])
    whiten = _whitening(flights, np.nan_to_num(logged), noise)

    def errors(motors: Motors) -> np.ndarray:
        speeds = np.concatenate([motors.speeds(flight) for flight in flights])
        return whiten(np.nan_to_num(speeds - logged) / (2 * hover))  # the four count as one

    return errors


def _blurred(values: np.ndarray, flight: FlightLog) -> np.ndarray:
    """As much as the flight's specific force is, or the blur would pass for lag."""
    from scipy.ndimage import convolve1d

    for _ in range(flight.differences):
        clock = Clock(np.arange(len(values)) * flight.step, flight.step, flight.takeoffs)
        # The trapezoid rule blurs by a variance of step^2 / 6 itself, which this takes out.
        sharpened = convolve1d(values, np.array([-1, 14, -1]) / 12, axis=0, mode="nearest")
        values = clock.windows(DIFFERENCE_SPAN).mean(sharpened)
    return values


def _thrust_errors(flights: Sequence[FlightLog], hover: float, noise: float) -> Errors:
    """Less what drag, lift and a sagging battery explain: a priori, 0.3 g at 10 m/s or in 600 s."""
    lift = np.concatenate([flight.accelerometer[:, 2] for flight in flights]) / GRAVITY
    x, y, z = np.concatenate([flight.body_velocity for flight in flights]).T / 10
    sag = np.concatenate([(f.time - f.time.mean()) / 600 for f in flights]) * lift
    terms = np.array([z, z * np.sqrt(abs(lift)), z * np.hypot(np.hypot(x, y), z), x**2 + y**2, sag])
    whiten = _whitening(flights, abs(lift)[:, None], noise)
    air = np.linalg.qr(np.vstack([0.3 * whiten(terms.T), np.eye(len(terms))]))[0]

    def errors(motors: Motors) -> np.ndarray:
        thrust = np.concatenate([_blurred(motors.speeds(f) ** 2, f) for f in flights]) / hover**2
        left = np.r_[whiten((thrust.mean(axis=1) - lift)[:, None])[:, 0], np.zeros(len(terms))]
        return np.asarray(left - air @ (air.T @ left))

    return errors
