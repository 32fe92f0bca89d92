"""What a run resumes from, and how the new run differs from the one that made it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from flybots.files import StrPath, shipped
from flybots.learn.algorithms.config import LEARNERS, TrainConfig
from flybots.learn.recipes.presets import DEFAULT_LEARNERS, Resuming
from flybots.learn.training.checkpoints import Checkpoint
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import (
    RESIDUAL_SWITCHES,
    base_of,
    chosen_options,
    declared,
    inherited,
    own_options,
    resolve_options,
    task_name,
    wants_residuals,
)
from flybots.sim.task import Task
from flybots.track import Track


@dataclasses.dataclass(frozen=True)
class Origin:
    name: str
    policy: MLPPolicy
    """Of a checkpoint, its best."""
    checkpoint: Checkpoint | None = None

    @classmethod
    def open(cls, resume: StrPath | MLPPolicy, vec_normalize: Any = None) -> Self:
        if isinstance(resume, MLPPolicy):
            return cls("the given policy", resume)
        path = Path(resume)
        file = path if path.exists() else shipped("policies").get(str(resume), path)
        checkpoint = Checkpoint.load(file)
        policy = checkpoint.best if checkpoint else MLPPolicy.load(file, vec_normalize)
        return cls(str(path), policy, checkpoint)

    def optimizer(self, task: str | Task) -> str:
        """The one to go on with, unless told otherwise."""
        if self.checkpoint:
            return str(self.checkpoint.config.optimizer)
        names = (*DEFAULT_LEARNERS[base_of(task)], *LEARNERS)
        # A random search can go on from any policy.
        return next((name for name in names if LEARNERS[name].makes(self.policy)), "ars")

    def options(self, task: str | Task, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options over all that it was trained with; on another task, over those that
        go with a policy."""
        if self.policy.task != task_name(task):
            left_open = {k: v for k, v in self.policy.options.items() if k not in own_options(task)}
            return inherited(task, left_open, given)
        trained, options = self.trained_with(task), declared(task)
        replaced = RESIDUAL_SWITCHES if wants_residuals(given) else ()
        kept = {
            name: value
            for name, value in chosen_options(task, trained).items()
            if not options[name].inherited and name not in replaced
        }
        return kept | inherited(task, trained, given)

    def check_sensing(self, options: Mapping[str, Any]) -> None:
        then, now = self.policy.options.get("sensing", "state"), options.get("sensing", "state")
        if self.policy.task is not None and then != now:
            raise ValueError(
                f"{self.name} has the sensing {then}, and cannot learn to fly by {now}; "
                "resume a policy of that sensing, or none"
            )

    def relation(self, task: str | Task, options: Mapping[str, Any]) -> Resuming:
        if self.policy.task != task_name(task):
            return "other task"
        changed = self._changed_options(task, options)
        if any(declared(task)[name].inherited for name in changed):
            return "other task"
        return "other conditions" if changed else "same task"

    def difference(self, task: str | Task, options: Mapping[str, Any], config: TrainConfig) -> str:
        """Why a run with these is not the checkpoint's own; empty if it is."""
        if self.policy.task == task_name(task):
            if changed := self._changed_options(task, options) or self._changed_settings(config):
                return f"{', '.join(changed)} changed"
        elif self.policy.task is not None:
            return f"it was trained on {self.policy.task}"
        if not self.checkpoint:
            return "it is a policy, not a checkpoint"
        if lost := self.checkpoint.lost_settings:
            return f"this flybots has no setting {', '.join(lost)}"
        return ""

    def trained_with(self, task: str | Task) -> dict[str, Any]:
        """An option that the file lacks is newer than the file, and so was off."""
        known = {
            name: value for name, value in self.policy.options.items() if name in declared(task)
        }
        return resolve_options(base_of(task), known)

    def _changed_options(self, task: str | Task, options: Mapping[str, Any]) -> list[str]:
        before, now = _all_gates_as_zero(self.trained_with(task)), _all_gates_as_zero(options)
        return [name for name, value in now.items() if before[name] != value]

    def _changed_settings(self, config: TrainConfig) -> list[str]:
        if not self.checkpoint:
            return []
        before, learner = self.checkpoint.config, LEARNERS[config.optimizer]
        if before.optimizer != config.optimizer:
            return ["optimizer"]
        return [
            name
            for name in learner.setting_names()
            if name not in (learner.budget_setting, *learner.free_settings)
            and getattr(before, name) != getattr(config, name)
        ]


def _all_gates_as_zero(options: Mapping[str, Any]) -> Mapping[str, Any]:
    track = options.get("track")
    if isinstance(track, Track) and options.get("num_gates") == len(track.gates):
        return {**options, "num_gates": 0}
    return options
