"""Finds the checkpoint that a run resumes, and tells how the new run differs from the stored."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flybots.learn.recipes.presets import Resuming, Values
from flybots.learn.settings import RETIRED, SETTINGS, TrainConfig, budget, changed_settings
from flybots.learn.training.checkpoints import Checkpoint, files_of, last_of_each_run
from flybots.learn.training.identity import Identity, fingerprint, fingerprints, upgraded
from flybots.learn.training.outputs import Places
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import base_of, declared, resolve_options, tagged, task_name
from flybots.sim.task import Task
from flybots.track import Track

_FREE_SETTINGS = ("timesteps", "iterations", "overtime", "device", "keep")
"""Those that may change while a run stays the same run."""


def trained_with(task: str | Task, policy: MLPPolicy) -> dict[str, Any]:
    """An option that the file lacks is newer than the file, and so was off."""
    known = {name: value for name, value in policy.options.items() if name in declared(task)}
    return resolve_options(base_of(task), {}, known)


def refitted(earlier: TrainConfig, then: TrainConfig, now: TrainConfig) -> TrainConfig:
    """What a run left to its recipe, which gave `then`, follows the recipe to another course."""
    own = set(changed_settings(earlier, then))
    if earlier.shaping and earlier.shaping.items() <= then.shaping.items():
        own.discard("shaping")  # less what the run's own options outranked
    followed = {k: v for k, v in changed_settings(now, then).items() if k not in own}
    return dataclasses.replace(earlier, **followed)


def _changed_options(task: str | Task, policy: MLPPolicy, options: Values) -> list[str]:
    def comparable(values: Values) -> Values:
        track = values.get("track")
        has_all_gates = isinstance(track, Track) and values["num_gates"] == len(track.gates)
        return {**values, "num_gates": 0} if has_all_gates else values

    before = comparable(trained_with(task, policy))
    return [name for name, value in comparable(options).items() if before[name] != value]


def relation(task: str | Task, policy: MLPPolicy, options: Values) -> Resuming:
    if policy.task != task_name(task):
        return "other task"
    changed = _changed_options(task, policy, options)
    if {*changed} & {*tagged(task, "policy")}:
        return "other task"
    return "other conditions" if changed else "same task"


def difference(
    task: str | Task,
    policy: MLPPolicy,
    checkpoint: Checkpoint | None,
    options: Values,
    config: TrainConfig,
) -> str:
    """Why a run with these options and this config is not the checkpoint's own; empty if it is."""
    if policy.task not in (None, task_name(task)):
        return f"it was trained on {policy.task}"
    changed = _changed_options(task, policy, options) if policy.task else []
    if checkpoint and not changed:
        changed = [
            k for k in changed_settings(config, checkpoint.config) if k not in _FREE_SETTINGS
        ]
    if changed:
        return f"{'optimizer' if 'optimizer' in changed else ', '.join(changed)} changed"
    if not checkpoint:
        return "it is a policy, not a checkpoint"
    lost = [name for name in checkpoint.written["config"] if name not in {*SETTINGS, *RETIRED}]
    return f"this flybots has no setting {', '.join(lost)}" if lost else ""


def has_budget_left(checkpoint: Checkpoint, config: TrainConfig) -> bool:
    record, count = checkpoint.record, budget(config).iterations
    is_in_overtime = not record.finished and record.iteration <= count * (1 + config.overtime)
    return record.iteration < count or is_in_overtime


def is_of_command(checkpoint: Checkpoint, command: Identity) -> bool:
    """The stored fingerprint vouches for the task. Options and settings are compared by value, so
    that those which a later release adds do not hide a run."""
    then = command | checkpoint.written
    is_same_task = checkpoint.record.command in fingerprints(then)
    return is_same_task and fingerprint(command) in map(fingerprint, upgraded(then))


def furthest_of_command(command: Identity, task: str, places: Places) -> Path | None:
    """The checkpoint in which this very command has got furthest, if it has run before."""
    if places.checkpoint_dir is None:
        raise ValueError('resume="auto" needs a checkpoint_dir')
    progress = {
        path: (one.record.steps, one.record.finished)
        for path, one in last_of_each_run(Path(places.checkpoint_dir), task).items()
        if one.record.places.get("save_path") == places.given().get("save_path")
        and is_of_command(one, command)
    }
    return max(progress, key=progress.__getitem__, default=None)


def file_in(
    folder: Path, task: str | Task, places: Places, differs: Callable[[Checkpoint], str]
) -> Path:
    """The last checkpoint of the latest run that the arguments fit, or else of the latest run."""
    name = task_name(task)
    found = last_of_each_run(folder, name)
    if not found:
        for path in (folder / f"{name}.npz", *reversed(files_of(folder, name))):
            if path.exists():
                return path
        raise FileNotFoundError(f"there is no checkpoint or policy of {name} in {folder}")

    def fits(one: Checkpoint) -> bool:
        try:
            return not differs(one)
        except ValueError:  # such as more gates than this run's track has
            return False

    fitting = [path for path in found if fits(found[path])]
    if output := places.given().get("save_path"):
        fitting = [
            p for p in fitting if found[p].record.places.get("save_path") == output
        ] or fitting
    runs: list[Path] = []
    for path in fitting:  # a run that was continued has a second name, and is still one run
        one = found[path]
        others = ((found[other].policy.options, found[other].config) for other in runs)
        if all(difference(task, one.best, one, *other) for other in others):
            runs.append(path)
    if unfinished := [path for path in runs[1:] if not found[path].record.finished]:
        raise ValueError(
            f"{folder} holds several runs of {name} that this could mean. Repeat a setting that "
            f"tells them apart, or resume one of: {', '.join(map(str, [runs[0], *unfinished]))}"
        )
    return next(iter(runs or found))
