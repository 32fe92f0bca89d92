"""Runs a `Task`'s methods between the core's `move` and `settle`, behind the core's own calls."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flybots._core_baseline import is_finite
from flybots.sim.codes import FLYING, NEVER, NEXT_STEP
from flybots.sim.task import Arrays, Drones, Task, overrides
from flybots.sim.task_runner import TaskRunner, ignore_overflow

OWN = "task_"


class PythonEngine:
    """`make_core(worlds, extension)` builds a simulator of the task's base."""

    def __init__(
        self,
        task: Task,
        extension: Mapping[str, Any],
        make_core: Callable[..., Any],
        worlds: int,
        options: Mapping[str, Any],
    ) -> None:
        self._task, self._drones = task, options["drones"]
        self._size = worlds * self._drones
        self._core = make_core(worlds, extension)
        self._runner = TaskRunner(task, self._core, self._size, options)
        self._runner.sets_conditions = bool(extension["conditions"])
        self._has_force = extension["has_force"]
        self.own = self._runner.own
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
            # A drone that has ended keeps its last observation.
            self._refresh(self._core.snapshot(["reason"])["reason"][:, 0, 0] == FLYING)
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
            self._refresh(mask)

    def set_goal(self, position: np.ndarray, heading: Any, mask: np.ndarray | None) -> None:
        with self._core:
            self._core.set_goal(position, heading, mask)
            self._refresh(mask)

    def snapshot(self, only: list[str] | None = None) -> dict[str, np.ndarray]:
        with self._core:
            kept = self._runner.actions | self._runner.own if only is None else {}
            own = {OWN + name: array.copy() for name, array in kept.items()}
            return dict(self._core.snapshot(only)) | own

    def restore(self, snapshot: Arrays) -> None:
        with self._core:
            own = {OWN + k: v for k, v in (self._runner.actions | self._runner.own).items()}
            stored = {k: np.asarray(v, own[k].dtype) for k, v in snapshot.items() if k in own}
            for name, array in stored.items():
                if array.shape != own[name].shape:
                    raise ValueError(
                        f"the stored array {name} has shape {array.shape}, not {own[name].shape}"
                    )
            for_core = {name: array for name, array in snapshot.items() if name not in own}
            self._core.restore(for_core)
            if missing := self.snapshot().keys() - snapshot.keys():
                self._core.restore(self._rewind() | for_core)
            for name, array in stored.items():
                own[name][...] = array
            if missing:  # or else the stored frames stand
                self._refresh(None)

    def _rewind(self) -> dict[str, np.ndarray]:
        """Takes every drone back to its episode's start, and returns the core's arrays there."""
        self._core.restore(self._core.snapshot(["seed", "episode"]))
        self._runner.spawn(np.ones(self._size, bool))
        return {k: v for k, v in self._core.snapshot().items() if k != "past_frames"}

    def _start(self, mask: np.ndarray) -> bool:
        """For drones that the core has restarted. Says whether their observations have changed."""
        if not np.count_nonzero(mask):
            return False
        state = self._runner.spawn(mask)
        self._refresh(mask)
        return bool(state) or self._runner.sets_conditions or "observe" in self._names

    @ignore_overflow
    def _move(self, actions: np.ndarray) -> tuple[np.ndarray | None, ...]:
        """Returns the reward terms, endings and successes for the core's `settle`."""
        scored = self._core.move(actions)
        moved = scored["moved"]
        state: dict[str, np.ndarray] = {}
        self._runner.record_actions(actions, moved)
        scores = self._score(self._runner.drones(scored, None, state), moved)
        self._runner.check_constants(scored)
        self._observe(moved, state)
        return scores

    def _score(self, drones: Drones, moved: np.ndarray) -> tuple[np.ndarray | None, ...]:
        terms = reasons = successes = None
        if "reward" in self._names:
            terms = self._runner.table("reward", drones, self._names["reward"])
            self._check_finite("reward", terms, (slice(None), moved))
        if "ending" in self._names:
            endings = self._runner.table("ending", drones, self._names["ending"])
            if np.count_nonzero(endings):
                reasons = np.zeros(self._size, np.uint8)
                for code, mask in zip(reversed(self._codes), reversed(endings), strict=True):
                    reasons[mask != 0] = code
        if "success" in self._names:
            successes = self._runner.table("success", drones, self._names["success"])[0] != 0
        return terms, reasons, successes

    @ignore_overflow
    def _refresh(self, mask: np.ndarray | None) -> None:
        """Calls `force` and `observe` anew, after a change from outside."""
        self._observe(mask, {})

    def _observe(self, mask: np.ndarray | None, state: dict[str, np.ndarray]) -> None:
        """Hands the core these drones' force, and what they observe. `state` is as
        `TaskRunner.drones` takes it."""
        if self._has_force:
            self._core.set_force(self._runner.force(self._runner.drones(is_true=True)), mask)
        count = self._size if mask is None else np.count_nonzero(mask)
        if "observe" not in self._names or not count:
            return
        which = None
        if mask is not None and count < self._size:  # a method is always shown whole worlds
            which = np.flatnonzero(mask.reshape(-1, self._drones).any(axis=1).repeat(self._drones))
        drones = self._runner.drones(None, which, state)
        frames = self._runner.table("observe", drones, self._names["observe"])
        if which is not None:
            frames, rows = np.zeros((self._size, frames.shape[1]), np.float32), frames
            frames[which] = rows
        self._check_finite("observe", frames, slice(None) if mask is None else mask)
        self._core.present(frames, mask)

    def _check_finite(self, method: str, rows: np.ndarray, mask: Any) -> None:
        if not is_finite(rows) and not is_finite(rows[mask]):
            raise ValueError(f"{self._task.name}.{method} returned a value that is not finite")
