"""The learners: a file for each, and what they share."""
