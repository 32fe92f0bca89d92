"""Resolves the arguments of `train` once, into all that a run needs.

A run starts from nothing, continues a checkpoint's run, or starts anew from a policy.
"""

import dataclasses
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flybots import backends
from flybots._support.checks import check_keys
from flybots._support.files import StrPath, shipped
from flybots._support.seeds import Seeds
from flybots.episodes.evaluation import closing_options
from flybots.episodes.loop import check_ends
from flybots.learn.algorithms.learner import Learner
from flybots.learn.algorithms.registry import LEARNERS, check_effects, choose_learner
from flybots.learn.algorithms.widening import RIVAL_VIEWS
from flybots.learn.recipes.catalogue import find_recipe, fine_tuning, rate_ratio, tuned_config
from flybots.learn.recipes.presets import DEFAULT, Recipe, Values
from flybots.learn.selection import Criterion
from flybots.learn.settings import (
    COST_SETTINGS,
    SETTINGS,
    TrainConfig,
    budget,
    changed_settings,
    with_implied,
)
from flybots.learn.training.checkpoints import Checkpoint
from flybots.learn.training.identity import Identity, fingerprint, identity
from flybots.learn.training.outputs import Places
from flybots.learn.training.resuming import (
    difference,
    file_in,
    furthest_of_command,
    has_budget_left,
    is_of_command,
    refitted,
    relation,
    trained_with,
)
from flybots.policy.conditions import flying_options
from flybots.policy.mlp import MLPPolicy
from flybots.policy.vec_normalize import refuse_statistics
from flybots.sim.options import (
    TaskLike,
    as_task,
    base_of,
    chosen_options,
    declared,
    file_options,
    has_course,
    inherited,
    own_options,
    resolve_options,
    tagged,
    task_name,
)
from flybots.sim.task import Task, overrides
from flybots.sim.vecsim import VecSim

AUTO = "auto"
_MACHINE = ("threads", "backend")


@dataclasses.dataclass(frozen=True)
class Plan:
    task: str | Task
    task_options: dict[str, Any]
    """Every option of the task in force, with no shaping."""
    config: TrainConfig
    machine: dict[str, Any]
    recipe: str
    tuned: TrainConfig
    """What that recipe gives for these options."""
    derived: Values
    """The options that it added to suit the rest."""
    start: MLPPolicy | None = None
    checkpoint: Checkpoint | None = None
    """Set if this run continues another."""
    difference: str = ""
    """How it differs from the run that it resumes, in words."""
    source: str = ""
    """The name of what it resumes."""
    command: str | None = None
    """The fingerprint of a run that started from nothing, by which `resume="auto"` knows it."""
    requeued: bool = False
    is_judged_from_line: bool = True
    """As against from all of a race's starts."""
    remark: str = dataclasses.field(default="", compare=False)
    """Why it trains by another learner than the task's usual one."""

    @property
    def training_options(self) -> dict[str, Any]:
        shaped = {**self.task_options, **self.config.shaping}
        return resolve_options(self.task, shaped) | self.machine

    @property
    def evaluation_options(self) -> dict[str, Any]:
        if not self.is_judged_from_line:
            return self.task_options | self.machine
        return closing_options(self.task, self.task_options) | self.machine

    @property
    def criterion(self) -> Criterion:
        usual, options = declared(base_of(self.task)), self.task_options
        has_weights = any(
            options[name] != usual[name].default for name in tagged(self.task, "reward")
        )
        if self.config.keep == "last":
            return "last"
        if has_weights or (isinstance(self.task, Task) and overrides(self.task, "reward")):
            return "return"
        # No held-out figure measures such a cost, but training lowers it.
        own = changed_settings(self.config).keys() & changed_settings(self.config, self.tuned)
        if own & COST_SETTINGS:
            return "recency"
        return "time" if has_course(self.task) else "progress"

    @property
    def resumed(self) -> str:
        """From what, and how, in words."""
        if self.checkpoint:
            return f"from {self.source}, at step {self.checkpoint.record.steps:,} of the same run"
        more = budget(self.config).setting
        why = self.difference or f"its run has spent the budget; more {more} extend it"
        return f"from {self.source}, as a new run: {why}" if self.start else ""

    def identity(self) -> Identity:
        decisive = identity(self.task, self.task_options, self.config)
        return decisive | {"backend": self.machine.get("backend")}

    def make_learner(self) -> Learner:
        if self.remark:
            logging.getLogger("flybots").warning(self.remark)
        kind, options = LEARNERS[self.config.optimizer], self.training_options
        worlds = budget(self.config, options["drones"]).worlds
        sim = VecSim(self.task, worlds, Seeds.derive(self.config.seed).training, **options)
        sim.reset()  # from here on, a reset goes to the next episode
        return kind(sim, self.config, self.start, self.evaluation_options)

    def continuing(self, checkpoint: Checkpoint) -> "Plan":
        return dataclasses.replace(self, start=checkpoint.policy, checkpoint=checkpoint)


class _Request(NamedTuple):
    """The arguments of `train`, sorted."""

    task: str | Task
    config: TrainConfig | None
    recipe: str | None
    settings: Values
    options: Values
    machine: dict[str, Any]
    is_users: bool = True
    """Only then is an option with no effect refused."""


def make_plan(
    task: TaskLike,
    config: TrainConfig | None,
    recipe: str | None,
    resume: StrPath | MLPPolicy | None,
    keywords: Values,
    places: Places = Places(),  # noqa: B008 - a tuple
    vec_normalize: Any = None,
) -> Plan:
    """Takes the arguments of `train`. `places` help to tell this run's checkpoints from others."""
    request = _sort(as_task(task), config, recipe, keywords)
    if resume is None or resume == AUTO or isinstance(resume, MLPPolicy):
        refuse_statistics(vec_normalize)
    if isinstance(resume, MLPPolicy):
        return _resolve(request, "the given policy", resume)
    if resume is None or resume == AUTO:
        plan = _resolve(request)
        plan = dataclasses.replace(plan, command=fingerprint(plan.identity()))
        path = resume and furthest_of_command(plan.identity(), task_name(plan.task), places)
        if not (checkpoint := path and Checkpoint.load(path)):
            return plan
        return dataclasses.replace(plan.continuing(checkpoint), source=str(path), requeued=True)

    path = Path(resume)
    if path.is_dir():
        path = file_in(
            path, request.task, places, lambda c: _resolve(request, "", c.best, c).difference
        )
    file = path if path.exists() else shipped("policies").get(str(resume), path)
    checkpoint = Checkpoint.load(file)
    start = checkpoint.best if checkpoint else MLPPolicy.load(file, vec_normalize)
    plan = _resolve(request, str(path), start, checkpoint)
    if plan.checkpoint and is_of_command(plan.checkpoint, plan.identity()):
        return dataclasses.replace(plan, command=fingerprint(plan.identity()))
    return plan


def pretraining(plan: Plan, learner: Learner) -> list[Plan]:
    """The runs whose best policy this one builds on, one for each seed that it tries."""
    task, stored = plan.task, plan.checkpoint.pretraining if plan.checkpoint else ()
    plans = [
        dataclasses.replace(
            plan.continuing(one), task_options=trained_with(task, one.policy), config=one.config
        )
        for one in stored
    ]
    if not plans:
        if plan.checkpoint or not (changes := learner.pretraining()):
            return []
        chosen = chosen_options(task, plan.task_options)
        keywords = {name: value for name, value in chosen.items() if name not in plan.derived}
        keywords |= inherited(task, plan.task_options, {}) | plan.machine
        keywords |= {"seed": plan.config.seed, **changes}
        start = keywords.pop("resume", None)
        recipe = plan.recipe if keywords["optimizer"] == plan.config.optimizer else None
        request = _sort(task, None, recipe, keywords)._replace(is_users=False)
        plans, limit = [_resolve(request, "", start)], plan.config.timesteps
        # In a run from nothing, a budget below the recipe's limits the pretraining too.
        if not plan.start and limit < min(plans[0].config.timesteps, plan.tuned.timesteps):
            plans = [_resolve(request._replace(settings={**request.settings, "timesteps": limit}))]
    seeds = learner.random().integers(2**31, size=learner.pretraining_tries - 1).tolist()
    configs = [dataclasses.replace(plans[0].config, seed=seed) for seed in seeds[len(plans) - 1 :]]
    start = None if stored else plans[0].start
    plans += [
        dataclasses.replace(plans[0], config=one, start=start, checkpoint=None) for one in configs
    ]
    shared: dict[str, Any] = {
        "machine": plan.machine | {"threads": max(learner.sim.threads // len(plans), 1)},
        "is_judged_from_line": learner.pretrains_from_line,
    }
    return [dataclasses.replace(one, **shared) for one in plans]


def _sort(
    task: str | Task, config: TrainConfig | None, recipe: str | None, keywords: Values
) -> _Request:
    if config is not None and (recipe or not isinstance(config, TrainConfig)):
        raise ValueError("config must be a TrainConfig, and cannot be combined with a recipe")
    if "episodes" in keywords:
        raise ValueError("in Python, the flag --episodes is called episodes_per_candidate")
    check_keys("setting or task option", keywords, [*SETTINGS, *_MACHINE, *declared(task)])
    settings, options, machine = (
        {name: value for name, value in keywords.items() if name in names and value is not None}
        for names in (SETTINGS, declared(task), _MACHINE)
    )
    backends.choose(machine.get("backend"))
    backends.thread_count(machine.get("threads"))
    return _Request(task, config, recipe, settings, options, machine)


def _resolve(
    request: _Request,
    source: str = "",
    start: MLPPolicy | None = None,
    checkpoint: Checkpoint | None = None,
) -> Plan:
    """First the learner, then its recipe, then the options, and last the settings."""
    task, config, named, settings, given, machine, _ = request
    asked = {"optimizer": config.optimizer, **changed_settings(config)} if config else {}
    asked |= settings
    earlier = checkpoint.config if checkpoint else None
    optimizer, remark = choose_learner(task, named or DEFAULT, asked, given, start, earlier)

    recipe = find_recipe(optimizer, named or DEFAULT, task)
    stored = checkpoint.record.recipe if checkpoint else ""
    if earlier and earlier.optimizer == optimizer and named in (None, stored):
        recipe = find_recipe(optimizer, stored, task) or recipe
    else:
        earlier = None
    assert recipe is not None

    is_starts_recipe = not named or earlier is not None
    options, derived, fitted = _options(request, recipe, source, start, is_starts_recipe)
    is_deep = bool(asked.get("hidden_sizes") or (start and start.hidden_sizes))
    tuned = tuned_config(optimizer, fitted, rate_ratio(task, options), is_deep)
    if earlier and start and recipe.fit and "track" in start.options:
        before = trained_with(task, start)
        then = tuned_config(optimizer, recipe.fitted(before)[0], rate_ratio(task, before), is_deep)
        earlier = refitted(earlier, then, tuned)

    def completed(base: TrainConfig, is_new: bool = True) -> TrainConfig:
        """With the caller's settings. Options that the caller chose, now or in the resumed run,
        outrank a new run's shaping."""
        usual = declared(task if config else base_of(task))
        chosen = {*given, *(() if config else own_options(task))}
        chosen |= {k for k in base.shaping if k in usual and options[k] != usual[k].default}
        if options.get("path") and "path_variation" not in base.shaping:
            chosen.add("max_episode_steps")  # shorter episodes would never reach the path's end
        outranked = chosen - derived.keys() if is_new else ()
        shaping = {k: v for k, v in base.shaping.items() if k not in outranked}
        base = dataclasses.replace(base, **{"shaping": shaping, **with_implied(settings)})
        fixed = {*file_options(task), *tagged(task, "policy")}
        check_keys(
            "option for shaping", base.shaping, [name for name in usual if name not in fixed]
        )
        plain = {name: np.asarray(value).tolist() for name, value in base.shaping.items()}
        return dataclasses.replace(base, shaping=plain)

    same = (
        completed(earlier, is_new=False) if earlier and not config else completed(config or tuned)
    )
    plan = Plan(
        task, options, same, machine, recipe.name, tuned, derived, source=source, remark=remark
    )
    if request.is_users:
        if "shaping" in settings:  # refuses any that has no effect
            resolve_options(task, same.shaping, chosen_options(task, options))
        check_effects(
            lambda: VecSim(task, **plan.training_options),
            optimizer,
            {**own_options(task), **given, **asked},
        )
    if "activation" in asked and request.is_users and not (start or same).hidden_sizes:
        raise ValueError("activation has no effect without hidden layers; give hidden_sizes too")
    if start is None:
        return plan

    why = difference(task, start, checkpoint, options, same)
    if checkpoint and not why and has_budget_left(checkpoint, same):
        return plan.continuing(checkpoint)
    if checkpoint and checkpoint.pretraining:
        raise ValueError(
            f"{source} was stopped before its own policy had learnt anything, so it can only go on "
            f"as the same run, but {why}; leave that out, or start without resuming"
        )
    resuming = relation(task, start, options)
    if recipe.fine_tuning:
        gentler = recipe.fine_tuning[resuming]
    else:
        gentler = fine_tuning(tuned, resuming, None if named else start)
    new = completed(config or dataclasses.replace(earlier or tuned, **gentler))
    if "hidden_sizes" in asked and new.hidden_sizes != start.hidden_sizes:
        raise ValueError(
            f"the resumed policy has hidden sizes {start.hidden_sizes}, and keeps them"
        )
    if "activation" in asked and new.activation != start.activation:
        raise ValueError(f"the resumed policy has the activation {start.activation}, and keeps it")
    start = start.with_parameters(start.parameters)
    start.training = dict(start.training)
    log_std = start.training.pop("log_std", None)
    if log_std is not None and "log_std_init" not in asked:
        least = new.log_std_init if resuming == "other task" else -np.inf  # it must explore anew
        start.training["log_std"] = np.maximum(log_std, np.float32(least))
    return dataclasses.replace(plan, config=new, start=start, difference=why)


def _options(
    request: _Request, recipe: Recipe, source: str, start: MLPPolicy | None, is_starts_recipe: bool
) -> tuple[dict[str, Any], Values, Recipe]:
    """The options in force, those that the recipe derived, and the recipe fitted to them."""
    task, given = request.task, request.options
    preset = {k: v for k, v in recipe.options.items() if k not in own_options(task)} | dict(given)
    # Nothing is refused yet, since a derived option may give a chosen one its effect.
    options = flying_options(task, start, {}, preset, resuming=True)
    fixed = {*preset, *own_options(task)}
    if start:
        then, now = (one.get("sensing", "state") for one in (start.options, options))
        if start.task is not None and then != now:
            raise ValueError(
                f"{source} has the sensing {then}, and cannot learn to fly by {now}; "
                "resume a policy of that sensing, or none"
            )
        # A policy that is resumed observes what it did, and can gain only rivals.
        fixed |= {*tagged(task, "policy")} - {*RIVAL_VIEWS}
        # What its own recipe would add to its run, that run declined.
        if is_starts_recipe and recipe.fit and ("track" in start.options or not has_course(task)):
            fixed |= recipe.fitted(trained_with(task, start))[1].keys()
    fitted, needed = recipe.fitted(options)
    limit = round(declared(task)["max_episode_steps"].default * rate_ratio(task, options))
    is_same_rate = start and start.options.get("control_rate") == options["control_rate"]
    if limit > {**options, **needed}["max_episode_steps"] and not is_same_rate:
        needed = {**needed, "max_episode_steps": limit}  # as many seconds as at the usual rate
    derived = {name: value for name, value in needed.items() if name not in fixed}
    options = flying_options(
        task, start, given if request.is_users else {}, preset | derived, resuming=True
    )
    check_ends(task, options)
    return options, {k: v for k, v in derived.items() if options[k] == v}, fitted
