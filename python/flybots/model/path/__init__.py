"""A user's own path for `trajectory`. docs/paths.md is the manual."""

from flybots.model.path.flight_path import FlightPath

__all__ = ["FlightPath"]
