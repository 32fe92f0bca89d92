"""Runs a task in the core if its methods can be traced, and else in Python."""

import contextlib
import linecache
import traceback
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flybots.sim.codes import SAME_STEP
from flybots.sim.python_engine import OWN, PythonEngine
from flybots.sim.task import Arrays, Task
from flybots.sim.task_checks import dry_run
from flybots.sim.tracing.graph import Untraceable
from flybots.sim.tracing.reach import NOT_PLAIN_DATA, Reach
from flybots.sim.tracing.script import MEMORY, Script, make_script

MOST_TRACES = 100
"""A task that is changed more often than this in one simulator runs in Python from then on."""
_WORLDS, _STEPS = 3, 4  # on which a script is held against NumPy
_LIBRARIES = tuple(str(Path(one).parent) for one in (np.__file__, Path(__file__).parents[1]))


class Trace(NamedTuple):
    extension: dict[str, Any]
    script: Script | None = None
    why_not: str = ""
    """Why there is no script, in a sentence."""


_traces: weakref.WeakKeyDictionary[type, dict[Any, Trace]] = weakref.WeakKeyDictionary()


class TaskEngine:
    """Has the core's own calls. `make_core(worlds, extension)` builds a simulator of the base."""

    def __init__(
        self, task: Task, make_core: Callable[..., Any], worlds: int, options: Mapping[str, Any]
    ) -> None:
        self._task, self._make_core, self._worlds, self._options = task, make_core, worlds, options
        self._traces_left = MOST_TRACES
        self._build()

    @property
    def trace(self) -> Trace:
        self._current()
        return self._trace

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current(), name)

    def __enter__(self) -> None:
        self._held = self._current()
        self._held.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._held.__exit__(*error)

    def step(self, actions: np.ndarray, autoreset: int) -> Any:
        return self._current().step(actions, autoreset)

    def snapshot(self, only: list[str] | None = None) -> dict[str, np.ndarray]:
        """The same arrays, whichever engine runs the task."""
        arrays = dict(self._engine.snapshot(only))
        if (script := self._trace.script) and only is None:
            memory = arrays.pop(MEMORY)[:, 0]
            for name, (first, row) in script.kept.items():
                rows = memory[:, first : first + row.size].reshape(-1, *row.shape)
                arrays[OWN + name] = rows.astype(row.dtype)
            arrays[OWN + "action"] = arrays["previous_action"][:, 0].astype(np.float32)
        return arrays

    def restore(self, snapshot: Arrays) -> None:
        engine, script = self._current(), self._trace.script
        if script is None:
            engine.restore(snapshot)
            return
        places = script.kept | {"action": (script.memory - 4, np.zeros(4))}
        for_core = {
            k: v for k, v in snapshot.items() if k.removeprefix(OWN) not in places or k in places
        }
        count = self._worlds * self._options["drones"]
        stored = {
            name: np.asarray(snapshot[OWN + name]) for name in places if OWN + name in snapshot
        }
        for name, rows in stored.items():
            if rows.shape != (shape := (count, *places[name][1].shape)):
                raise ValueError(
                    f"the stored array {OWN}{name} has shape {rows.shape}, not {shape}"
                )
        with engine:
            engine.restore(for_core)  # which gives the memory its values from the start
            memory = engine.snapshot([MEMORY])[MEMORY]
            for name, rows in stored.items():
                first, row = places[name]
                memory[:, 0, first : first + row.size] = rows.reshape(count, -1)
            engine.restore(for_core | {MEMORY: memory})

    def cascaded_actions(self) -> np.ndarray:
        layout = self._engine.layout()
        if not (layout["has_goal"] or "next_gate" in layout["shown"]):
            raise ValueError(
                f"the cascaded controller flies to a goal, and the base of {self._task.name} "
                "has none"
            )
        return np.asarray(self._current().cascaded_actions())

    def _current(self) -> Any:
        """A script holds the values that the task had when it was traced."""
        if self._reach is not None and self._reach.has_changed():
            snapshot = self.snapshot()
            self._traces_left -= 1
            self._build()
            self._engine.reset(np.zeros(self._worlds, np.uint64), None)
            self.restore(snapshot)
        return self._engine

    def _build(self) -> None:
        task, make_core, options = self._task, self._make_core, self._options
        try:
            reach = Reach(task) if self._traces_left else None
        except NOT_PLAIN_DATA:
            reach = None
        if reach is None:
            why = "changes too often" if not self._traces_left else "holds more than plain data"
            self._trace = Trace(dry_run(task, make_core, options), None, f"{task.name} {why}")
        else:
            known = _traces.setdefault(type(task), {})
            key = reach.state, repr(make_core(1).layout()), *map(options.get, _DECISIVE)
            self._trace = known.get(key) or _trace(task, reach, make_core, options)
            if len(known) > MOST_TRACES:
                known.clear()
            known[key] = self._trace
        extension, script, _ = self._trace
        self._reach = reach if script else None
        if script:
            self._engine = make_core(self._worlds, extension | {"script": script})
        else:
            self._engine = PythonEngine(task, extension, make_core, self._worlds, options)


_DECISIVE = ("drones", "observation_residual", "pose_dropout", "action_delay_range", "vehicle")
"""The options that bear on a script or on the task's checks, and do not show in the layout."""


def _trace(
    task: Task, reach: Reach, make_core: Callable[..., Any], options: Mapping[str, Any]
) -> Trace:
    extension = dry_run(task, make_core, options)
    if why := _side_effect(reach):
        return Trace(extension, None, f"{task.name} {why}")
    plain = PythonEngine(task, extension, make_core, _WORLDS, options)
    plain.reset(np.arange(_WORLDS, dtype=np.uint64), None)
    try:
        with np.errstate(all="ignore"):
            script = make_script(reach.twin, plain.layout(), options, plain.own)
    except Exception as error:  # NumPy may raise anything for what it cannot do to nodes
        return Trace(extension, None, _blame(task, error))
    core = make_core(_WORLDS, extension | {"script": script})
    if _agree(plain, core, _WORLDS * options["drones"]):
        return Trace(extension, script)
    return Trace(extension, None, f"{task.name} gives other results in the core than in NumPy")


def _side_effect(reach: Reach) -> str | None:
    if reach.has_changed():
        return (
            "changes its own attributes or globals as it runs; keep what changes in spawn's arrays"
        )
    if reach.is_talkative:
        return "prints, which only Python can do"
    if reach.draws_numbers:
        return "draws random numbers of its own; draw them in spawn, from its argument"
    return None


def _agree(plain: PythonEngine, core: Any, rows: int) -> bool:
    def flight(engine: Any) -> np.ndarray:
        engine.reset(np.arange(_WORLDS, dtype=np.uint64), None)
        outputs = [engine.observe(), *engine.get_state(False).values()]
        for actions in np.random.default_rng(0).uniform(-0.5, 0.5, (_STEPS, rows, 4)):
            *results, info = engine.step(actions, SAME_STEP)
            outputs += [*results, *info.values()]
        return np.column_stack(outputs)

    with contextlib.suppress(ValueError):  # a value is not finite, which Python will report
        return np.allclose(flight(core), flight(plain), rtol=2e-3, atol=2e-3)
    return False


def _blame(task: Task, error: Exception) -> str:
    """Names the last line of the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if not one.filename.startswith(_LIBRARIES)]
    own = [one for one in own if "-packages" not in one.filename] or own
    what = str(error) if isinstance(error, Untraceable) else f"cannot be traced ({error})"
    if not own:
        return f"{task.name} {what}"
    line = linecache.getline(own[-1].filename, own[-1].lineno or 0).strip()
    return f"line {own[-1].lineno} of {Path(own[-1].filename).name}, `{line}`, {what}"
