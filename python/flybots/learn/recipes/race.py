"""Recipes for a race, which follow from the course and the drone. docs/racing.md explains them."""

import functools
import math
import statistics
from typing import Any

from flybots.learn.recipes.course_statistics import LONG_LEG, CourseStatistics
from flybots.learn.recipes.presets import DEFAULT, RACE_SHAPING, Recipe, Values

SLOW_MOTORS = 0.05
"""s of lag, from which the last action tells too little of how a drone is turning."""
MOST_UPDATES = 3600
"""For seven gates. Tight gates raise no budget beyond it."""
FEWEST_GUIDED = 240
"""Updates. With fewer, some racers learn to back out of a gate instead of turning past it."""

STARTS = {
    "spawn_mid_course_prob": 0.5,
    "spawn_replay_prob": 0.5,  # a drone's first start past a gate has no pass to replay
}
_BY_GRADIENTS = {
    "hidden_sizes": (32, 32),
    "activation": "elu",  # its gradient is smooth, which makes up for half of the units
    "n_envs": 32,
    "n_steps": 96,  # 2 s, so that it sees the braking for a gate and the turn after it
    "lr": 0.019,
    "lr_hold": 0.45,
    "turn_every": 25,
    "overtime": 3,
    "shaping": {
        **STARTS,
        "spawn_jitter": 2.0,
        "residual_scale": 1.6,  # most crashes come from their rare large draws
        "max_episode_steps": 500,  # so that drones from the line begin a second lap
    },
}
_AMONG_RIVALS = {"hidden_sizes": (64, 64), "lr": 4e-3, "lr_hold": 0.0}
FROM_THE_GATE = {"relative_position": True, "relative_heading": True, "gates_ahead": 2}
_GENERALIST = _BY_GRADIENTS | {
    "hidden_sizes": (128, 128, 64),
    "timesteps": 150_000_000,
    "guided": 400,
    "n_envs": 160,
    "lr": 3e-3,
    "turn_every": 30,
    "look_weight": 0.15,
    "overtime": 0,
}
_TIME_OPTIMAL = _BY_GRADIENTS | {
    "n_envs": 16,
    "n_steps": 240,
    "activation": "tanh",  # at full thrust, unbounded units would saturate the outputs
    "lr": 0.01,
    "starts": 6,
    "overtime": 1,
    "shaping": STARTS | {"max_episode_steps": 800},
}
# It learns a faster lap than SB3 does, and needs more caution to keep it reliable.
_BY_PPO = {
    "timesteps": 12_000_000,
    "lr": 4e-3,
    "gamma": 0.992,
    "gae_lambda": 0.94,
    "ent_coef": 0.003,
    "overtime": 1,
    "shaping": RACE_SHAPING | {"crash_penalty": 4.0, "residual_scale": 1.6},
}


def needed_options(course: CourseStatistics) -> dict[str, Any]:
    """What a policy must observe in these conditions, and time enough to finish."""
    options: dict[str, Any] = {}
    if course.delay > 0:
        options |= {"history": 2, "observe_body_rates": True}
    if not course.has_rate_loop or course.motor_lag >= SLOW_MOTORS:
        options["observe_body_rates"] = True
    if course.gates_move:
        options["gates_ahead"] = 2
    if course.has_obstacles:
        scale = round(min(max(0.75 * course.gate_size, 0.3), 1.0), 2)
        options |= {"observe_obstacles": True, "obstacle_scale": scale}
    if course.drones > 1:
        options["downwash"] = True
    if course.drones > 1 and course.knows_state:
        options["observe_traffic"] = True
    steps = math.ceil(course.slow_race_time * course.control_rate)
    return options | ({"max_episode_steps": steps} if steps > course.time_limit > 0 else {})


def fit_options(options: Values) -> tuple[Values, Values]:
    """For a recipe whose settings are the same on any course."""
    return {}, needed_options(CourseStatistics.of(options))


def _fit_to_gradients(updates: int, own: Values, options: Values) -> tuple[Values, Values]:
    course = CourseStatistics.of(options)
    needed, settings = needed_options(course), dict[str, Any]()
    # Seen from the next gate, all gates look alike, so what is learnt at one serves at the rest.
    # On a large course, only that view shows a miss of a few centimetres. A policy that needs
    # nothing else keeps the task's own observation.
    is_large = max(course.legs) > LONG_LEG
    if is_large or needed.keys() - {"max_episode_steps", "downwash", "observe_traffic"}:
        needed |= FROM_THE_GATE | {"relative_heading": not course.commands_heading}
        updates, settings = round(1.5 * updates), {"hidden_sizes": (48, 32)}
        settings["lr"] = min(own["lr"], 0.011)  # so long a run could diverge at a higher rate
    updates = round(min(updates * course.difficulty, MOST_UPDATES * course.extent))
    steps = updates * own["n_steps"]
    if course.drones > 1:  # for a racer that has learnt its course alone
        drones = course.drones * max(round(16 / course.drones), 2) * 8
        return _AMONG_RIVALS | {"timesteps": steps * drones, "n_envs": drones}, needed
    guided = max(round(0.2 * updates), FEWEST_GUIDED)
    return settings | {"timesteps": steps * own["n_envs"], "guided": guided}, needed


def _fit_to_ppo(options: Values) -> tuple[Values, Values]:
    """Noise alone seldom finds a way through a tight gate or round a wall. So on any but a plain
    course PPO first copies the cascaded controller, and is then paid for keeping to its line."""
    course = CourseStatistics.of(options)
    if course.is_plain:
        return {}, needed_options(course)
    acceleration = 0.15 * course.acceleration * math.sqrt(course.roominess)
    usual_speed = math.sqrt(acceleration * min(statistics.mean(course.legs), 5) / 2)
    settings = {
        "hidden_sizes": (64, 64),
        "timesteps": round(640 * course.extent) * 256 * 32,
        "imitation": round(160 * course.extent),
        "n_envs": 256,
        "batch_size": 1024,
        "gamma": 0.985,
        "gae_lambda": 0.9,
        "ent_coef": 0.0,
        "log_std_init": -1.3,
        "overtime": 2,
        "shaping": {
            "guide_weight": round(2.8 / usual_speed, 2),
            "guide_acceleration": round(acceleration, 2),
            "progress_weight": 0.4,
            "perception_weight": 0.0,
            "gate_bonus": 1.0,
            "crash_penalty": 8.0,
            "max_episode_steps": 400,
            "residual_scale": 1.2,
        },
    }
    from_the_gate = {
        "relative_position": True,
        "relative_heading": True,
        "observe_body_rates": True,
    }
    return settings, needed_options(course) | from_the_gate


_ANY_TRACK = {"track": "random", **FROM_THE_GATE, "observe_obstacles": True}
_IDEAL = {"obs_noise": False, "action_smoothing": 1.0}
_USUAL_FIT = functools.partial(_fit_to_gradients, 860, _BY_GRADIENTS)
_FAST_FIT = functools.partial(_fit_to_gradients, 1760, _BY_GRADIENTS)
_LONG_FIT = functools.partial(_fit_to_gradients, 1400, _TIME_OPTIMAL)

BPTT_RACE_RECIPES = (
    Recipe(DEFAULT, "race", _BY_GRADIENTS | {"look_weight": 0.15}, fit=_USUAL_FIT),
    Recipe("fast", "race", _BY_GRADIENTS, fit=_FAST_FIT),
    Recipe("generalist", "race", _GENERALIST, _ANY_TRACK, fit=fit_options),
    Recipe("time-optimal", "race", _TIME_OPTIMAL, _IDEAL, fit=_LONG_FIT),
)
PPO_RACE_RECIPE = Recipe(DEFAULT, "race", _BY_PPO, fit=_fit_to_ppo)
_BY_SB3 = {"timesteps": 10_000_000, "n_steps": 64, "ent_coef": 0.003, "shaping": RACE_SHAPING}
SB3_RACE_RECIPE = Recipe(DEFAULT, "race", _BY_SB3, fit=fit_options)
