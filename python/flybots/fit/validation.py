"""How well a model predicts flights that it was not fitted to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flybots.fit import force
from flybots.fit.airframe import vehicle_force
from flybots.fit.dynamics import DynamicsFit
from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import predict, prior_std
from flybots.fit.motors import Motors, logged_speeds, with_speeds
from flybots.fit.observation import PARTS
from flybots.model.residuals import Process
from flybots.model.vehicle import Vehicle

BAND = 1.96
"""Standard deviations on each side of the mean that hold 95% of a Gaussian."""


class Comparison(NamedTuple):
    """One flight against a prediction, with a row for each sample."""

    name: str
    time: np.ndarray
    measured: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    baselines: dict[str, np.ndarray]
    """What simpler models predict: forces, rotor speeds, or the spread of estimates."""

    def inside_band(self) -> np.ndarray:
        return np.asarray(abs(self.measured - self.mean) <= BAND * self.std)


def compare_force(fitted: DynamicsFit, given: Vehicle, flight: FlightLog) -> Comparison:
    flight = with_speeds(flight, fitted.motors)
    baselines = {
        "given_vehicle": vehicle_force(given, flight),
        "fitted_vehicle": vehicle_force(fitted.vehicle, flight),
    }
    prediction = force.predict_force(fitted.force, fitted.vehicle, flight)
    return Comparison(
        flight.name, flight.time, given.mass * flight.accelerometer, *prediction, baselines
    )


def compare_motors(
    models: Sequence[tuple[Vehicle, Motors | None]], flight: FlightLog
) -> Comparison:
    """What the fitted and the lagless model make of the commands alone: the four rotor speeds, or
    for a flight that has none, one column of the force along body z."""
    if flight.rotor_speeds is None:
        measured = models[0][0].mass * flight.accelerometer[:, 2:]
        mean, lagless = (vehicle_force(v, with_speeds(flight, m))[:, 2:] for v, m in models)
    else:
        measured = logged_speeds(flight)
        mean, lagless = (motors.speeds(flight) for _, motors in models if motors)
    return Comparison(flight.name, flight.time, measured, mean, 0 * mean, {"no_lag": lagless})


def compare_observation(model: Process, flight: FlightLog) -> Comparison:
    prior = np.column_stack([prior_std(part, flight.regime) for part in PARTS])[..., None]
    predicted = predict(model, flight.regime, flight.regime, prior)
    return Comparison(flight.name, flight.time, flight.estimate_error, *predicted, {"prior": prior})


def pooled(comparisons: Sequence[Comparison]) -> Comparison:
    """All their samples as one."""
    _, *arrays, baselines = zip(*comparisons, strict=True)
    time, measured, mean, std = map(np.concatenate, arrays)
    joined = {name: np.concatenate([one[name] for one in baselines]) for name in baselines[0]}
    return Comparison("pooled", time, measured, mean, std, joined)


def force_figures(flight: Comparison) -> dict[str, Any]:
    """RMS errors per axis, in N."""
    figures: dict[str, Any] = {"samples": len(flight.time)}
    for name, predicted in (flight.baselines | {"with_residuals": flight.mean}).items():
        error = flight.measured - predicted
        figures[name] = {"xy": _rms(error[:, :2]), "z": _rms(error[:, 2])}
    return figures | {"pct_in_band": _percent(flight.inside_band())}


def motor_figures(flight: Comparison) -> dict[str, Any]:
    """RMS errors."""
    predictions = flight.baselines | {"fitted": flight.mean}
    errors = {name: _rms(flight.measured - values) for name, values in predictions.items()}
    unit = "rad/s" if flight.measured.shape[1] > 1 else "N"
    return {"samples": len(flight.time), "unit": unit, **errors}


def observation_figures(flight: Comparison) -> dict[str, Any]:
    """The estimate's RMS error per axis, and how much of it the 95% bands hold."""
    measured, inside = flight.measured, flight.inside_band()
    figures: dict[str, Any] = {"samples": len(measured)}
    for i, part in enumerate(PARTS):
        figures[part] = {"rms": _rms(measured[:, i]), "pct_in_band": _percent(inside[:, i])}
    in_prior = abs(measured) <= BAND * flight.baselines["prior"]
    return figures | {"pct_in_band": _percent(inside), "pct_in_prior_band": _percent(in_prior)}


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _percent(flags: np.ndarray) -> float:
    return 100 * float(flags.mean())
