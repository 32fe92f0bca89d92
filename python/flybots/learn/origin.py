"""What a run resumes from, and how the new run differs from the one that made it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from flybots.files import StrPath, shipped
from flybots.learn.checkpoints import Checkpoint, newest_in
from flybots.learn.config import PPO, TrainConfig
from flybots.learn.learner import Resuming
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import (
    RESIDUAL_SWITCHES,
    declared,
    inherited,
    task_name,
    wants_residuals,
)
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim
from flybots.track import Track

_MAY_CHANGE = ("timesteps", "iterations", "device")


@dataclasses.dataclass(frozen=True)
class Origin:
    name: str
    policy: MLPPolicy
    """Of a checkpoint, its best."""
    checkpoint: Checkpoint | None = None

    @classmethod
    def open(cls, resume: StrPath | MLPPolicy, task: str) -> Self:
        if isinstance(resume, MLPPolicy):
            return cls("the given policy", resume)
        path = newest_in(Path(resume), task) if Path(resume).is_dir() else Path(resume)
        file = path if path.exists() else shipped("policies").get(str(resume), path)
        policy = MLPPolicy.load(file)
        checkpoint = Checkpoint.load(file, policy)
        return cls(str(path), checkpoint.best if checkpoint else policy, checkpoint)

    @property
    def optimizer(self) -> str:
        """The one to go on with, unless told otherwise."""
        if self.checkpoint:
            return self.checkpoint.config.optimizer
        return "ars" if self.policy.output == "tanh" else "ppo"

    def options(self, task: str | Task, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options over all that it was trained with; on another task, over those that
        go with a policy."""
        trained = self.policy.options
        if self.policy.task != task_name(task):
            return inherited(task, trained, given)
        # Only what differs from its default, so that a changed `obs_noise` or `randomize` still
        # reaches the options that follow it.
        kept: dict[str, Any] = {
            name: trained[name] for name in ("obs_noise", "randomize") if name in trained
        }
        usual = VecSim(task, **kept).options
        for name, option in declared(task).items():
            if not option.inherited and trained.get(name, usual[name]) != usual[name]:
                kept[name] = trained[name]
        if wants_residuals(given):
            kept = {name: value for name, value in kept.items() if name not in RESIDUAL_SWITCHES}
        return kept | inherited(task, trained, given)

    def changed_options(self, options: Mapping[str, Any]) -> list[str]:
        before, now = _all_gates_as_zero(self.policy.options), _all_gates_as_zero(options)
        return [name for name, value in now.items() if before.get(name, value) != value]

    def relation(self, task: str | Task, options: Mapping[str, Any]) -> Resuming:
        changed = self.changed_options(options)
        if self.policy.task != task_name(task) or any(declared(task)[n].inherited for n in changed):
            return "other task"
        return "other conditions" if changed else "same task"

    def obstacle(self, task: str | Task, options: Mapping[str, Any], config: TrainConfig) -> str:
        """Why a run with these cannot be the checkpoint's own run going on; empty if it can."""
        if self.policy.task not in (None, task_name(task)):
            return f"it was trained on {self.policy.task}"
        changed = self.changed_options(options)
        if self.checkpoint and not changed:
            before, now = dataclasses.asdict(self.checkpoint.config), dataclasses.asdict(config)
            changed = [
                name for name in now if name not in _MAY_CHANGE and now[name] != before[name]
            ]
        if changed:
            return f"{', '.join(changed)} changed"
        if not self.checkpoint:
            return "it is a policy, not a checkpoint"
        if config.optimizer in PPO:
            left = config.timesteps - self.checkpoint.steps >= config.n_envs * config.n_steps
            return "" if left else "its run has spent the budget; larger timesteps would extend it"
        left = self.checkpoint.iteration < config.iterations
        return "" if left else "its run has spent the budget; more iterations would extend it"


def _all_gates_as_zero(options: Mapping[str, Any]) -> Mapping[str, Any]:
    track = options.get("track")
    if isinstance(track, Track) and options.get("num_gates") == len(track.gates):
        return {**options, "num_gates": 0}
    return options
