"""The observation model: how far a drone's own estimate is from the truth."""

from collections.abc import Sequence

from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import Samples, fit_process
from flybots.model.residuals import Process

PARTS = {"position": "m", "velocity": "m/s", "attitude": "rad"}

_LEAST_WIDTHS = (0.5, 0.5, 0.1)  # m/s, rad/s, rad


def fit_observation(flights: Sequence[FlightLog]) -> Process:
    samples = [Samples(f.regime, f.regime, f.estimate_error, f.step) for f in flights]
    return fit_process(samples, _LEAST_WIDTHS)
