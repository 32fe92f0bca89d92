"""The `drones` and the `random` that a task's methods get while they are traced."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.sim.descriptions import slices_of
from flybots.sim.images import FAR
from flybots.sim.state import STATE_WIDTHS, unit_vectors
from flybots.sim.task import Draws, Drones, View
from flybots.sim.task_inputs import others
from flybots.sim.tracing.arrays import Traced, each, traced
from flybots.sim.tracing.graph import Graph, Port, Untraceable, apply
from flybots.sim.tracing.scipy_rotation import TracedRotation

WORLDS = 3
"""The first two are traced alike, so a result that differs between them depends on a drone's row.
The last has seats of its own, which show a result that mixes worlds."""
STATE_SLICES = slices_of([{"name": name, "size": size} for name, size in STATE_WIDTHS.items()])
"""Of the core's `State`, which ends with the position's remainder."""
STATE_SIZE = sum(STATE_WIDTHS.values()) + 3


class TracedDrones(Drones):
    def to_body(self, vectors: Any) -> Any:
        given = traced(vectors)
        rotation = self.rotation[:, None] if given.ndim == 3 else self.rotation
        return np.sum(rotation * given[..., None], axis=-2)


class Inputs:
    """Makes the arrays that stand for the core's."""

    def __init__(self, layout: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self.graph, self.seats = Graph(), options["drones"]
        self.rows = WORLDS * self.seats
        self.rays: list[tuple[float, ...]] = []
        self._layout, self._options = layout, options

    def read(
        self, array: str, first: int = 0, shape: tuple[int, ...] = (), dtype: Any = float
    ) -> Traced:
        places = first + np.arange(np.prod(shape, dtype=int))
        seats = np.arange(self.rows)[:, None] % self.seats
        seats[-self.seats :] += self.seats
        nodes = each(lambda seat, place: self.graph.read(Port(array, seat, place)), seats, places)
        return Traced(nodes.reshape(self.rows, *shape), dtype)

    def draws(self) -> Draws:
        def draw(first: int, count: int) -> Any:
            return self.read("draws", first, (count,))

        return Draws(self.rows, draw, self.seats)

    def drones(self, method: str, own: Mapping[str, Any], previous_action: Traced) -> Drones:
        is_scoring = method not in ("observe", "force")
        layout, options = self._layout, self._options
        is_estimate = method == "observe" and (
            options["observation_residual"] or options["pose_dropout"]
        )
        state = self._state(bool(is_estimate))
        kinds = {"count": np.int32, "flag": bool}
        columns: dict[str, Any] = {
            name: self.read("columns", place, dtype=kinds.get(kind, np.float32))
            for place, (name, kind) in enumerate(layout["task_kinds"].items())
        }
        terms = [name for name, kind in layout["task_kinds"].items() if kind == "reward"]
        counts = {name: self.read(name, dtype=np.int32) for name in layout["shown"]}
        measures = {name: one for name, one in columns.items() if name not in terms}
        parts = slices_of(layout["task_frame"])
        sources: dict[str, Any] = {name: functools.partial(state.get, name) for name in state} | {
            "rotation": lambda: TracedRotation(state["quaternion"]).as_matrix(),
            "action": lambda: self.read("previous_action", 0, (4,)),
            "previous_action": lambda: previous_action,
            "time": lambda: self.read("time"),
            "seat": lambda: traced(np.arange(self.rows) % self.seats),
            "flying": self._flying,
            "others": lambda: lambda rows: others(traced(rows), self.rows, self.seats),
            "imu": lambda: {
                "gyro": self.read("imu", 0, (3,)),
                "accelerometer": self.read("imu", 3, (3,)),
            },
            "get_images": _no_images,
            "get_ranges": lambda: functools.partial(self._ranges, has_gradient=method != "observe"),
            "clearance": lambda: self._clearance(method != "observe"),
            "observation": lambda: {
                name: self.read("frame", at.start, (at.stop - at.start,))
                for name, at in parts.items()
            },
            "info": lambda: (measures if is_scoring else {}) | counts,
            "reward_terms": lambda: {name.removeprefix("reward_"): columns[name] for name in terms},
            "goal": lambda: self.read("aim", 0, (3,)),
            "heading": lambda: self.read("aim", 3),
        }
        view = View(slice(None), self.rows, columns if is_scoring else None, {})
        return TracedDrones(
            {k: lambda _, make=make: make() for k, make in sources.items()}, own, view
        )

    def _flying(self) -> Any:
        """Until the step that ends it is over, a drone's clock keeps up with its world's."""
        times = self.read("time").reshape(WORLDS, self.seats)
        return (times == np.max(times, axis=1, keepdims=True)).reshape(self.rows)

    def _state(self, is_estimate: bool) -> dict[str, Any]:
        if not is_estimate:
            return {name: self.read(name, 0, (size,)) for name, size in STATE_WIDTHS.items()}
        estimate = self.read("estimate", 0, (STATE_SIZE,))
        return {name: estimate[:, columns] for name, columns in STATE_SLICES.items()}

    def _clearance(self, has_gradient: bool) -> Any:
        """The core gives the distance and its direction, from which follows the gradient."""
        distance = self.read("clearance")
        if has_gradient:
            moved = _change(self.read("position", 0, (3,)))
            distance = distance + np.sum(self.read("clearance", 1, (3,)) * moved, axis=1)
        return np.minimum(distance, FAR)

    def _ranges(self, directions: Any, far: float = FAR, has_gradient: bool = False) -> Any:
        state, ranges = self._state(is_estimate=False), []
        rotation = TracedRotation(state["quaternion"]).as_matrix()
        for direction in unit_vectors("directions", np.asarray(directions)):
            if (ray := (*direction.tolist(), float(far))) not in self.rays:
                self.rays.append(ray)
            first = 4 * self.rays.index(ray)
            reach = self.read("ranges", first)
            if has_gradient:  # the ray's end stays on the surface's tangent plane
                way, normal = rotation @ direction, self.read("ranges", first + 1, (3,))
                moved = _change(state["position"] + way * reach[:, None])
                facing = np.maximum(-np.sum(normal * way, axis=1), 0.05)
                reach = reach + (reach < far) * np.sum(normal * moved, axis=1) / facing
            ranges.append(reach)
        return np.stack(ranges, axis=1)


def _change(array: Any) -> Any:
    """Zero, with the array's gradient."""
    return array - Traced(each(functools.partial(apply, "stop_gradient"), array.values))


def _no_images() -> None:
    raise Untraceable("reads images, which have no gradient; get_ranges can stand in for depth")
