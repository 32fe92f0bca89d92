"""Writes a policy for use outside Python. docs/export.md is the manual."""

from flybots.export.writer import Exported, export_policy

__all__ = ["Exported", "export_policy"]
