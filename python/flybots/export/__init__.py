"""Writes a policy for use outside Python. docs/real-flights.md walks through it."""

from flybots.export.files import Exported, export_policy

__all__ = ["Exported", "export_policy"]
