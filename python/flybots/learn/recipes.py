"""Tuned settings for each task and learner. docs/training.md has what they reach."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.checks import unknown
from flybots.learn.config import OPTIMIZERS, PPO, SEARCH, TrainConfig, settings
from flybots.learn.learner import Resuming
from flybots.sim.task import Task

Settings = dict[str, Any]

DEFAULT_OPTIMIZER = {"hover": "ars", "waypoint": "ars", "landing": "ars"}  # else "ppo"

_SEARCH = {"episodes_per_candidate": 16, "fixed_task_seeds": False}
_PPO = {"hidden_sizes": (128, 128), "timesteps": 4_000_000, "n_steps": 32}
_FOR_LEARNER: dict[str, Settings] = {
    "ars": _SEARCH | {"iterations": 200, "directions": 32, "step_size": 0.03, "noise": 0.04},
    "cem": _SEARCH | {"iterations": 200, "noise": 0.1, "noise_floor": 0.02},
    "ppo": _PPO | {"epochs": 2, "lr": 3e-3},
    "sb3-ppo": _PPO,
}

# Harder starts than the task's, so that its rare hard ones are no surprise.
_HOVER = {"shaping": {"spawn_distance": 1.5, "spawn_speed": 0.7, "spawn_tilt": 0.2}}
# A pull that reaches the starting height, and a margin on the touchdown.
_LANDING = {"shaping": {"distance_scale": 5.0, "landing_speed": 0.7, "pad_radius": 0.4}}
# Nearness is flat both far from the path and on it. A cost on distance has a slope everywhere.
_TRAJECTORY = {
    "shaping": {
        "distance_weight": 1.0,
        "alive_bonus": 3.0,
        "speed_weight": 0.0,
        "tilt_weight": 0.0,
        "spawn_distance": 0.5,
        "max_episode_steps": 200,
    }
}
_RACE_SHAPING = {
    "gate_bonus": 5.0,  # without it, parking in front of a gate pays
    "crash_penalty": 2.0,
    "approach_weight": 1.0,
    "max_episode_steps": 250,  # for more starts, and more draws of the residuals
    "residual_scale": 1.4,  # most crashes come from their rare large draws
}
_RACE = {"ent_coef": 0.003, "shaping": _RACE_SHAPING}
# It learns a faster lap than SB3 does, and needs more caution to keep it reliable.
_BUILT_IN_RACE = {
    "timesteps": 12_000_000,
    "lr": 4e-3,
    "gamma": 0.992,
    "gae_lambda": 0.94,
    "shaping": _RACE_SHAPING | {"crash_penalty": 4.0, "residual_scale": 1.6},
}
_SMALL_PPO = {"hidden_sizes": (64, 64), "n_envs": 256, "batch_size": 1024, "ent_coef": 0.002}

_FOR_TASK: dict[tuple[str, str], Settings] = {
    ("hover", "ars"): _HOVER,
    **{("landing", optimizer): _LANDING for optimizer in OPTIMIZERS},
    **{("trajectory", optimizer): _TRAJECTORY for optimizer in SEARCH},
    **{("trajectory", ppo): _TRAJECTORY | _SMALL_PPO | {"timesteps": 6_000_000} for ppo in PPO},
    ("race", "ppo"): _RACE | _BUILT_IN_RACE,
    ("race", "sb3-ppo"): _RACE | {"timesteps": 10_000_000, "n_steps": 64},
}

_LONG_RUN = {"n_envs": 1024, "lr": 2e-3, "ent_coef": 0.003}

NAMED: dict[str, Settings] = {
    "default": {},
    # As published with Swift, on the task's own reward.
    "swift": {
        "n_envs": 100,
        "n_steps": 1500,
        "batch_size": 256,
        "epochs": 10,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "clip_range": 0.2,
        "ent_coef": 0.01,
        "timesteps": 3_000_000,
        "seed": 42,
        "lr": 3e-4,
        "lr_decay": False,
        "log_std_init": 0.0,
        "soap": False,
        "shaping": {},
    },
    # For any track: speed pays only up to a point, and lining up with a gate pays too.
    "generalist": _LONG_RUN
    | {
        "hidden_sizes": (128, 128, 128),
        "timesteps": 30_000_000,
        "batch_size": 4096,
        "gamma": 0.995,
        "shaping": {
            "gate_bonus": 3.0,
            "approach_weight": 3.0,
            "progress_limit": 4.0,
            "clearance_weight": 0.3,
            "perception_weight": 0.03,
            "perception_sharpness": 1.0,
            "rate_weight": 4e-4,
            "max_episode_steps": 400,
        },
    },
    # For the shortest lap: nothing counts but progress.
    "time-optimal": _LONG_RUN
    | {
        "timesteps": 80_000_000,
        "n_steps": 64,
        "batch_size": 8192,
        "gamma": 0.993,
        "shaping": {
            "gate_bonus": 5.0,
            "crash_penalty": 2.0,
            "perception_weight": 0.0,
            "rate_weight": 0.0,
            "smoothness_weight": 0.0,
            "max_episode_steps": 700,
        },
    },
}
_RACE_OPTIONS: dict[str, Settings] = {
    "generalist": {
        "track": "random",
        "gates_ahead": 2,
        "relative_position": True,
        "relative_heading": True,
        "observe_obstacles": True,
    },
    "time-optimal": {"obs_noise": False, "action_smoothing": 1.0},
}


def recipe_options(recipe: str | None, task: str) -> Settings:
    """The task options that belong to a recipe."""
    if recipe is not None and recipe not in list(NAMED):
        raise unknown("recipe", recipe, NAMED)
    if recipe in _RACE_OPTIONS and task != "race":
        raise ValueError(f"the {recipe} recipe is for race, not {task}")
    return _RACE_OPTIONS.get(recipe or "default", {})


def tuned_config(
    task: str | Task, recipe: str | None, optimizer: str | None, resuming: Resuming | None = None
) -> TrainConfig:
    name = task if isinstance(task, str) else ""
    recipe = recipe or "default"
    optimizer = optimizer or (DEFAULT_OPTIMIZER.get(name, "ppo") if recipe == "default" else "ppo")
    if optimizer not in OPTIMIZERS:
        raise unknown("optimizer", optimizer, OPTIMIZERS)
    if recipe != "default" and optimizer not in PPO:
        raise ValueError(f"the {recipe} recipe is for ppo or sb3-ppo, not {optimizer}")

    values: Settings = {"optimizer": optimizer} | _FOR_LEARNER[optimizer]
    values |= _FOR_TASK.get((name, optimizer), {}) if recipe == "default" else NAMED[recipe]
    if recipe == "swift" and resuming:
        values["lr"] = 5e-5 if resuming == "same task" else 1e-4
    elif resuming and optimizer in PPO:
        # A new optimiser's first steps are blind, and would undo a good policy.
        values["warm_up"] = 10
        if resuming != "other task":
            values["lr"] = TrainConfig(**values).lr / 5
    return TrainConfig(**_with_top_directions(values))


def _with_top_directions(values: Mapping[str, Any]) -> Settings:
    if "directions" not in values:
        return dict(values)
    directions = TrainConfig(directions=values["directions"], top_directions=1).directions
    return {"top_directions": max(directions // 2, 1), **values}


def changed(config: TrainConfig, values: Mapping[str, Any]) -> TrainConfig:
    """Refuses a setting that the learner would ignore. New `directions` keep their better half."""
    optimizer = values.get("optimizer", config.optimizer)
    for field in settings():
        users = field.metadata["used_by"]
        if field.name in values and optimizer in OPTIMIZERS and optimizer not in users:
            raise ValueError(
                f"{field.name} is a setting of {' and '.join(users)}, and the optimizer is "
                f"{optimizer}; choose one with --optimizer or optimizer="
            )
    if optimizer in PPO and np.size(values.get("hidden_sizes", 1)) == 0:
        raise ValueError("PPO needs at least one hidden layer; ars and cem train linear policies")
    return dataclasses.replace(config, **_with_top_directions(values))
