"""Calls a `Task`'s methods on the drones of one core, and checks what they return."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flybots.sim.state import STATE_WIDTHS, clean_rows, clean_state
from flybots.sim.task import Arrays, Draws, Drones, Task

_RESERVED = ("action", "previous_action", "time", "rotation", "to_body")
_UNNAMED = {"observe": "observation", "reward": "task", "ending": "ended", "success": "success"}


class Script:
    def __init__(self, task: Task, core: Any, size: int, options: Mapping[str, Any]) -> None:
        self._task, self._core, self._size = task, core, size
        self._layout = core.layout()
        self._dt = 1 / options["control_rate"]
        self.drifts: bool = options["observation_residual"]
        self._has_heading = options.get("observe_heading", False)
        self.actions = {name: np.zeros((size, 4), np.float32) for name in _RESERVED[:2]}
        self.own: dict[str, np.ndarray] = {}
        """The arrays that `spawn` returned beside the state."""
        self._constants: dict[str, float] = {}
        """The first value of each reward term that was one number for the whole batch."""
        self._varying: set[str] = set()
        self._trusted: set[str] = set()

    def note(self, actions: np.ndarray, moved: np.ndarray) -> None:
        where = True if moved.all() else moved[:, None]
        np.copyto(self.actions["previous_action"], self.actions["action"], where=where)
        np.copyto(self.actions["action"], np.clip(actions, -1, 1), where=where)

    def spawn(self, who: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the state and goal that the task asks for, over what its base has drawn."""
        drones = np.flatnonzero(who)
        for array in self.actions.values():
            array[drones] = 0
        draws = Draws(len(drones), functools.partial(self._core.draw_uniform, drones))
        state: dict[str, np.ndarray] = {}
        for name, value in self._ask("spawn", draws).items():
            rows = np.asarray(value)
            if name in STATE_WIDTHS:
                state[name] = np.ones((self._size, STATE_WIDTHS[name]))
                state[name][drones] = clean_state({name: rows}, len(drones))[name]
                continue
            if name == "goal" and self._layout["has_goal"]:
                state[name] = np.ones((self._size, 3))
                state[name][drones] = clean_rows(name, rows, len(drones), 3)
                self._core.set_goal(state[name], None, who)
                continue
            if name == "heading" and self._has_heading:
                state[name] = np.zeros(self._size)
                state[name][drones] = clean_rows(name, rows, len(drones)) % (2 * np.pi)
                self._core.set_goal(self._core.get_goal()["goal"], state[name], who)
                continue
            if name in _RESERVED or rows.shape[:1] != drones.shape:
                raise ValueError(
                    f"{self._task.name}.spawn returned {name!r} with shape {rows.shape}: an array "
                    f"of your own needs random.count = {len(drones)} rows, and a name other than "
                    f"{', '.join(_RESERVED)}. The state's are {', '.join(STATE_WIDTHS)}"
                )
            if name not in self.own:
                self.own[name] = np.zeros((self._size, *rows.shape[1:]), rows.dtype)
            self.own[name][drones] = rows
        if parts := {name: rows for name, rows in state.items() if name in STATE_WIDTHS}:
            self._core.set_state(parts, who)
        return state

    def drones(self, scored: Arrays | None = None, which: np.ndarray | None = None) -> Drones:
        """With the base's columns of a step, for judging it. Without, for `observe`."""
        core, rows = self._core, slice(None) if which is None else which
        state = functools.cache(lambda: core.get_state(self.drifts and scored is None))
        # Column by column, NumPy sums and scales short rows several times as fast.
        sources: dict[str, Callable[[], Any]] = {
            name: functools.partial(lambda name: np.asfortranarray(state()[name][rows]), name)
            for name in STATE_WIDTHS
        }
        sources |= {
            "action": lambda: self.actions["action"][rows],
            "previous_action": lambda: self.actions["previous_action"][rows],
            "time": lambda: core.snapshot(["steps"])["steps"][rows, 0, 0] * self._dt,
            "observation": lambda: self._base_observation(rows),
            "info": lambda: self._base_info(scored, rows),
        }
        if self._layout["has_goal"]:
            sources["goal"] = lambda: core.get_goal()["goal"][rows]
        if self._has_heading:
            sources["heading"] = lambda: core.get_goal()["heading"][rows]
        if scored is not None:
            sources["reward_terms"] = lambda: {
                name.removeprefix("reward_"): scored[name][rows]
                for name, kind in self._layout["task_kinds"].items()
                if kind == "reward"
            }
        own = {name: array[rows] for name, array in self.own.items()}
        count = self._size if which is None else len(which)
        return Drones(count, sources, own, may_remember=scored is not None)

    def call(self, method: str, drones: Drones) -> dict[str, np.ndarray]:
        """Its results by name, as float32 with a value for each drone or, to observe, a row."""
        with np.errstate(over="ignore", invalid="ignore"):  # diverged drones count for nothing
            result = self._ask(method, drones)
            named = result if isinstance(result, Mapping) else {_UNNAMED[method]: result}
            arrays = {key: np.asarray(value, np.float32) for key, value in named.items()}
        count, observes = len(drones), method == "observe"
        for key, array in arrays.items():
            # A number from Python is a constant. A flag from NumPy has come from the whole batch.
            if array.ndim == 0 and not observes and not isinstance(named[key], np.bool_):
                arrays[key] = np.full(count, array)
                if method == "reward" and self._constants.setdefault(key, float(array)) != array:
                    self._varying.add(key)
            elif (array.shape[:1] if observes else array.shape) != (count,):
                hint = ". Is an axis=1 missing?" if array.ndim == 0 else ""
                raise ValueError(
                    f"{self._task.name}.{method} must return one {'row' if observes else 'value'} "
                    f"for each of the {count} drones; {key!r} has shape {array.shape}{hint}"
                )
            elif observes and array.ndim != 2:
                arrays[key] = array.reshape(count, -1)
        return arrays

    def check_constants(self, scored: Arrays) -> None:
        """One that changes may follow a schedule, or be a sum over the batch that was 0 so far."""
        if self._varying != self._trusted and self._size > 1:
            self.check_apart("reward", scored)
            self._trusted |= self._varying

    def check_apart(self, method: str, scored: Arrays | None) -> None:
        """A drone's values must not depend on the others. Random ones cannot be checked."""
        everyone = np.arange(self._size)
        whole, again, *halves = (
            self.call(method, self.drones(scored, which))
            for which in (everyone, everyone, *np.array_split(everyone, 2))
        )
        for key, values in whole.items():
            if not np.array_equal(values, again.get(key, ())) or any(key not in h for h in halves):
                continue
            if not np.allclose(values, np.concatenate([half[key] for half in halves]), 1e-5, 1e-9):
                raise ValueError(
                    f"{self._task.name}.{method} gives each drone a value of {key!r} that depends "
                    "on the other drones. Is an axis=1 missing from a norm, sum, mean or max?"
                )

    def _ask(self, method: str, argument: Draws | Drones) -> Any:
        result = getattr(self._task, method)(argument)
        if result is None:
            raise ValueError(f"{self._task.name}.{method} returned None. Is a return missing?")
        return result

    def _base_observation(self, rows: Any) -> dict[str, np.ndarray]:
        parts = self._layout["task_frame"]
        ends = np.cumsum([part["size"] for part in parts])[:-1]
        frame = self._core.observe_task()[rows]
        frame.flags.writeable = False  # a part that is handed on keeps its meaning
        return {p["name"]: a for p, a in zip(parts, np.split(frame, ends, axis=1), strict=True)}

    def _base_info(self, scored: Arrays | None, rows: Any) -> dict[str, np.ndarray]:
        if scored is None:  # there may have been no step yet
            shown = self._core.snapshot(self._layout["shown"])
            return {name: array[rows, 0, 0].astype(np.int32) for name, array in shown.items()}
        kinds = self._layout["task_kinds"]
        return {name: scored[name][rows] for name, kind in kinds.items() if kind != "reward"}
