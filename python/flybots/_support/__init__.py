"""Helpers that know nothing of drones: input checks, files, seeds and rotations."""
