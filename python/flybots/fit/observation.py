"""The observation model: how far a drone's own estimate is from the truth."""

from collections.abc import Sequence

import numpy as np

from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import Prediction, Samples, fit_process, predict, prior_std
from flybots.model.residuals import Process

PARTS = {"position": "m", "velocity": "m/s", "attitude": "rad"}

_LEAST_WIDTHS = (0.5, 0.5, 0.1)  # m/s, rad/s, rad


def fit_observation(flights: Sequence[FlightLog]) -> Process:
    samples = [Samples(f.regime, f.regime, measured_errors(f), f.step) for f in flights]
    return fit_process(samples, _LEAST_WIDTHS)


def predict_observation(model: Process, flight: FlightLog) -> Prediction:
    return predict(model, flight.regime, flight.regime, prior_stds(flight))


def prior_stds(flight: FlightLog) -> np.ndarray:
    return np.column_stack([prior_std(part, flight.regime) for part in PARTS])[..., None]


def measured_errors(flight: FlightLog) -> np.ndarray:
    assert flight.estimate_errors is not None
    return flight.estimate_errors
