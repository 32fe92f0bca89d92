"""How well a model predicts flights that it was not fitted to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flybots.fit import force, observation
from flybots.fit.flight import Flight
from flybots.residuals import ForceModel, Process
from flybots.vehicle import Vehicle

BAND = 1.96
"""Deviations on each side of the mean that hold 95% of a Gaussian."""


class Trial(NamedTuple):
    """One flight against a prediction, with a row for each sample."""

    name: str
    time: np.ndarray
    measured: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    baselines: dict[str, np.ndarray]
    """What simpler models predict: forces, or the deviation of estimates."""

    def inside_band(self) -> np.ndarray:
        return np.asarray(abs(self.measured - self.mean) <= BAND * self.deviation)


def try_force(model: ForceModel, given: Vehicle, flight: Flight) -> Trial:
    baselines = {
        "given_vehicle": force.vehicle_force(given, flight),
        "fitted_vehicle": force.vehicle_force(model, flight),
    }
    prediction = force.predict_force(model, flight)
    return Trial(flight.name, flight.time, force.measured_force(flight), *prediction, baselines)


def try_observation(model: Process, flight: Flight) -> Trial:
    prediction = observation.predict_observation(model, flight)
    baselines = {"prior": observation.prior_deviation(flight)}
    measured = observation.measured_errors(flight)
    return Trial(flight.name, flight.time, measured, *prediction, baselines)


def force_figures(trials: Sequence[Trial]) -> dict[str, Any]:
    """RMS errors per axis, in N, over all samples of the trials."""

    def errors(predictions: list[np.ndarray]) -> dict[str, float]:
        squares = np.square(np.concatenate([t.measured for t in trials]) - np.vstack(predictions))
        return {
            "xy": float(np.sqrt(squares[:, :2].mean())),
            "z": float(np.sqrt(squares[:, 2].mean())),
        }

    return {
        "samples": sum(len(trial.time) for trial in trials),
        **{name: errors([t.baselines[name] for t in trials]) for name in trials[0].baselines},
        "with_residuals": errors([trial.mean for trial in trials]),
        "pct_in_band": _percent(np.concatenate([trial.inside_band() for trial in trials])),
    }


def observation_figures(trials: Sequence[Trial]) -> dict[str, Any]:
    """The estimate's RMS error per axis, and how much of it the 95% bands hold."""
    measured = np.concatenate([trial.measured for trial in trials])
    inside = np.concatenate([trial.inside_band() for trial in trials])
    prior = np.concatenate([trial.baselines["prior"] for trial in trials])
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
