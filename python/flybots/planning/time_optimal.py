"""`flybots.optimum`: from a race's options to the problem, and from its solution to the result."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from flybots._support.checks import check_keys, import_extra, whole_number
from flybots._support.files import StrPath
from flybots.model.path import FlightPath
from flybots.model.vehicle import Vehicle
from flybots.sim.options import resolve_options
from flybots.track import Track

OPTIONS = ("laps", "num_gates", "gate_offset", "gravity", "wind")
"""Those of the race that act on the model, beside the track and the vehicle."""
MAX_ITERATIONS = 500
_THIN_FRAMES = {"frame_width": 1e-3, "frame_depth": 1e-3}
"""The model has no frames, so the track's checks must not refuse it for them."""
_OPTIONAL_FIELDS = (
    "rotor_drag",
    "translational_lift",
    "quadratic_drag",
    "rotor_inertia",
    "battery",
)


class NotConvergedError(ValueError):
    """The solver found no optimum."""


@dataclasses.dataclass(frozen=True, eq=False)
class Optimum:
    """The quickest flight of an ideal drone. Times are in seconds."""

    lap_time: float | None
    """Of a flying lap, from the first gate round to it again. None for a race with a finish."""
    race_time: float | None
    """From rest at the start line to the finish. None for a flying lap."""
    path: FlightPath
    """Its `time` and `position` have a row for each node of the solver's grid."""
    leaves_out: tuple[str, ...]
    """What the simulator has on this course, and the model lacks."""
    gate_times: np.ndarray = dataclasses.field(repr=False)
    """When each leg ends, at its gate."""
    states: dict[str, np.ndarray] = dataclasses.field(repr=False)
    """`position`, `velocity`, `quaternion` and `body_rates` at each node, as in `get_state`."""
    thrusts: np.ndarray = dataclasses.field(repr=False)
    """Of the four rotors, N, held from each node to the next."""


def optimum(
    track: Track | StrPath | None = None,
    vehicle: Vehicle | StrPath | None = None,
    *,
    max_iterations: int = MAX_ITERATIONS,
    **options: Any,
) -> Optimum:
    """Solves for the quickest flying lap of an ideal drone, or with `laps` for the quickest race.

    Args:
        track: As for the `race` task, whose default it has. So has `vehicle`.
        max_iterations: For each run of the solver.
        options: Any of the race's `laps`, `num_gates`, `gate_offset`, `gravity` and `wind`.

    Raises:
        NotConvergedError: If the solver converged from none of its initial guesses.
    """
    check_keys("option of optimum", options, OPTIONS)
    max_iterations = whole_number("max_iterations", max_iterations, 1, 10**6)
    options = resolve_options("race", options | {"track": track, "vehicle": vehicle}, _THIN_FRAMES)
    import_extra("casadi", "optimum", "optimum")
    from flybots.planning import shooting

    course, drone = _course(options), options["vehicle"]
    gates = course.placed_gates()[: options["num_gates"] or None]
    for number, gate in enumerate(gates, 1):
        if not gate.radius and min(gate.width, gate.height) <= 2 * drone.radius:
            raise ValueError(f"gate {number} is too narrow for a drone of radius {drone.radius} m")
    is_race = options["laps"] > 0 or len(gates) < len(course.gates)
    if not is_race and len({gate.position for gate in gates}) == 1:
        raise ValueError("a flying lap of a single gate takes no time; give laps=1 (--laps 1)")
    start = _start_state(course) if is_race else None
    legs = gates * max(options["laps"], 1) if is_race else [*gates[1:], gates[0]]

    problem = shooting.Problem(drone, options["gravity"], options["wind"], legs, start)
    flight = shooting.solve(problem, max_iterations)
    if not flight.converged:
        cause = flight.status.replace("_", " ").lower()
        raise NotConvergedError(
            f"the solver did not converge on {course.name} (IPOPT: {cause}), so there is no "
            "optimum to report. Check that the drone can fly in this gravity and wind, or raise "
            "max_iterations"
        )
    parts = np.split(flight.states, [3, 6, 10], axis=1)
    states = dict(zip(("position", "velocity", "quaternion", "body_rates"), parts, strict=True))
    seconds = float(flight.time[-1])
    return Optimum(
        lap_time=None if is_race else seconds,
        race_time=seconds if is_race else None,
        path=FlightPath(flight.time, states["position"], name=f"{course.name} optimum"),
        leaves_out=tuple(_left_out(course, drone)),
        gate_times=flight.gate_times,
        states=states,
        thrusts=problem.rotor_limit * flight.inputs.clip(0, 1),
    )


def _course(options: Mapping[str, Any]) -> Track:
    if not isinstance(options["track"], Track):
        raise ValueError(
            "optimum needs one track, and random is new in every episode; in Python, give it "
            "sim.get_track()"
        )
    return options["track"].shifted(options["gate_offset"])


def _start_state(track: Track) -> np.ndarray:
    """At rest and level, facing the first gate."""
    x, y, _ = np.subtract(track.gates[0].position, track.start)
    half_yaw = math.atan2(y, x) / 2
    return np.array([*track.start, 0, 0, 0, 0, 0, math.sin(half_yaw), math.cos(half_yaw), 0, 0, 0])


def _left_out(track: Track, vehicle: Vehicle) -> Iterator[str]:
    if vehicle.motor_time_constant or vehicle.motor_time_constant_down:
        yield "motor lag"
    yield from (field.replace("_", " ") for field in _OPTIONAL_FIELDS if vehicle.has(field))
    yield from ("controller lag", "residuals", "randomisation", "the ground", "bounds")
    if not all(gate.radius for gate in track.gates):
        yield "gate frames"
    if track.obstacles:
        yield "obstacles"
