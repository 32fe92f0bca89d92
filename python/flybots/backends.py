"""Chooses among the builds of the core: one for each instruction set, and one in doubles."""

import functools
import importlib
import importlib.util
import os
from typing import Any

from flybots._support import cgroups
from flybots._support.checks import whole_number

ENVIRONMENT_VARIABLE = "FLYBOTS_BACKEND"
MAX_THREADS = 256


@functools.cache
def available() -> tuple[str, ...]:
    """The backends that are installed and that this CPU can run, the fastest first."""
    runnable = importlib.import_module("flybots._core_baseline").runnable_backends()
    return tuple(name for name in runnable if importlib.util.find_spec(f"flybots._core_{name}"))


def choose(name: str | None = None) -> str:
    name = name or os.environ.get(ENVIRONMENT_VARIABLE) or available()[0]
    if name not in available():
        raise ValueError(
            f"backend {name!r} (from backend= or {ENVIRONMENT_VARIABLE}) does not run here. "
            f"Choose from: {', '.join(available())}"
        )
    return name


def load(name: str | None = None) -> Any:
    """The extension module. `_core_baseline.pyi` describes them all."""
    return importlib.import_module(f"flybots._core_{choose(name)}")


def thread_count(threads: int | None) -> int:
    """None is every core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1, MAX_THREADS)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A thread more than a container's quota would get all of them throttled.
    return max(1, int(min(usable or 1, cgroups.cpu_limit(), MAX_THREADS)))


def usable_memory() -> int:
    """In bytes: the machine's, or a container's share of it."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    return int(min(installed, cgroups.memory_limit()))
