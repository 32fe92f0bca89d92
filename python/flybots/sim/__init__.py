"""The batch simulator, its options, and tasks written in Python."""
