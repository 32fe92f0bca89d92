"""Tells whether two runs are the same run."""

import contextlib
import hashlib
import inspect
import json
import pickle
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.learn.algorithms.config import TrainConfig, settings_in_use
from flybots.sim.options import base_of, to_json
from flybots.sim.task import Task


def identity(task: str | Task, options: Mapping[str, Any], config: TrainConfig) -> dict[str, Any]:
    """All that decides a run from nothing, however it was spelt or left to a default."""
    stored = to_json(options)
    stored["vehicle"] = stored["vehicle"] | {"source": ""}  # a note for the reader
    return {
        "task": task if isinstance(task, str) else _of_python_task(task),
        "options": stored,
        "config": settings_in_use(config),
    }


def fingerprint(values: Mapping[str, Any]) -> str:
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _of_python_task(task: Task) -> dict[str, Any]:
    sources = [_source(kind) for kind in type(task).__mro__ if Task in kind.__mro__[1:]]
    return {
        "name": task.name,
        "base": base_of(task),
        "source": fingerprint({"files": sources}),
        "attributes": {name: _content(value) for name, value in vars(task).items()},
    }


def _content(value: Any) -> str:
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        text = repr(value)
    if " at 0x" in text:  # an address, which no other process would repeat
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            return hashlib.sha256(pickle.dumps(value)).hexdigest()
    return text


def _source(kind: type) -> list[str]:
    """Of its whole file, since its methods may use anything there."""
    try:
        return inspect.findsource(kind)[0]
    except (OSError, TypeError):  # it was typed at a prompt
        return []
