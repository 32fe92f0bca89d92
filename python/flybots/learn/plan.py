"""Works out what a run is to do from a recipe, the caller's changes and a file to resume."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flybots.checks import check_keys
from flybots.files import StrPath, shipped
from flybots.learn.checkpoints import Checkpoint, newest_checkpoint
from flybots.learn.config import TrainConfig
from flybots.learn.learner import Assignment, Resuming
from flybots.learn.recipes import changed, recipe_options, tuned_config
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import (
    OBJECTS,
    RESIDUAL_SWITCHES,
    TaskLike,
    as_task,
    declared,
    has_residuals,
    inherited,
    task_name,
)
from flybots.sim.rollouts import check_ends
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

_MACHINE = ("threads", "backend")
_BUDGET = ("timesteps", "iterations")


@dataclasses.dataclass(frozen=True)
class Plan:
    assignment: Assignment
    task_options: dict[str, Any]
    """Every option of the task in force, with no shaping."""
    machine: dict[str, Any]
    checkpoint: Checkpoint | None
    """Set if this run continues an unfinished one."""


def make_plan(
    task: TaskLike,
    config: TrainConfig | None,
    recipe: str | None,
    resume: StrPath | MLPPolicy | None,
    keywords: Mapping[str, Any],
) -> Plan:
    task = as_task(task)
    if config is not None and (recipe or not isinstance(config, TrainConfig)):
        raise ValueError("config must be a TrainConfig, and cannot be combined with a recipe")
    settings = [field.name for field in dataclasses.fields(TrainConfig)]
    check_keys("setting or task option", keywords, [*settings, *_MACHINE, *declared(task)])
    changes, machine, given = (
        {name: value for name, value in keywords.items() if name in names and value is not None}
        for names in (settings, _MACHINE, declared(task))
    )

    given = recipe_options(recipe, task_name(task)) | given
    start, checkpoint = _open(resume, task_name(task))
    options = _in_force(task, given, start, is_checkpoint=checkpoint is not None)
    resuming = None if start is None else _difference(task, start, options)
    if config is None and checkpoint and _keeps_learner(checkpoint, recipe, changes):
        config = checkpoint.config
    if config is None:
        config = tuned_config(task, recipe or "default", changes, resuming)
    else:
        config = changed(config, changes)
    if (
        start is not None
        and changes.get("hidden_sizes")
        and config.hidden_sizes != start.hidden_sizes
    ):
        raise ValueError(
            f"the resumed policy has hidden sizes {start.hidden_sizes}, and keeps them"
        )

    # The caller's own reward weights outrank a recipe's shaping.
    shaping = _clean_shaping(task, config.shaping)
    shaping = {k: v for k, v in shaping.items() if k not in given or "shaping" in changes}
    config = dataclasses.replace(config, shaping=shaping)
    if checkpoint and (resuming != "same task" or not _continues(checkpoint, config)):
        checkpoint = None
    assignment = Assignment(task, options | shaping | machine, config, start, resuming)
    VecSim(task, **assignment.options)  # checks the shaping and the machine
    return Plan(assignment, options, machine, checkpoint)


def _difference(task: str | Task, start: MLPPolicy, options: Mapping[str, Any]) -> Resuming:
    differing = [name for name, value in options.items() if start.options.get(name, value) != value]
    if start.task != task_name(task) or any(declared(task)[name].inherited for name in differing):
        return "other task"
    return "other conditions" if differing else "same task"


def _clean_shaping(task: str | Task, shaping: Mapping[str, Any]) -> dict[str, Any]:
    """In the plain types that a checkpoint can hold."""
    options = declared(task)
    check_keys(
        "option for shaping",
        shaping,
        [name for name, option in options.items() if not option.inherited and name not in OBJECTS],
    )
    return {name: np.asarray(value).tolist() for name, value in shaping.items()}


def _open(
    resume: StrPath | MLPPolicy | None, task: str
) -> tuple[MLPPolicy | None, Checkpoint | None]:
    if resume is None or isinstance(resume, MLPPolicy):
        return resume, None
    path = Path(resume)
    if path.is_dir():
        path = newest_checkpoint(path, task)
    elif not path.exists():
        path = shipped("policies").get(str(resume), path)
    policy = MLPPolicy.load(path)
    return policy, Checkpoint.load(path, policy)


def _in_force(
    task: str | Task, given: Mapping[str, Any], start: MLPPolicy | None, is_checkpoint: bool
) -> dict[str, Any]:
    """A policy hands down what evaluation inherits, and a checkpoint of this task everything."""
    options = inherited(task, start.options if start else {}, given)
    if start is not None and is_checkpoint and start.task == task_name(task):
        # Only what differs from its default, so that a changed `obs_noise` or `randomize` still
        # reaches the options that follow it.
        leaders = {name: start.options[name] for name in ("obs_noise", "randomize")}
        usual = VecSim(task, **leaders).options
        own = {
            k: v
            for k, v in start.options.items()
            if v != usual[k] and not declared(task)[k].inherited
        }
        kept = leaders | own
        if has_residuals(given):  # they bring their own default for the switches
            kept = {k: v for k, v in kept.items() if k not in RESIDUAL_SWITCHES}
        options = kept | options
    sim = VecSim(task, **options)
    check_ends(sim)
    return dict(sim.options)


def _keeps_learner(checkpoint: Checkpoint, recipe: str | None, changes: Mapping[str, Any]) -> bool:
    optimizer = checkpoint.config.optimizer
    return recipe is None and changes.get("optimizer", optimizer) == optimizer


def _continues(checkpoint: Checkpoint, config: TrainConfig) -> bool:
    """Whether the run is the checkpoint's own, perhaps with another budget or device."""
    kept = {name: getattr(checkpoint.config, name) for name in (*_BUDGET, "device")}
    if dataclasses.replace(config, **kept) != checkpoint.config:
        return False
    if config.optimizer in ("ars", "cem"):
        return checkpoint.iteration < config.iterations
    return checkpoint.steps + config.n_envs * config.n_steps <= config.timesteps
