"""Tells whether two runs are the same run."""

import contextlib
import dis
import hashlib
import inspect
import json
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from flybots.learn.recipes.catalogue import find_recipe
from flybots.learn.recipes.presets import DEFAULT
from flybots.learn.settings import TrainConfig, own_settings, stored_config
from flybots.policy.upgrades import stored_options
from flybots.sim.options import base_of, resolve_options, to_json
from flybots.sim.task import Task
from flybots.sim.tracing.reach import is_library

Identity = dict[str, Any]


def identity(task: str | Task, options: Mapping[str, Any], config: TrainConfig) -> Identity:
    """All that decides a run from nothing, however it was spelt or left to a default."""
    name = task if isinstance(task, str) else _of_python_task(task)
    return {
        "task": name,
        **conditions(to_json(options), own_settings(config.optimizer, vars(config))),
    }


def conditions(options: Mapping[str, Any], config: Mapping[str, Any]) -> Identity:
    """The part of an identity that files store. A vehicle's `source` is only a note."""
    return {
        "options": {**options, "vehicle": options["vehicle"] | {"source": ""}},
        "config": config,
    }


def fingerprint(values: Any) -> str:
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def fingerprints(run: Identity) -> list[str]:
    """Its own, and the one in files from before a Python task's `state` counted."""
    task = run["task"]
    earlier = task if isinstance(task, str) else {k: v for k, v in task.items() if k != "state"}
    return [fingerprint(run), fingerprint(run | {"task": earlier})]


def upgraded(then: Identity) -> list[Identity]:
    """What a stored identity would be now. An option or a setting that it lacks is newer, and so
    was off; but a run is not made again for the overtime that recipes have gained."""
    base = then["task"] if isinstance(then["task"], str) else then["task"]["base"]
    options = to_json(resolve_options(base, {}, stored_options(then | {"base": base})))
    stored, optimizer = then["config"], then["config"]["optimizer"]
    recipe = find_recipe(optimizer, DEFAULT, base)
    overtime = {"overtime": recipe.settings.get("overtime", 0) if recipe else 0}
    configs = (vars(stored_config(one)) for one in (stored, overtime | stored))
    return [then | conditions(options, own_settings(optimizer, one)) for one in configs]


def _of_python_task(task: Task) -> Identity:
    classes = [kind for kind in type(task).__mro__ if Task in kind.__mro__[1:]]
    sources = [_source(kind) for kind in classes]
    # The text of a file says nothing of such a class, so no fingerprint without `state` may match.
    is_dynamic = not all(sources) or any("<locals>" in kind.__qualname__ for kind in classes)
    return {
        "name": task.name,
        "base": base_of(task),
        "source": fingerprint({"files": sources}),
        "attributes": {name: _as_text(value) for name, value in vars(task).items()},
        "dynamic_state" if is_dynamic else "state": _state(task, classes),
    }


def _as_text(value: Any) -> str:
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        text = repr(value)
    if " at 0x" in text:  # an address, which no other process would repeat
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            return hashlib.sha256(pickle.dumps(value)).hexdigest()
        return type(value).__name__
    return text


def _source(kind: type) -> list[str]:
    """Of its whole file, since its methods may use anything there."""
    try:
        return inspect.findsource(kind)[0]
    except (OSError, TypeError):  # it was typed at a prompt
        return []


def _state(task: Task, classes: list[type]) -> str:
    """A hash of all that its methods can reach: code, closures, class attributes and globals."""
    own = {kind.__module__.partition(".")[0] for kind in classes}
    hashes: dict[int, tuple[Any, str]] = {}  # holding each value keeps its id unique

    def parts(value: Any) -> Any:
        match value:
            case list() | tuple():
                return value
            case set() | frozenset():
                return sorted(map(digest, value))
            case Mapping():
                return value.items()
            case ModuleType():
                return []  # what a function reads from it stands with that function
            case type() | FunctionType() if is_library(value.__module__, own):
                return [value.__qualname__]
            case type():
                names = (name for name in vars(value) if name[:2] != "__" or name == "__call__")
                return [*value.__bases__, *((name, vars(value)[name]) for name in names)]
            case FunctionType():
                code, scope, cells = value.__code__, value.__globals__, value.__closure__ or ()
                used = [scope[name] for name in _names(code, "LOAD_GLOBAL") if name in scope]
                modules = (one for one in used if isinstance(one, ModuleType))
                scopes = [
                    vars(module) for module in modules if not is_library(module.__name__, own)
                ]
                used += [one.get(name) for one in scopes for name in _names(code, "LOAD_")]
                return code, value.__defaults__, value.__kwdefaults__, cells, used
            case CellType():
                return [value.cell_contents]
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case property():
                return [value.fget]
            case Task():
                return type(value), vars(value)
        if inspect.getattr_static(value, "__wrapped__", None):  # static, class and cached methods
            return [value.__wrapped__]
        if hasattr(value, "detach"):  # a torch tensor's pickle holds its address
            return [value.tolist()]
        return [list(one) if isinstance(one, Iterator) else one for one in value.__reduce_ex__(4)]

    def digest(value: Any) -> str:
        if isinstance(value, str | bytes | int | float | None):
            return hashlib.sha256(value).hexdigest() if type(value) is bytes else repr(value)
        if id(value) not in hashes:
            hashes[id(value)] = value, type(value).__name__  # which is all that a cycle sees
            with contextlib.suppress(Exception):  # and all that a file or a lock can tell
                hashes[id(value)] = value, fingerprint([digest(part) for part in parts(value)])
        return hashes[id(value)][1]

    return digest(task)


def _names(code: CodeType, operation: str) -> list[str]:
    """Those that it, or a function inside it, loads by such an operation."""
    loads = (one for one in dis.get_instructions(code) if one.opname.startswith(operation))
    inner = (one for one in code.co_consts if isinstance(one, CodeType))
    names = [one.argval for one in loads if isinstance(one.argval, str)]
    return names + [name for one in inner for name in _names(one, operation)]
