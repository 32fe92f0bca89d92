"""Checks what callers hand to a simulator: states, masks and seeds."""

from collections.abc import Mapping
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from flybots.checks import check_keys, whole_number
from flybots.rotations import unit_quaternions
from flybots.seeds import MAX_SEED

STATE_WIDTHS = {"position": 3, "velocity": 3, "quaternion": 4, "body_rates": 3, "rotor_speeds": 4}


def clean_state(state: Mapping[str, ArrayLike], size: int) -> dict[str, np.ndarray]:
    """Full arrays with unit quaternions. A single row stands for every drone."""
    check_keys("part of the state", state, STATE_WIDTHS)
    clean = {}
    for name, value in state.items():
        try:
            rows = np.asarray(value, np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{name} must be an array of numbers: {error}") from error
        width = STATE_WIDTHS[name]
        if rows.shape not in ((width,), (size, width)):
            raise ValueError(
                f"{name} must have shape ({size}, {width}) or ({width},); got {rows.shape}"
            )
        if not (np.abs(rows) <= np.finfo(np.float32).max).all():
            raise ValueError(f"{name} must be finite")
        if name == "rotor_speeds" and (rows < 0).any():
            raise ValueError("rotor_speeds must not be negative: rotor_spins gives the direction")
        if name == "quaternion":
            rows = unit_quaternions(rows)
        clean[name] = np.broadcast_to(rows, (size, width))
    return clean


def clean_mask(mask: ArrayLike | None, size: int) -> np.ndarray | None:
    if mask is None:
        return None
    flags = np.asarray(mask)
    if flags.dtype != bool or flags.shape != (size,):
        raise ValueError(
            f"mask must be booleans of shape ({size},); got {flags.dtype} of shape {flags.shape}"
        )
    return flags


def drone_seeds(seed: int | ArrayLike, size: int) -> np.ndarray:
    """Drone i gets seed + i, or the i-th of an array."""
    if isinstance(seed, np.ndarray) and seed.dtype == np.uint64 and seed.shape == (size,):
        return seed.copy()
    if isinstance(seed, Integral) or np.ndim(seed) == 0:
        return np.arange(size, dtype=np.uint64) + np.uint64(whole_number("seed", seed, 0, MAX_SEED))
    seeds = np.asarray(seed, object)
    if seeds.shape != (size,):
        raise ValueError(f"seed must be one number or {size}; got shape {seeds.shape}")
    return np.array([whole_number("seed", one, 0, MAX_SEED) for one in seeds], np.uint64)
