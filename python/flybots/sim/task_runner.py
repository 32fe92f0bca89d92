"""Calls a `Task`'s methods on the drones of one core, and checks what they return."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots._core_baseline import gather
from flybots._support.checks import every
from flybots.sim.state import CONDITIONS, EXTRA_FACTORS, STATE_WIDTHS, clean_rows
from flybots.sim.task import Arrays, Draws, Drones, Task, View
from flybots.sim.task_inputs import TaskInputs

_RESERVED = ("action", "previous_action", "time", "rotation", "to_body")
_ALL = slice(None)
_UNNAMED = {
    "observe": "observation",
    "reward": "task",
    "ending": "ended",
    "success": "success",
    "force": "force",
}

ignore_overflow = np.errstate(over="ignore", invalid="ignore")
"""A decorator for what calls the methods: diverged drones count for nothing."""


def named_results(method: str, result: Any) -> Mapping[str, Any]:
    return result if isinstance(result, Mapping) else {_UNNAMED[method]: result}


class TaskRunner:
    def __init__(self, task: Task, core: Any, size: int, options: Mapping[str, Any]) -> None:
        self._task, self._core, self._size = task, core, size
        self._drones: int = options["drones"]
        self._layout = core.layout()
        self._options = options
        self._has_heading = options.get("observe_heading", False)
        self.actions = {name: np.zeros((size, 4), np.float32) for name in _RESERVED[:2]}
        self._inputs = TaskInputs(core, options, self.actions)
        self.own: dict[str, np.ndarray] = {}
        """The arrays that `spawn` returned beside the state."""
        self._constants: dict[str, float] = {}
        """The first value of each reward term that was one number for the whole batch."""
        self._varying: set[str] = set()
        self._trusted: set[str] = set()
        self.sets_conditions = False
        """Whether its core takes them."""

    def record_actions(self, actions: np.ndarray, moved: np.ndarray) -> None:
        now, before = self.actions.values()
        if every(moved):
            before[...], now[...] = now, actions
        else:
            before[moved], now[moved] = now[moved], np.asarray(actions)[moved]

    def spawn(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the state and goal that the task asks for, over what its base has drawn."""
        drones = np.flatnonzero(mask)
        for array in self.actions.values():
            array[drones] = 0
        draws = Draws(len(drones), functools.partial(self._core.draw_uniform, drones), self._drones)
        state: dict[str, np.ndarray] = {}
        for name, value in self._invoke("spawn", draws).items():
            if name in STATE_WIDTHS or (name == "goal" and self._layout["has_goal"]):
                width = STATE_WIDTHS.get(name, 3)
                state[name] = np.ones((self._size, width))
                state[name][drones] = clean_rows(name, value, len(drones), width)
            elif name == "heading" and self._has_heading:
                state[name] = np.zeros(self._size)
                state[name][drones] = clean_rows(name, value, len(drones)) % (2 * np.pi)
            elif name in CONDITIONS:
                self._store(name, self._condition(name, value, len(drones)), drones)
            else:
                self._store(name, np.asarray(value), drones)
        if self.sets_conditions:
            table = np.zeros((self._size, CONDITIONS["action_delay"].stop))
            for name in self.own.keys() & CONDITIONS:
                table[:, CONDITIONS[name]] = self.own[name].reshape(self._size, -1)
            self._core.set_conditions(table, mask)
        if "goal" in state or "heading" in state:
            goal = state["goal"] if "goal" in state else self._core.get_goal()["goal"]
            self._core.set_goal(goal, state.get("heading"), mask)
        if parts := {name: rows for name, rows in state.items() if name in STATE_WIDTHS}:
            self._core.set_state(parts, mask)
        return state

    def _condition(self, name: str, value: Any, count: int) -> np.ndarray:
        width, start = CONDITIONS[name].stop - CONDITIONS[name].start, f"{self._task.name}.spawn"
        rows = clean_rows(name, value, count, *[width] * (width > 1))
        low, high = self._options["action_delay_range"]
        if name == "action_delay" and not (low < high and every((low <= rows) & (rows <= high))):
            raise ValueError(
                f"{start} sets an action_delay, so give an action_delay_range that holds it"
            )
        if name in EXTRA_FACTORS and not self._options["vehicle"].has(EXTRA_FACTORS[name]):
            raise ValueError(f"{start} sets {name}, and the vehicle has no {EXTRA_FACTORS[name]}")
        least = 0.01 if name in ("mass_factor", "inertia_factor", "thrust_factor") else 0
        if "factor" in name and not every(rows >= least):
            raise ValueError(f"{start} must give a {name} of at least {least}; got {rows.min():g}")
        return rows

    def _store(self, name: str, rows: np.ndarray, drones: np.ndarray) -> None:
        if name in _RESERVED or rows.shape[:1] != drones.shape:
            raise ValueError(
                f"{self._task.name}.spawn returned {name!r} with shape {rows.shape}: an array "
                f"of your own needs random.count = {len(drones)} rows, and a name other than "
                f"{', '.join(_RESERVED)}. The state's are {', '.join(STATE_WIDTHS)}"
            )
        if name not in self.own:
            self.own[name] = np.zeros((self._size, *rows.shape[1:]), rows.dtype)
        self.own[name][drones] = rows

    def drones(
        self,
        scored: Arrays | None = None,
        which: np.ndarray | None = None,
        state: dict[str, np.ndarray] | None = None,
        is_true: bool = False,
    ) -> Drones:
        """With the base's results of a step, for scoring it. Without, for `observe`, or if
        the state `is_true`, for `force`.

        `state` is an empty dict, or one that was given before at this same instant.
        """
        rows, size = (_ALL, self._size) if which is None else (which, len(which))
        is_estimate = self._inputs.has_estimate and scored is None and not is_true
        view = View(rows, size, scored, {} if state is None or is_estimate else state, is_estimate)
        sources = self._inputs.for_observe if scored is None else self._inputs.for_scoring
        return Drones(sources, self.own, view)

    @ignore_overflow
    def call(self, method: str, drones: Drones) -> dict[str, np.ndarray]:
        """Its results by name, as float32 with a value for each drone or, to observe, a row."""
        return self._named(method, self._invoke(method, drones), len(drones))

    def force(self, drones: Drones) -> np.ndarray:
        parts = named_results("force", self._invoke("force", drones)).values()
        name = f"the result of {self._task.name}.force"
        none = np.zeros((len(drones), 3))
        return sum((clean_rows(name, one, len(drones), 3) for one in parts), none)

    def table(self, method: str, drones: Drones, names: list[str]) -> np.ndarray:
        """The same in one array: name x drone or, to observe, a row for each drone."""
        result, count, observes = self._invoke(method, drones), len(drones), method == "observe"
        table = gather(result, names, count, observes)
        if table is None:  # it takes only plain arrays, in order
            named = self._named(method, result, count)
            if named.keys() != set(names):
                raise ValueError(
                    f"{self._task.name}.{method} must always name {names}, if need be with zeros; "
                    f"it now gave {list(named)}"
                )
            table = gather({name: named[name] for name in names}, names, count, observes)
            assert table is not None
        return table

    def _named(self, method: str, result: Any, count: int) -> dict[str, np.ndarray]:
        named = named_results(method, result)
        axes, arrays = 2 if method == "observe" else 1, {}
        for key, value in named.items():
            array = arrays[key] = np.asarray(value, np.float32)
            if array.ndim != axes or len(array) != count:
                arrays[key] = self._reshaped(method, key, value, count)
        return arrays

    def _reshaped(self, method: str, key: str, value: Any, count: int) -> np.ndarray:
        array, observes = np.asarray(value, np.float32), method == "observe"
        # A number from Python is a constant. A flag from NumPy has come from the whole batch.
        if array.ndim == 0 and not observes and not isinstance(value, np.bool_):
            if method == "reward" and self._constants.setdefault(key, float(array)) != array:
                self._varying.add(key)
            return array.repeat(count)
        if observes and array.shape[:1] == (count,):
            return array.reshape(count, -1)
        hint = ". Is an axis=1 missing?" if array.ndim == 0 else ""
        raise ValueError(
            f"{self._task.name}.{method} must return one {'row' if observes else 'value'} "
            f"for each of the {count} drones; {key!r} has shape {array.shape}{hint}"
        )

    def check_constants(self, scored: Arrays) -> None:
        """One that changes may follow a schedule, or be a sum over the batch that was 0 so far."""
        if self._varying != self._trusted and self._size > self._drones:
            self.check_independent("reward", scored)
            self._trusted |= self._varying

    def check_independent(self, method: str, scored: Arrays | None) -> None:
        """A drone's values must not depend on other worlds. Random ones cannot be checked."""
        everyone = np.arange(self._size)
        middle = (self._size // self._drones + 1) // 2 * self._drones
        whole, again, *halves = (
            self.call(method, self.drones(scored, which))
            for which in (everyone, everyone, everyone[:middle], everyone[middle:])
        )
        for key, values in whole.items():
            if not np.array_equal(values, again.get(key, ())) or any(key not in h for h in halves):
                continue
            if not np.allclose(values, np.concatenate([half[key] for half in halves]), 1e-5, 1e-9):
                others = "the other drones" if self._drones == 1 else "other worlds' drones"
                raise ValueError(
                    f"{self._task.name}.{method} gives each drone a value of {key!r} that depends "
                    f"on {others}. Is an axis=1 missing from a norm, sum, mean or max?"
                )

    def _invoke(self, method: str, argument: Draws | Drones) -> Any:
        result = getattr(self._task, method)(argument)
        if result is None:
            raise ValueError(f"{self._task.name}.{method} returned None. Is a return missing?")
        return result
