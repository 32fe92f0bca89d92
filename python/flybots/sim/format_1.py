"""Reads the simulator's state in a checkpoint of format 1. This file is frozen.

That format holds the memory of the first release's structs, one array after another and each
drone by drone. Which arrays there are follows from the options.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_FUNCTION_WORDS = 48

Fields = dict[str, tuple[str, int]]
"""From a name to "real" or "word", and how many of them. A name with _ is not read."""


def upgrade(
    stored: Mapping[str, np.ndarray], options: Mapping[str, Any], drones: int
) -> dict[str, np.ndarray]:
    """The same state as named arrays. What follows from each drone's seed is left out."""
    blob = np.asarray(stored["core"], np.uint8)
    for real in ("<f4", "<f8"):
        types = [_struct(fields, real) for fields in _arrays(options, real)]
        if drones * sum(one.itemsize for one in types) == blob.size:
            break
    else:
        raise ValueError("the stored drones are of another task, options or number")

    named: dict[str, np.ndarray] = {}
    start = 0
    for one in types:
        records = np.frombuffer(blob, one, drones, start)
        named |= {name: records[name] for name in one.names or () if not name.startswith("_")}
        start += records.nbytes
    own = {name: array for name, array in stored.items() if name.startswith("task_")}
    own.pop("task_steps", None)
    return named | {"reason": own.pop("task_reason", named["reason"])} | own


def _struct(fields: Fields, real: str) -> np.dtype[np.void]:
    return np.dtype(
        [(k, real if kind == "real" else "<u4", (n,)) for k, (kind, n) in fields.items()]
    )


def _reals(**counts: int) -> Fields:
    return {name: ("real", count) for name, count in counts.items()}


def _arrays(options: Mapping[str, Any], real: str) -> list[Fields]:
    padding = 2 if real == "<f8" else 0  # Eigen aligned four doubles to 16 bytes
    block = {
        **_reals(position=3, velocity=3, quaternion=4, body_rates=3),
        "_gap": ("word", padding),
        **_reals(rotor_speeds=4, previous_action=4),
        "seed": ("word", 2),
        "episode": ("word", 1),
        "steps": ("word", 1),
        **_reals(reason=1),
        "_end": ("word", padding),
    }
    cascade = _reals(expected_velocity=3, unexplained_acceleration=3)
    return [*_effects(options), block, cascade, *_of_task(options)]


def _effects(options: Mapping[str, Any]) -> list[Fields]:
    factors = ("mass", "inertia", "thrust", "motor_lag", "drag")
    steps = options["physics_steps"]
    delay = math.floor(options["action_delay"] / (1 / options["control_rate"] / steps) + 0.5)
    senses, feels = options["observation_residual"], options["dynamics_residual"]
    fitted = options["residuals"]

    def functions(count: int) -> Fields:
        return {"_weights": ("word", count * _FUNCTION_WORDS)}

    arrays = [
        (any(tuple(options[f"{name}_range"]) != (1, 1) for name in factors), _reals(_airframe=15)),
        (options["gust_speed"] > 0, _reals(gusts=3)),
        (
            delay or options["action_smoothing"] < 1,
            _reals(smoothed_actions=4 * (delay // steps + 1)),
        ),
        (senses, functions(3) | _reals(_drift=9)),
        (feels, functions(2) | _reals(_wrench=6)),
        (senses and fitted and fitted.observation, functions(3)),
        (feels and fitted and fitted.force, functions(1)),
    ]
    return [fields for is_there, fields in arrays if is_there]


def _of_task(options: Mapping[str, Any]) -> list[Fields]:
    if "path_frequency" in options:
        return [_reals(_phase=3, squared_error_sum=1, steps_tracked=1)]
    if "hold_time" in options:
        return [_reals(goal=3, steps_at_rest=1)]
    if "track" not in options:
        return []
    standing = _reals(next_gate=1, gates_passed=1, laps=1, lap_start=1)
    if isinstance(options["track"], str):  # it is random
        return [_reals(_gates=10 * (options["num_gates"] or 8)), _reals(_outline=11), standing]
    if not options["spawn_mid_course_prob"]:
        return [standing]
    gates = options["num_gates"] or len(options["track"].gates)
    return [standing, {"gate_crossings": ("word", 7 * gates)}]
