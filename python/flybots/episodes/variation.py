"""The grid of conditions that `evaluate(vary=...)` flies."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from flybots._support.checks import check_keys, naming, spell, without_none
from flybots.sim.options import Option, declared, plain_value, task_name
from flybots.sim.task import Task

Point = dict[str, Any]
"""One value of each varied option."""

MAX_ROWS = 1000


def grid(task: str | Task, vary: object, fixed: Mapping[str, Any]) -> list[Point]:
    """Every combination of the values. The last option changes fastest."""
    if not isinstance(vary, Mapping) or not vary:
        raise ValueError(
            f"vary must be a dict of lists, such as {{'action_delay': [0, 0.02]}}; got {vary!r}"
        )
    options = declared(task)
    check_keys(f"{task_name(task)} option to vary", vary, options)
    if both := [name for name in vary if fixed.get(name) is not None]:
        raise ValueError(f"{both[0]} is both given and varied; keep one")
    axes = [_values(options[name], values) for name, values in vary.items()]
    if (count := math.prod(map(len, axes))) > MAX_ROWS:
        raise ValueError(f"the varied values make {count:,} rows, and the most is {MAX_ROWS:,}")
    return [dict(zip(vary, values, strict=True)) for values in itertools.product(*axes)]


def _values(option: Option, given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    values = [_plain(option, value) for value in given] if is_list else []
    if not values:
        raise ValueError(f"to vary {option.name}, give a list of its values; got {given!r}")
    for index, value in enumerate(values[:MAX_ROWS]):
        if value in values[:index]:
            raise ValueError(f"the values of {option.name} include {spell_varied(value)} twice")
    return values


def _plain(option: Option, value: Any) -> Any:
    """NumPy's types become Python's, and one number for a range fixes both of its ends."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if option.kind != "numbers":
        return value
    if isinstance(value, Real) and len(option.default) == 2:
        return value, value
    return tuple(value) if isinstance(value, list) else value


def resolve_rows(
    points: list[Point], fixed: Mapping[str, Any], resolve: Callable[[Point, bool], Point]
) -> list[Point]:
    """Every option in force at each point, so that all are checked before any is flown.

    A value may have no effect in some rows, as `gust_time` has none where `gust_speed` is 0. It is
    refused only if it has no effect in any.

    Args:
        resolve: Takes the options given, and whether to refuse one that has no effect.
    """
    rows, idle, effective = [], [], []
    for point in points:
        given, unused = without_none({**fixed, **point}), []
        with naming(describe(point)):
            try:
                rows.append(resolve(given, True))
            except ValueError as refusal:
                rows.append(options := resolve(given, False))
                unused = [
                    k for k, v in given.items() if plain_value(k, v) != plain_value(k, options[k])
                ]
                idle += [(name, point, refusal) for name in unused]
        effective += [(name, point.get(name)) for name in given if name not in unused]
    for name, point, error in idle:
        if (name, point.get(name)) not in effective:
            raise ValueError(f"{describe(point)}: {error}")
    return rows


def spell_varied(value: Any) -> str:
    """A value as `--vary` takes it."""
    parts = value if isinstance(value, tuple | list) else [value]
    is_fixed = len(parts) == 2 and parts[0] == parts[1]
    texts = (spell(part, digits=10) for part in (parts[:1] if is_fixed else parts))
    return "unset" if value is None else ":".join(texts)


def describe(point: Point) -> str:
    return ", ".join(f"{name}={spell_varied(value)}" for name, value in point.items())
