"""Flies a policy on a drone that is not in our simulator: a real one, or another simulator's."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flybots import backends
from flybots._support import quaternions
from flybots._support.checks import check_keys, whole_number, without_none
from flybots.policy.conditions import base_task, deployed_options
from flybots.policy.deployment import FAR_START, MOST_RIVALS, hashable
from flybots.policy.matching import check_fit, check_observes_base
from flybots.policy.mlp import MLPPolicy
from flybots.policy.pilots import as_network
from flybots.sim.options import as_task, base_of, declared, for_core, tagged
from flybots.sim.state import STATE_WIDTHS, clean_rows, drone_seeds, finite_array
from flybots.sim.vecsim import VecSim
from flybots.track import PlacedGate, PlacedObstacle, Track
from flybots.track.placed import PlacedTrack

_RULES = (
    *("gravity", "laps", "gate_offset", "frame_width", "goal", "heading"),
    *("path", "path_centre", "path_amplitude", "path_frequency"),
    *("ground_height", "arena_half_width", "arena_height"),
    *("goal_radius", "goal_speed", "hold_time", "pad_radius", "landing_speed"),
)
"""With a policy's own options, these say where to fly and when that is done. The other options
describe a simulated world or a reward."""
_DONE = ("finished", "goal_reached", "landed")


class Command(NamedTuple):
    """What to send to the flight controller. A part that the action mode lacks is None."""

    thrust: float | None
    """Of all rotors together, N."""
    body_rates: np.ndarray | None
    """About the body's x, y and z, rad/s."""
    attitude: np.ndarray | None
    """Roll, pitch and yaw, rad. With a `yaw_rate`, the yaw is the drone's own."""
    yaw_rate: float | None
    """Where it is commanded in place of a yaw angle, rad/s."""
    values: np.ndarray
    """The four numbers in any action mode, as `Pilot.channels` names them."""
    action: np.ndarray
    """The policy's output, before smoothing."""


class Pilot:
    """Turns a drone's measured state into a policy's command, once in each control step.

    It keeps the history, the smoothing and the count of gates by the simulator's own code. It adds
    no noise or delay, and never stops by itself.

    Args:
        policy: An `MLPPolicy`, its file, a shipped policy's name, or an SB3 model or its zip.
        task: For a policy that does not say what it was trained on.
        seed: Chooses where a built-in curve starts, as it does in a simulator.
        vec_normalize: As `MLPPolicy.load` takes it.
        **options: Over the policy's: where to fly, such as `track`, `laps`, `goal` or `path`.
    """

    def __init__(
        self,
        policy: Any,
        task: str | None = None,
        seed: int = 0,
        vec_normalize: Any = None,
        **options: Any,
    ) -> None:
        self.policy = as_network(policy, vec_normalize)
        self.task = _task_of(self.policy, task)
        """The built-in task that it flies."""
        given = without_none(options)
        draws_goal = "goal_distance" in declared(self.task)
        first_goal = given.pop("goal", None) if draws_goal else None
        own = [*tagged(self.task, "policy"), *(k for k in _RULES if k in declared(self.task))]
        check_keys("option of a Pilot", given, own)
        sim = VecSim(self.task, threads=1, **deployed_options(self.task, self.policy, given))
        _check_flyable(sim, self.policy)

        self.options = sim.options
        """Every option in force, including the conditions of the policy's training."""
        self.vehicle, self.dt, self.channels = sim.vehicle, sim.dt, sim.action_channels
        self.track: Track | None = sim.get_track() if sim.has_gates else None
        self._hover_action, self._smoothing = sim.hover_action, sim.options["action_smoothing"]
        self._done = {code for code, name in enumerate(sim.reasons) if name in _DONE}
        path = sim.options.get("path")
        self._path_end: float = path.duration - 1e-9 if path and not path.is_closed else math.inf
        self._scales = [
            (c.at_zero, c.at_zero - c.at_minus_one, c.at_one - c.at_zero) for c in self.channels
        ]
        self._units = tuple(channel.unit for channel in self.channels)
        self._act = self.policy.in_core(1)

        self._seeds = drone_seeds(seed, 1)
        self._core_options = for_core({name: sim.options[name] for name in own})
        self._core_options["obs_noise"] = False
        self._course: PlacedTrack | None = None
        if self.track:
            self._core_options |= {"gate_offset": [0, 0, 0], "spawn_mid_course_prob": 0}
            gates, obstacles = self.track.placed_gates(), self.track.placed_obstacles()
            self._course = PlacedTrack(FAR_START, tuple(gates), tuple(obstacles))
        self._drones = 1
        self._core = self._make_core(self._course, 1)
        self._needs_goal = draws_goal
        self._goal: tuple[np.ndarray, np.ndarray | None] | None = None
        self.reset()
        if first_goal is not None:
            self.set_goal(first_goal)

    def reset(self) -> None:
        """Makes the next step the first of a flight. The goal and any measured gates stay."""
        self._core.reset(self._seeds, None)
        if self._goal:
            self._core.set_goal(*self._goal, None)
        self._action: np.ndarray | None = None
        self._applied = self._hover_action
        self._steps = 0
        self._has_finished = False
        self.observation: np.ndarray | None = None
        """What the policy saw in the last step."""

    def step(
        self,
        position: ArrayLike,
        velocity: ArrayLike,
        quaternion: ArrayLike,
        body_rates: ArrayLike,
        gates: Sequence[PlacedGate] | None = None,
        obstacles: Sequence[PlacedObstacle] | None = None,
        rivals: ArrayLike | None = None,
    ) -> Command:
        """The command for the next `dt` seconds. Bad input raises ValueError, and changes nothing.

        Args:
            position, velocity: In the world frame, with z up.
            quaternion: Body to world, as x, y, z, w.
            body_rates: About the body's forward, left and up axes, rad/s.
            gates, obstacles: Where they have been found to be, in place of the track's
                `placed_gates()` and `placed_obstacles()`. They hold until others are given. A
                gate's stand moves with it.
            rivals: For a racer that observes them: a row of position and velocity for each other
                drone that flies now.
        """
        if self._needs_goal:
            raise ValueError(f"{self.task} needs a goal: give Pilot goal=, or call set_goal")
        state = position, velocity, quaternion, body_rates
        try:
            if gates is None and obstacles is None and rivals is None and self._drones == 1:
                rows, reason = self._core.follow(self._action, *state)
            else:
                rows, reason = self._follow_among(state, gates, obstacles, rivals)
        except TypeError:
            for name, part in zip(STATE_WIDTHS, state, strict=False):
                finite_array(name, part)  # says which is not made of numbers, if any
            raise
        self._steps += self._action is not None
        self._has_finished |= reason in self._done
        self.observation = rows[0]
        self._action = self._act(rows)
        return self._command(self._action[0], quaternion)

    def set_goal(self, position: ArrayLike, heading: float | None = None) -> None:
        """Moves the goal of `hover` or `waypoint`, as `VecSim.set_goal` does."""
        turn = None if heading is None else clean_rows("heading", heading, 1) % math.tau
        if turn is None and self._goal:
            turn = self._goal[1]
        goal = np.array(clean_rows("position", position, 1, 3)), turn
        self._core.set_goal(*goal, None)
        self._goal, self._needs_goal, self._has_finished = goal, False, False

    @property
    def time(self) -> float:
        """Seconds from the first step to the last."""
        return self._steps * self.dt

    @property
    def finished(self) -> bool:
        """Whether it has flown its laps, rested at its waypoint, landed, or run out of path."""
        return self._has_finished or self.time >= self._path_end

    @property
    def goal(self) -> np.ndarray:
        """Where the task wants the drone now. In a race, the next gate's centre."""
        if self._course:
            return np.array(self._course.gates[self.next_gate].position)
        return np.asarray(self._core.get_goal()["goal"][0])

    @property
    def next_gate(self) -> int:
        """An index into the track's gates. Set it where a referee counts the passes."""
        return self._count("next_gate")

    @next_gate.setter
    def next_gate(self, index: int) -> None:
        self._count("next_gate")  # refuses a task with no gates
        stored, last = self._core.snapshot(), len(self._core.surroundings(0)["gates"]) - 1
        stored["next_gate"][:] = whole_number("next_gate", index, 0, last)
        self._core.restore(stored)

    @property
    def gates_passed(self) -> int:
        return self._count("gates_passed")

    @property
    def laps(self) -> int:
        return self._count("laps")

    @property
    def strayed(self) -> float:
        """How far the last observation lies outside the range that the policy meets in simulation.

        It is 0 within that range, and else the largest excess of any number, in units of
        `VecSim.observation_spread`. The first reading takes about 0.1 s to find the range, so read
        it once before a flight.
        """
        low, high, spread = self._envelope
        if self.observation is None:
            return 0.0
        frame = self.observation[: len(low)]
        return max(float((np.maximum(low - frame, frame - high) / spread).max()), 0.0)

    def __repr__(self) -> str:
        return f"Pilot({self.policy!r}, {self.task!r})"

    @functools.cached_property
    def _envelope(self) -> tuple[np.ndarray, ...]:
        """The least and the greatest value of each number of a frame, and its spread."""
        sim = VecSim(self.task, 64, threads=1, **self.options)
        act, observation = self.policy.in_core(sim.num_envs), sim.reset()
        low, high = observation.copy(), observation.copy()
        for _ in range(min(sim.options["max_episode_steps"] or 1500, 1500)):
            observation = sim.step(act(observation))[0]
            np.minimum(low, observation, out=low)
            np.maximum(high, observation, out=high)
        return tuple(x[: sim.frame_size] for x in (low.min(0), high.max(0), sim.observation_spread))

    def _command(self, action: np.ndarray, quaternion: ArrayLike) -> Command:
        # Four plain floats are several times quicker than NumPy.
        weight, applied, values = self._smoothing, [], []
        for new, old, (zero, down, up) in zip(action.tolist(), self._applied, self._scales):  # noqa: B905
            level = weight * (-1.0 if new < -1 else 1.0 if new > 1 else new) + (1 - weight) * old
            applied.append(level)
            values.append(zero + level * (up if level > 0 else down))
        self._applied = applied
        row = np.array(values)
        first, second, _, last = self._units
        thrust = values[0] if first == "N" else None
        if first == "N" and second == "rad/s":
            return Command(thrust, row[1:], None, None, row, action)
        if last == "rad":
            return Command(thrust, None, row[1:], None, row, action)
        if second == "rad":
            yaw = quaternions.heading(np.asarray(quaternion, float))
            return Command(thrust, None, np.array([*values[1:3], yaw]), values[3], row, action)
        return Command(thrust, None, None, values[3] if first == "m/s" else None, row, action)

    def _follow_among(
        self,
        state: tuple[ArrayLike, ...],
        gates: Sequence[PlacedGate] | None,
        obstacles: Sequence[PlacedObstacle] | None,
        rivals: ArrayLike | None,
    ) -> tuple[np.ndarray, int]:
        """A step after which the surroundings may differ. A new core then takes the flight over."""
        if self._course is None:
            raise ValueError(f"gates, obstacles and rivals belong to a race, not to {self.task}")
        course = _corrected(self._course, gates, obstacles)
        others = _nearest(rivals, state[0])
        drones = 1 + len(others)
        is_same = (course, drones) == (self._course, self._drones)
        core = self._core if is_same else self._make_core(course, drones)

        action = self._action
        if self._drones > 1:  # every seat flies as the first, and the rivals then take theirs
            state = tuple(np.array(part, ndmin=2).repeat(self._drones, 0) for part in state)
            action = None if action is None else action.repeat(self._drones, 0)
        rows, reason = self._core.follow(action, *state)
        if not is_same or drones > 1:
            stored = {k: v[:1].repeat(drones, 0) for k, v in self._core.snapshot().items()}
            stored["position"][1:, 0], stored["velocity"][1:, 0] = others[:, :3], others[:, 3:]
            if not is_same:
                stored = {name: stored[name] for name in stored.keys() & core.snapshot().keys()}
            core.restore(stored)
            self._core, self._course, self._drones, rows = core, course, drones, core.observe()
        return rows[:1], reason

    def _make_core(self, course: PlacedTrack | None, drones: int) -> Any:
        """A simulator that is never stepped, and follows the measured states."""
        options = self._core_options | ({"track": course, "drones": drones} if course else {})
        return backends.load().Simulator(self.task, options, 1, 1, backends.usable_memory())

    def _count(self, name: str) -> int:
        if self._course is None:
            raise AttributeError(f"{name} belongs to a race, not to {self.task}")
        return int(self._core.snapshot([name])[name].flat[0])


def _task_of(policy: MLPPolicy, named: str | None) -> str:
    trained = base_task(policy)
    task = trained if named is None else base_of(as_task(named))
    if task is None:
        raise ValueError(
            "the policy does not say what it was trained on: give task, with its vehicle, "
            "action_mode and any other option of its training"
        )
    if trained not in (None, task):
        raise ValueError(f"the policy was trained on {policy.task}, not on {task}")
    return task


def _check_flyable(sim: VecSim, policy: MLPPolicy) -> None:
    if (sensing := sim.options.get("sensing", "state")) != "state":
        raise ValueError(
            f"a Pilot flies by the drone's state, and this policy's sensing is {sensing!r}. "
            "`flybots export` says how to fill its input from a camera and an IMU"
        )
    check_observes_base(policy)
    check_fit(sim, policy)
    if sim.has_gates and not isinstance(sim.options["track"], Track):
        raise ValueError("the policy was trained on random tracks: give the track to fly")


def _corrected(
    course: PlacedTrack,
    gates: Sequence[PlacedGate] | None,
    obstacles: Sequence[PlacedObstacle] | None,
) -> PlacedTrack:
    found = (
        course.gates if gates is None else hashable(gates, PlacedGate),
        course.obstacles if obstacles is None else hashable(obstacles, PlacedObstacle),
    )
    if found == (course.gates, course.obstacles):
        return course
    if len(found[0]) != len(course.gates):
        raise ValueError(f"gates must list the track's {len(course.gates)}; got {len(found[0])}")
    for name, things in zip(("gates", "obstacles"), found, strict=True):
        known = getattr(course, name)
        fields = [x for i, one in enumerate(things) if known[i : i + 1] != (one,) for x in one]
        numbers: list[Any] = [x for x in fields if isinstance(x, float | np.floating)]
        finite_array(name, numbers + [x for row in fields if isinstance(row, tuple) for x in row])
    return PlacedTrack(FAR_START, *found)


def _nearest(rivals: ArrayLike | None, position: ArrayLike) -> np.ndarray:
    """As many as a policy can have met in training."""
    rows = finite_array("rivals", [] if rivals is None else rivals)
    if not rows.size:
        return np.empty((0, 6))
    if rows.shape[1:] != (6,):
        raise ValueError(f"rivals must be rows of position and velocity; got shape {rows.shape}")
    if len(rows) <= MOST_RIVALS:
        return rows
    distances = np.linalg.norm(rows[:, :3] - clean_rows("position", position, 1, 3), axis=1)
    return np.asarray(rows[distances.argsort()[:MOST_RIVALS]])
