"""The batch simulator."""

import math
import secrets
import types
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from flybots import backends
from flybots.checks import whole_number
from flybots.sim.codes import ACTION_SIZE, NEVER, NEXT_STEP, SAME_STEP
from flybots.sim.options import OBJECTS, TaskLike, as_task, resolve, task_name
from flybots.sim.python_engine import PythonEngine
from flybots.sim.state import clean_mask, clean_state, drone_seeds
from flybots.track import RANDOM, Gate, Track
from flybots.vehicle import Vehicle

Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]

_AUTORESET = {False: NEVER, True: SAME_STEP, "next_step": NEXT_STEP}
_FACTORS = ("mass", "inertia", "thrust", "motor_lag", "drag")


class VecSim:
    """Many drones on one task, stepped together.

    Drone i flies the same, bit for bit, at any batch size and thread count. No array that a
    method returns is changed by a later call.

    Args:
        task: A task's name, or a `flybots.Task`.
        num_envs: How many drones.
        seed: Drone i gets `seed + i`, or the i-th of an array. None is unpredictable.
        threads: At most this many; by default, all cores that the process may use.
        autoreset: True restarts a drone in the step that ends it, and "next_step" in the one
            after. With False it stays as it ended, earning nothing, until it is reset.
        backend: One of `flybots.backends.available()`; "reference" computes in doubles.
        **options: Any of the task's options.
    """

    action_size = ACTION_SIZE

    def __init__(
        self,
        task: TaskLike,
        num_envs: int = 1,
        seed: int | ArrayLike | None = 0,
        threads: int | None = None,
        autoreset: bool | Literal["next_step"] = True,
        backend: str | None = None,
        **options: Any,
    ) -> None:
        if autoreset not in list(_AUTORESET):
            raise ValueError(f"autoreset must be True, False or 'next_step'; got {autoreset!r}")
        self.backend = backends.choose(backend)
        core = backends.load(self.backend)
        self.task = as_task(task)
        self.num_envs = whole_number("num_envs", num_envs, 1, core.MAX_DRONES)
        self.threads = backends.thread_count(threads)
        self._arguments = {"threads": threads, "autoreset": autoreset, "backend": backend}
        self._autoreset = _AUTORESET[autoreset]

        given = resolve(self.task, options)
        objects = {name: given[name] for name in OBJECTS if name in given}
        if given.get("track") == RANDOM.name:
            given["track"] = RANDOM
        base = self.task if isinstance(self.task, str) else "free"
        self.engine = core.Simulator(base, given, self.num_envs, self.threads)
        """The core's simulator or its stand-in for a Python task. Not a stable interface."""
        values = {name: value for name, _, value, *_ in self.engine.options()}
        self.options: Mapping[str, Any] = types.MappingProxyType(values | objects)
        """Every option in force."""
        self._check_track()

        self._first_seeds: np.ndarray | None = drone_seeds(
            secrets.randbits(63) if seed is None else seed, self.num_envs
        )
        self.engine.reset(self._first_seeds, None)
        if not isinstance(self.task, str):
            self.engine = PythonEngine(self.task, self.engine, self.num_envs, self.options)
        self._read_layout()

    @property
    def vehicle(self) -> Vehicle:
        vehicle: Vehicle = self.options["vehicle"]
        return vehicle

    @property
    def dt(self) -> float:
        """Seconds in one step."""
        return float(1 / self.options["control_rate"])

    def reset(
        self, seed: int | ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        """Starts new episodes for the drones in `mask`, and returns every drone's observation.

        With a seed they fly as in a new simulator with that seed. Without, each goes on to its
        next episode.
        """
        seeds = self._first_seeds if seed is None else drone_seeds(seed, self.num_envs)
        self.engine.reset(seeds, clean_mask(mask, self.num_envs))
        self._first_seeds = None
        return self.observe()

    def step(self, actions: ArrayLike) -> Step:
        """Returns observation, reward, terminated, truncated and info, over the batch.

        `info` describes the step just flown, also for a drone that has since restarted: `reason`
        (a code into `reasons`), `final_obs` (the observation before any restart), each of
        `reward_terms`, and the task's own measures.
        """
        try:
            result: Step = self.engine.step(actions, self._autoreset)
        except TypeError:
            np.asarray(actions, np.float32)  # says what is wrong with them, if anything is
            raise
        self._first_seeds = None
        return result

    def observe(self) -> np.ndarray:
        """The observation now, as after `set_state`."""
        observation: np.ndarray = self.engine.observe()
        return observation

    def get_state(self, estimated: bool = False) -> dict[str, np.ndarray]:
        """position, velocity, quaternion (x, y, z, w), body_rates and rotor_speeds.

        `estimated` gives what the drones believe: the truth with the observation residual.
        """
        return dict(self.engine.get_state(estimated))

    def set_state(self, mask: ArrayLike | None = None, **state: ArrayLike) -> None:
        """Sets any keys of `get_state` for the drones in `mask`. Their episodes go on."""
        self.engine.set_state(clean_state(state, self.num_envs), clean_mask(mask, self.num_envs))

    def get_conditions(self) -> dict[str, np.ndarray]:
        """What each drone is subject to now.

        `force` and `torque` are all but gravity, in the body frame, and `wind` is in the world
        frame. `mass_factor`, `inertia_factor`, `thrust_factor`, `motor_lag_factor` and
        `drag_factor` are this episode's draws.
        """
        conditions = dict(self.engine.get_conditions())
        factors = conditions.pop("factors").T
        return conditions | {f"{k}_factor": v for k, v in zip(_FACTORS, factors, strict=True)}

    def get_track(self, drone: int = 0) -> Track:
        """The track that a drone is racing on, with `gate_offset` applied."""
        if "track" not in self.options:
            raise ValueError(f"the task {task_name(self.task)} has no track")
        track: Track | str = self.options["track"]
        if isinstance(track, str):
            drone = whole_number("drone", drone, 0, self.num_envs - 1)
            start, gates = self.engine.random_track(drone)
            track = Track(start, [Gate(at, math.degrees(yaw)) for at, yaw in gates], RANDOM.name)
        offset = self.options["gate_offset"]
        return track.shifted(offset) if any(offset) else track

    def cascaded_actions(self) -> np.ndarray:
        """The cascaded controller's actions. It has an integrator: call it once for each step."""
        actions: np.ndarray = self.engine.cascaded_actions()
        return actions

    def snapshot(self) -> dict[str, np.ndarray]:
        """All that changes in flight, by name."""
        return dict(self.engine.snapshot())

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Takes the snapshot of a simulator with the same task, options and size."""
        self.engine.restore(dict(snapshot))

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {"task": self.task, "num_envs": self.num_envs, **self._arguments}
        return _rebuild, (arguments | dict(self.options), self.engine.snapshot(), self._first_seeds)

    def __repr__(self) -> str:
        return f"VecSim({task_name(self.task)!r}, num_envs={self.num_envs})"

    def _check_track(self) -> None:
        track = self.options.get("track")
        try:
            if isinstance(track, Track):
                frame = self.options["frame_width"], self.options["frame_depth"]
                self.get_track().check_room(self.vehicle.radius, *frame)
            elif track is not None and self.options["gate_offset"][2] < -0.4:
                raise ValueError("its lowest gates would be in the ground")
        except ValueError as error:
            moved = " with this gate_offset" if any(self.options["gate_offset"]) else ""
            raise ValueError(f"track {getattr(track, 'name', track)}{moved}: {error}") from error

    def _read_layout(self) -> None:
        slices, columns, reasons = self.engine.layout()
        self.observation_slices: dict[str, slice] = {}
        centre: list[float] = []
        spread: list[float] = []
        for name, size, part_spread, part_centre in slices:
            self.observation_slices[name] = slice(len(centre), len(centre) + size)
            centre += np.broadcast_to(part_centre, size).tolist()
            spread += np.broadcast_to(part_spread, size).tolist()
        self.observation_size = len(centre)
        self.observation_centre = np.array(centre, np.float32)
        """With `observation_spread`, what brings an observation to about +-1."""
        self.observation_spread = np.array(spread, np.float32)
        self.info_kinds: dict[str, str] = dict(columns)
        """For each of the task's keys in `info`: reward, count, measure, flag or event."""
        self.reward_terms = tuple(name for name, kind in columns if kind == "reward")
        self.reasons: tuple[str, ...] = tuple(name for name, _ in reasons)
        self.reason_truncates = np.array([truncates for _, truncates in reasons])


def _rebuild(
    arguments: dict[str, Any], snapshot: dict[str, np.ndarray], first_seeds: np.ndarray | None
) -> VecSim:
    sim = VecSim(**arguments)
    sim.engine.restore(snapshot)
    sim._first_seeds = first_seeds
    return sim
