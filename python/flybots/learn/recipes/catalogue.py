"""Each learner's recipes, and how their settings change when a run starts from a policy."""

import dataclasses
import math
from typing import Any

from flybots.learn.recipes.hardware import HARDWARE_RECIPES
from flybots.learn.recipes.lsy import LSY_RECIPE
from flybots.learn.recipes.presets import (
    ARS_HOVER,
    BPTT_GOAL_RECIPES,
    DEFAULT,
    PPO_HOVER,
    PPO_RECIPES,
    SEARCH_RECIPES,
    Recipe,
    Resuming,
    Values,
    own_task_recipe,
)
from flybots.learn.recipes.race import BPTT_RACE_RECIPES, PPO_RACE_RECIPE, SB3_RACE_RECIPE
from flybots.learn.recipes.vision import VISION_RECIPES
from flybots.learn.settings import TrainConfig, own_settings
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import base_of, declared, has_course
from flybots.sim.task import Task, has_methods

RECIPES = {
    "ars": (*SEARCH_RECIPES, ARS_HOVER),
    "cem": SEARCH_RECIPES,
    "ppo": (*PPO_RECIPES, PPO_HOVER, PPO_RACE_RECIPE),
    "sb3-ppo": (*PPO_RECIPES, SB3_RACE_RECIPE),
    "bptt": (*BPTT_GOAL_RECIPES, *BPTT_RACE_RECIPES, *HARDWARE_RECIPES, LSY_RECIPE),
    "dagger": VISION_RECIPES,
}
RECIPE_NAMES = list(dict.fromkeys(recipe.name for own in RECIPES.values() for recipe in own))

_SEARCH = {"iterations": 200, "episodes_per_candidate": 16, "fixed_task_seeds": False}
_PPO = {"hidden_sizes": (128, 128), "timesteps": 4_000_000, "n_steps": 32}
_BPTT = {"hidden_sizes": (64, 64), "timesteps": 2_150_400, "n_envs": 32, "n_steps": 48}
# A drone's next steps teach little that its last did not, so many drones fly a few steps each.
_DAGGER = {"hidden_sizes": (64, 192, 128), "n_envs": 2048, "n_steps": 8, "batch_size": 1024}
_FOR_ANY_TASK: dict[str, Values] = {
    "ars": _SEARCH | {"directions": 32, "top_directions": 16, "step_size": 0.03, "noise": 0.04},
    "cem": _SEARCH | {"noise": 0.1, "noise_floor": 0.02},
    "ppo": _PPO | {"epochs": 2, "lr": 3e-3},
    "sb3-ppo": _PPO,
    "bptt": _BPTT | {"lr": 8e-3, "warm_up": 20},
    "dagger": _DAGGER | {"epochs": 2, "lr": 3e-3, "warm_up": 10},
}


def find_recipe(optimizer: str, name: str, task: str | Task) -> Recipe | None:
    """Every learner has a default one."""
    base = base_of(task)
    if (optimizer, name) == ("bptt", DEFAULT) and has_methods(task) and not has_course(task):
        return own_task_recipe(base, _usual_rate(task))  # the base's suits only its own reward
    found = {recipe.task: recipe for recipe in RECIPES[optimizer] if recipe.name == name}
    untuned = Recipe(DEFAULT, None, {}) if name == DEFAULT else None
    return found.get(base) or found.get(None) or untuned


def rate_ratio(task: str | Task, options: Values) -> float:
    """The control rate over the one at which the task's recipes are stated."""
    return float(options["control_rate"] / _usual_rate(task))


def _usual_rate(task: str | Task) -> float:
    base = declared(base_of(task))
    usual = base if base["max_episode_steps"].default else declared(task)  # bare physics has none
    return float(usual["control_rate"].default)


def tuned_config(optimizer: str, recipe: Recipe, ratio: float, is_deep: bool) -> TrainConfig:
    """At `ratio` times the usual control rate, horizons, budgets, time limits and discounts still
    last as many seconds."""
    values = {**_FOR_ANY_TASK[optimizer], **recipe.settings, **(recipe.deep if is_deep else {})}
    config = TrainConfig(optimizer, **own_settings(optimizer, values))
    if ratio == 1:
        return config
    steps = max(round(config.n_steps * ratio), 1)
    changes: dict[str, Any] = {
        "n_steps": steps,
        "timesteps": config.timesteps * steps // config.n_steps,
        "batch_size": max(config.batch_size * steps // config.n_steps, 2),
        "gamma": round(config.gamma ** (1 / ratio), 6),
        "gae_lambda": round(config.gae_lambda ** (1 / ratio), 6),
    }
    if limit := config.shaping.get("max_episode_steps"):
        changes["shaping"] = {**config.shaping, "max_episode_steps": math.ceil(limit * ratio)}
    return dataclasses.replace(config, **own_settings(optimizer, changes))


def fine_tuning(tuned: TrainConfig, resuming: Resuming, start: MLPPolicy | None) -> Values:
    """`start` is None if the caller named a recipe, which outranks what a policy hands on."""
    optimizer, is_new = tuned.optimizer, resuming == "other task"
    # In other conditions dagger may get a new teacher, which takes another line.
    is_gentle = resuming == "same task" if optimizer == "dagger" else not is_new
    changes = {"lr": tuned.lr / 5 if is_gentle else tuned.lr, "input_limit": 0.0}
    if optimizer in ("ppo", "sb3-ppo"):  # a new optimiser's first steps would undo a good policy
        changes["warm_up"] = 10
    if is_new:
        changes["guided"] = tuned.guided
    else:
        changes |= {"guided": 0, "imitation": 0, "starts": 1}
    if start and "look_weight" in start.training:
        changes["look_weight"] = start.training["look_weight"].tolist()
    if start and "log_std" not in start.training and not is_new:
        changes["log_std_init"] = -2.0  # it has never flown with noise, and should not learn to
    return own_settings(optimizer, changes)
