"""Fits a vehicle and its residual models to flight logs. docs/real-flights.md walks through it."""

from flybots.fit.result import FitResult
from flybots.fit.run import fit_logs

__all__ = ["FitResult", "fit_logs"]
