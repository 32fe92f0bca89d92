"""Brings what an earlier release stored up to date. Whatever has been added since gets the value
that behaves as the file's writer did."""

import contextlib
from collections.abc import Mapping
from typing import Any

from flybots.sim.options import built_in_tasks, declared, from_json, resolve_options

_NETWORK = {"elu_alpha": 1.0, "output_low": -1.0, "output_high": 1.0}
_OPTIONS = {
    "history": 1,
    "observation_delay": 0.0,
    "observe_body_rates": False,
    "observe_heading": False,
    "path_variation": 0.0,
    "yaw_rate_weight": 0.0,
}
"""Frozen here, whatever a task's defaults become."""


def stored_options(meta: Mapping[str, Any]) -> dict[str, Any]:
    """The task options in the JSON of a policy file. Releases that accepted options with no effect
    also stored them, and here they take their defaults."""
    options = from_json(meta["options"])
    if "spawn_mid_course_prob" in options:
        options.setdefault("spawn_replay_prob", 1.0)
    if options and meta.get("base") in built_in_tasks():
        with contextlib.suppress(ValueError):  # whatever flies with them will say what is wrong
            in_force = resolve_options(meta["base"], {}, options)
            is_whole = options.keys() >= {"vehicle", "gravity"}  # so it gains the newer options
            return in_force if is_whole else {name: in_force[name] for name in options}
    return options


def from_version_1(meta: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON of a policy file, or our part of a zip's."""
    base = meta["task"] if meta["task"] in (None, *built_in_tasks()) else "free"
    added = {name: value for name, value in _OPTIONS.items() if base and name in declared(base)}
    task = {"base": base, "observation_parts": [], "options": added | meta["options"]}
    return {**meta, **_NETWORK, **task}
