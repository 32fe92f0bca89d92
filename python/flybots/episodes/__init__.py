"""Flies policies: whole episodes, their figures and trajectories, and experience for learners."""
