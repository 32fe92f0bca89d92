"""Refuses the names in a `Task` that look as if they act, and that nothing would ever read."""

import functools
import inspect
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from types import CodeType

from flybots import backends
from flybots.sim.state import CONDITIONS, STATE_WIDTHS

METHODS = {
    "spawn": "reset start initial_state",
    "observe": "obs observation",
    "reward": "cost loss",
    "force": "external_force",
    "ending": "end ended done terminal terminated termination truncated",
    "success": "succeeded solved",
}
"""Each has the words that other libraries use for it."""
_MEANT = {word: name for name, words in METHODS.items() for word in (name, *words.split())}
_AFFIXES = re.compile(r"^(get|compute|calc|calculate|check|is|has|on)_?|_(fn|func|function)$")
_SPAWN_SETS = (
    f"spawn sets {', '.join(STATE_WIDTHS)}, the goal of hover and waypoint, the heading with "
    "observe_heading, the factors, wind and action_delay of get_conditions, and arrays for your "
    "own methods to read"
)


def check_members(classes: Sequence[type], base: object, options: object) -> None:
    """`classes` are the task's own, in their order of resolution."""
    defined: set[str] = set()
    read = {*METHODS, "base", "options", *(options if isinstance(options, Mapping) else ())}
    for owner in classes:
        defined |= vars(owner).keys()
        for name, member in vars(owner).items():
            if name.startswith("_") or name in read:
                continue
            advice = _advice(name, member, str(base), defined)
            if advice and name not in names_used(classes, but=name):
                raise ValueError(f"{classes[0].__name__}.{name} is never used. {advice}")


def _advice(name: str, member: object, base: str, defined: set[str]) -> str | None:
    if inspect.isfunction(member):
        close = get_close_matches(_AFFIXES.sub("", name.lower()), _MEANT, 1, 0.8)
        if close and member.__code__.co_argcount == 2 and _MEANT[close[0]] not in defined:
            return (
                f"Did you mean {_MEANT[close[0]]!r}? A task's methods are {', '.join(METHODS)}. "
                "If it is a helper, begin its name with _"
            )
    elif close := get_close_matches(name.lower(), {"base", "options"} - defined, 1, 0.8):
        return f"Did you mean {close[0]!r}?"
    elif name in _options_of(base):
        return f"Set an option as in options = {{{name!r}: ...}}"
    return None


def check_unread_key(task: str, key: str, parts: Collection[str], others: Collection[str]) -> None:
    """`parts` of the state have its shape, and are unset. `others` name options and the like."""
    start = (
        f"{task}.spawn returned {key!r}, which is no part of the state and which no method reads"
    )
    for meant in get_close_matches(key.lower(), parts, 1, 0.5):
        if f"_{meant}" not in key and f"{meant}_" not in key:  # as in start_position
            raise ValueError(f"{start}. Did you mean {meant!r}?")
    if get_close_matches(key.lower(), [*others, *CONDITIONS, "goal", "yaw", "attitude"], 1, 0.9):
        raise ValueError(f"{start}. {_SPAWN_SETS}. For all else, use {task}.options")


def names_used(classes: Sequence[type], but: str = "") -> Iterator[str]:
    """Every attribute and global that their methods mention."""
    members = (member for owner in classes for name, member in vars(owner).items() if name != but)
    functions = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
    for function in filter(inspect.isfunction, functions):
        yield from names_in(function.__code__)


def names_in(code: CodeType) -> Iterator[str]:
    """Those that it, or a function inside it, mentions."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)


@functools.cache
def _options_of(base: str) -> list[str]:
    task = backends.load().list_tasks().get(base, {})
    return [name for name, *_ in task.get("options", ())]
