"""From log files to a fit, with each flight left out of one more fit in turn."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from flybots.checks import number, unknown
from flybots.files import StrPath
from flybots.fit.columns import parse_mapping
from flybots.fit.comparisons import Comparison, compare_force, compare_observation, force_figures
from flybots.fit.force import check_thrust, fit_force, fit_vehicle, unmoved_axes
from flybots.fit.observation import fit_observation
from flybots.fit.recording import CLEARANCE, MAX_GAP, NeverFlies, Recording, read_recording
from flybots.fit.result import FitResult
from flybots.fit.signals import FRAMES
from flybots.residuals import ForceModel, Residuals
from flybots.vehicle import Vehicle

MAX_LOGS = 1000
MAX_FOLDS = 8
"""More flights than this are left out in groups, which keeps the time linear."""
STRETCHES = 4
"""A lone flight is cut into so many, since the fit compares flights with one another."""


def fit_logs(
    logs: StrPath | Sequence[StrPath],
    vehicle: Vehicle | StrPath,
    *,
    columns: Mapping[str, str] | None = None,
    test_logs: StrPath | Sequence[StrPath] = (),
    clearance: float = CLEARANCE,
    max_gap: float = MAX_GAP,
    frame: str = "enu",
) -> FitResult:
    """Fits every model that the logs have columns for. It writes nothing: see `FitResult.save`.

    Args:
        logs: CSV files, each of one flight. One that never takes off is skipped with a note.
        vehicle: The drone as far as it is known. Its mass is taken as measured.
        columns: For logs with other names or units: `{"t": "timestamp*1e-6", "px": "x"}`.
        test_logs: Flights to measure the errors on, in place of leaving out each of `logs`.
        clearance: Samples this near to where the drone rests are on the ground, m. 0 keeps all.
        max_gap: A longer pause between two samples splits a flight, s.
        frame: The logs' axes: "enu" with the body forward, left, up, or "ned" with it forward,
            right, down.
    """
    given = vehicle if isinstance(vehicle, Vehicle) else Vehicle.load(vehicle)
    mapping = parse_mapping(columns or {})
    limits = number("clearance", clearance, 0), number("max_gap", max_gap, 0)
    if frame not in FRAMES:
        raise unknown("frame", frame, FRAMES)
    paths, test_paths = _as_paths(logs), _as_paths(test_logs)
    _check_paths(paths, test_paths)

    notes: list[str] = []

    def read(files: list[Path]) -> list[Recording]:
        found, skipped = [], []
        for path in files:
            try:
                found.append(read_recording(path, given, mapping, *limits, frame))
            except NeverFlies as error:
                skipped.append(str(error))
        if skipped and not found:
            raise ValueError("\n".join(skipped))
        notes.extend(f"Skipped {message}." for message in skipped)
        notes.extend(f"{flight.name}: {note}." for flight in found for note in flight.notes)
        return found

    flights, tests = read(paths), read(test_paths)
    for flight in _with_force(flights + tests):
        check_thrust(flight, given)

    fitted, force, observation = given, None, None
    comparisons: dict[str, list[Comparison]] = {}
    if some := _with_force(flights):
        fitted, force = _fit_dynamics(some, given)
        comparisons["force"] = [
            compare_force(force, given, flight) for flight in _with_force(tests)
        ]
        if not comparisons["force"]:
            for kept, left_out in _folds(some):
                _, model = _fit_dynamics(kept, given)
                comparisons["force"] += [compare_force(model, given, flight) for flight in left_out]
        notes += _vehicle_notes(some, given) + _error_notes(comparisons["force"])
    if some := _with_estimate(flights):
        observation = fit_observation(_several(some))
        comparisons["observation"] = [
            compare_observation(observation, f) for f in _with_estimate(tests)
        ]
        if not comparisons["observation"]:
            for kept, left_out in _folds(some):
                process = fit_observation(_several(kept))
                comparisons["observation"] += [compare_observation(process, f) for f in left_out]

    tried = {
        comparison.name
        for model_comparisons in comparisons.values()
        for comparison in model_comparisons
    }
    if unused := [flight.name for flight in tests if flight.name not in tried]:
        raise ValueError(
            f"{unused[0]}: it has no columns to test the {', '.join(comparisons)} model"
        )
    names = ", ".join(Path(flight.name).name for flight in flights)
    if force:
        source = f"Thrust coefficient and drag fitted to {names}. The rest is from {given.name}."
        fitted = dataclasses.replace(fitted, name=f"{given.name}-fitted", source=source)
    seconds = {flight.name: flight.seconds for flight in flights}
    return FitResult(
        fitted, Residuals(observation, force, names), given, seconds, comparisons, notes
    )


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


def _with_force(flights: list[Recording]) -> list[Recording]:
    return [flight for flight in flights if flight.force is not None]


def _with_estimate(flights: list[Recording]) -> list[Recording]:
    return [flight for flight in flights if flight.estimate_errors is not None]


def _several(flights: list[Recording]) -> list[Recording]:
    return flights if len(flights) > 1 else flights[0].split(STRETCHES)


def _folds(flights: list[Recording]) -> Iterator[tuple[list[Recording], list[Recording]]]:
    """The flights to fit, and those to leave out."""
    flights = _several(flights)
    count = min(len(flights), MAX_FOLDS)
    for fold in range(count):
        start, end = (len(flights) * edge // count for edge in (fold, fold + 1))
        yield flights[:start] + flights[end:], flights[start:end]


def _fit_dynamics(flights: list[Recording], given: Vehicle) -> tuple[Vehicle, ForceModel]:
    vehicle = fit_vehicle(flights, given)
    return vehicle, fit_force(_several(flights), vehicle)


def _vehicle_notes(flights: list[Recording], given: Vehicle) -> list[str]:
    notes = []
    if axes := unmoved_axes(flights):
        notes.append(f"Too little motion along body {', '.join(axes)}: that drag stays as given.")
    fastest = max(f.rotor_speed.max() for f in flights if f.rotor_speed is not None)
    if fastest > 1.01 * given.max_rotor_speed:
        notes.append(
            f"The four rotors reach {fastest:.0f} rad/s together, above the vehicle's "
            f"max_rotor_speed of {given.max_rotor_speed:.0f}, which stays as given."
        )
    return notes


def _error_notes(comparisons: list[Comparison]) -> list[str]:
    figures = force_figures(comparisons)
    fitted, given = figures["with_residuals"], figures["given_vehicle"]
    if any(fitted[axes] > 1.1 * given[axes] + 1e-4 for axes in fitted):
        return ["The given vehicle predicts the forces left out better: fit more varied flights."]
    return []
