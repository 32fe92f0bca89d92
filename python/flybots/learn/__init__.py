"""The learners, and the one training run that drives them all."""
