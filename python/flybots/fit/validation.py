"""How well a model predicts flights that it was not fitted to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flybots.fit import force, observation
from flybots.fit.airframe import vehicle_force
from flybots.fit.dynamics import DynamicsFit
from flybots.fit.flight_log import FlightLog
from flybots.fit.motors import Motors, logged_speeds, with_speeds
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
    prediction = observation.predict_observation(model, flight)
    baselines = {"prior": observation.prior_stds(flight)}
    measured = observation.measured_errors(flight)
    return Comparison(flight.name, flight.time, measured, *prediction, baselines)


def force_figures(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """RMS errors per axis, in N, over all samples of the comparisons."""

    def errors(predictions: list[np.ndarray]) -> dict[str, float]:
        squares = np.square(
            np.concatenate([c.measured for c in comparisons]) - np.vstack(predictions)
        )
        return {
            "xy": float(np.sqrt(squares[:, :2].mean())),
            "z": float(np.sqrt(squares[:, 2].mean())),
        }

    return {
        "samples": sum(len(comparison.time) for comparison in comparisons),
        **{
            name: errors([c.baselines[name] for c in comparisons])
            for name in comparisons[0].baselines
        },
        "with_residuals": errors([comparison.mean for comparison in comparisons]),
        "pct_in_band": _percent(
            np.concatenate([comparison.inside_band() for comparison in comparisons])
        ),
    }


def motor_figures(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """RMS errors, over all samples of the comparisons."""
    measured = np.concatenate([comparison.measured for comparison in comparisons])
    predictions = {
        "no_lag": np.concatenate([comparison.baselines["no_lag"] for comparison in comparisons]),
        "fitted": np.concatenate([comparison.mean for comparison in comparisons]),
    }
    errors = {k: float(np.sqrt(np.mean((measured - v) ** 2))) for k, v in predictions.items()}
    return {"samples": len(measured), "unit": "rad/s" if measured.shape[1] > 1 else "N", **errors}


def observation_figures(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The estimate's RMS error per axis, and how much of it the 95% bands hold."""
    measured = np.concatenate([comparison.measured for comparison in comparisons])
    inside = np.concatenate([comparison.inside_band() for comparison in comparisons])
    prior = np.concatenate([comparison.baselines["prior"] for comparison in comparisons])
    return {
        "samples": len(measured),
        **{
            part: {
                "rms": float(np.sqrt(np.mean(measured[:, i] ** 2))),
                "pct_in_band": _percent(inside[:, i]),
            }
            for i, part in enumerate(observation.PARTS)
        },
        "pct_in_band": _percent(inside),
        "pct_in_prior_band": _percent(abs(measured) <= BAND * prior),
    }


def _percent(flags: np.ndarray) -> float:
    return 100 * float(flags.mean())
