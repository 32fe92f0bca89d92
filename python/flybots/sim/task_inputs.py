"""Reads from the core what a `Task`'s methods ask their `drones` for."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots.sim.codes import FLYING
from flybots.sim.descriptions import slices_of
from flybots.sim.images import FAR, take_images, take_ranges
from flybots.sim.state import STATE_WIDTHS
from flybots.sim.task import Arrays, View


def others(rows: Any, count: int, drones: int) -> Any:
    if rows.shape[:1] != (count,):
        raise ValueError(
            f"others needs a row for each of the {count} drones; got shape {rows.shape}"
        )
    seats = np.arange(drones - 1)
    seats = seats + (seats >= np.arange(drones)[:, None])
    worlds = rows.reshape(count // drones, drones, *rows.shape[1:])
    return worlds.take(seats, axis=1).reshape(count, drones - 1, *rows.shape[1:])


class TaskInputs:
    """`for_observe` and `for_scoring` have a function for each attribute of `Drones`."""

    def __init__(self, core: Any, options: Mapping[str, Any], actions: Arrays) -> None:
        self._core, self._options, self._drones = core, options, options["drones"]
        self.has_estimate = bool(options["observation_residual"] or options["pose_dropout"])
        layout, dt = core.layout(), 1 / options["control_rate"]
        self._shown, kinds = layout["shown"], layout["task_kinds"]
        self._measures = [name for name, kind in kinds.items() if kind != "reward"]
        terms = {k.removeprefix("reward_"): k for k, kind in kinds.items() if kind == "reward"}
        self._parts = slices_of(layout["task_frame"])

        self.for_observe: dict[str, Callable[[Any], Any]] = {
            **{k: functools.partial(self._state, k) for k in (*STATE_WIDTHS, "rotation")},
            "action": lambda view: actions["action"][view.rows].clip(-1, 1),
            "previous_action": lambda view: actions["previous_action"][view.rows].clip(-1, 1),
            "time": lambda view: core.snapshot(["steps"])["steps"][view.rows, 0, 0] * dt,
            "seat": lambda view: np.arange(view.size) % self._drones,
            "flying": lambda view: core.snapshot(["reason"])["reason"][view.rows, 0, 0] == FLYING,
            "others": lambda view: lambda rows: others(np.asarray(rows), view.size, self._drones),
            "clearance": lambda view: core.get_clearance(FAR)[view.rows],
            "get_ranges": lambda view: functools.partial(self._ranges, view),
            "imu": lambda view: {k: v[view.rows] for k, v in core.get_imu().items()},
            "get_images": lambda view: functools.partial(self._images, view),
            "observation": self._observation,
            "info": self._info,
        }
        if layout["has_goal"]:
            self.for_observe["goal"] = lambda view: core.get_goal()["goal"][view.rows]
        if options.get("observe_heading"):
            self.for_observe["heading"] = lambda view: core.get_goal()["heading"][view.rows]
        self.for_scoring = self.for_observe | {
            "reward_terms": lambda view: {k: view.scored[v][view.rows] for k, v in terms.items()}
        }

    def _state(self, name: str, view: View) -> np.ndarray:
        if not view.state:
            view.state.update(self._core.get_state_columns(view.is_estimate))
        rows = view.state[name]
        return rows if isinstance(view.rows, slice) else np.asfortranarray(rows[view.rows])

    def _ranges(self, view: View, directions: ArrayLike, far: float = FAR) -> np.ndarray:
        return take_ranges(self._core, directions, far)[view.rows]

    def _images(self, view: View, *arguments: Any, **keywords: Any) -> dict[str, np.ndarray]:
        images = take_images(self._core, self._options, *arguments, **keywords)
        return {name: array[view.rows] for name, array in images.items()}

    def _observation(self, view: View) -> dict[str, np.ndarray]:
        frame = self._core.observe_task()[view.rows]
        frame.flags.writeable = False  # a part that is handed on keeps its meaning
        return {name: frame[:, columns] for name, columns in self._parts.items()}

    def _info(self, view: View) -> dict[str, np.ndarray]:
        if view.scored is None:  # there may have been no step yet
            shown = self._core.snapshot(self._shown)
            return {name: array[view.rows, 0, 0].astype(np.int32) for name, array in shown.items()}
        return {name: view.scored[name][view.rows] for name in self._measures}
