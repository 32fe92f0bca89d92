"""The observation model: how far a drone's own estimate is from the truth."""

from collections.abc import Sequence

import numpy as np

from flybots.fit.flight import Flight
from flybots.fit.process import Prediction, Samples, fit_process, predict
from flybots.residuals import Process

PARTS = {"position": "m", "velocity": "m/s", "attitude": "rad"}

# The core's prior: each part's coefficients on 1, speed, angular rate and tilt.
_PRIOR = np.array([[0.015, 0.006, 0.002, 0], [0.04, 0.01, 0.003, 0], [0.004, 0, 0.002, 0.001]])
_LEAST_WIDTHS = (0.5, 0.5, 0.1)  # m/s, rad/s, rad


def fit_observation(flights: Sequence[Flight]) -> Process:
    samples = [Samples(f.regime, f.regime, measured_errors(f), f.step) for f in flights]
    return fit_process(samples, _LEAST_WIDTHS)


def predict_observation(model: Process, flight: Flight) -> Prediction:
    return predict(model, flight.regime, flight.regime, prior_deviation(flight))


def prior_deviation(flight: Flight) -> np.ndarray:
    return np.asarray(_PRIOR[:, 0] + flight.regime @ _PRIOR[:, 1:].T)[..., None]


def measured_errors(flight: Flight) -> np.ndarray:
    assert flight.estimate_errors is not None
    return flight.estimate_errors
