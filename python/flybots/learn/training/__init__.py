"""One training run: its plan, its loop and its files."""
