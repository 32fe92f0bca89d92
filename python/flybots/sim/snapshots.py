"""Carries the drones of one simulator over to one with other options."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.sim.task import Arrays

_OUTDATED_BY = {
    "goal": ("goal",),
    "heading": ("heading",),
    "gate_crossings": ("track", "num_gates"),
    "smoothed_actions": ("action_mode",),
}
"""Arrays that take their restart value when one of these options changes."""
_COUNTED_IN_STEPS = {"steps", "steps_at_rest", "steps_in_view"}


def carried_over(
    snapshot: Arrays, options: Mapping[str, Any], wanted: Arrays, new_options: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """`wanted` is a snapshot of the other simulator, for its names and shapes."""
    changed = {name for name, value in new_options.items() if value != options[name]}
    arrays = {}
    for name, array in snapshot.items():
        if name not in wanted or changed.intersection(_OUTDATED_BY.get(name, ())):
            continue
        if array.shape != wanted[name].shape:  # a longer delay repeats its oldest entry
            array = array.take(range(wanted[name].shape[1]), axis=1, mode="clip")
        arrays[name] = array
    for name in arrays.keys() & _COUNTED_IN_STEPS:
        arrays[name] = np.ceil(arrays[name] * new_options["control_rate"] / options["control_rate"])
    if "smoothed_actions" in wanted.keys() - snapshot.keys() and "action_mode" not in changed:
        # The last action holds until the next one arrives.
        arrays["smoothed_actions"] = np.where(
            snapshot["steps"] > 0, snapshot["previous_action"], wanted["smoothed_actions"]
        )
    return arrays
