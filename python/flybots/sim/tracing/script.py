"""Traces a task's methods, and makes the programs that the core runs in their place."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.sim.state import CONDITIONS, STATE_WIDTHS
from flybots.sim.task import Arrays, Task, overrides
from flybots.sim.task_runner import named_results
from flybots.sim.tracing import endings
from flybots.sim.tracing.arrays import Traced, leaves, traced
from flybots.sim.tracing.compiler import Program, compile_program
from flybots.sim.tracing.drones import STATE_SIZE, STATE_SLICES, Inputs
from flybots.sim.tracing.graph import (
    Node,
    Port,
    Untraceable,
    Value,
    apply,
    gradients,
    identity,
    ports_of,
)

MEMORY = "task_memory"
_SMOOTH = {*STATE_WIDTHS, "previous_action", "estimate", "frame"}

Outputs = dict[Port, Value]
Named = Mapping[str, Value]


@dataclasses.dataclass(frozen=True)
class Script:
    name: str
    programs: list[Program]
    """To spawn, to score, for the cost, for the force, and to observe."""
    memory: int
    rays: list[tuple[float, ...]]
    sets_goal: bool
    kept: dict[str, tuple[int, np.ndarray]]
    """For each array in the memory: its first place, and one row of its shape and type."""
    flat_terms: list[str]
    """The reward's own terms that depend on the drone, and have no gradient."""
    why_no_cost: str
    """What keeps the task from being learnt by gradients; empty if nothing."""


def make_script(
    task: Task, layout: Mapping[str, Any], options: Mapping[str, Any], own: Arrays
) -> Script:
    """`layout` is that of a core with the task's extension, and `own` has its own arrays."""
    return _Tracer(task, layout, options, own).script()


class _Tracer:
    def __init__(
        self, task: Task, layout: Mapping[str, Any], options: Mapping[str, Any], own: Arrays
    ) -> None:
        self._task, self._layout, self._inputs = task, layout, Inputs(layout, options)
        self._has_heading = options.get("observe_heading", False)
        self._kept: dict[str, tuple[int, np.ndarray]] = {}
        self._size = 0
        for name, rows in {**own, "previous_action": np.zeros((1, 4), np.float32)}.items():
            self._kept[name] = self._size, np.zeros_like(rows[0])
            self._size += rows[0].size
        self._last_action = self._size  # which the next step makes the previous one
        self._varying_memory: set[Port] = set()

    def script(self) -> Script:
        spawn, sets_goal = self._spawn()
        own, last_action = self._own(), self._inputs.read(MEMORY, self._last_action, (4,))
        drones = self._inputs.drones("reward", own, last_action)
        terms, ends, successes = (
            {key: self._rows(one) for key, one in self._call(method, drones).items()}
            for method in ("reward", "ending", "success")
        )
        force = self._sensed("force", "outside_force")
        frame = self._sensed("observe", "past_frames")
        memory = self._memory(own)
        scores = leaves([terms, ends, successes, force, frame, memory])
        first = self._kept["previous_action"][0]
        if any(port.array == MEMORY and port.place >= first for port in ports_of(scores)):
            actions = np.hstack([last_action, self._inputs.read("previous_action", 0, (4,))])
            memory |= self._outputs(MEMORY, first, actions)
            spawn |= self._outputs(MEMORY, first, np.zeros((self._inputs.rows, 8)))
        self._find_varying(memory)

        score, cost = dict(memory), dict(memory)
        for seat in range(self._inputs.seats if terms or ends or successes else 0):
            parts = ({k: v[seat][0] for k, v in one.items()} for one in (terms, ends, successes))
            for outputs, results in zip((score, cost), self._results(seat, *parts), strict=True):
                outputs |= {Port("results", seat, i): one for i, one in enumerate(results)}
        programs = [
            compile_program(self._inputs.graph, outputs, varies)
            for outputs, varies in (
                (spawn, lambda _: False),
                (score, lambda port: port.array != "columns" and self._varies(port)),
                *((outputs, self._varies) for outputs in (cost, force, frame)),
            )
        ]
        flat, why = self._judge({name: one[0][0] for name, one in terms.items()}, cost)
        size, rays = self._last_action + 4, self._inputs.rays
        return Script(self._task.name, programs, size, rays, sets_goal, self._kept, flat, why)

    def _results(
        self, seat: int, terms: Named, ends: Named, successes: Named
    ) -> tuple[list[Value], list[Value]]:
        """Of a score and of a cost, as `Fleet::score_script` reads them."""
        success = successes["success"] if successes else ends.get("success", 0.0)
        reason: Value = 0.0
        for name, holds in reversed(list(ends.items())):
            reason = apply("select", holds, list(self._layout["truncates"]).index(name), reason)
        reward = sum(terms.values(), 0.0)
        failures = [one for one in ends.values() if endings.is_failure(one, success, reward)]
        barriers = sum((endings.barrier(one, self._varies) for one in failures), 0.0)
        return [reason, success, *terms.values()], [reason, barriers, self._cost(terms, seat)]

    def _call(self, method: str, argument: Any) -> Mapping[str, Any]:
        if not overrides(self._task, method):
            return {}
        results = named_results(method, getattr(self._task, method)(argument))
        is_truth = method in ("ending", "success")
        return {k: traced(v).astype(bool) if is_truth else traced(v) for k, v in results.items()}

    def _own(self) -> dict[str, Traced]:
        return {
            name: self._inputs.read(MEMORY, first, row.shape, row.dtype)
            for name, (first, row) in self._kept.items()
            if name != "previous_action"
        }

    def _rows(self, array: Any) -> list[list[Value]]:
        """The numbers of each seat."""
        count, seats = self._inputs.rows, self._inputs.seats
        values = traced(array).values
        rows = (
            np.broadcast_to(values, count)[:, None]
            if values.ndim == 0
            else values.reshape(count, -1)
        )
        if [*map(identity, rows[:seats].flat)] != [*map(identity, rows[seats:-seats].flat)]:
            raise Untraceable("gives a drone a value that depends on its row of the batch")
        first, last = (ports_of(list(part.flat)) for part in (rows[:seats], rows[-seats:]))
        if any(port.seat >= seats for port in first) or any(port.seat < seats for port in last):
            raise Untraceable("mixes the drones of different worlds, as when an axis=1 is missing")
        return [[x if isinstance(x, Node) else float(x) for x in row] for row in rows[:seats]]

    def _outputs(self, array: str, first: int, rows: Any) -> Outputs:
        return {
            Port(array, seat, first + i): value
            for seat, row in enumerate(self._rows(rows))
            for i, value in enumerate(row)
        }

    def _spawn(self) -> tuple[Outputs, bool]:
        outputs: Outputs = {}
        count, given = self._inputs.rows, self._call("spawn", self._inputs.draws())
        aim = {}
        for name, value in given.items():
            if name in STATE_WIDTHS:
                rows = np.broadcast_to(value, (count, STATE_WIDTHS[name]))
                if name == "quaternion":
                    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
                outputs |= self._outputs("start", STATE_SLICES[name].start, rows)
            elif name in self._kept:
                first, row = self._kept[name]
                rows = np.broadcast_to(value, (count, *row.shape))
                outputs |= self._outputs(MEMORY, first, rows)
                if name in CONDITIONS:
                    outputs |= self._outputs("imposed_conditions", CONDITIONS[name].start, rows)
            else:
                aim[name] = value
        if "position" in given:
            outputs |= self._outputs("start", STATE_SIZE - 3, np.zeros((count, 3)))
        if aim:
            goal = aim.get("goal", self._inputs.read("aim", 0, (3,)))
            heading = aim["heading"] % math.tau if "heading" in aim else self._inputs.read("aim", 3)
            outputs |= self._outputs("aim", 0, np.broadcast_to(goal, (count, 3)))
            outputs |= self._outputs("aim", 3, heading)
        return outputs, bool(aim)

    def _sensed(self, method: str, array: str) -> Outputs:
        first, count = self._kept["previous_action"][0], self._inputs.rows
        drones = self._inputs.drones(method, self._own(), self._inputs.read(MEMORY, first, (4,)))
        parts = list(self._call(method, drones).values())
        if method == "force":
            parts = [sum(np.broadcast_to(one, (count, 3)) for one in parts)] if parts else []
        rows = [one.reshape(count, -1) for one in parts]
        return self._outputs(array, 0, np.hstack(rows)) if rows else {}

    def _memory(self, own: Mapping[str, Traced]) -> Outputs:
        """What scoring has changed."""
        outputs: Outputs = {}
        for name, rows in own.items():
            outputs |= self._outputs(MEMORY, self._kept[name][0], rows)
        return {port: x for port, x in outputs.items() if x is not self._inputs.graph.read(port)}

    def _varies(self, port: Port) -> bool:
        if port.array == "columns":
            return bool(port.place < self._layout["smooth_columns"])
        return port.array in _SMOOTH or port in self._varying_memory

    def _find_varying(self, memory: Outputs) -> None:
        """The memory carries a gradient from step to step, where what is put there has one."""
        while found := [
            port
            for port, value in memory.items()
            if port not in self._varying_memory and gradients([(value, 1.0)], self._varies)
        ]:
            self._varying_memory.update(found)

    def _base_terms(self, seat: int) -> list[Value]:
        kinds = enumerate(self._layout["task_kinds"].values())
        return [
            self._inputs.graph.read(Port("columns", seat, i)) for i, k in kinds if k == "reward"
        ]

    def _cost(self, terms: Named, seat: int) -> Value:
        """The base's cost stands for the base's reward. This is what the task's lacks of that."""
        base = {identity(one): one for one in self._base_terms(seat)} if terms else {}
        own = [one for one in terms.values() if base.pop(identity(one), None) is None]
        smooth = [one for one in base.values() if self._varies(ports_of([one])[0])]
        return sum(smooth, 0.0) - sum(own, 0.0)

    def _judge(self, terms: Named, cost: Outputs) -> tuple[list[str], str]:
        """The terms with no gradient, and why gradients cannot serve at all."""
        base = {identity(one) for one in self._base_terms(0)}
        own = {k: v for k, v in terms.items() if identity(v) not in base and ports_of([v])}
        flat = [name for name, one in own.items() if not gradients([(one, 1.0)], self._varies)]
        derivatives = gradients([(one, 1.0) for one in cost.values()], self._varies)
        kept = [value for port, value in cost.items() if port.array == MEMORY]
        names = list(self._layout["task_kinds"])
        needed = ports_of([*derivatives.values(), *kept])
        why = ""
        if lacking := [
            names[p.place] for p in needed if p.array == "columns" and not self._varies(p)
        ]:
            why = f"builds on the base's {lacking[0]}, which training flights do not compute"
        elif flat and len(flat) == len(own):
            why = f"has no gradient in its reward's {' or '.join(flat)}; add a smooth term to that"
        elif not base and not own:
            why = "has no reward"
        return flat, why
