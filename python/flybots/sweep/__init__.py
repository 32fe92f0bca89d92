"""Many training runs from one file: the grid, where it runs, and what it leaves."""
