"""Measures a course and a drone, so that recipes for a race can follow from them."""

import dataclasses
import math
from typing import Self

import numpy as np

from flybots.learn.recipes import Values
from flybots.track import Track
from flybots.track.entries import GATE_SIZE

USUAL_ROOM = 0.45
"""m; what a gate of the usual size leaves on each side of a racing drone."""
_RANDOM_LEGS = (8.0,) * 6


@dataclasses.dataclass(frozen=True)
class Survey:
    """Lengths are in metres, and times in seconds."""

    gate_size: float
    """The narrower side of a typical gate."""
    room: float
    """On each side of the drone, in the tightest gate."""
    legs: tuple[float, ...]
    """Straight from gate to gate."""
    has_obstacles: bool
    obstacles_move: bool
    gates_move: bool
    acceleration: float
    """The most that the drone has sideways in level flight, m/s^2."""
    motor_lag: float
    delay: float
    """The longest, from sensing to acting."""
    control_rate: float

    @classmethod
    def of(cls, options: Values) -> Self:
        track, vehicle = options["track"], options["vehicle"]
        is_fixed = isinstance(track, Track)
        gates = track.placed_gates()[: options["num_gates"] or None] if is_fixed else []
        sizes = [min(gate.width, gate.height) for gate in gates] or [GATE_SIZE]
        rooms = [g.radius or min(g.width, g.height) / 2 - vehicle.radius for g in gates]
        legs = [math.dist(gate.position, gates[n - 1].position) for n, gate in enumerate(gates)]
        has_obstacles = is_fixed and bool(track.obstacles)
        lift = 4 * vehicle.thrust_coefficient * vehicle.max_rotor_speed**2 / vehicle.mass
        longest_delay = options["action_delay"] + options["action_delay_range"][1]
        return cls(
            gate_size=float(np.median(sizes)),
            room=max(min(rooms, default=GATE_SIZE / 2 - vehicle.radius), 0.02),
            legs=tuple(legs) or _RANDOM_LEGS,
            has_obstacles=has_obstacles,
            obstacles_move=has_obstacles and any(options["obstacle_jitter"]),
            gates_move=any(options["gate_jitter"]) or options["gate_yaw_jitter_deg"] > 0,
            acceleration=math.sqrt(lift**2 - options["gravity"] ** 2),
            motor_lag=vehicle.motor_time_constant,
            delay=longest_delay + options["observation_delay"],
            control_rate=options["control_rate"],
        )

    @property
    def length(self) -> float:
        """1 for gates of the usual size or more."""
        return min(self.gate_size / GATE_SIZE, 1.0)
