"""What a run is to do: start fresh, continue from a checkpoint, or restart from a policy."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from flybots.files import StrPath
from flybots.learn.algorithms.config import TrainConfig
from flybots.learn.algorithms.learner import Assignment
from flybots.learn.recipes.presets import Resuming, Values
from flybots.learn.training.checkpoints import Checkpoint, files_of, last_of_each_run
from flybots.learn.training.identity import fingerprint, identity
from flybots.learn.training.origin import Origin
from flybots.learn.training.outputs import Places
from flybots.learn.training.request import Choice, Request
from flybots.policy.mlp import MLPPolicy
from flybots.policy.vec_normalize import refuse_statistics
from flybots.sim.options import TaskLike, chosen_options, inherited, resolve_options, task_name

AUTO = "auto"


@dataclasses.dataclass(frozen=True)
class Plan:
    assignment: Assignment
    task_options: dict[str, Any]
    """Every option of the task in force, with no shaping."""
    machine: dict[str, Any]
    recipe: str
    tuned: Values
    """The settings of that recipe, for these options."""
    derived: Values
    """The options that it added for them."""
    command: str | None = None
    """The fingerprint of a run that started from nothing, and whose budget has not changed."""
    checkpoint: Checkpoint | None = None
    """Set if this run continues another."""
    requeued: bool = False
    """Whether it is that run's very command again."""
    resumed: str = ""
    """From what, and how, in words."""

    def identity(self) -> dict[str, Any]:
        decisive = identity(self.assignment.task, self.task_options, self.assignment.config)
        return decisive | {"backend": self.machine.get("backend")}


def make_plan(
    task: TaskLike,
    config: TrainConfig | None,
    recipe: str | None,
    resume: StrPath | MLPPolicy | None,
    keywords: Values,
    places: Places = Places(),  # noqa: B008 - a tuple
    vec_normalize: Any = None,
) -> Plan:
    """`places` help to tell this run's checkpoints from others. No simulator is built."""
    request = Request.sort(task, config, recipe, keywords)
    if not isinstance(resume, str | os.PathLike) or resume == AUTO:
        refuse_statistics(vec_normalize)
    if resume is None:
        return fresh(request)
    if resume == AUTO:
        return _requeued(fresh(request), places)
    if not isinstance(resume, MLPPolicy) and Path(resume).is_dir():
        resume = _file_in(Path(resume), request, places)
    origin = Origin.open(resume, vec_normalize)
    choice = request.choose(origin)
    same = request.same_config(choice)
    obstacle = origin.difference(request.task, choice.options, same)
    if origin.checkpoint and not obstacle:
        record = origin.checkpoint.record
        budget, rounds = choice.learner.count_iterations(same), choice.learner.count_rounds(same)
        may_go_on = not record.finished and record.iteration <= budget * rounds
        if record.iteration < budget or may_go_on:
            return continued(_plan(request, choice, same), origin)
        obstacle = f"its run has spent the budget; more {choice.learner.budget_setting} extend it"
    return restarted(request, choice, origin, obstacle)


def fresh(request: Request) -> Plan:
    choice = request.choose()
    plan = _plan(request, choice, request.new_config(choice))
    return dataclasses.replace(plan, command=fingerprint(plan.identity()))


def continued(plan: Plan, origin: Origin) -> Plan:
    """The checkpoint's own run goes on."""
    checkpoint = origin.checkpoint
    assert checkpoint is not None
    record, has_same_budget = checkpoint.record, checkpoint.config == plan.assignment.config
    return dataclasses.replace(
        plan,
        assignment=plan.assignment._replace(start=checkpoint.policy, resuming="same task"),
        command=plan.command or (record.command if has_same_budget else None),
        checkpoint=checkpoint,
        resumed=f"from {origin.name}, at step {record.steps:,} of the same run",
    )


def restarted(request: Request, choice: Choice, origin: Origin, why: str) -> Plan:
    """A new run, with a whole budget, from the origin's policy."""
    resuming = origin.relation(request.task, choice.options)
    config, policy = request.new_config(choice, resuming), origin.policy
    asks_for_sizes = "hidden_sizes" in request.settings or (request.config and config.hidden_sizes)
    if asks_for_sizes and config.hidden_sizes != policy.hidden_sizes:
        raise ValueError(
            f"the resumed policy has hidden sizes {policy.hidden_sizes}, and keeps them"
        )
    start = policy.with_parameters(policy.parameters)
    if "log_std_init" in request.settings:
        start.training = {k: v for k, v in policy.training.items() if k != "log_std"}
    plan = _plan(request, choice, config, start, resuming)
    return dataclasses.replace(plan, resumed=f"from {origin.name}, as a new run: {why}")


def pretraining(plan: Plan, changes: Values) -> Plan:
    """The run whose policy this one builds on. In a run from nothing, a budget below the
    recipe's limits that one too."""
    task, config = plan.assignment.task, plan.assignment.config
    chosen = chosen_options(task, plan.task_options)
    conditions = {name: value for name, value in chosen.items() if name not in plan.derived}
    keywords = conditions | inherited(task, plan.task_options, {}) | plan.machine
    keywords |= {"seed": config.seed, **changes}
    resume = keywords.pop("resume", None)
    recipe = plan.recipe if keywords["optimizer"] == config.optimizer else None
    whole = make_plan(task, None, recipe, resume, keywords)
    usual = min(whole.assignment.config.timesteps, plan.tuned["timesteps"])
    if plan.assignment.start or config.timesteps >= usual:
        return whole
    return make_plan(task, None, recipe, resume, keywords | {"timesteps": config.timesteps})


def _plan(
    request: Request,
    choice: Choice,
    config: TrainConfig,
    start: MLPPolicy | None = None,
    resuming: Resuming | None = None,
) -> Plan:
    shaped = resolve_options(request.task, choice.options | config.shaping)
    assignment = Assignment(request.task, shaped | request.machine, config, start, resuming)
    tuned = {**choice.learner.defaults, **choice.recipe.settings}
    return Plan(
        assignment, choice.options, request.machine, choice.recipe.name, tuned, choice.derived
    )


def _requeued(plan: Plan, places: Places) -> Plan:
    """`plan` goes on from as far as this very command has got, if it has run before."""
    if places.checkpoint_dir is None:
        raise ValueError('resume="auto" needs a checkpoint_dir')
    wanted = plan.command, places.given().get("save_path")
    found = last_of_each_run(Path(places.checkpoint_dir), task_name(plan.assignment.task))
    progress = {
        path: (checkpoint.record.iteration, checkpoint.record.finished)
        for path, checkpoint in found.items()
        if (checkpoint.record.command, checkpoint.record.places.get("save_path")) == wanted
    }
    if not progress:
        return plan
    origin = Origin.open(max(progress, key=progress.__getitem__))
    return dataclasses.replace(continued(plan, origin), requeued=True)


def _file_in(folder: Path, request: Request, places: Places) -> Path:
    """The last checkpoint of the latest run that the request fits, or else of the latest of all."""
    task = task_name(request.task)
    found = last_of_each_run(folder, task)
    if not found:
        for path in (folder / f"{task}.npz", *reversed(files_of(folder, task))):
            if path.exists():
                return path
        raise FileNotFoundError(f"there is no checkpoint or policy of {task} in {folder}")

    fitting = [path for path in found if _fits(request, found[path])]
    output = places.given().get("save_path")
    if output is not None:
        fitting = [
            p for p in fitting if found[p].record.places.get("save_path") == output
        ] or fitting
    # A run that was continued has a second name, and is still one run.
    runs: list[Path] = []
    for path in fitting:
        if not any(_is_same_run(request, found[path], found[other]) for other in runs):
            runs.append(path)
    if rivals := [path for path in runs[1:] if not found[path].record.finished]:
        raise ValueError(
            f"{folder} holds several runs of {task} that this could mean. Repeat a setting that "
            f"tells them apart, or resume one of: {', '.join(map(str, [runs[0], *rivals]))}"
        )
    return next(iter(runs or found))


def _fits(request: Request, checkpoint: Checkpoint) -> bool:
    origin = Origin("", checkpoint.best, checkpoint)
    try:
        choice = request.choose(origin)
        return not origin.difference(request.task, choice.options, request.same_config(choice))
    except ValueError:  # such as more gates than this run's track has
        return False


def _is_same_run(request: Request, one: Checkpoint, other: Checkpoint) -> bool:
    origin = Origin("", one.best, one)
    return not origin.difference(request.task, other.policy.options, other.config)
