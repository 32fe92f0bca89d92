"""Runs a `Task` over the core's `free` physics, behind the same calls as the core's simulator."""

import functools
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.sim.codes import DIVERGED, FLYING, NEVER, NEXT_STEP, SAME_STEP, TIME_LIMIT
from flybots.sim.state import STATE_WIDTHS, clean_state
from flybots.sim.task import Arrays, Draws, Drones, Task

_RESERVED = ("action", "previous_action", "time", "rotation", "to_body", "steps", "reason")


class PythonEngine:
    """`core` must be freshly seeded: the task's methods are called once to learn its layout."""

    def __init__(self, task: Task, core: Any, size: int, options: Mapping[str, Any]) -> None:
        self._task = task
        self._core = core
        self._size = size
        self._dt = 1 / options["control_rate"]
        self._drifts = options["observation_residual"]
        self._lock = threading.RLock()
        self._kept: dict[str, np.ndarray] = {
            "action": np.zeros((size, 4), np.float32),
            "previous_action": np.zeros((size, 4), np.float32),
            "steps": np.zeros(size, np.int64),
            "reason": np.zeros(size, np.uint8),
        }
        self._spawn(np.ones(size, bool))
        kept = self.snapshot()
        drones = self._drones()
        self._slices: list[Any] = [
            (k, v.shape[1], 1.0, 0.0) for k, v in self._parts(drones).items()
        ]
        self._terms = list(self._reward_terms(drones))
        self._endings = list(task.ending(drones))
        self.restore(kept)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def layout(self) -> tuple[list[Any], list[Any], list[Any]]:
        reasons = self._core.layout()[2] + [(name, False) for name in self._endings]
        return self._slices, [(name, "reward") for name in self._terms], reasons

    def reset(self, seeds: np.ndarray | None, mask: np.ndarray | None) -> None:
        with self._lock:
            self._core.reset(seeds, mask)
            self._spawn(np.ones(self._size, bool) if mask is None else mask)

    def observe(self) -> np.ndarray:
        with self._lock:
            return self._observation()

    def step(self, actions: np.ndarray, autoreset: int) -> tuple[Any, ...]:
        with self._lock:
            kept = self._kept
            waiting = kept["reason"] != FLYING
            reason = self._core.step(actions, NEVER)[4]["reason"]
            live = ~waiting & (reason != DIVERGED)
            moved = True if live.all() else live[:, None]
            np.copyto(kept["previous_action"], kept["action"], where=moved)
            np.copyto(kept["action"], np.clip(actions, -1, 1), where=moved)
            kept["steps"] += live

            drones = self._drones()
            with np.errstate(over="ignore", invalid="ignore"):  # diverged drones are masked out
                terms = self._reward_terms(drones)
                reason = np.where(waiting, kept["reason"], self._reason(drones, live, reason))
            terms = {name: np.where(live, terms[name], np.float32(0)) for name in self._terms}
            reward = self._finite("reward", sum(terms.values(), np.zeros(self._size, np.float32)))
            kept["reason"] = reason.copy()
            self._core.halt(reason != FLYING)

            final = self._observation(truth=drones)
            observation = final.copy()
            restart = waiting if autoreset == NEXT_STEP else reason != FLYING
            if autoreset != NEVER and restart.any():
                self.reset(None, restart)
                observation[restart] = self._observation(np.flatnonzero(restart))
                if autoreset != SAME_STEP:
                    final, reason = observation.copy(), kept["reason"].copy()
            truncated = reason == TIME_LIMIT
            info = {"reason": reason, "final_obs": final, **terms}
            return observation, reward, (reason != FLYING) & ~truncated, truncated, info

    def step_single(self, action: np.ndarray, reasons: tuple[str, ...]) -> tuple[Any, ...]:
        if np.shape(action) != (4,):
            raise ValueError(f"action must have shape (4,); got {np.shape(action)}")
        observation, *flags, info = self.step(np.asarray(action)[None], NEVER)
        single = {"reason": reasons[info["reason"][0]]} | {k: info[k].item() for k in self._terms}
        return observation[0], *(flag.item() for flag in flags), single

    def snapshot(self) -> dict[str, np.ndarray]:
        with self._lock:
            kept = {f"task_{name}": array.copy() for name, array in self._kept.items()}
            return dict(self._core.snapshot()) | kept

    def restore(self, snapshot: Arrays) -> None:
        with self._lock:
            self._core.restore({"core": snapshot["core"]})
            self._kept = {name: snapshot[f"task_{name}"].copy() for name in self._kept}

    def _spawn(self, who: np.ndarray) -> None:
        drones = np.flatnonzero(who)
        if not len(drones):
            return
        draws = Draws(len(drones), functools.partial(self._core.draw_uniform, drones))
        state = {}
        for name in ("action", "previous_action", "steps", "reason"):
            self._kept[name][drones] = 0
        for name, value in self._task.spawn(draws).items():
            rows = np.asarray(value)
            if name in STATE_WIDTHS:
                state[name] = np.ones((self._size, STATE_WIDTHS[name]))
                state[name][drones] = clean_state({name: rows}, len(drones))[name]
                continue
            if name in _RESERVED or rows.shape[:1] != drones.shape:
                raise ValueError(
                    f"{self._task.name}.spawn returned {name!r} with shape {rows.shape}: an array "
                    f"of your own needs random.count = {len(drones)} rows, and a name other than "
                    f"{', '.join(_RESERVED)}"
                )
            if name not in self._kept:
                self._kept[name] = np.zeros((self._size, *rows.shape[1:]), rows.dtype)
            self._kept[name][drones] = rows
        self._core.set_state(state, who)

    def _drones(self, which: np.ndarray | None = None, estimated: bool = False) -> Drones:
        # Column by column, NumPy sums and scales short rows several times as fast.
        state = self._core.get_state(estimated)
        own = {k: v for k, v in self._kept.items() if k not in ("steps", "reason")}
        own["time"] = self._kept["steps"] * self._dt
        if which is not None:
            state, own = ({k: v[which] for k, v in part.items()} for part in (state, own))
        return Drones({name: np.asfortranarray(rows) for name, rows in state.items()} | own)

    def _parts(self, drones: Drones) -> dict[str, np.ndarray]:
        parts = self._named("observe", drones, "observation")
        return {name: part.reshape(len(part), -1) for name, part in parts.items()}

    def _observation(
        self, which: np.ndarray | None = None, truth: Drones | None = None
    ) -> np.ndarray:
        drones = self._drones(which, self._drifts) if truth is None or self._drifts else truth
        with np.errstate(over="ignore", invalid="ignore"):
            rows = np.ascontiguousarray(np.concatenate(list(self._parts(drones).values()), axis=1))
        if which is None and (lost := self._kept["reason"] == DIVERGED).any():
            rows[lost] = np.nan_to_num(rows[lost], posinf=0, neginf=0)
        return self._finite("observe", rows)

    def _reward_terms(self, drones: Drones) -> dict[str, np.ndarray]:
        terms = self._named("reward", drones, "task", flat=True)
        return {f"reward_{name}": term for name, term in terms.items()}

    def _reason(self, drones: Drones, live: np.ndarray, reason: np.ndarray) -> np.ndarray:
        endings = self._named("ending", drones, "", flat=True)
        if list(endings) != self._endings:
            raise ValueError(f"{self._task.name}.ending must always name {self._endings}")
        for code, who in reversed(list(enumerate(endings.values(), DIVERGED + 1))):
            reason[live & (who != 0)] = code
        return reason

    def _named(self, method: str, drones: Drones, name: str, flat: bool = False) -> Arrays:
        result, count = getattr(self._task, method)(drones), len(drones.position)
        named = result if isinstance(result, Mapping) else {name: result}
        arrays = {key: np.asarray(value, np.float32) for key, value in named.items()}
        for key, array in arrays.items():
            if flat and array.ndim == 0:
                arrays[key] = np.full(count, array)
            elif (array.shape if flat else array.shape[:1]) != (count,):
                raise ValueError(
                    f"{self._task.name}.{method} must return one {'value' if flat else 'row'} for "
                    f"each of the {count} drones; {key!r} has shape {array.shape}"
                )
        return arrays

    def _finite(self, method: str, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ValueError(f"{self._task.name}.{method} returned a value that is not finite")
        return values
