"""The limits that a container or a batch scheduler puts on this process, on Linux."""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path

PROC = Path("/proc/self")


@functools.cache
def cpu_limit() -> float:
    """In cores. Infinite if there is none."""
    limit = math.inf
    for folder in _folders("cpu"):
        words = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():  # else "max" or -1
            limit = min(limit, int(words[0]) / int(words[1]))
    return limit


@functools.cache
def memory_limit() -> float:
    """In bytes. Infinite, or far beyond the machine's, if there is none.

    Above `memory.high` a process is not killed, but throttled until it hardly runs.
    """
    words = (
        word
        for folder in _folders("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        for word in _words(folder / name)
    )
    return min((int(word) for word in words if word.isdigit()), default=math.inf)


def _folders(controller: str) -> Iterator[Path]:
    """Of our cgroup and of each above it, whose limits bind us too, in version 1 and 2."""
    groups = {}
    for line in _lines(PROC / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(",") or not controllers:
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _lines(PROC / "mountinfo"):
        if " - cgroup" not in line:
            continue
        _, _, _, root, mount, *_, kind, _, options = map(_unescape, line.split(" "))
        is_ours = kind == "cgroup2" or controller in options.split(",")
        # A container's mount may show only a branch of the host's tree, which begins at `root`.
        if is_ours and kind in groups and groups[kind].is_relative_to(root):
            below = groups[kind].relative_to(root)
            yield from (mount / folder for folder in (below, *below.parents))


def _unescape(field: str) -> str:
    """In mountinfo, a space, tab, newline or backslash is written in octal."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _words(path: Path) -> list[str]:
    return [word for line in _lines(path) for word in line.split()]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
