"""Tuned settings for each task and learner."""
