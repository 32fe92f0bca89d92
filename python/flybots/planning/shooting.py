"""Minimum time by direct multiple shooting, in CasADi and IPOPT.

The model shares no code with the simulator, so each checks the other. A point mass is solved
first. Its flight sets the grid of the rigid body's problem, and the initial guesses.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import casadi
import numpy as np
from scipy.spatial.transform import Rotation

from flybots._support.tables import interpolate
from flybots.model.vehicle import Triple, Vehicle
from flybots.track.placed import PlacedGate

ca: Any = casadi  # its stubs do not cover the mixing of symbols and arrays

POINT_MASS_STEPS = 12
"""In each leg."""
STEP_SECONDS, FEWEST_STEPS = 0.04, 8
"""The rigid body's grid: the wanted step, and the fewest in a leg."""
SHORTEST_STEP, LONGEST_STEP = 1e-4, 0.2
"""Limits for the solver, which would otherwise exploit the integrator's error."""
MOST_STEPS = 5000
HEADINGS = (math.pi / 4, -math.pi / 4, 0.0)
"""Of the initial guesses, from that of the start. The local minima differ in their yaw."""
UP = np.array([0.0, 0.0, 1.0])


class Problem(NamedTuple):
    vehicle: Vehicle
    gravity: float
    wind: Triple
    gates: Sequence[PlacedGate]
    """In the order flown. Each ends one leg."""
    start: np.ndarray | None
    """The state at the start line, or None for a periodic lap from the last gate."""

    @property
    def rotor_limit(self) -> float:
        return self.vehicle.thrust_coefficient * self.vehicle.max_rotor_speed**2


class Solution(NamedTuple):
    states: np.ndarray
    """A row for each node: position, velocity and, of a rigid body, quaternion and body rates."""
    inputs: np.ndarray
    """A row for each step, as a share of the greatest thrust."""
    steps: np.ndarray
    """Their durations, s."""
    counts: np.ndarray
    """The number of steps in each leg."""
    status: str = ""

    @property
    def converged(self) -> bool:
        return self.status == "Solve_Succeeded"

    @property
    def time(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.steps))

    @property
    def gate_times(self) -> np.ndarray:
        return self.time.take(np.cumsum(self.counts))


def solve(problem: Problem, max_iterations: int) -> Solution:
    """The quickest solution that converged, or else one that did not."""
    _check_size(len(problem.gates) * FEWEST_STEPS)
    guess = _straight_legs(problem)
    program = _Program(problem, _point_mass(problem), guess.counts)
    program.require(ca.sum1(program.inputs**2), -np.inf, 1)
    best = program.solve([guess], max_iterations)
    if not best.converged:
        return best

    outline = _regrid(best)
    guesses = [_with_attitude(problem, outline, heading) for heading in HEADINGS]
    best = _solve_rigid_body(problem, guesses, max_iterations)
    while best.converged and best.steps.max() > 1.5 * STEP_SECONDS:  # far slower than a point mass
        best = _solve_rigid_body(problem, [_regrid(best)], max_iterations)
    return best


def _solve_rigid_body(problem: Problem, guesses: list[Solution], max_iterations: int) -> Solution:
    program = _Program(problem, _rigid_body(problem), guesses[0].counts)
    rates = np.array(problem.vehicle.max_body_rates)
    program.low.states[:, 10:], program.high.states[:, 10:] = -rates, rates
    program.low.inputs[:], program.high.inputs[:] = 0, 1
    program.high.steps[:] = LONGEST_STEP
    return program.solve(guesses, max_iterations)


def _check_size(steps: int) -> None:
    if steps > MOST_STEPS:
        raise ValueError(
            f"this flight is too long to solve: it needs {steps:,} steps, and the most is "
            f"{MOST_STEPS:,}, or about {MOST_STEPS * STEP_SECONDS:g} s. Give fewer laps or gates"
        )


def _point_mass(problem: Problem) -> Any:
    vehicle, state, thrust = problem.vehicle, ca.SX.sym("x", 6), ca.SX.sym("u", 3)
    force = 4 * problem.rotor_limit * thrust - np.mean(vehicle.drag) * (state[3:] - problem.wind)
    return _runge_kutta(state, thrust, [state[3:], force / vehicle.mass - problem.gravity * UP])


def _rigid_body(problem: Problem) -> Any:
    vehicle, state, throttle = problem.vehicle, ca.SX.sym("x", 13), ca.SX.sym("u", 4)
    velocity, vector, scalar, rates = state[3:6], state[6:9], state[9], state[10:]
    skew = ca.skew(vector)
    rotation = ca.SX.eye(3) + 2 * (scalar * skew + skew @ skew) / ca.sumsqr(state[6:10])
    thrusts, inertia = problem.rotor_limit * throttle, ca.DM(vehicle.inertia)

    drag = ca.DM(vehicle.drag) * (rotation.T @ (velocity - problem.wind))
    force = rotation @ (ca.sum1(thrusts) * UP - drag)
    x, y, _ = np.transpose(vehicle.rotor_positions)
    levers = np.array([y, -x, -vehicle.torque_per_thrust * np.array(vehicle.rotor_spins)])
    derivative = [
        velocity,
        force / vehicle.mass - problem.gravity * UP,
        (scalar * rates + ca.cross(vector, rates)) / 2,
        -ca.dot(vector, rates) / 2,
        (ca.DM(levers) @ thrusts - ca.cross(rates, inertia * rates)) / inertia,
    ]
    return _runge_kutta(state, throttle, derivative)


def _runge_kutta(state: Any, inputs: Any, derivative: list[Any]) -> Any:
    """One step of RK4, as a function of the state, the inputs and its duration."""
    rate, step = ca.Function("rate", [state, inputs], [ca.vertcat(*derivative)]), ca.SX.sym("h")
    k1 = rate(state, inputs)
    k2 = rate(state + step / 2 * k1, inputs)
    k3 = rate(state + step / 2 * k2, inputs)
    k4 = rate(state + step * k3, inputs)
    after = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    if state.numel() == 13:
        after[6:10] /= ca.norm_2(after[6:10])
    return ca.Function("step", [state, inputs, step], [after], {"cse": True})


class _Program:
    """The nonlinear program. A leg's steps are equal, and its last node is in the gate."""

    def __init__(self, problem: Problem, step: Any, counts: np.ndarray) -> None:
        total, size, ends = int(counts.sum()), step.size1_in(0), np.cumsum(counts)
        self.states = ca.MX.sym("x", size, total + 1)
        self.inputs = ca.MX.sym("u", step.size1_in(1), total)
        self.steps = ca.MX.sym("h", 1, total)  # one for each step keeps the matrices banded
        shapes = [(total + 1, size), (total, step.size1_in(1)), total]
        self.low, self.high = (
            Solution._make([*(np.full(shape, limit) for shape in shapes), counts, ""])
            for limit in (-np.inf, np.inf)
        )
        self.low.steps[:] = SHORTEST_STEP
        self.constraints: list[tuple[Any, np.ndarray, np.ndarray]] = []

        first, last = self.states[:, 0], self.states[:, -1]
        reached = step.map(total)(self.states[:, :-1], self.inputs, self.steps)
        self.require(self.states[:, 1:] - reached)
        self.require(ca.diff(self.steps)[np.delete(np.arange(total), ends - 1).tolist()])
        for gate, end in zip(problem.gates, ends, strict=True):
            self._pass(gate, self.states[:, end], problem.vehicle.radius)
        if problem.start is not None:
            self.require(first - problem.start[:size])
            return
        self.require(first[:6] - last[:6])
        if size == 13:  # q and -q are one attitude, so only the turn between the ends must vanish
            turn = first[9] * last[6:9] - last[9] * first[6:9] - ca.cross(first[6:9], last[6:9])
            self.require(ca.vertcat(turn, ca.sumsqr(first[6:10]) - 1, first[10:] - last[10:]))

    def require(self, value: Any, low: float = 0, high: float = 0) -> None:
        size = value.numel()
        self.constraints.append((ca.vec(value), np.full(size, low), np.full(size, high)))

    def _pass(self, gate: PlacedGate, state: Any, radius: float) -> None:
        offset = state[:3] - gate.position
        if gate.radius:
            self.require(ca.sumsqr(offset) / gate.radius, -np.inf, gate.radius)
            return
        right, through, up = ca.vertsplit(ca.DM(gate.axes) @ offset)
        half_width, half_height = gate.width / 2 - radius, gate.height / 2 - radius
        self.require(through)
        self.require(ca.dot(state[3:6], ca.DM(gate.axes[1])), 0, np.inf)
        if gate.is_round:
            self.require((right**2 + up**2) / half_width, -np.inf, half_width)
        else:
            self.require(right, -half_width, half_width)
            self.require(up, -half_height, half_height)

    def solve(self, guesses: list[Solution], max_iterations: int) -> Solution:
        values, lows, highs = zip(*self.constraints, strict=True)
        variables = ca.veccat(self.states, self.inputs, self.steps)
        program = {"x": variables, "f": 10 * ca.sum2(self.steps), "g": ca.vertcat(*values)}
        ipopt = {"print_level": 0, "sb": "yes", "max_iter": max_iterations, "tol": 1e-5}
        options = {"print_time": False, "show_eval_warnings": False, "ipopt": ipopt}
        solver = ca.nlpsol("minimum_time", "ipopt", program, options)
        limits = {"lbx": _flat(self.low), "ubx": _flat(self.high)}
        limits |= {"lbg": np.concatenate(lows), "ubg": np.concatenate(highs)}

        solutions = []
        for guess in guesses:
            found = solver(x0=_flat(guess), **limits)["x"].full().ravel()
            states, inputs, steps = np.split(
                found, np.cumsum([guess.states.size, guess.inputs.size])
            )
            states, inputs = states.reshape(guess.states.shape), inputs.reshape(guess.inputs.shape)
            status = solver.stats()["return_status"]
            if status == "NonIpopt_Exception_Thrown":  # IPOPT swallows Ctrl-C
                raise KeyboardInterrupt
            solutions.append(Solution(states, inputs, steps, guess.counts, status))
        return min(solutions, key=lambda one: (not one.converged, one.time[-1]))


def _flat(solution: Solution) -> np.ndarray:
    return np.concatenate([solution.states.ravel(), solution.inputs.ravel(), solution.steps])


def _straight_legs(problem: Problem) -> Solution:
    """From centre to centre, in the time that full thrust takes from rest to rest."""
    origin = problem.gates[-1].position if problem.start is None else problem.start[:3]
    corners = np.array([origin, *(gate.position for gate in problem.gates)])
    lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    greatest = 4 * problem.rotor_limit / problem.vehicle.mass
    steps = np.repeat(2 * np.sqrt((lengths + 0.1) / greatest), POINT_MASS_STEPS) / POINT_MASS_STEPS
    nodes = np.arange(len(steps) + 1) / POINT_MASS_STEPS
    position = interpolate(nodes, np.arange(len(corners)), corners)
    velocity = np.gradient(position, np.append(0, np.cumsum(steps)), axis=0)
    hover = np.tile(UP * problem.gravity / greatest, (len(steps), 1))
    return Solution(
        np.hstack([position, velocity]), hover, steps, np.full(len(lengths), POINT_MASS_STEPS)
    )


def _regrid(flight: Solution) -> Solution:
    """The same flight in steps of about STEP_SECONDS."""
    legs = np.diff(flight.gate_times, prepend=0)
    counts = np.maximum(np.ceil(legs / STEP_SECONDS).astype(int), FEWEST_STEPS)
    _check_size(counts.sum())
    steps = np.repeat(legs / counts, counts)
    time = np.append(0, np.cumsum(steps))
    states = interpolate(time, flight.time, flight.states)
    inputs = interpolate(time[1:] - steps / 2, flight.time[1:] - flight.steps / 2, flight.inputs)
    return Solution(states, inputs, steps, counts)


def _with_attitude(problem: Problem, outline: Solution, heading: float) -> Solution:
    """A point mass's flight, tilted about half way to its thrust, so that it never turns over."""
    thrust = np.vstack([outline.inputs, outline.inputs[-1]]) + 1.1 * UP
    x, y, z = thrust.T
    tilt = Rotation.from_quat(np.column_stack([-y, x, 0 * z, np.linalg.norm(thrust, axis=1) + z]))
    attitude = tilt * Rotation.from_rotvec(heading * UP)
    if problem.start is not None:
        attitude *= Rotation.from_quat(problem.start[6:10])
    states = np.hstack([outline.states, attitude.as_quat(), np.zeros_like(thrust)])
    return outline._replace(states=states, inputs=np.full((len(outline.steps), 4), 0.8))
