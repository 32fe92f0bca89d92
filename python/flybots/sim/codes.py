"""Numbers that the core and Python agree on."""

ACTION_SIZE = 4

# Ending reasons that all tasks share.
FLYING, TIME_LIMIT, DIVERGED = range(3)

# When an ended drone restarts.
NEVER, SAME_STEP, NEXT_STEP = range(3)
