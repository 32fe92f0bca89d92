"""Turns the NumPy of a `Task` into programs that the core runs and differentiates."""
