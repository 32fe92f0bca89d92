"""The seam between a racing policy and a real drone's sensors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import check_keys, number, triple, whole_number
from flybots._support.rotations import rotation_matrix, unit_quaternions, yaw_matrix
from flybots.model.vehicle import Vehicle
from flybots.policy.matching import check_observes_base
from flybots.policy.pilots import Trained
from flybots.sim.options import declared, inherited
from flybots.track import RANDOM, PlacedGate, PlacedObstacle, Track

_HORIZONS = (0.0, 0.25, 0.5)  # s of coasting
_TRAFFIC_HORIZONS = np.array([[0.0], [0.15], [0.3]])
_TRAFFIC_SCALE = 5  # radii
_FIELD_REACH = 6  # times a field's scale
_NO_RIVAL = (-20.0, 0, 0, 0, 0, 0)  # far behind, and at rest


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
    chosen = _options(policy, options)
    at, speed = _checked("position", position, 3), _checked("velocity", velocity, 3)
    rotation = rotation_matrix(unit_quaternions(_checked("quaternion", quaternion, 4)))
    action = np.clip(_checked("previous_action", previous_action, 4), -1, 1)
    ahead = whole_number("gates_ahead", chosen["gates_ahead"], 1, 8)

    def in_body(corners: np.ndarray) -> np.ndarray:
        return _flat((corners - at[..., None, :]) @ rotation)

    origin, turn, corners, field = np.zeros(3), np.eye(3), [], []
    mapped = ("relative_position", "relative_heading", "observe_obstacles")
    if gate_corners is None or ahead > 1 or any(chosen[name] for name in mapped):
        gates, obstacles = _course(chosen, gates, obstacles)
        index = _checked_index(next_gate, len(gates))
        outlines = np.array([gate.corners for gate in gates])
        corners = [in_body(outlines[(index + n) % len(gates)]) for n in range(ahead)]
        if chosen["relative_position"]:
            origin = np.array([gate.position for gate in gates])[index]
        if chosen["relative_heading"]:
            turn = yaw_matrix(-np.array([gate.yaw for gate in gates])[index])
        if chosen["observe_obstacles"]:
            scale = number("obstacle_scale", chosen["obstacle_scale"], 0.01, 100)
            field = _obstacle_field(at, speed, rotation, gates, index, obstacles, scale)
    if gate_corners is not None:
        given = _checked("gate_corners", gate_corners, 4, 3)
        corners[:1] = [_flat(given) if corners_in_body else in_body(given)]

    pose = [_times(turn, at - origin), _times(turn, speed), _flat(turn @ rotation)]
    rates = [_checked("body_rates", body_rates, 3)] if chosen["observe_body_rates"] else []
    others = _rival_parts(at, speed, rotation, rivals, chosen)
    frame = _in_a_row([*pose, corners[0], action, *corners[1:], *field, *rates, *others])
    history = whole_number("history", chosen["history"], 1, 64)
    return _stacked(frame, action, previous_observation, history)


def _options(policy: Trained | None, given: Mapping[str, Any]) -> dict[str, Any]:
    offered = declared("race")
    check_keys("race option", given, offered)
    if policy is not None and "track" not in getattr(policy, "options", {}):
        raise ValueError("policy must be a loaded policy that was trained on race")
    if policy is not None:
        check_observes_base(policy)
    trained = {} if policy is None else policy.options
    # A map has no default: the wrong one would give a plausible observation.
    usual = {name: option.default for name, option in offered.items()} | {"track": None}
    if given.get("track") is None and "gate_offset" in trained:
        usual["gate_offset"] = trained["gate_offset"]
    chosen: dict[str, Any] = usual | inherited("race", trained, given)
    if chosen["sensing"] != "state":
        raise ValueError(
            f"race_observation builds the view from a state, and sensing is {chosen['sensing']!r}. "
            "`flybots export` says how to fill that input from a camera and an IMU"
        )
    if chosen["history"] > 1 and chosen["history_span"] >= chosen["history"]:
        raise ValueError(
            "with a history_span, previous_observation lacks the frames in between. Build each "
            "frame with history=1, and stack them as `flybots export` says, or by its C header"
        )
    return chosen


def _course(
    options: Mapping[str, Any],
    gates: Sequence[PlacedGate] | None,
    obstacles: Sequence[PlacedObstacle] | None,
) -> tuple[Sequence[PlacedGate], Sequence[PlacedObstacle]]:
    track = options["track"]
    if track is None or track == RANDOM.name:
        track = RANDOM
    elif not isinstance(track, Track):
        track = Track.load(track)
    if gates is None:
        offset = np.array(triple("gate_offset", options["gate_offset"]))
        gates = [g._replace(position=tuple(g.position + offset)) for g in track.placed_gates()]
    if not gates:
        raise ValueError("this observation needs a map: give track, a name, a file or a Track")
    raced = gates[: options["num_gates"] or None]
    return raced, track.placed_obstacles() if obstacles is None else obstacles


def _obstacle_field(
    at: np.ndarray,
    speed: np.ndarray,
    rotation: np.ndarray,
    gates: Sequence[PlacedGate],
    next_gate: np.ndarray,
    obstacles: Sequence[PlacedObstacle],
    scale: float,
) -> list[np.ndarray]:
    points = at[..., None, :] + speed[..., None, :] * np.array(_HORIZONS)[:, None]
    next_frame = np.array([gate.frame_index for gate in gates])[next_gate, None, None]
    things: list[tuple[ArrayLike, ArrayLike]] = [(one.nearest(points), True) for one in obstacles]
    for index, gate in enumerate(gates):
        if not gate.radius and gate.frame_index == index:
            things.append((gate.position, next_frame != index))
    offsets = [(np.subtract(place, points) / scale, counts) for place, counts in things]
    ground = np.exp(-np.maximum(at[..., 2:], 0) / scale)
    return [_field(offsets, rotation), ground]


def _field(offsets: Iterable[tuple[np.ndarray, ArrayLike]], rotation: np.ndarray) -> np.ndarray:
    """Each offset is horizon x axis, and comes with whether it counts."""
    way, total = np.zeros((3, 3)), np.zeros((3, 1))
    for offset, counts in offsets:
        square = np.sum(offset**2, axis=-1, keepdims=True)
        weight = np.exp(-square / 2) * (square < _FIELD_REACH**2) * counts
        way, total = way + weight * offset, total + weight
    return _flat(_in_a_row([way @ rotation, total]))


def _rival_parts(
    at: np.ndarray,
    speed: np.ndarray,
    rotation: np.ndarray,
    rivals: ArrayLike | None,
    options: Mapping[str, Any],
) -> Iterator[np.ndarray]:
    count = whole_number("rivals_observed", options["rivals_observed"], 0, 7)
    if not (count or options["observe_traffic"]):
        return
    own = np.concatenate(np.broadcast_arrays(at, speed), axis=-1)
    relative = np.atleast_2d(_checked("rivals", rivals, 6)) - own[..., None, :]
    order = np.argsort(np.linalg.norm(relative[..., :3], axis=-1), axis=-1, kind="stable")
    nearest = np.take_along_axis(relative, order[..., :count, None], axis=-2)
    yield _flat(_in_a_row([nearest[..., :3] @ rotation, nearest[..., 3:] @ rotation]))
    yield np.tile(_NO_RIVAL, count - nearest.shape[-2])
    if options["observe_traffic"]:
        vehicle = options["vehicle"]
        radius = (vehicle if isinstance(vehicle, Vehicle) else Vehicle.load(vehicle)).radius
        coasted = relative[..., None, :3] + relative[..., None, 3:] * _TRAFFIC_HORIZONS
        offsets = np.moveaxis(coasted, -3, 0) / (_TRAFFIC_SCALE * radius)
        yield _field(((offset, True) for offset in offsets), rotation)


def _stacked(
    frame: np.ndarray, action: np.ndarray, previous: ArrayLike | None, history: int
) -> np.ndarray:
    if previous is None or history == 1:
        return _in_a_row([frame, *[np.zeros(4), frame] * (history - 1)])
    stride = frame.shape[-1] + 4
    earlier = _checked("previous_observation", previous, history * stride - 4)
    return _in_a_row([frame, action, earlier[..., :-stride]])


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.asarray(matrix @ vector[..., None])[..., 0]


def _flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(*rows.shape[:-2], rows.shape[-2] * rows.shape[-1])


def _in_a_row(parts: Sequence[np.ndarray]) -> np.ndarray:
    batch = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    rows = [np.broadcast_to(part, (*batch, part.shape[-1])) for part in parts]
    return np.concatenate(rows, axis=-1, dtype=np.float32)


def _checked_index(next_gate: ArrayLike | None, count: int) -> np.ndarray:
    index = _checked("next_gate", next_gate)
    if not np.isin(index, range(count)).all():
        raise ValueError(
            f"next_gate must be a whole number from 0 to {count - 1}; got {next_gate!r}"
        )
    return index.astype(int)


def _checked(name: str, value: ArrayLike | None, *shape: int) -> np.ndarray:
    if value is None:
        raise ValueError(f"this observation needs {name}")
    array = np.asarray(value, np.float64)
    if array.shape[max(array.ndim - len(shape), 0) :] != shape:
        raise ValueError(f"{name} must have a shape that ends in {shape}; got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array
