"""Checks on users' input, with messages that name the cause and the valid choices."""

import contextlib
import dataclasses
import difflib
import importlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from numbers import Integral, Real
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

SWITCHES = {"on": True, "off": False, "true": True, "false": False}
_REAL, _WHOLE = (float, int, Real), (int, Integral)  # plain types are tested many times faster


def unknown(what: str, name: object, choices: Iterable[str]) -> ValueError:
    names = list(choices)
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}")


def counted(count: int, noun: str) -> str:
    """As in "1 gate" and "2,000 episodes"."""
    return f"{count:,} {plural(noun, count)}"


def check_keys(
    what: str, given: Collection[str], allowed: Collection[str], required: Iterable[str] = ()
) -> None:
    for key in given:
        if key not in allowed:
            raise unknown(what, key, allowed)
    if missing := [key for key in required if key not in given]:
        raise ValueError(f"missing {plural(what, len(missing))}: {', '.join(missing)}")


def check_fields(what: str, given: Collection[str], kind: Any, also: Iterable[str] = ()) -> None:
    """That these are keywords of the dataclass `kind`, with none missing."""
    fields = dataclasses.fields(kind)
    required = [field.name for field in fields if field.default is dataclasses.MISSING]
    check_keys(what, given, [*(field.name for field in fields), *also], required)


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Begins the message of a ValueError with where it arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error


def name_of(value: object) -> str:
    return str(getattr(value, "name", value))


def spell(value: object, digits: int = 6) -> str:
    """A value as a flag takes it."""
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple | list):
        return " ".join(spell(part, digits) for part in value)
    return f"{value:.{digits}g}" if isinstance(value, float) else name_of(value)


def without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}; got {value!r}")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, _REAL) or not _is_finite(value):
        raise ValueError(f"{name} must be a finite number; got {value!r}")
    if not low <= float(value) <= high:
        limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {limits}; got {value!r}")
    return float(value)


def _is_finite(value: Any) -> bool:
    return bool(abs(value) < 1e300 if isinstance(value, int) else math.isfinite(value))


def doubles(name: str, value: object) -> np.ndarray:
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error


def every(flags: np.ndarray) -> bool:
    """`flags.all()`, in a third of the time for the few numbers of one drone."""
    return bool(np.count_nonzero(flags) == flags.size)


def items(name: str, value: Any, count: int, of: str = "numbers") -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple) or len(value) != count:
        raise ValueError(f"{name} must be a list of {count} {of}; got {value!r}")
    return list(value)


def triple(
    name: str, value: object, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float, float]:
    x, y, z = (number(name, item, low, high) for item in items(name, value, 3))
    return x, y, z


def refuse_doubts(what: str, doubts: Iterable[str], unusual: object) -> None:
    """Refuses numbers that are possible but look like mistakes, unless the user means them."""
    if not isinstance(unusual, bool):
        raise ValueError(f"unusual must be true or false; got {unusual!r}")
    if not unusual and (found := list(doubts)):
        raise ValueError(
            f"{'; '.join(found)}. If the {what} is really meant so, put `unusual = true` at the "
            "top of its file, or give it unusual=True in Python"
        )


def even_if_unusual(build: Callable[[Mapping[str, Any]], T], keys: Mapping[str, Any]) -> T:
    """For what a policy or checkpoint stores: it was flown, so it was meant."""
    try:
        return build(keys)
    except ValueError:
        return build({**keys, "unusual": True})


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}, which is not installed. "
            f'In your clone of flybots, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
