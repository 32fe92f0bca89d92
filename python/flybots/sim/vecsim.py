"""The batch simulator."""

import math
import secrets
import types
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from flybots import backends
from flybots._support.checks import check_keys, number, whole_number, without_none
from flybots.model.camera import Camera
from flybots.model.vehicle import Vehicle
from flybots.sim import format_1
from flybots.sim.codes import ACTION_SIZE, NEVER, NEXT_STEP, SAME_STEP
from flybots.sim.descriptions import Channel, Scenery, slices_of
from flybots.sim.flight import Flight
from flybots.sim.images import FAR, IMAGES, take_images, take_ranges
from flybots.sim.options import (
    NONE,
    TaskLike,
    as_task,
    base_of,
    chosen_options,
    for_core,
    resolve_options,
    tagged,
    task_name,
)
from flybots.sim.snapshots import carried_over
from flybots.sim.state import (
    CONDITIONS,
    clean_mask,
    clean_rows,
    clean_state,
    drone_seeds,
    named_factors,
)
from flybots.sim.task import has_methods
from flybots.sim.tracing.engine import TaskEngine
from flybots.track import RANDOM, Gate, PlacedGate, PlacedObstacle, Track

Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]

_AUTORESET = {False: NEVER, True: SAME_STEP, "next_step": NEXT_STEP}


class VecSim:
    """Many drones on one task, stepped together.

    Drone i flies the same, bit for bit, at any batch size and thread count. No array that a
    method returns is changed by a later call.

    Args:
        task: A task's name, a `flybots.Task`, or `FILE.py:Class`.
        num_envs: How many worlds. With the option `drones` each has several, in consecutive rows.
        seed: World i gets `seed + i`, or the i-th of an array. None is unpredictable.
        threads: At most this many; by default, all cores that the process may use.
        autoreset: True restarts a drone in the step that ends it, and "next_step" in the one
            after. With False it stays as it ended, earning nothing, until it is reset.
            Several drones wait so until the last of their world has ended.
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
        self.num_worlds = whole_number("num_envs", num_envs, 1, core.MAX_DRONES)
        self.threads = backends.thread_count(threads)
        self._arguments = {"threads": threads, "autoreset": autoreset, "backend": backend}
        self._autoreset = _AUTORESET[autoreset]

        self.base = base_of(self.task)
        """The built-in task that it is, or extends."""
        self._is_seeded = seed is not None
        self._first_seeds: np.ndarray | None = drone_seeds(
            secrets.randbits(63) if seed is None else seed, self.num_worlds
        )
        in_force = resolve_options(self.task, options)
        self._given = None if options.keys() == in_force.keys() else set(without_none(options))
        """The options that have been set by name. A whole set does not say which they were."""
        self.drones: int = in_force["drones"]
        """In each world."""
        self.num_envs = self.num_worlds * self.drones
        """The rows of every array."""
        self._adopt(self._make_engine(in_force, self._first_seeds), in_force)

    @property
    def is_in_core(self) -> bool:
        """False for a task whose methods could not be traced, and so run in Python."""
        return not isinstance(self.engine, TaskEngine) or self.engine.trace.script is not None

    @property
    def vehicle(self) -> Vehicle:
        vehicle: Vehicle = self.options["vehicle"]
        return vehicle

    @property
    def tune(self) -> dict[str, float]:
        """Every setting of a real controller, under its firmware's name. Empty for "ideal"."""
        return dict(self._layout["tune"])

    @property
    def dt(self) -> float:
        """Seconds in one step."""
        return float(1 / self.options["control_rate"])

    def reset(
        self, seed: int | ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        """Starts new episodes for the drones in `mask`, and returns every drone's observation.

        With a seed they fly as in a new simulator with that seed. Without, each goes on to its
        next episode. A world of several drones restarts if all of them are in the mask.
        """
        if seed is None and not self._is_seeded and self._first_seeds is not None:
            seed = secrets.randbits(63)  # only now, so that copies made before it differ
        seeds = self._first_seeds if seed is None else drone_seeds(seed, self.num_worlds)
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
        `drag_factor` are this episode's draws, and each optional field of the vehicle adds its
        own. A battery adds `voltage`, and `action_delay_range` adds `action_delay`. So do the
        options for `controller_gain_factor`, `rotor_thrust_factors` and `centre_of_mass`.
        """
        conditions = dict(self.engine.get_conditions())
        if self.vehicle.battery is None:
            del conditions["voltage"]
        if not any(self.options["action_delay_range"]):
            del conditions["action_delay"]
        own = self.engine.trace.extension["conditions"] if has_methods(self.task) else ()
        for name, is_drawn in {
            "controller_gain_factor": self.options["controller_gain_range"] != (1, 1),
            "rotor_thrust_factors": self.options["rotor_thrust_range"] != (1, 1),
            "centre_of_mass": self.options["centre_of_mass_jitter"],
        }.items():
            if not is_drawn and CONDITIONS[name].start not in own:
                del conditions[name]
        factors = named_factors(conditions.pop("factors"), self.vehicle)
        return conditions | factors

    def get_task_state(self) -> dict[str, np.ndarray]:
        """Where each drone stands in its task: `goal` and `heading`, or `next_gate`,
        `gates_passed` and `laps`."""
        state = self.engine.get_goal() if self._layout["has_goal"] else {}
        if shown := self._layout["shown"]:
            counts = self.engine.snapshot(shown)
            state |= {name: array[:, 0, 0].astype(np.int32) for name, array in counts.items()}
        return state

    def set_goal(
        self, position: ArrayLike, heading: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> None:
        """Moves the goal of the drones in `mask` until their episodes end. One serves them all.

        `heading` is in radians from world x towards y, and needs the option `observe_heading`.
        """
        size = self.num_envs
        if heading is not None:
            heading = clean_rows("heading", heading, size) % (2 * math.pi)
        self.engine.set_goal(
            clean_rows("position", position, size, 3), heading, clean_mask(mask, size)
        )

    def set_options(self, **options: Any) -> None:
        """Changes any options but those that would change a shape. None restores a default.

        They hold at once, and the episodes go on; only another course restarts them.
        """
        check_keys(f"{task_name(self.task)} option", options, self.options)
        given = chosen_options(self.task, self.options) if self._given is None else self._given
        kept = {name: self.options[name] for name in given if name not in options}
        kept |= {name: NONE for name, value in kept.items() if value is None}
        in_force = resolve_options(self.task, options, kept)
        if in_force["drones"] != self.drones:
            raise ValueError(
                "drones would change the number of rows; make a new simulator for that"
            )
        engine = self._make_engine(in_force, drone_seeds(0, self.num_worlds))
        if _shape_of(engine.layout()) != _shape_of(self._layout):
            raise ValueError(
                f"{', '.join(options)} would change the shape of the observation or of info; "
                "make a new simulator for that"
            )
        engine.restore(carried_over(self.snapshot(), self.options, engine.snapshot(), in_force))
        if self.differs_in_course(in_force):
            engine.reset(self._first_seeds, None)
        self._adopt(engine, in_force)
        self._given = set(without_none(kept | options))

    def differs_in_course(self, options: Mapping[str, Any]) -> bool:
        return any(options.get(k) != self.options[k] for k in tagged(self.task, "course"))

    def get_scenery(self, drone: int = 0) -> Scenery:
        """What a drone can hit, and what marks its goal."""
        found = self.engine.surroundings(whole_number("drone", drone, 0, self.num_envs - 1))
        gates = tuple(PlacedGate(**gate) for gate in found["gates"])
        obstacles = tuple(PlacedObstacle(**obstacle) for obstacle in found["obstacles"])
        return Scenery(**found | {"gates": gates, "obstacles": obstacles})

    def get_clearance(self, far: float = FAR) -> np.ndarray:
        """From each drone's centre to the ground, a frame or an obstacle, up to `far` metres."""
        return np.asarray(self.engine.get_clearance(number("far", far, 0, 1e6)))

    def get_ranges(self, directions: ArrayLike, far: float = FAR) -> np.ndarray:
        """The same along each of some directions in the body frame, as drone x direction."""
        return take_ranges(self.engine, directions, far)

    def get_images(
        self, camera: Camera | None = None, only: Sequence[str] = IMAGES
    ) -> dict[str, np.ndarray]:
        """What each drone sees, as drone x row x column from the top left.

        `depth` is in metres along the optical axis, and `far` where there is nothing. `labels`
        index `flybots.camera.LABELS`. With no camera given, it is the task's or the default one.
        """
        return take_images(self.engine, self.options, camera, only)

    def get_imu(self) -> dict[str, np.ndarray]:
        """`gyro` and `accelerometer` (specific force) in the body frame, with noise and bias."""
        return dict(self.engine.get_imu())

    def get_track(self, drone: int = 0) -> Track:
        """The track that a drone is racing on, with `gate_offset` applied."""
        if not self.has_gates:
            raise ValueError(f"the task {task_name(self.task)} has no track")
        track: Track | str = self.options["track"]
        if isinstance(track, str):
            drone = whole_number("drone", drone, 0, self.num_envs - 1)
            drawn = self.engine.random_track(drone)
            gates = [Gate(gate["position"], math.degrees(gate["yaw"])) for gate in drawn["gates"]]
            track = Track(drawn["start"], gates, RANDOM.name)
        offset = self.options["gate_offset"]
        return track.shifted(offset) if any(offset) else track

    def unroll(self, actions: ArrayLike) -> Flight:
        """Flies (steps, drones, 4) actions from the present state, for `Flight.backward`.

        No drone ends or restarts, and the simulator does not move.
        """
        return Flight(self.engine, self.vehicle, self.num_envs, actions)

    def cascaded_actions(self) -> np.ndarray:
        """The cascaded controller's actions. It has an integrator: call it once for each step."""
        actions: np.ndarray = self.engine.cascaded_actions()
        return actions

    def snapshot(self) -> dict[str, np.ndarray]:
        """All that changes in flight, by name."""
        return dict(self.engine.snapshot())

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Takes the snapshot of a simulator with the same task, options and size. An array that
        it lacks takes the value with which its episode began."""
        if "core" in snapshot:
            snapshot = format_1.upgrade(snapshot, self.options, self.num_envs)
        self.engine.restore(dict(snapshot))
        self._first_seeds = None

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {"task": self.task, "num_envs": self.num_worlds, **self._arguments}
        arguments |= self.options
        attributes = {"_given": self._given, "_is_seeded": self._is_seeded}
        return _rebuild, (arguments, self.snapshot(), self._first_seeds), attributes

    def __repr__(self) -> str:
        drones = f", drones={self.drones}" if self.drones > 1 else ""
        return f"VecSim({task_name(self.task)!r}, num_envs={self.num_worlds}{drones})"

    def _make_engine(self, options: Mapping[str, Any], seeds: np.ndarray) -> Any:
        def make_core(worlds: int, extension: dict[str, Any] | None = None) -> Any:
            batch = worlds, self.threads, backends.usable_memory()
            core = backends.load(self.backend)
            return core.Simulator(self.base, for_core(options), *batch, extension)

        task = self.task
        if isinstance(task, str) or not has_methods(task):
            engine = make_core(self.num_worlds)
        else:
            engine = TaskEngine(task, make_core, self.num_worlds, options)
        engine.reset(seeds, None)
        return engine

    def _adopt(self, engine: Any, options: dict[str, Any]) -> None:
        self.engine = engine
        """The core's simulator or its stand-in for a Python task. Not a stable interface."""
        self.options: Mapping[str, Any] = types.MappingProxyType(options)
        """Every option in force."""
        layout = self._layout = engine.layout()
        self.observation_slices = slices_of(layout["observation"])
        self.observation_size: int = sum(part["size"] for part in layout["observation"])
        self.observation_meanings = {p["name"]: str(p["meaning"]) for p in layout["observation"]}
        self.observation_shapes: dict[str, tuple[int, int]] = {
            part["name"]: (part["size"] // part["columns"], part["columns"])
            for part in layout["observation"]
            if part["columns"]
        }
        """The rows and columns of each slice that is an image."""
        self.frame_size: int = layout["frame_size"]
        """How much of the observation is the newest moment's. The rest is history."""
        self.observation_centre, self.observation_spread = _scaling(layout["observation"])
        """What brings an observation to about +-1."""
        self.privileged_centre, self.privileged_spread = _scaling(layout["privileged"])
        """The same for the truth that a privileged critic sees."""
        self.has_gates = "next_gate" in layout["shown"]
        self.action_channels = [Channel(**channel) for channel in layout["action"]]
        self.hover_action: list[float] = layout["hover_action"]
        self.info_kinds: dict[str, str] = layout["kinds"]
        """For each of the task's keys in `info`: reward, count, measure, flag or event."""
        self.reward_terms = tuple(k for k, kind in self.info_kinds.items() if kind == "reward")
        self.reasons: tuple[str, ...] = tuple(layout["truncates"])
        self.reason_truncates = np.array(list(layout["truncates"].values()))


def _scaling(parts: list[dict[str, Any]]) -> list[np.ndarray]:
    return [
        np.array([x for p in parts for x in p[key] * (p["size"] // len(p[key]))], np.float32)
        for key in ("centre", "spread")
    ]


def _shape_of(layout: Mapping[str, Any]) -> Any:
    parts = [(part["name"], part["size"], part["columns"]) for part in layout["observation"]]
    return parts, layout["kinds"]


def _rebuild(
    arguments: dict[str, Any], snapshot: dict[str, np.ndarray], first_seeds: np.ndarray | None
) -> VecSim:
    sim = VecSim(**arguments)
    sim.restore(snapshot)
    sim._first_seeds = first_seeds
    return sim
