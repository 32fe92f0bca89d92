"""Fits a vehicle and its residual models to flight logs. docs/real-flights.md walks through it."""

from flybots.fit.pipeline import fit_logs
from flybots.fit.result import FitResult

__all__ = ["FitResult", "fit_logs"]
