"""Measures a course and a drone, so that recipes for a race can follow from them."""

import dataclasses
import math
import statistics
from typing import Self

from flybots import backends
from flybots.learn.recipes.presets import Values
from flybots.track import Track
from flybots.track.entries import GATE_SIZE

USUAL_CLEARANCE = 0.45
"""What a gate of the usual size leaves on each side of a racing drone, m."""
USUAL_RATE = 48  # Hz
LONG_LEG = 16  # m
_DRIFT_AT_REST = 0.02  # m
_TURNS = ("gate_yaw_jitter_deg", "gate_tilt_jitter_deg")
_RANDOM_LEGS = (8.0,) * 6


@dataclasses.dataclass(frozen=True)
class CourseStatistics:
    """Lengths are in metres, and times in seconds."""

    gate_size: float
    """The narrower side of a typical gate."""
    clearance: float
    """On each side of the drone, in the tightest gate."""
    legs: tuple[float, ...]
    """Straight from gate to gate."""
    run_up: float
    """From the start to the first gate."""
    laps: int
    drones: int
    knows_state: bool
    """As against flying by a camera."""
    half_view: float
    """Half of the camera's narrower field of view, rad."""
    is_random: bool
    has_frames: bool
    has_odd_gates: bool
    """Any that tilts, or is flown twice."""
    has_obstacles: bool
    has_bounds: bool
    gates_move: bool
    has_residuals: bool
    has_rate_loop: bool
    commands_heading: bool
    """The last action is a yaw angle in the world frame, so the drone cannot spin."""
    acceleration: float
    """The most that the drone has sideways in level flight, m/s^2."""
    motor_lag: float
    delay: float
    """The longest, from sensing to acting."""
    control_rate: float
    time_limit: int
    """In steps."""

    @classmethod
    def of(cls, options: Values) -> Self:
        track, vehicle, camera = options["track"], options["vehicle"], options["camera"]
        is_fixed = isinstance(track, Track)
        gates = track.placed_gates()[: options["num_gates"] or None] if is_fixed else []
        sizes = [min(gate.width, gate.height) for gate in gates] or [GATE_SIZE]
        clearances = [backends.load().gate_clearance(gate, vehicle.radius) for gate in gates]
        legs = [math.dist(gate.position, gates[n - 1].position) for n, gate in enumerate(gates)]
        run_up = math.dist(track.start, gates[0].position) if gates else _RANDOM_LEGS[0]
        framed = [(n, gate) for n, gate in enumerate(gates) if not gate.radius]
        lift = 4 * vehicle.thrust_coefficient * vehicle.max_rotor_speed**2 / vehicle.mass
        longest_delay = options["action_delay"] + options["action_delay_range"][1]
        return cls(
            gate_size=statistics.median(sizes),
            clearance=max(min(clearances, default=GATE_SIZE / 2 - vehicle.radius), 0.02),
            legs=(tuple(legs) if any(legs) else (max(run_up, 1.0),)) if gates else _RANDOM_LEGS,
            run_up=run_up,
            laps=options["laps"],
            drones=options["drones"],
            knows_state=options["sensing"] == "state",
            half_view=math.atan(
                math.tan(math.radians(camera.fov_deg / 2)) * min(camera.height / camera.width, 1)
            ),
            is_random=not is_fixed,
            has_frames=bool(framed) or not is_fixed,
            has_odd_gates=any(g.pitch or g.roll or g.frame_index != n for n, g in framed),
            has_obstacles=is_fixed and bool(track.obstacles),
            has_bounds=is_fixed and track.bounds is not None,
            gates_move=any(options["gate_jitter"]) or any(options[name] for name in _TURNS),
            has_residuals=options["observation_residual"] or options["dynamics_residual"],
            has_rate_loop=options["action_mode"] not in ("wrench", "rotors"),
            commands_heading=options["controller"] == "crazyflie-mellinger",
            acceleration=math.sqrt(lift**2 - options["gravity"] ** 2),
            motor_lag=vehicle.motor_time_constant,
            delay=longest_delay + options["observation_delay"],
            control_rate=options["control_rate"],
            time_limit=options["max_episode_steps"],
        )

    def steps(self, usual: int) -> int:
        """As many as last as long as so many do at the usual control rate."""
        return max(round(usual * self.control_rate / USUAL_RATE), 1)

    @property
    def length(self) -> float:
        """1 for gates of the usual size or more."""
        return min(self.gate_size / GATE_SIZE, 1.0)

    @property
    def roominess(self) -> float:
        """1 for the usual clearance or more."""
        return min(max(round(self.clearance / USUAL_CLEARANCE, 3), 0.2), 1.0)

    @property
    def top_speed(self) -> float:
        """At which a drone crosses about its clearance in its response time, m/s."""
        response = max(self.motor_lag + self.delay / 3, 0.028) + 0.007
        return 1.2 * max(self.clearance - _DRIFT_AT_REST, 0.08) / response

    @property
    def extent(self) -> float:
        """How many times the usual budget its number of gates takes."""
        return math.sqrt(max(len(self.legs) / 7, 1))

    @property
    def difficulty(self) -> float:
        """That, and more for tight gates. Precision is slow to learn."""
        return float(self.roominess**-0.6 * self.extent)

    @property
    def slow_race_time(self) -> float:
        """For its laps, or for one."""
        speed = min(self.top_speed, 10.0) / 3
        return (self.run_up + max(self.laps, 1) * sum(self.legs)) / speed

    @property
    def is_plain(self) -> bool:
        """Whether a nimble drone can fly it by heading for each gate in turn."""
        is_cluttered = self.has_obstacles or self.has_bounds or self.has_odd_gates
        is_easy = self.roominess == 1 and self.top_speed >= 10 and max(self.legs) <= LONG_LEG
        return is_easy and not is_cluttered
