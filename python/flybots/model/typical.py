"""Estimates of a whole quadrotor from its mass and size."""

import math
from typing import Any

from flybots._support.checks import number

GRAVITY = 9.81

_CORNERS = ((1, -1), (-1, -1), (-1, 1), (1, 1))
_COASTING_TIME = 0.06  # s, in which its own drag slows a hovering rotor; 0.05 to 0.08 on real ones


def typical_fields(mass: object, diagonal: object, thrust_to_weight: object) -> dict[str, Any]:
    """The fields that every vehicle needs, for an X. Its ratios are about the presets' medians."""
    mass = number("mass, in kg,", mass, 0.005, 150)
    arm = number("diagonal, in m,", diagonal, 0.03, 4) / 2
    lift = number("thrust_to_weight", thrust_to_weight, 1.05, 30) * mass * GRAVITY
    if not 2 < mass / arm**2 < 1000:  # the presets have from 15 to 50
        raise ValueError(f"no drone has {mass:g} kg on a diagonal of {2 * arm:g} m: mind the units")
    coefficient = 5e-3 * arm**4
    reach, moment = short(arm / math.sqrt(2)), mass * arm**2
    return {
        "mass": mass,
        "inertia": (short(0.2 * moment), short(0.2 * moment), short(0.35 * moment)),
        "rotor_positions": tuple((x * reach, y * reach, 0) for x, y in _CORNERS),
        "rotor_spins": (1, -1, 1, -1),
        "thrust_coefficient": short(coefficient),
        "torque_per_thrust": short(0.13 * arm),
        "max_rotor_speed": short(math.sqrt(lift / (4 * coefficient))),
        "motor_time_constant": 0.05,
        "drag": (short(0.25 * mass),) * 3,
        "radius": short(1.4 * arm),
    }


def completed(given: dict[str, Any]) -> dict[str, Any]:
    """A vehicle's keys, with estimates in place of `diagonal` and `thrust_to_weight`."""
    given = dict(given)
    usual = typical_fields(given["mass"], given.pop("diagonal"), given.pop("thrust_to_weight"))
    for name, replaced in (
        ("rotor_positions", "diagonal"),
        ("max_rotor_speed", "thrust_to_weight"),
    ):
        if name in given:
            raise ValueError(f"give {name} or {replaced}, not both")
    coefficient = given.get("thrust_coefficient", usual["thrust_coefficient"])
    coefficient = number("thrust_coefficient", coefficient, 1e-12)
    speed = usual["max_rotor_speed"] * math.sqrt(usual["thrust_coefficient"] / coefficient)
    # Real controllers need the torque that spins the rotors up, to hold their heading.
    damping = usual["torque_per_thrust"] * math.sqrt(usual["mass"] * GRAVITY * coefficient)
    usual |= {"max_rotor_speed": short(speed), "rotor_inertia": short(_COASTING_TIME * damping)}
    return usual | given


def short(value: float) -> float:
    return float(f"{value:.4g}")
