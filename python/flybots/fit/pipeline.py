"""From log files to a fit, with leave-one-flight-out cross-validation."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from flybots._support.checks import number, unknown
from flybots._support.files import StrPath
from flybots.fit import notes as advice
from flybots.fit.columns import parse_mapping
from flybots.fit.dynamics import DynamicsFit, fit_dynamics, fit_vehicle_and_motors
from flybots.fit.flight_log import CLEARANCE, MAX_GAP, FlightLog, at_least_two, read_log
from flybots.fit.initial_vehicle import (
    check_thrust,
    load_vehicle,
    typical_vehicle,
    with_measured_thrust,
    without_false_speeds,
)
from flybots.fit.kinematics import FRAMES
from flybots.fit.observation import fit_observation
from flybots.fit.result import FitResult
from flybots.fit.topics import NeverFlies
from flybots.fit.validation import Comparison, compare_force, compare_motors, compare_observation
from flybots.model.residuals import Process, Residuals
from flybots.model.vehicle import Vehicle

MAX_LOGS = 1000
MAX_FOLDS = 8
"""More flights than this are left out in groups, which keeps the time linear."""

Model = TypeVar("Model")


def fit_logs(
    logs: StrPath | Sequence[StrPath],
    vehicle: Vehicle | StrPath | None = None,
    *,
    mass: float | None = None,
    diagonal: float | None = None,
    columns: Mapping[str, str] | None = None,
    test_logs: StrPath | Sequence[StrPath] = (),
    clearance: float = CLEARANCE,
    max_gap: float = MAX_GAP,
    frame: str = "enu",
) -> FitResult:
    """Fits every model that the logs have columns for. It writes nothing: see `FitResult.save`.

    Args:
        logs: CSV, PX4 (.ulg) or ArduPilot (.bin) files. One that never takes off is skipped.
        vehicle: The drone as far as it is known. Its mass is taken as measured.
        mass: At take-off, kg. It replaces the vehicle's, and is needed if there is none.
        diagonal: Between opposite motors, m. It is needed if there is no vehicle.
        columns: For logs with other names or units: `{"t": "timestamp*1e-6", "px": "x"}`.
        test_logs: Flights to measure the errors on, in place of leaving out each of `logs`.
        clearance: Samples this near to where the drone rests count as on the ground, m. 0 keeps
            all.
        max_gap: A longer pause between two samples splits a flight, s.
        frame: A CSV's axes: "enu" with the body forward, left, up, or "ned" with it forward,
            right, down.
    """
    known = load_vehicle(vehicle, mass, diagonal)
    mapping = parse_mapping(columns or {})
    limits = number("clearance", clearance, 0), number("max_gap", max_gap, 0)
    if frame not in FRAMES:
        raise unknown("frame", frame, FRAMES)
    paths, test_paths = _as_paths(logs), _as_paths(test_logs)
    _check_paths(paths, test_paths)

    notes: list[str] = []

    def read(files: list[Path]) -> list[FlightLog]:
        found, skipped = [], []
        for path in files:
            try:
                found.append(read_log(path, known, mapping, *limits, frame))
            except NeverFlies as error:
                skipped.append(str(error))
        if skipped and not found:
            raise ValueError("\n".join(skipped))
        notes.extend(f"Skipped {message}." for message in skipped)
        notes.extend(f"{flight.name}: {note}." for flight in found for note in flight.notes)
        return found

    flights, tests = read(paths), read(test_paths)
    given = known or typical_vehicle(mass, diagonal)
    flights, tests = (
        [without_false_speeds(f, given, notes) for f in fs] for fs in (flights, tests)
    )
    if not known:
        given = with_measured_thrust(given, flights)
    for flight in flights + tests:
        check_thrust(flight, given)
    if not known:
        notes.append(advice.TYPICAL)

    names = ", ".join(Path(flight.name).name for flight in flights)
    fitted, force, motors, observation = given, None, None, None
    comparisons: dict[str, list[Comparison]] = {}
    if some := _with_force(flights):
        (fitted, force, motors), comparisons = _dynamics(some, _with_force(tests), given)
        origin = given.name if known else "a typical drone of this mass and size"
        source = f"{'Motors, thrust' if motors else 'Thrust'} and drag fitted to {names}."
        fitted = dataclasses.replace(
            fitted, name=f"{given.name}-fitted", source=f"{source} The rest is from {origin}."
        )
        notes += [*advice.on_vehicle(some, given, motors), *advice.on_errors(comparisons["force"])]
    if some := _with_estimate(flights):
        observation, comparisons["observation"] = _observation(some, _with_estimate(tests))

    tried = {comparison.name for some in comparisons.values() for comparison in some}
    if unused := [flight.name for flight in tests if flight.name not in tried]:
        raise ValueError(
            f"{unused[0]}: it has no columns to test the {', '.join(comparisons)} model"
        )
    seconds = {flight.name: flight.seconds for flight in flights}
    residuals = Residuals(observation, force, names)
    return FitResult(fitted, residuals, given, seconds, comparisons, notes, motors)


def _dynamics(
    flights: list[FlightLog], tests: list[FlightLog], given: Vehicle
) -> tuple[DynamicsFit, dict[str, list[Comparison]]]:
    whole = fit_dynamics(flights, given)
    tests = [flight for flight in tests if whole.motors or flight.rotor_speeds is not None]
    forces, motors = [], []
    for model, kept, left_out in _folds(
        whole, lambda f: fit_dynamics(f, given, False), flights, tests
    ):
        forces += [
            compare_force(model, given, flight)
            for flight in left_out
            if model.motors or flight.rotor_speeds is not None
        ]
        if model.motors and (commanded := [flight for flight in left_out if flight.commands]):
            lagless = fit_vehicle_and_motors(kept, given, lagless=True, check=False)
            models = (model.vehicle, model.motors), lagless
            motors += [compare_motors(models, flight) for flight in commanded]
    # Speeds and forces cannot be pooled, and speeds tell more.
    motors = [comparison for comparison in motors if comparison.measured.shape[1] > 1] or motors
    return whole, {"force": forces} | ({"motors": motors} if motors else {})


def _observation(
    flights: list[FlightLog], tests: list[FlightLog]
) -> tuple[Process, list[Comparison]]:
    def fit(some: list[FlightLog]) -> Process:
        return fit_observation(at_least_two(some))

    whole = fit(flights)
    folds = _folds(whole, fit, flights, tests)
    return whole, [compare_observation(model, f) for model, _, left_out in folds for f in left_out]


def _folds(
    whole: Model,
    fit: Callable[[list[FlightLog]], Model],
    flights: list[FlightLog],
    tests: list[FlightLog],
) -> Iterator[tuple[Model, list[FlightLog], list[FlightLog]]]:
    """Each is a model, the flights that it was fitted to, and those to try it on."""
    if tests:
        yield whole, flights, tests
        return
    flights = at_least_two(flights)
    count = min(len(flights), MAX_FOLDS)
    for fold in range(count):
        start, end = (len(flights) * edge // count for edge in (fold, fold + 1))
        kept = flights[:start] + flights[end:]
        yield fit(kept), kept, flights[start:end]


def _as_paths(logs: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(logs)] if isinstance(logs, str | os.PathLike) else [Path(log) for log in logs]


def _check_paths(paths: list[Path], test_paths: list[Path]) -> None:
    if not paths or len(paths + test_paths) > MAX_LOGS:
        raise ValueError(f"give from 1 to {MAX_LOGS:,} logs; got {len(paths + test_paths):,}")
    seen = set()
    for path in paths + test_paths:
        if path.resolve() in seen:
            raise ValueError(f"{path} is given twice, so it could not be left out of its own fit")
        seen.add(path.resolve())


def _with_force(flights: list[FlightLog]) -> list[FlightLog]:
    return [flight for flight in flights if flight.specific_force is not None]


def _with_estimate(flights: list[FlightLog]) -> list[FlightLog]:
    return [flight for flight in flights if flight.estimate_errors is not None]
