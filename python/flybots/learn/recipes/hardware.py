"""The recipe `hardware`: ranges wide enough to hold a real drone that nobody has measured."""

import functools
import logging
import math
from typing import Any

from flybots.learn.recipes.presets import BPTT_GOAL_RECIPES, Recipe, Values
from flybots.learn.recipes.race import BPTT_RACE_RECIPES

SPREAD = 0.25
"""Of the factors on the inertia, the drag, the motor lag and the controller's gains."""
LOAD_SPREAD = 0.2
"""Of those on the mass and the thrust, for a drone that has thrust to spare."""
LONGEST_DELAY = 0.05
"""s, from the pose to the flight controller."""
MARGIN = 1.25

_FOR_A_GOAL = {"hidden_sizes": (32, 32), "lr": 5e-3, "n_envs": 32, "timesteps": 2_560_000}
# From its last actions and what they did, a policy infers the delay and its weight.
_GOAL_OPTIONS = {"history": 3, "obs_noise": True}


def load_spread(lift: float, weight: float) -> float:
    """The heaviest drone with the weakest rotors still has over half of its thrust to spare."""
    least = weight + 0.55 * (lift - weight)
    return min(math.floor(100 * (lift - least) / (lift + least)) / 100, LOAD_SPREAD)


def ranges(options: Values) -> dict[str, Any]:
    """For all that the options in force leave exact."""
    vehicle = options["vehicle"]
    lift = 4 * vehicle.thrust_coefficient * vehicle.max_rotor_speed**2
    load = max(load_spread(lift, vehicle.mass * options["gravity"]), 0)
    spreads = dict.fromkeys(("inertia", "drag", "motor_lag", "controller_gain"), SPREAD)
    spreads |= {"mass": load, "thrust": load, "rotor_thrust": load / 4}
    found: dict[str, Any] = {
        f"{name}_range": (round(1 - spread, 4), round(1 + spread, 4))
        for name, spread in spreads.items()
        if options[f"{name}_range"] == (1, 1)
    }
    if not options["centre_of_mass_jitter"]:
        arm = max(math.hypot(x, y) for x, y, _ in vehicle.rotor_positions)
        found["centre_of_mass_jitter"] = round(load / 5 * arm, 4)
    if not options["action_delay"] and options["action_delay_range"] == (0, 0):
        found["action_delay_range"] = 0.0, LONGEST_DELAY
    if not options["pose_dropout"]:
        found |= {"pose_dropout": 0.01, "pose_dropout_time": 0.06}
    return found


def _margins(options: Values) -> Values:
    """Training reaches further, since few draws are at the worst end of several ranges at once."""
    exact = {"mass_range": 1, "thrust_range": 1, "action_delay_range": 0}
    return {
        name: [round(value + MARGIN * (end - value), 4) for end in options[name]]
        for name, value in exact.items()
        if options[name] != (value, value)
    }


@functools.cache  # a run fits its recipe several times
def _warn_of_ideal(vehicle: str) -> None:
    logging.getLogger("flybots").warning(
        f"The controller of {vehicle} is ideal, and no real one flies like that. If your drone "
        "runs Betaflight or the Crazyflie's firmware, choose that controller, or the vehicle fpv."
    )


def _fit(usual: Recipe, options: Values) -> tuple[Values, Values]:
    added = ranges(options)
    if options["controller"] == "ideal":
        _warn_of_ideal(options["vehicle"].name)
        added["action_mode"] = "rates"  # a policy's own rate loop cannot bear such a delay
    options = {**options, **added}
    fitted, needed = usual.fitted(options)
    shaping = {**fitted.settings["shaping"], **_margins(options)}
    return {**fitted.settings, "shaping": shaping}, {**needed, **added}


def _widened(usual: Recipe, settings: Values, options: Values) -> Recipe:
    usual = usual._replace(settings={**usual.settings, **settings})
    return Recipe(
        "hardware", usual.task, usual.settings, options, fit=functools.partial(_fit, usual)
    )


HARDWARE_RECIPES = (
    *(_widened(usual, _FOR_A_GOAL, _GOAL_OPTIONS) for usual in BPTT_GOAL_RECIPES),
    *(_widened(usual, {}, {"floor": True}) for usual in BPTT_RACE_RECIPES if usual.name == "fast"),
)
