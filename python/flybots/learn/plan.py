"""Works out what a run is to do from a recipe, the caller's changes and a file to resume."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.checks import check_keys
from flybots.files import StrPath
from flybots.learn.checkpoints import Checkpoint
from flybots.learn.config import TrainConfig
from flybots.learn.learner import Assignment
from flybots.learn.origin import Origin
from flybots.learn.recipes import changed, recipe_options, tuned_config
from flybots.policy.mlp import MLPPolicy
from flybots.rollouts import check_ends
from flybots.sim.options import OBJECTS, TaskLike, as_task, declared, task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

_MACHINE = ("threads", "backend")


@dataclasses.dataclass(frozen=True)
class Plan:
    assignment: Assignment
    task_options: dict[str, Any]
    """Every option of the task in force, with no shaping."""
    machine: dict[str, Any]
    recipe: str
    checkpoint: Checkpoint | None = None
    """Set if this run continues an unfinished one."""
    resumed: str = ""
    """From what, and how, in words."""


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
    changes, machine, given = _sort_keywords(task, keywords)
    given = recipe_options(recipe, task_name(task)) | given
    origin = None if resume is None else Origin.open(resume, task_name(task))
    sim = VecSim(task, **(origin.options(task, given) if origin else given))
    check_ends(sim)
    options = dict(sim.options)
    # Reward weights that the caller chose, now or in the resumed run, outrank a recipe's shaping.
    chosen = {
        n for n, option in declared(task).items() if n in given or options[n] != option.default
    }

    def settle(base: TrainConfig) -> TrainConfig:
        result = changed(base, changes)
        shaping = _clean_shaping(task, result.shaping, set() if "shaping" in changes else chosen)
        return dataclasses.replace(result, shaping=shaping)

    def plan(settled: TrainConfig, start: MLPPolicy | None, name: str | None, **more: Any) -> Plan:
        relation = origin.relation(task, options) if origin else None
        training = options | dict(settled.shaping) | machine
        VecSim(task, **training)  # checks the shaping and the machine
        assignment = Assignment(task, training, settled, start, relation)
        return Plan(assignment, options, machine, name or "default", **more)

    if origin is None:
        return plan(
            settle(config or tuned_config(task, recipe, changes.get("optimizer"))), None, recipe
        )

    optimizer = changes.get("optimizer", origin.optimizer)
    earlier = origin.checkpoint
    if earlier and (recipe or earlier.recipe, optimizer) != (earlier.recipe, origin.optimizer):
        earlier = None
    recipe = earlier.recipe if earlier else recipe
    tuned = config or tuned_config(task, recipe, optimizer, origin.relation(task, options))
    same_run = settle(config or (earlier.config if earlier else tuned))
    obstacle = origin.obstacle(task, options, same_run)
    if origin.checkpoint and not obstacle:
        kept = origin.checkpoint
        resumed = f"from {origin.name}, at step {kept.steps:,} of the same run"
        return plan(same_run, kept.policy, recipe, checkpoint=kept, resumed=resumed)

    if earlier and config is None:
        tuned = dataclasses.replace(earlier.config, lr=tuned.lr, warm_up=tuned.warm_up)
    settled = settle(tuned)
    start = _start_from(origin.policy, settled, changes, is_explicit=config is not None)
    return plan(settled, start, recipe, resumed=f"from {origin.name}, as a new run: {obstacle}")


def _sort_keywords(task: str | Task, keywords: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Into the learner's settings, the machine's, and task options."""
    settings = [field.name for field in dataclasses.fields(TrainConfig)]
    if "episodes" in keywords:
        raise ValueError("in Python, the flag --episodes is called episodes_per_candidate")
    check_keys("setting or task option", keywords, [*settings, *_MACHINE, *declared(task)])
    return [
        {name: value for name, value in keywords.items() if name in names and value is not None}
        for names in (settings, _MACHINE, declared(task))
    ]


def _clean_shaping(task: str | Task, shaping: Mapping[str, Any], skip: set[str]) -> dict[str, Any]:
    """In the plain types that a checkpoint can hold."""
    allowed = [n for n, option in declared(task).items() if not (option.inherited or n in OBJECTS)]
    check_keys("option for shaping", shaping, allowed)
    return {name: np.asarray(value).tolist() for name, value in shaping.items() if name not in skip}


def _start_from(
    policy: MLPPolicy, config: TrainConfig, changes: Mapping[str, Any], is_explicit: bool
) -> MLPPolicy:
    asks_for_sizes = "hidden_sizes" in changes or (is_explicit and config.hidden_sizes)
    if asks_for_sizes and config.hidden_sizes != policy.hidden_sizes:
        raise ValueError(
            f"the resumed policy has hidden sizes {policy.hidden_sizes}, and keeps them"
        )
    start = policy.with_parameters(policy.parameters)
    if "log_std_init" in changes:
        start.training = {k: v for k, v in policy.training.items() if k != "log_std"}
    return start
