"""The residual force: terms from rotor theory and a process, for what a vehicle leaves out."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from flybots.fit.airframe import LEAST_SPEED, sample_weights, vehicle_force
from flybots.fit.flight_log import FlightLog
from flybots.fit.gaussian_process import (
    SAMPLE_SPACING,
    Prediction,
    Samples,
    fit_process,
    predict,
    prior_std,
)
from flybots.model.residuals import AERODYNAMIC_TERMS, ForceModel, Posterior, Process
from flybots.model.vehicle import Vehicle

# Which of `_terms` act along x, y and z.
_TERMS_OF_AXIS = ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4], [0, 1, 2, 4, 5, 6])


def fit_force(flights: Sequence[FlightLog], vehicle: Vehicle) -> ForceModel:
    """Of what the thrust coefficient and linear drag of `vehicle` leave unexplained. Its other
    forces are among the terms, and the core takes those of the flown vehicle out again."""
    left = [
        vehicle.mass * flight.accelerometer - _plain_force(vehicle, flight) for flight in flights
    ]
    aerodynamics = _fit_aerodynamics(flights, np.concatenate(left), _as_terms(vehicle))
    samples = [
        Samples(_inputs(f), f.regime, (rest - (_terms(f) * aerodynamics).sum(-1))[:, None], f.step)
        for f, rest in zip(flights, left, strict=True)
    ]
    # The features follow their kernel for three length scales. If the flights spanned more, the
    # mean would ring in between them, and push the drone where no force was measured.
    process = fit_process(samples, (1, 1, 1, 0.1 * vehicle.max_rotor_speed), least_scale=1 / 3)
    process = _calibrated(process, samples)
    top_speed = max(LEAST_SPEED, *(flight.regime[:, 0].max() for flight in flights))
    return ForceModel(
        vehicle.mass,
        vehicle.thrust_coefficient,
        vehicle.drag,
        top_speed,
        aerodynamics.tolist(),
        process,
    )


def predict_force(model: ForceModel, vehicle: Vehicle, flight: FlightLog) -> Prediction:
    """The whole body force on the vehicle that `model` was fitted with, n x 3."""
    prior = model.mass * prior_std("force", flight.regime)[:, None, None]
    mean, std = predict(model.process, _inputs(flight), flight.regime, prior)
    trust = np.clip(3 - flight.regime[:, :1] / model.top_speed, 0, 1)
    own = vehicle_force(vehicle, flight)
    whole = _plain_force(vehicle, flight) + (_terms(flight) * model.aerodynamics).sum(axis=-1)
    return Prediction(own + trust * (whole - own) + mean[:, 0], std[:, 0])


def _plain_force(vehicle: Vehicle, flight: FlightLog) -> np.ndarray:
    force: np.ndarray = -flight.body_velocity * vehicle.drag
    force[:, 2] += vehicle.thrust_coefficient * 4 * flight.rotor_speed**2
    return force


def _as_terms(vehicle: Vehicle) -> np.ndarray:
    """Its rotor drag, quadratic drag and lift, as coefficients on `_terms`."""
    coefficients = np.zeros((3, AERODYNAMIC_TERMS))
    coefficients[:, 1] = -4 * np.take(vehicle.rotor_drag, [0, 0, 1])
    coefficients[:, 2] = np.negative(vehicle.quadratic_drag)
    coefficients[2, 5] = 4 * vehicle.translational_lift
    return coefficients


def _inputs(flight: FlightLog) -> np.ndarray:
    return np.column_stack([flight.body_velocity, flight.rotor_speed])


def _terms(flight: FlightLog) -> np.ndarray:
    """n x axes x terms, in the order of the core's `Aerodynamics`."""
    velocity, rotor = flight.body_velocity, flight.rotor_speed[:, None]
    speed, edgewise = flight.regime[:, :1], np.hypot(velocity[:, :1], velocity[:, 1:2])
    drags = velocity, rotor * velocity, speed * velocity, velocity[:, 2:] * velocity
    lifts = rotor**2, edgewise**2, rotor * edgewise
    return np.stack(np.broadcast_arrays(*drags, *lifts), axis=-1)


def _fit_aerodynamics(
    flights: Sequence[FlightLog], force: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Ridge regression, about the coefficients `start`."""
    weights = sample_weights(flights)
    terms = np.concatenate([_terms(flight) for flight in flights]) * weights[:, None, None]
    left = force * weights[:, None] - (terms * start).sum(axis=-1)
    # A priori, each term is as large as the scatter.
    ridge = SAMPLE_SPACING / sum(flight.seconds for flight in flights)
    coefficients = start.copy()
    for axis, used in enumerate(_TERMS_OF_AXIS):
        design = terms[:, axis, used]
        sizes = np.sqrt(np.mean(design**2, axis=0)) + 1e-3
        design /= sizes
        gram = design.T @ design / len(design) + ridge * np.eye(len(used))
        moments = design.T @ left[:, axis] / len(design)
        coefficients[axis, used] += np.linalg.solve(gram, moments) / sizes
    return coefficients


def _calibrated(process: Process, flights: Sequence[Samples]) -> Process:
    """Scales the spread to the errors. Held to long length scales, the likelihood can follow a
    short wiggle only by amplitudes that are too large everywhere."""
    scores = []
    for flight in flights:
        mean, std = predict(process, flight.inputs, flight.regime, np.zeros(1))
        scores.append((flight.targets - mean) / std)
    scale = np.clip(np.sqrt(np.mean(np.concatenate(scores) ** 2, axis=0)).T, 0.01, 100)
    (old,) = process.functions
    new = Posterior((old.amplitudes * scale).tolist(), (old.mean / scale).tolist(), old.factor)
    return dataclasses.replace(process, functions=(new,))
