"""Tuned settings for each task and learner. docs/training.md has what they reach."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from flybots.checks import unknown
from flybots.learn.config import OPTIMIZERS, PPO, TrainConfig, settings
from flybots.sim.task import Task

Settings = dict[str, Any]

DEFAULT_OPTIMIZER = {"hover": "ars", "waypoint": "ars", "landing": "ars"}  # else "ppo"

_FOR_LEARNER: dict[str, Settings] = {
    "ars": {"iterations": 150, "episodes_per_candidate": 16, "fixed_task_seeds": False},
    "cem": {
        "iterations": 150,
        "episodes_per_candidate": 16,
        "fixed_task_seeds": False,
        "noise": 0.1,
    },
    "ppo": {"hidden_sizes": (128, 128), "timesteps": 4_000_000},
    "sb3-ppo": {"hidden_sizes": (128, 128), "timesteps": 4_000_000},
}

_RACE_SHAPING = {"gate_bonus": 5.0, "crash_penalty": 2.0}

_FOR_TASK: dict[tuple[str, str], Settings] = {
    ("race", "ppo"): {"timesteps": 10_000_000, "ent_coef": 0.003, "shaping": _RACE_SHAPING},
    ("race", "sb3-ppo"): {"timesteps": 10_000_000, "ent_coef": 0.003, "shaping": _RACE_SHAPING},
}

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
        "shaping": {},
    },
}
_SWIFT_RESUME_LR = {"same task": 5e-5, "other options": 1e-4}


def tuned_config(
    task: str | Task, recipe: str, changes: Mapping[str, Any], resuming: str | None = None
) -> TrainConfig:
    """The recipe with `changes`. `resuming` is None, "same task" or "other options"."""
    if recipe not in NAMED:
        raise unknown("recipe", recipe, NAMED)
    name = task if isinstance(task, str) else ""
    usual = DEFAULT_OPTIMIZER.get(name, "ppo") if recipe == "default" else "ppo"
    optimizer = changes.get("optimizer", usual)
    if optimizer not in OPTIMIZERS:
        raise unknown("optimizer", optimizer, OPTIMIZERS)
    if recipe != "default" and optimizer not in PPO:
        raise ValueError(f"the {recipe} recipe is for ppo or sb3-ppo, not {optimizer}")

    values = {"optimizer": optimizer} | _FOR_LEARNER[optimizer]
    values |= _FOR_TASK.get((name, optimizer), {}) if recipe == "default" else NAMED[recipe]
    if recipe == "swift" and resuming:
        values["lr"] = _SWIFT_RESUME_LR[resuming]
    config = TrainConfig(**values, top_directions=1)
    return changed(config, {"directions": config.directions} if optimizer == "ars" else {}, changes)


def changed(config: TrainConfig, *changes: Mapping[str, Any]) -> TrainConfig:
    """Refuses a setting that the learner would ignore. New `directions` keep their better half."""
    values = {name: value for change in changes for name, value in change.items()}
    optimizer = values.get("optimizer", config.optimizer)
    for field in settings():
        users = field.metadata["used_by"]
        if field.name in values and optimizer in OPTIMIZERS and optimizer not in users:
            raise ValueError(
                f"{field.name} is a setting of {' and '.join(users)}, and the optimizer is "
                f"{optimizer}; choose one with --optimizer or optimizer="
            )
    if isinstance(values.get("directions"), int):
        values.setdefault("top_directions", max(values["directions"] // 2, 1))
    return dataclasses.replace(config, **values)
