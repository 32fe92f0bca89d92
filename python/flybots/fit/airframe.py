"""Fits the fields of a vehicle that give its body force: thrust, drags and lift."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import prior_std
from flybots.model.vehicle import GRAVITY, Vehicle

FIELDS = ("thrust_coefficient", "drag", "rotor_drag", "translational_lift", "quadratic_drag")
LEAST_SPEED = 0.1
"""The RMS speed along a body axis, in m/s, below which its drag is not identifiable."""

# The force is linear in the ten numbers of `FIELDS`. These are their places.
_THRUST, _DRAG, _ROTOR_DRAG, _LIFT, _QUADRATIC_DRAG = 0, [1, 2, 3], [4, 4, 5], 6, [7, 8, 9]
_IS_OPTIONAL = np.arange(10) > 3
_PRIOR_SPEED, _PRIOR_ACCELERATION = 10.0, 3.0  # an optional term's prior is +-3 m/s^2 at 10 m/s
_CORRELATION_TIME = 1.0  # s; of the errors
_NEGLIGIBLE = 0.02  # of the air's force; such a term would only slow the simulator


def hover_speed(vehicle: Vehicle) -> float:
    return math.sqrt(vehicle.mass * GRAVITY / (4 * vehicle.thrust_coefficient))


def vehicle_force(vehicle: Vehicle, flight: FlightLog) -> np.ndarray:
    """All but gravity, in the body frame."""
    return np.asarray(_flight_terms(vehicle, flight) @ _numbers(vehicle))


def sample_weights(flights: Sequence[FlightLog]) -> np.ndarray:
    """Fast flight scatters more, so its samples weigh less. Their RMS is 1."""
    weights = 1 / np.concatenate([prior_std("force", flight.regime) for flight in flights])
    return np.asarray(weights / np.sqrt(np.mean(weights**2)))


def fit_vehicle(flights: Sequence[FlightLog], vehicle: Vehicle, **others: Any) -> Vehicle:
    """What the flights do not identify stays as in `vehicle`. `others` replace more fields."""
    weights = sample_weights(flights)[:, None]
    weights /= math.sqrt(len(weights))
    terms = np.concatenate([_flight_terms(vehicle, f) for f in flights]) * weights[..., None]
    force = vehicle.mass * np.concatenate([flight.accelerometer for flight in flights]) * weights
    given, is_free = _numbers(vehicle), _is_identifiable(moved_axes(flights))

    first = _solve(terms, force, given, is_free, np.zeros(10))
    scatter = np.linalg.norm(force - terms @ first, axis=0) + 1e-6 * vehicle.mass
    terms, force = terms / scatter[:, None], force / scatter
    ridge = _prior_weights(vehicle) * math.sqrt(_CORRELATION_TIME / sum(f.seconds for f in flights))
    numbers = _solve(terms, force, given, is_free, ridge)

    changes = np.linalg.norm(terms, axis=0) * abs(numbers - given)
    air = np.linalg.norm(terms[..., 1:] @ numbers[1:], axis=0)[:, None]
    is_free &= ~_IS_OPTIONAL | (changes > _NEGLIGIBLE * air).any(axis=0)
    k, *rest = (float(f"{n:.6g}") for n in _solve(terms, force, given, is_free, ridge))
    values = k, rest[:3], rest[3:5], rest[5], rest[6:]
    return with_fitted(vehicle, **dict(zip(FIELDS, values, strict=True)), **others)


def with_fitted(vehicle: Vehicle, **fields: Any) -> Vehicle:
    try:
        return dataclasses.replace(vehicle, **fields)
    except ValueError as error:
        raise ValueError(f"with the thrust that the logs give, {error}") from error


def moved_axes(flights: Sequence[FlightLog]) -> np.ndarray:
    """Whether the drag along each body axis shows. Along z, only what thrust cannot mimic does."""
    weights = sample_weights(flights)
    velocity = np.concatenate([flight.body_velocity for flight in flights]) * weights[:, None]
    thrust = np.concatenate([flight.rotor_speed for flight in flights]) ** 2 * weights
    velocity[:, 2] -= thrust * (thrust @ velocity[:, 2]) / (thrust @ thrust)
    return np.asarray(np.mean(velocity**2, axis=0) > LEAST_SPEED**2)


def _is_identifiable(moved: np.ndarray) -> np.ndarray:
    edgewise = moved[:2].any()
    return np.array([True, *moved, edgewise, moved[2], edgewise, *moved])


def _numbers(vehicle: Vehicle) -> np.ndarray:
    return np.hstack([getattr(vehicle, field) for field in FIELDS])


def _flight_terms(vehicle: Vehicle, flight: FlightLog) -> np.ndarray:
    assert flight.rotor_speeds is not None
    return _terms(vehicle, flight.body_velocity, flight.body_rates, flight.rotor_speeds)


def _terms(
    vehicle: Vehicle, velocity: np.ndarray, rates: np.ndarray, speeds: np.ndarray
) -> np.ndarray:
    """n x axes x numbers. A log's rotors are in any order, so each hub gets their mean speed."""
    hubs = velocity[:, None] + np.cross(rates[:, None], vehicle.rotor_positions)
    terms, axes = np.zeros((len(velocity), 3, 10)), [0, 1, 2]
    terms[:, 2, _THRUST] = np.square(speeds).sum(axis=1)
    terms[:, axes, _DRAG] = -velocity
    terms[:, axes, _ROTOR_DRAG] = -speeds.mean(axis=1, keepdims=True) * hubs.sum(axis=1)
    terms[:, 2, _LIFT] = np.square(hubs[..., :2]).sum(axis=(1, 2))
    terms[:, axes, _QUADRATIC_DRAG] = -np.linalg.norm(velocity, axis=1, keepdims=True) * velocity
    return terms


def _prior_weights(vehicle: Vehicle) -> np.ndarray:
    """One over each prior's standard deviation. Gentle flight then gives only linear drag."""
    velocity = np.full((1, 3), _PRIOR_SPEED / math.sqrt(3))
    terms = _terms(vehicle, velocity, np.zeros((1, 3)), np.full((1, 4), hover_speed(vehicle)))
    return np.asarray(_IS_OPTIONAL * abs(terms[0]).max(axis=0) / vehicle.mass / _PRIOR_ACCELERATION)


def _solve(
    terms: np.ndarray,
    force: np.ndarray,
    given: np.ndarray,
    is_free: np.ndarray,
    ridge: np.ndarray,
) -> np.ndarray:
    """Ridge regression about `given`. No number is negative: drag adds no energy."""
    from scipy.optimize import nnls

    numbers = np.where(is_free, 0, given)
    design = np.vstack([terms.reshape(-1, 10), np.diag(ridge)])
    target = np.r_[force.ravel(), ridge * given] - design @ numbers
    sizes = np.linalg.norm(design[:, is_free], axis=0)
    numbers[is_free] = nnls(design[:, is_free] / sizes, target, maxiter=1000)[0] / sizes
    return numbers
