"""What the caller of `train` asked for, and the options and settings that this comes to."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from flybots import backends
from flybots.checks import check_keys
from flybots.episodes.loop import check_ends
from flybots.learn.algorithms.config import SETTINGS, TrainConfig, able_learners
from flybots.learn.algorithms.learner import Learner
from flybots.learn.algorithms.widening import RIVAL_VIEWS
from flybots.learn.recipes.presets import DEFAULT, Recipe, Resuming, Values
from flybots.learn.training.origin import Origin
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import (
    OBJECTS,
    TaskLike,
    as_task,
    base_of,
    declared,
    own_options,
    resolve_options,
)
from flybots.sim.task import Task

_MACHINE = ("threads", "backend")


class Choice(NamedTuple):
    learner: type[Learner]
    recipe: Recipe
    options: dict[str, Any]
    """Every option of the task in force, with no shaping."""
    earlier: TrainConfig | None
    """Of the checkpoint that is resumed, if its learner and recipe stay; fitted to `options`."""
    guide: MLPPolicy | None
    """The resumed policy, which hands settings on unless the caller names a recipe."""
    derived: Values
    """Those of `options` that the recipe added to suit the rest."""


@dataclasses.dataclass(frozen=True)
class Request:
    task: str | Task
    config: TrainConfig | None
    recipe: str | None
    settings: dict[str, Any]
    machine: dict[str, Any]
    options: dict[str, Any]

    @classmethod
    def sort(
        cls, task: TaskLike, config: TrainConfig | None, recipe: str | None, keywords: Values
    ) -> Self:
        task = as_task(task)
        if config is not None and (recipe or not isinstance(config, TrainConfig)):
            raise ValueError("config must be a TrainConfig, and cannot be combined with a recipe")
        if "episodes" in keywords:
            raise ValueError("in Python, the flag --episodes is called episodes_per_candidate")
        check_keys("setting or task option", keywords, [*SETTINGS, *_MACHINE, *declared(task)])
        settings, machine, options = (
            {name: value for name, value in keywords.items() if name in names and value is not None}
            for names in (SETTINGS, _MACHINE, declared(task))
        )
        backends.choose(machine.get("backend"))
        backends.thread_count(machine.get("threads"))
        return cls(task, config, recipe, settings, machine, options)

    def choose(self, origin: Origin | None = None) -> Choice:
        base, name = base_of(self.task), self.recipe or DEFAULT
        preferred = origin.optimizer(self.task) if origin else None
        learner = self._learner(preferred, origin.policy if origin else None)
        recipe = learner.recipe(name, base)
        assert recipe is not None
        given = {k: v for k, v in recipe.options.items() if k not in own_options(self.task)}
        given |= self.options

        earlier = None
        if origin and origin.checkpoint and learner.name == preferred:
            own = origin.checkpoint.record.recipe
            if self.recipe in (None, own):
                earlier, recipe = origin.checkpoint.config, learner.recipe(own, base) or recipe

        def in_force(values: Values) -> dict[str, Any]:
            handed_on = origin.options(self.task, values) if origin else values
            return resolve_options(self.task, handed_on)

        options = in_force(given)
        if origin:
            origin.check_sensing(options)
        fitted, needed = recipe.fitted(options)
        fixed = {*given, *own_options(self.task)}
        if origin:  # a policy that is resumed observes what it did, and can gain only rivals
            inherited = {name for name, option in declared(self.task).items() if option.inherited}
            fixed |= inherited - set(RIVAL_VIEWS)
        if origin and recipe.fit and "track" in origin.policy.options:
            fitted_then, declined = recipe.fitted(origin.trained_with(self.task))
            fixed |= declined.keys()
            if earlier:
                earlier = _refitted(
                    earlier, _config(learner, fitted_then), _config(learner, fitted)
                )
        if derived := {name: value for name, value in needed.items() if name not in fixed}:
            options = in_force(given | derived)
        check_ends(self.task, options)
        guide = origin.policy if origin and not self.recipe else None
        return Choice(learner, fitted, options, earlier, guide, derived)

    def _learner(self, preferred: str | None, start: MLPPolicy | None) -> type[Learner]:
        named = {"optimizer": self.config.optimizer} if self.config else {}
        recipe = self.recipe or DEFAULT
        able = able_learners(base_of(self.task), recipe, named | self.settings, preferred)
        settings = {**(vars(self.config) if self.config else {}), **self.settings}
        shaping = TrainConfig(shaping=settings.get("shaping", {})).shaping
        asked = {**own_options(self.task), **self.options, **shaping, **settings}
        obstacles = {}
        for learner in able:
            own = learner.recipe(recipe, base_of(self.task))
            sensing = {k: v for k, v in (own.options if own else {}).items() if k == "sensing"}
            obstacles[learner] = learner.unsupported(self.task, sensing | asked, start)
        for learner, obstacle in obstacles.items():
            if not obstacle:
                return learner
        raise ValueError(obstacles[able[0]])

    def same_config(self, choice: Choice) -> TrainConfig:
        """For the resumed run itself to go on."""
        if choice.earlier and not self.config:
            return self._changed(choice, choice.earlier, choice.earlier.shaping)
        return self.new_config(choice)

    def new_config(self, choice: Choice, resuming: Resuming | None = None) -> TrainConfig:
        """For a run that starts from nothing, or from a policy."""
        config = self.config or _tuned(choice, resuming)
        # Reward weights that the caller chose, now or in the resumed run, outrank any shaping.
        usual = declared(self.task if self.config else base_of(self.task))
        chosen = {*self.options, *(() if self.config else own_options(self.task))}
        if choice.options.get("path") and "path_variation" not in config.shaping:
            chosen.add("max_episode_steps")  # shorter episodes would never reach the path's end
        shaping = {
            name: value
            for name, value in config.shaping.items()
            if name not in usual
            or name in choice.derived
            or (name not in chosen and choice.options[name] == usual[name].default)
        }
        return self._changed(choice, config, shaping)

    def _changed(self, choice: Choice, config: TrainConfig, shaping: Values) -> TrainConfig:
        changes = {"shaping": shaping, **choice.learner.complete(self.settings)}
        checked = dataclasses.replace(config, **changes)
        changes["shaping"] = _plain_shaping(self.task, checked.shaping)
        return dataclasses.replace(config, **changes)


def _config(learner: type[Learner], recipe: Recipe) -> TrainConfig:
    return TrainConfig(optimizer=learner.name, **{**learner.defaults, **recipe.settings})


def _refitted(earlier: TrainConfig, then: TrainConfig, now: TrainConfig) -> TrainConfig:
    """What a run left to its recipe, which gave `then`, follows the recipe to another course."""
    left = {name for name in SETTINGS if getattr(earlier, name) == getattr(then, name)}
    if earlier.shaping and earlier.shaping.items() <= then.shaping.items():
        left.add("shaping")  # less what the run's own options outranked
    changed = [name for name in left if getattr(now, name) != getattr(then, name)]
    return dataclasses.replace(earlier, **{name: getattr(now, name) for name in changed})


def _tuned(choice: Choice, resuming: Resuming | None) -> TrainConfig:
    learner, recipe = choice.learner, choice.recipe
    tuned = _config(learner, recipe)
    if resuming is None:
        return tuned
    own = recipe.fine_tuning
    gentler = own[resuming] if own else learner.fine_tuning(tuned, resuming)
    handed_on = learner.settings_from(choice.guide, resuming) if choice.guide else {}
    return dataclasses.replace(choice.earlier or tuned, **gentler, **handed_on)


def _plain_shaping(task: str | Task, shaping: Mapping[str, Any]) -> dict[str, Any]:
    """In the types that a checkpoint can hold."""
    allowed = [n for n, option in declared(task).items() if not (option.inherited or n in OBJECTS)]
    check_keys("option for shaping", shaping, allowed)
    return {name: np.asarray(value).tolist() for name, value in shaping.items()}
