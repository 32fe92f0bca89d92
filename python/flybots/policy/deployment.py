"""The seam between a racing policy and a real drone's sensors."""

import collections
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots import backends
from flybots._core_baseline import is_finite
from flybots._support.checks import every, whole_number
from flybots._support.rotations import unit_quaternions
from flybots.policy.conditions import flying_options
from flybots.policy.matching import check_observes_base
from flybots.policy.pilots import Trained
from flybots.sim.codes import ACTION_SIZE
from flybots.sim.descriptions import slices_of
from flybots.sim.options import for_core, plain_value, tagged
from flybots.track import Gate, PlacedGate, PlacedObstacle, Track
from flybots.track.placed import PlacedTrack
from flybots.track.track import MAX_GATES

MOST_RIVALS = 7  # in one world of the core
FAR_START = (0.0, 0.0, 2e4)  # above any track, so that nothing blocks the starting grid
_ANY_TRACK = Track((0, -2, 2), [Gate((0, 0, 2), yaw_deg=0)], unusual=True)
_recent = collections.deque[tuple[Any, "_Observer"]](maxlen=8)
"""A control loop asks with the same options in every step."""


def race_observation(
    position: ArrayLike,
    velocity: ArrayLike,
    quaternion: ArrayLike,
    gate_corners: ArrayLike | None = None,
    previous_action: ArrayLike | None = None,
    *,
    corners_in_body: bool = False,
    policy: Trained | None = None,
    next_gate: ArrayLike | None = None,
    body_rates: ArrayLike | None = None,
    previous_observation: ArrayLike | None = None,
    gates: Sequence[PlacedGate] | None = None,
    obstacles: Sequence[PlacedObstacle] | None = None,
    rivals: ArrayLike | None = None,
    **options: Any,
) -> np.ndarray:
    """Builds what `race` observes from an outside estimate. Arrays may have leading batch axes.

    Args:
        position, velocity: In the world frame of the track.
        quaternion: Body to world, as x, y, z, w.
        gate_corners: The next gate's opening, 4 x 3: top-right, top-left, bottom-left and
            bottom-right, as seen flying through. By default they are the track's.
        previous_action: The policy's last output, before smoothing; zeros at the start.
        corners_in_body: The corners come from a detector, relative to the drone in its own axes.
        policy: Its options say what is observed, and on which track.
        next_gate: An index into the track's gates, from 0. `gate_corners` can stand in for it
            unless more of the track is observed.
        body_rates: For `observe_body_rates`, in rad/s.
        previous_observation: For `history`: what this returned a step ago; None at the start.
        gates, obstacles: Where they are now believed to be, in place of the track's
            `placed_gates()` and `placed_obstacles()`.
        rivals: For `rivals_observed` and `observe_traffic`: a row of position and velocity in the
            world frame for each other drone that flies, in any order; with none, shape (0, 6).
        **options: Options of `race`, over the policy's. No noise or delay is added.
    """
    observer = _observer(policy, options)
    chosen = observer.options
    state = {
        "position": _checked("position", position, 3),
        "velocity": _checked("velocity", velocity, 3),
        "quaternion": unit_quaternions(_checked("quaternion", quaternion, 4)),
        "previous_action": _checked("previous_action", previous_action, ACTION_SIZE).clip(-1, 1),
    }
    if chosen["observe_body_rates"]:
        state["body_rates"] = _checked("body_rates", body_rates, 3)
    course = observer.any_course
    if gate_corners is None or observer.needs_map:
        course = observer.course(gates, obstacles)
        state["next_gate"] = _checked_index(next_gate, len(course.gates))[..., None]
    others = np.empty((0, 6))
    if chosen["rivals_observed"] or chosen["observe_traffic"]:
        others = np.atleast_2d(_checked("rivals", rivals, 6))
    observation, rotation = observer.observe(course, state, others)

    if gate_corners is not None:
        corners = _checked("gate_corners", gate_corners, 4, 3)
        if not corners_in_body:
            corners = (corners - state["position"][..., None, :]) @ rotation
        flat = corners.reshape(*corners.shape[:-2], 12)
        for columns in observer.columns("gate_corners"):
            observation = _with(observation, columns, flat)
    if previous_observation is not None and chosen["history"] > 1:  # all moves one entry back
        earlier = _checked("previous_observation", previous_observation, observation.shape[-1])
        newest = observer.slices["action_1"]
        observation = _with(observation, newest, state["previous_action"])
        observation = _with(observation, slice(newest.stop, None), earlier[..., : -newest.stop])
    return observation


class _Observer:
    """Asks a simulator that never flies what a drone observes. `track` is None with no map."""

    def __init__(self, options: Mapping[str, Any], track: Track | None, raced: int) -> None:
        self.options, self._raced = options, raced or None
        mapped = ("relative_position", "relative_heading", "observe_obstacles")
        self.needs_map = options["gates_ahead"] > 1 or any(options[name] for name in mapped)
        self._gates = tuple(
            gate._replace(position=tuple(np.add(gate.position, options["gate_offset"]).tolist()))
            for gate in (track.placed_gates() if track else ())
        )
        self._obstacles = tuple(track.placed_obstacles() if track else ())
        view = for_core({name: options[name] for name in (*tagged("race", "view"), "vehicle")})
        self._view = view | {"obs_noise": False, "spawn_mid_course_prob": 0}
        self._core = functools.lru_cache(maxsize=4)(self._make_core)
        self.any_course = PlacedTrack(FAR_START, tuple(_ANY_TRACK.placed_gates()))
        self.slices = slices_of(self._core(self.any_course, 1, 1).layout()["observation"])

    def columns(self, part: str) -> list[slice]:
        """Of a part of the newest frame, and of its copies in the history."""
        return [columns for name, columns in self.slices.items() if name.startswith(part)]

    def course(
        self, gates: Sequence[PlacedGate] | None, obstacles: Sequence[PlacedObstacle] | None
    ) -> PlacedTrack:
        known = self._gates if gates is None else hashable(gates, PlacedGate)
        if not known:
            raise ValueError("this observation needs a map: give track, a name, a file or a Track")
        things = self._obstacles if obstacles is None else hashable(obstacles, PlacedObstacle)
        return PlacedTrack(FAR_START, known[: self._raced], things)

    def observe(
        self, course: PlacedTrack, state: Mapping[str, np.ndarray], rivals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The observation at an episode's start, and the rotation from body to world."""
        if rivals.shape[-2] > MOST_RIVALS:
            return self._observe_crowd(course, state, rivals)
        batch = _batch_of(rivals.shape[:-2], *(rows.shape[:-1] for rows in state.values()))
        worlds, drones = math.prod(batch), 1 + rivals.shape[-2]
        arrays = {}
        for name, rows in state.items():
            arrays[name] = np.empty((*batch, drones, rows.shape[-1]))
            arrays[name][...] = rows[..., None, :]
        if drones > 1:
            arrays["position"][..., 1:, :] = rivals[..., :3]
            arrays["velocity"][..., 1:, :] = rivals[..., 3:]
        core = self._core(course, worlds or 1, drones)
        with core:
            core.restore(arrays if worlds else {})
            results = core.observe(), core.get_state_columns(False)["rotation"]
        own = (rows[: worlds * drones : drones] for rows in results)
        observation, rotation = (rows.reshape(*batch, *rows.shape[1:]) for rows in own)
        return observation.copy(), rotation

    def _observe_crowd(
        self, course: PlacedTrack, state: Mapping[str, np.ndarray], rivals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nearest rivals fill one world. `traffic` is a sum, to which the others add."""
        distances = np.linalg.norm(rivals[..., :3] - state["position"][..., None, :], axis=-1)
        rivals = np.broadcast_to(rivals, (*distances.shape, 6))
        rivals = np.take_along_axis(rivals, distances.argsort(kind="stable")[..., None], axis=-2)
        observation, rotation = self.observe(course, state, rivals[..., :MOST_RIVALS, :])
        rest, _ = self.observe(course, state, rivals[..., MOST_RIVALS:, :])
        for columns in self.columns("traffic"):
            observation[..., columns] += rest[..., columns]
        return observation, rotation

    def _make_core(self, course: PlacedTrack, worlds: int, drones: int) -> Any:
        options = self._view | {"track": course, "drones": drones}
        return backends.load().Simulator("race", options, worlds, 1, backends.usable_memory())


def _observer(policy: Trained | None, options: Mapping[str, Any]) -> _Observer:
    trained = getattr(policy, "options", {})
    given = {name: plain_value(name, value) for name, value in options.items() if value is not None}
    for key, observer in tuple(_recent):
        if key == (policy, trained, given):
            return observer
    observer = _make_observer(policy, given)
    _recent.appendleft(((policy, dict(trained), given), observer))
    return observer


def _make_observer(policy: Trained | None, given: Mapping[str, Any]) -> _Observer:
    trained = {} if policy is None else getattr(policy, "options", {})
    if policy is not None:
        if "track" not in trained:
            raise ValueError("policy must be a loaded policy that was trained on race")
        check_observes_base(policy)
    # A map has no default: the wrong one would give a plausible observation.
    named = plain_value("track", given.get("track", trained.get("track", "random")))
    # A real track is as it is, whatever clearance the simulator would ask for.
    track = dataclasses.replace(named, unusual=True) if isinstance(named, Track) else None
    preset: dict[str, Any] = {"gate_offset": (0, 0, 0)} if "track" in given else {}
    preset |= {**given, "track": track or _ANY_TRACK, "num_gates": None, "obs_noise": False}
    chosen = flying_options("race", policy, {}, preset)
    if chosen["sensing"] != "state":
        raise ValueError(
            f"race_observation builds the view from a state, and sensing is {chosen['sensing']!r}. "
            "`flybots export` says how to fill that input from a camera and an IMU"
        )
    if chosen["history_span"]:
        raise ValueError(
            "with a history_span, previous_observation lacks the frames in between. Build each "
            "frame with history=1, and stack them as `flybots export` says, or by its C header"
        )
    raced = given.get("num_gates", chosen["num_gates"] if track else trained.get("num_gates", 0))
    return _Observer(chosen, track, whole_number("num_gates", raced, 0, MAX_GATES))


def hashable(things: Sequence[Any], kind: type) -> tuple[Any, ...]:
    """A corrected position or size may be a list or an array."""
    for one in things:
        if not isinstance(one, kind):
            raise ValueError(
                f"expected a {kind.__name__}, as a track's placed_gates() and placed_obstacles() "
                f"give; got {one!r}"
            )
    return tuple(map(_frozen, things))


def _frozen(thing: Any) -> Any:
    try:
        hash(thing)
    except TypeError:
        return thing._make([tuple(x) if isinstance(x, list | np.ndarray) else x for x in thing])
    return thing


def _batch_of(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes) if any(shapes) else ()


def _with(rows: np.ndarray, columns: slice, values: np.ndarray) -> np.ndarray:
    """`rows` with these columns replaced. The values may have more batch axes."""
    batch = _batch_of(rows.shape[:-1], values.shape[:-1])
    if batch != rows.shape[:-1]:
        rows = np.broadcast_to(rows, (*batch, rows.shape[-1])).copy()
    rows[..., columns] = values
    return rows


def _checked_index(next_gate: ArrayLike | None, count: int) -> np.ndarray:
    index = _checked("next_gate", next_gate)
    if not every((index >= 0) & (index < count) & (index % 1 == 0)):
        raise ValueError(
            f"next_gate must be a whole number from 0 to {count - 1}; got {next_gate!r}"
        )
    return index


def _checked(name: str, value: ArrayLike | None, *shape: int) -> np.ndarray:
    if value is None:
        raise ValueError(f"this observation needs {name}")
    array = np.asarray(value, np.float64)
    if array.shape[max(array.ndim - len(shape), 0) :] != shape:
        raise ValueError(f"{name} must have a shape that ends in {shape}; got {array.shape}")
    if not is_finite(array):
        raise ValueError(f"{name} must be finite")
    return array
