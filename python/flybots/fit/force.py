"""The force model: the vehicle's thrust and drag, terms from rotor theory, and a process."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from flybots.fit.process import (
    SAMPLE_SPACING,
    Prediction,
    Samples,
    fit_process,
    predict,
    prior_deviation,
)
from flybots.fit.recording import Recording
from flybots.residuals import AERODYNAMIC_TERMS, ForceModel, Posterior, Process
from flybots.vehicle import Vehicle

LEAST_SPEED = 0.1
"""The RMS speed along a body axis, in m/s, below which its drag cannot be told."""

# Which of `_terms` act along x, y and z.
_TERMS_OF_AXIS = ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4], [0, 1, 2, 4, 5, 6])


def check_thrust(flight: Recording, vehicle: Vehicle) -> None:
    """Catches wrong units and the wrong vehicle, which a fit would absorb without complaint."""
    if _look_like_commands(flight):
        raise ValueError(
            f"{flight.name}: rotor1 to rotor4 look like motor commands in microseconds: thrust "
            "grows much faster than their square. They must be measured speeds, in rad/s"
        )
    thrust = vehicle.thrust_coefficient * 4 * np.mean(_rotor_speed(flight) ** 2)
    lift = measured_force(flight)[:, 2].mean()
    if not 0.5 * thrust < lift < 2 * thrust:
        raise ValueError(
            f"{flight.name}: on the vehicle {vehicle.name}, rotor1 to rotor4 give a mean thrust of "
            f"{thrust:.3g} N, but az gives {lift:.3g} N. Rotor speeds must be in rad/s (from rpm: "
            "--columns 'rotor1=rotor1*0.10472' ...), az in m/s^2 and +9.81 at rest, and the "
            "vehicle's thrust_coefficient right to a factor of 2"
        )


def fit_vehicle(flights: Sequence[Recording], vehicle: Vehicle) -> Vehicle:
    """Least squares. An axis that the flights hardly moved along keeps its drag."""
    velocity, telling, thrust = _regressors(flights)
    force = np.concatenate([measured_force(flight) for flight in flights])
    force *= _weights(flights)[:, None]
    power = np.mean(telling**2, axis=0)
    fitted = -np.mean(telling * force, axis=0) / np.maximum(power, LEAST_SPEED**2)
    drag = np.where(power > LEAST_SPEED**2, np.maximum(fitted, 0), vehicle.drag)
    coefficient = thrust @ (force[:, 2] + drag[2] * velocity[:, 2]) / (thrust @ thrust)
    try:
        return dataclasses.replace(
            vehicle,
            thrust_coefficient=float(f"{coefficient:.6g}"),
            drag=(float(f"{drag[0]:.6g}"), float(f"{drag[1]:.6g}"), float(f"{drag[2]:.6g}")),
        )
    except ValueError as error:
        raise ValueError(f"with the thrust coefficient that the logs give, {error}") from error


def unmoved_axes(flights: Sequence[Recording]) -> list[str]:
    power = np.mean(_regressors(flights)[1] ** 2, axis=0)
    return [axis for axis, value in zip("xyz", power, strict=True) if value <= LEAST_SPEED**2]


def fit_force(flights: Sequence[Recording], vehicle: Vehicle) -> ForceModel:
    """Of what `vehicle` leaves unexplained."""
    left = [measured_force(flight) - vehicle_force(vehicle, flight) for flight in flights]
    aerodynamics = _fit_aerodynamics(flights, np.concatenate(left))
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


def predict_force(model: ForceModel, flight: Recording) -> Prediction:
    """The whole body force, n x 3."""
    prior = model.mass * prior_deviation("force", flight.regime)[:, None, None]
    mean, deviation = predict(model.process, _inputs(flight), flight.regime, prior)
    trust = np.clip(3 - flight.regime[:, :1] / model.top_speed, 0, 1)
    aerodynamic = trust * (_terms(flight) * model.aerodynamics).sum(axis=-1)
    return Prediction(vehicle_force(model, flight) + aerodynamic + mean[:, 0], deviation[:, 0])


def vehicle_force(vehicle: Vehicle | ForceModel, flight: Recording) -> np.ndarray:
    force: np.ndarray = -flight.body_velocity * vehicle.drag
    force[:, 2] += vehicle.thrust_coefficient * 4 * _rotor_speed(flight) ** 2
    return force


def measured_force(flight: Recording) -> np.ndarray:
    assert flight.force is not None
    return flight.force


def _look_like_commands(flight: Recording) -> bool:
    """A pulse of 1,000 microseconds is no thrust, so 1% more of it gives 4% or more, and not 2%."""
    speed, lift = _rotor_speed(flight), measured_force(flight)[:, 2]
    if speed.min() < 900 or speed.max() > 2100 or speed.std() < 0.005 * speed.mean():
        return False
    design = np.column_stack([speed / speed.mean(), flight.body_velocity[:, 2], np.ones(len(lift))])
    return bool(np.linalg.lstsq(design, lift)[0][0] > 3.5 * lift.mean() > 0)


def _rotor_speed(flight: Recording) -> np.ndarray:
    assert flight.rotor_speed is not None
    return flight.rotor_speed


def _weights(flights: Sequence[Recording]) -> np.ndarray:
    """Fast flight scatters more, so its samples weigh less. Their RMS is 1."""
    weights = 1 / np.concatenate([prior_deviation("force", flight.regime) for flight in flights])
    return np.asarray(weights / np.sqrt(np.mean(weights**2)))


def _regressors(flights: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted: body velocity, the part that thrust cannot mimic, and thrust per coefficient."""
    weights = _weights(flights)
    velocity = np.concatenate([flight.body_velocity for flight in flights]) * weights[:, None]
    thrust = 4 * np.concatenate([_rotor_speed(flight) for flight in flights]) ** 2 * weights
    telling = velocity.copy()
    telling[:, 2] -= thrust * (thrust @ velocity[:, 2]) / (thrust @ thrust)
    return velocity, telling, thrust


def _inputs(flight: Recording) -> np.ndarray:
    return np.column_stack([flight.body_velocity, _rotor_speed(flight)])


def _terms(flight: Recording) -> np.ndarray:
    """n x axes x terms, in the order of the core's `Aerodynamics`."""
    velocity, rotor = flight.body_velocity, _rotor_speed(flight)[:, None]
    speed, edgewise = flight.regime[:, :1], np.hypot(velocity[:, :1], velocity[:, 1:2])
    drags = velocity, rotor * velocity, speed * velocity, velocity[:, 2:] * velocity
    lifts = rotor**2, edgewise**2, rotor * edgewise
    return np.stack(np.broadcast_arrays(*drags, *lifts), axis=-1)


def _fit_aerodynamics(flights: Sequence[Recording], force: np.ndarray) -> np.ndarray:
    """Ridge regression."""
    weights = _weights(flights)
    terms = np.concatenate([_terms(flight) for flight in flights]) * weights[:, None, None]
    # A priori, each term is as large as the scatter.
    ridge = SAMPLE_SPACING / sum(flight.seconds for flight in flights)
    coefficients = np.zeros((3, AERODYNAMIC_TERMS))
    for axis, used in enumerate(_TERMS_OF_AXIS):
        design = terms[:, axis, used]
        sizes = np.sqrt(np.mean(design**2, axis=0)) + 1e-3
        design /= sizes
        gram = design.T @ design / len(design) + ridge * np.eye(len(used))
        moments = design.T @ (force[:, axis] * weights) / len(design)
        coefficients[axis, used] = np.linalg.solve(gram, moments) / sizes
    return coefficients


def _calibrated(process: Process, flights: Sequence[Samples]) -> Process:
    """Scales the spread to the errors. Held to long length scales, the likelihood can follow a
    short wiggle only by amplitudes that are too large everywhere."""
    scores = []
    for flight in flights:
        mean, deviation = predict(process, flight.inputs, flight.regime, np.zeros(1))
        scores.append((flight.targets - mean) / deviation)
    scale = np.clip(np.sqrt(np.mean(np.concatenate(scores) ** 2, axis=0)).T, 0.01, 100)
    (old,) = process.functions
    new = Posterior((old.amplitudes * scale).tolist(), (old.mean / scale).tolist(), old.factor)
    return dataclasses.replace(process, functions=(new,))
