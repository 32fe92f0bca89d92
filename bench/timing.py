"""How every benchmark here measures. It needs only the standard library, as peers import it."""

import os
import time
from collections.abc import Callable

WINDOWS = 12
WINDOW_SECONDS = 0.1
ROUND = 16
"""Calls between looks at the clock, and so how many sets of actions a benchmark needs."""


def use_cores(count: int) -> None:
    """Call it before a library starts its threads."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def calls_per_second(call: Callable[[int], object], warm_up: int = 200) -> float:
    """The best of several windows. The warm-up lets episodes end and restart at their own rate."""
    # On one core, CPU time is the same but for what other processes take.
    clock = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
    for count in range(warm_up):
        call(count)
    best = 0.0
    for _ in range(WINDOWS):
        calls, start = 0, clock()
        while (elapsed := clock() - start) < WINDOW_SECONDS:
            for count in range(ROUND):
                call(count)
            calls += ROUND
        best = max(best, calls / elapsed)
    return best
