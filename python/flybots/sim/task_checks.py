"""Tries a `Task` on a few drones, to learn its layout and to find the mistakes that would
otherwise go unnoticed."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flybots.sim.codes import COMPUTED_IN_PYTHON, NEVER
from flybots.sim.state import CONDITIONS, STATE_WIDTHS
from flybots.sim.task import Arrays, Drones, Task, overrides
from flybots.sim.task_names import check_unread_key, names_used
from flybots.sim.task_runner import TaskRunner

_WORLDS = 5  # no vector's length, so that broadcasting along the wrong axis fails
_NO_EXTENSION: dict[str, Any] = {
    "frame": None,
    "reward_terms": None,
    "endings": [],
    "judges_success": False,
    "has_force": False,
    "conditions": [],
}


def dry_run(
    task: Task, make_core: Callable[..., Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the extension that the core needs for this task."""
    core, rows = make_core(_WORLDS, _NO_EXTENSION), _WORLDS * options["drones"]
    core.reset(np.arange(_WORLDS, dtype=np.uint64), None)
    runner = TaskRunner(task, core, rows, options)
    state = runner.spawn(np.ones(rows, bool))
    for actions in np.random.default_rng(0).uniform(-0.5, 0.5, (3, rows, 4)):
        scored = core.move(actions)
        runner.record_actions(actions, scored["moved"])
        core.settle(None, None, None, NEVER)

    results, given = {}, {}
    for method in ("observe", "reward", "ending", "success"):
        if not overrides(task, method):
            continue
        columns = None if method == "observe" else scored
        given[method] = runner.drones(columns, np.arange(rows))
        results[method] = runner.call(method, given[method])
        runner.check_independent(method, columns)
    if overrides(task, "force"):
        given["force"] = runner.drones(is_true=True)
        runner.force(given["force"])
    read = {name for drones in given.values() for name in vars(drones)}
    read.update(names_used(type(task).__mro__))
    settings = [*options, *(field.name for field in dataclasses.fields(options["vehicle"]))]
    for name in runner.own.keys() - read - CONDITIONS.keys():
        shape = runner.own[name].shape[1:]
        parts = [k for k, width in STATE_WIDTHS.items() if shape == (width,) and k not in state]
        check_unread_key(task.name, name, parts, settings)

    is_judged_by_base = "is_success" in core.layout()["kinds"] and "success" not in results
    if is_judged_by_base and "success" in results.get("ending", ()):
        raise ValueError(
            f"{task.name}.ending names 'success', which {task.base} would count as a failure. "
            "Say who succeeds in a method success(self, drones)"
        )
    extension = _NO_EXTENSION | {
        "endings": list(results.get("ending", [])),
        "judges_success": "success" in results,
        "has_force": "force" in given,
        "conditions": [
            i for k in runner.own if k in CONDITIONS for i in np.r_[CONDITIONS[k]].tolist()
        ],
    }
    if "reward" in results:
        extension["reward_terms"] = [f"reward_{name}" for name in results["reward"]]
    if "observe" in results:
        if not results["observe"]:
            raise ValueError(f"{task.name}.observe must name at least one part")
        extension["frame"] = _frame(results["observe"], given["observe"], core.layout())
    return extension


def _frame(parts: Arrays, drones: Drones, layout: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A part of the base's that is handed on as it is keeps its scale and meaning."""
    plain = {"meaning": COMPUTED_IN_PYTHON, "spread": [1], "centre": [0]}
    of_base = {part["name"]: part for part in layout["task_frame"]}
    # `spawn` may have taken the name for an array of the task's own.
    offered = drones.observation if isinstance(drones.observation, dict) else {}
    return [
        of_base[name]
        if rows is offered.get(name)
        else plain | {"name": str(name), "size": rows.shape[1], "is_delayed": True}
        for name, rows in parts.items()
    ]
