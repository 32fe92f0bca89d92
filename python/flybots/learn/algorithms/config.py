"""The learners, and one config that has the settings of them all."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from flybots.checks import unknown
from flybots.learn.algorithms import ars, bptt, cem, dagger, ppo, sb3_ppo
from flybots.learn.algorithms.learner import Learner
from flybots.learn.recipes.presets import ALL_ROUNDER, DEFAULT, DEFAULT_LEARNERS

_IN_ORDER: list[type[Learner]] = [
    ars.ARS,
    cem.CEM,
    ppo.PPO,
    sb3_ppo.SB3PPO,
    bptt.BPTT,
    dagger.DAgger,
]
"""Where several could serve a run, and none is the task's default, the first does."""

LEARNERS = {learner.name: learner for learner in _IN_ORDER}
RECIPES = list(
    dict.fromkeys([DEFAULT, *(one.name for learner in _IN_ORDER for one in learner.recipes)])
)


@dataclasses.dataclass(frozen=True)
class TrainConfig(*(learner.settings for learner in reversed(_IN_ORDER))):  # type: ignore[misc]
    """A learner and its settings. docs/training.md says what each one does.

    These are plain defaults. Given no config, `train` starts from the task's tuned recipe.
    """

    def __post_init__(self) -> None:
        learner = learner_named(self.optimizer)
        super().__post_init__()
        learner.check(self)


SETTINGS = {field.name: field for field in dataclasses.fields(TrainConfig)}


def learner_named(name: str) -> type[Learner]:
    if name not in list(LEARNERS):
        raise unknown("optimizer", name, LEARNERS)
    return LEARNERS[name]


def users_of(setting: str) -> list[str]:
    return [name for name, learner in LEARNERS.items() if setting in learner.setting_names()]


def settings_in_use(config: TrainConfig) -> dict[str, Any]:
    """What files keep, so that another learner's settings never touch them."""
    return {name: getattr(config, name) for name in LEARNERS[config.optimizer].setting_names()}


def stored_config(stored: Mapping[str, Any]) -> TrainConfig:
    """From what any release wrote. Settings that are no more are left out."""
    return TrainConfig(**{name: value for name, value in stored.items() if name in SETTINGS})


def able_learners(
    base: str, recipe: str, given: Mapping[str, Any], preferred: str | None = None
) -> list[type[Learner]]:
    """The one that `given` names, or else all that have the recipe and its settings, best first."""
    if recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)
    needs = {f"{name} is a setting of": users_of(name) for name in given}
    if recipe != DEFAULT:
        needs[f"the {recipe} recipe is for"] = _learners_with(recipe, base)
    if "optimizer" in given:
        candidates = [learner_named(given["optimizer"]).name]
    else:
        candidates = [preferred or "", *DEFAULT_LEARNERS[base], ALL_ROUNDER, *LEARNERS]
    if able := [one for one in candidates if one and all(one in users for users in needs.values())]:
        return [LEARNERS[name] for name in able]
    raise _mismatch(needs, given.get("optimizer"))


def _learners_with(recipe: str, base: str) -> list[str]:
    if names := [name for name, learner in LEARNERS.items() if learner.recipe(recipe, base)]:
        return names
    tasks = {one.task for learner in _IN_ORDER for one in learner.recipes if one.name == recipe}
    raise ValueError(f"the {recipe} recipe is for {_either(sorted(map(str, tasks)))}, not {base}")


def _mismatch(needs: Mapping[str, list[str]], optimizer: str | None) -> ValueError:
    unmet = "; ".join(
        f"{what} {_either(users)}"
        for what, users in needs.items()
        if optimizer not in users and len(users) < len(LEARNERS)
    )
    if optimizer is None:
        return ValueError(f"no optimizer has all that was asked for: {unmet}")
    return ValueError(f"{unmet}, and the optimizer is {optimizer}")


def _either(names: Iterable[str]) -> str:
    return " or ".join(names)
