"""Runs a `Task`'s methods between the core's `move` and `settle`, behind the core's own calls."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flybots._core_baseline import is_finite
from flybots.sim.codes import NEVER, NEXT_STEP
from flybots.sim.probe import probe
from flybots.sim.script import Script, quietly
from flybots.sim.task import Arrays, Drones, Task, overrides

_OWN = "task_"


class PythonEngine:
    """`make_core(worlds, extension)` builds a simulator of the task's base."""

    def __init__(
        self, task: Task, make_core: Callable[..., Any], worlds: int, options: Mapping[str, Any]
    ) -> None:
        extension = probe(task, make_core, options)
        self._task, self._drones = task, options["drones"]
        self._size = worlds * self._drones
        self._core = make_core(worlds, extension)
        self._script = Script(task, self._core, self._size, options)
        reasons = list(self._core.layout()["truncates"])
        self._codes = [reasons.index(name) for name in extension["endings"]]
        names = {
            "observe": [part["name"] for part in extension["frame"] or []],
            "reward": [name.removeprefix("reward_") for name in extension["reward_terms"] or []],
            "ending": extension["endings"],
            "success": ["success"],
        }
        self._names = {method: keys for method, keys in names.items() if overrides(task, method)}
        """For each method that the task has, the names of its results."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def reset(self, seeds: np.ndarray | None, mask: np.ndarray | None) -> None:
        with self._core:
            self._core.reset(seeds, mask)
            asked = np.ones(self._size, bool) if mask is None else mask
            self._start(asked.reshape(-1, self._drones).all(axis=1).repeat(self._drones))

    def observe(self) -> np.ndarray:
        with self._core:
            self._present(None)
            return np.asarray(self._core.observe())

    def step(self, actions: np.ndarray, autoreset: int) -> tuple[Any, ...]:
        with self._core:
            observation, *results, info = self._core.settle(*self._move(actions), autoreset)
            if self._start(info.pop("restarted")):
                observation = self._core.observe()
                if autoreset == NEXT_STEP:
                    info["final_obs"] = observation.copy()
            return observation, *results, info

    def step_single(self, action: np.ndarray, reasons: tuple[str, ...]) -> tuple[Any, ...]:
        action = np.asarray(action)
        if action.shape != (4,):
            raise ValueError(f"action must have shape (4,); got {action.shape}")
        observation, *flags, info = self.step(action[None], NEVER)
        del info["final_obs"]
        single = {key: value.item() for key, value in info.items()}
        single["reason"] = reasons[single["reason"]]
        return observation[0], *map(np.ndarray.item, flags), single

    def set_state(self, state: Arrays, mask: np.ndarray | None) -> None:
        with self._core:
            self._core.set_state(state, mask)
            self._present(mask)

    def set_goal(self, position: np.ndarray, heading: Any, mask: np.ndarray | None) -> None:
        with self._core:
            self._core.set_goal(position, heading, mask)
            self._present(mask)

    def cascaded_actions(self) -> np.ndarray:
        layout = self._core.layout()
        if not (layout["has_goal"] or "next_gate" in layout["shown"]):
            raise ValueError(
                f"the cascaded controller flies to a goal, and the base of {self._task.name} "
                "has none"
            )
        return np.asarray(self._core.cascaded_actions())

    def snapshot(self, only: list[str] | None = None) -> dict[str, np.ndarray]:
        with self._core:
            kept = self._script.actions | self._script.own if only is None else {}
            own = {_OWN + name: array.copy() for name, array in kept.items()}
            return dict(self._core.snapshot(only)) | own

    def restore(self, snapshot: Arrays) -> None:
        with self._core:
            own = {_OWN + k: v for k, v in (self._script.actions | self._script.own).items()}
            stored = {k: np.asarray(v, own[k].dtype) for k, v in snapshot.items() if k in own}
            for name, array in stored.items():
                if array.shape != own[name].shape:
                    raise ValueError(
                        f"the stored array {name} has shape {array.shape}, not {own[name].shape}"
                    )
            for_core = {name: array for name, array in snapshot.items() if name not in own}
            self._core.restore(for_core)
            if self.snapshot().keys() - snapshot.keys():
                self._core.restore(self._begin_again() | for_core)
            for name, array in stored.items():
                own[name][...] = array
            self._present(None)

    def _begin_again(self) -> dict[str, np.ndarray]:
        """Takes every drone back to its episode's start, and returns the core's arrays there."""
        self._core.restore(self._core.snapshot(["seed", "episode"]))
        self._script.spawn(np.ones(self._size, bool))
        return {k: v for k, v in self._core.snapshot().items() if k != "past_frames"}

    def _start(self, who: np.ndarray) -> bool:
        """For drones that the core has restarted. Says whether their observations have changed."""
        if not np.count_nonzero(who):
            return False
        state = self._script.spawn(who)
        self._present(who)
        return bool(state) or "observe" in self._names

    @quietly
    def _move(self, actions: np.ndarray) -> tuple[np.ndarray | None, ...]:
        """Returns the judgement that the core settles the step by."""
        scored = self._core.move(actions)
        moved = scored["moved"]
        state: dict[str, np.ndarray] = {}
        self._script.note(actions, moved)
        judgement = self._judge(self._script.drones(scored, None, state), moved)
        self._script.check_constants(scored)
        self._show(moved, state)
        return judgement

    def _judge(self, drones: Drones, moved: np.ndarray) -> tuple[np.ndarray | None, ...]:
        terms = reasons = doing_well = None
        if "reward" in self._names:
            terms = self._script.table("reward", drones, self._names["reward"])
            self._check_finite("reward", terms, (slice(None), moved))
        if "ending" in self._names:
            endings = self._script.table("ending", drones, self._names["ending"])
            if np.count_nonzero(endings):
                reasons = np.zeros(self._size, np.uint8)
                for code, who in zip(reversed(self._codes), reversed(endings), strict=True):
                    reasons[who != 0] = code
        if "success" in self._names:
            doing_well = self._script.table("success", drones, self._names["success"])[0] != 0
        return terms, reasons, doing_well

    @quietly
    def _present(self, who: np.ndarray | None) -> None:
        self._show(who, {})

    def _show(self, who: np.ndarray | None, state: dict[str, np.ndarray]) -> None:
        """Hands the core what these drones observe. `state` is as `Script.drones` takes it."""
        count = self._size if who is None else np.count_nonzero(who)
        if "observe" not in self._names or not count:
            return
        which = None
        if who is not None and count < self._size:  # a method is always shown whole worlds
            which = np.flatnonzero(who.reshape(-1, self._drones).any(axis=1).repeat(self._drones))
        drones = self._script.drones(None, which, state)
        frames = self._script.table("observe", drones, self._names["observe"])
        if which is not None:
            frames, rows = np.zeros((self._size, frames.shape[1]), np.float32), frames
            frames[which] = rows
        self._check_finite("observe", frames, slice(None) if who is None else who)
        self._core.present(frames, who)

    def _check_finite(self, method: str, rows: np.ndarray, who: Any) -> None:
        if not is_finite(rows) and not is_finite(rows[who]):
            raise ValueError(f"{self._task.name}.{method} returned a value that is not finite")
