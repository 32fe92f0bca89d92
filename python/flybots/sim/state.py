"""Checks what callers hand to a simulator: states, masks and seeds."""

from collections.abc import Mapping
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from flybots import backends
from flybots._support.checks import check_keys, doubles, every, whole_number
from flybots._support.seeds import MAX_SEED
from flybots.model.vehicle import Vehicle
from flybots.sim.descriptions import slices_of

STATE_WIDTHS: dict[str, int] = backends.load().STATE_WIDTHS
FACTORS = tuple(f"{name}_factor" for name in ("mass", "inertia", "thrust", "motor_lag", "drag"))
EXTRA_FACTORS = {
    "rotor_drag_factor": "rotor_drag",
    "translational_lift_factor": "translational_lift",
    "quadratic_drag_factor": "quadratic_drag",
    "rotor_inertia_factor": "rotor_inertia",
    "motor_lag_down_factor": "motor_time_constant_down",
    "rotor_radius_factor": "rotor_radius",
    "capacity_factor": "battery",
    "charge_factor": "battery",
}
"""They follow `FACTORS` in the core. Each has the optional field that it acts on."""
_WIDTHS = dict.fromkeys([*FACTORS, *EXTRA_FACTORS, "controller_gain_factor"], 1) | {
    "rotor_thrust_factors": 4,
    "centre_of_mass": 3,
    "wind": 3,
    "action_delay": 1,
}
CONDITIONS = slices_of([{"name": name, "size": size} for name, size in _WIDTHS.items()])
"""What `Task.spawn` can set of `get_conditions`, with its columns in the core."""
_LARGEST = float(np.finfo(np.float32).max)


def named_factors(rows: np.ndarray, vehicle: Vehicle) -> dict[str, np.ndarray]:
    """Those of the core's columns that this vehicle has a field for."""
    columns = zip([*FACTORS, *EXTRA_FACTORS], rows.T, strict=True)
    return {k: v for k, v in columns if k in FACTORS or vehicle.has(EXTRA_FACTORS[k])}


def clean_state(state: Mapping[str, ArrayLike], size: int) -> dict[str, np.ndarray]:
    """Full arrays, whose numbers the core checks. A single row stands for every drone."""
    check_keys("part of the state", state, STATE_WIDTHS)
    return {k: _rows(k, doubles(k, v), size, (STATE_WIDTHS[k],)) for k, v in state.items()}


def clean_rows(name: str, value: ArrayLike, size: int, *row: int) -> np.ndarray:
    """A row of this shape for each drone. A single one stands for them all."""
    return _rows(name, finite_array(name, value), size, row)


def _rows(name: str, array: np.ndarray, size: int, row: tuple[int, ...]) -> np.ndarray:
    shape = (size, *row)
    if array.shape not in (shape, row):
        raise ValueError(f"{name} must have shape {shape} or {row}; got {array.shape}")
    return array if array.shape == shape else np.broadcast_to(array, shape)


def finite_array(name: str, value: ArrayLike) -> np.ndarray:
    array = doubles(name, value)
    if not every(np.abs(array) <= _LARGEST):
        raise ValueError(f"{name} must be finite")
    return array


def unit_vectors(name: str, value: ArrayLike) -> np.ndarray:
    rows = np.atleast_2d(finite_array(name, value))
    if rows.shape[1:] != (3,) or not rows.any(axis=1).all():
        raise ValueError(f"{name} must be rows of x, y, z, none of them zero; got {value!r}")
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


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
    if isinstance(seed, Integral) or np.ndim(seed) == 0:
        return np.arange(size, dtype=np.uint64) + np.uint64(whole_number("seed", seed, 0, MAX_SEED))
    if isinstance(seed, list | tuple) and set(map(type, seed)) == {int}:
        seed = np.array(seed) if max(seed) < 2**63 else seed  # NumPy might make floats of larger
    is_whole = isinstance(seed, np.ndarray) and seed.dtype.kind in "iu"
    seeds = np.asarray(seed, None if is_whole else object)
    if seeds.shape != (size,):
        raise ValueError(f"seed must be one number or {size}; got shape {seeds.shape}")
    if is_whole and seeds.min() >= 0:
        return seeds.astype(np.uint64)
    return np.array([whole_number("seed", one, 0, MAX_SEED) for one in seeds.tolist()], np.uint64)
