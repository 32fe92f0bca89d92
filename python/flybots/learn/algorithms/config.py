"""The learners, one config that has the settings of them all, and which learner serves a run."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from flybots.checks import unknown
from flybots.learn.algorithms import ars, bptt, cem, dagger, ppo, sb3_ppo
from flybots.learn.algorithms.learner import Learner
from flybots.learn.recipes.presets import ALL_ROUNDER, DEFAULT, DEFAULT_LEARNERS, Recipe, Values
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import base_of, own_options, tagged, task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

_ALL: list[type[Learner]] = [ars.ARS, cem.CEM, ppo.PPO, sb3_ppo.SB3PPO, bptt.BPTT, dagger.DAgger]
"""Where several could serve a run, and none is the task's default, the first does."""

LEARNERS = {learner.name: learner for learner in _ALL}
RECIPES = list(dict.fromkeys([DEFAULT, *(one.name for kind in _ALL for one in kind.recipes)]))


@dataclasses.dataclass(frozen=True)
class TrainConfig(*(learner.settings for learner in reversed(_ALL))):  # type: ignore[misc]
    """A learner and its settings. docs/training.md says what each one does.

    These are plain defaults. Given no config, `train` starts from the task's tuned recipe.
    """

    def __post_init__(self) -> None:
        if self.optimizer not in list(LEARNERS):
            raise unknown("optimizer", self.optimizer, LEARNERS)
        super().__post_init__()
        LEARNERS[self.optimizer].budget(self)


SETTINGS = {field.name: field for field in dataclasses.fields(TrainConfig)}
USERS = {name: [one.name for one in _ALL if name in one.settings.names()] for name in SETTINGS}
"""For each setting, the learners that have it."""
COST_SETTINGS = {"look_weight", "top_speed", "style"}
"""Those that change what a learner aims for, and not how it gets there."""

_NEEDS: list[tuple[set[str], str, Callable[[VecSim, str], bool]]] = [
    ({*COST_SETTINGS, "caution_ramp", "guided"}, "a race", lambda sim, _: "track" in sim.options),
    ({"past_seats"}, "several drones", lambda sim, _: sim.drones > 1),
    ({"past_seats"}, "a race, or ppo", lambda sim, by: by == "ppo" or "track" in sim.options),
    ({"imitation"}, "a task with a goal or gates", lambda sim, _: bool(tagged(sim.task, "reward"))),
    ({"overtime"}, "a task that says what success is", lambda s, _: "is_success" in s.info_kinds),
    ({"guide_acceleration"}, "ppo and a guide_weight", lambda sim, _: sim.options["guide_weight"]),
]
"""Settings and options, what they need to have an effect, and a test of it for a learner."""


def settings_in_use(config: TrainConfig) -> dict[str, Any]:
    """What files keep, so that another learner's settings never touch them."""
    return {name: getattr(config, name) for name in LEARNERS[config.optimizer].settings.names()}


def stored_config(stored: Mapping[str, Any]) -> TrainConfig:
    """From what any release wrote. Settings that are no more are left out."""
    return TrainConfig(**{name: value for name, value in stored.items() if name in SETTINGS})


def tuned_config(learner: type[Learner], recipe: Recipe) -> TrainConfig:
    values = {**learner.defaults, **recipe.settings}
    return TrainConfig(
        learner.name, **{k: v for k, v in values.items() if learner.name in USERS[k]}
    )


def changed_settings(config: TrainConfig, before: TrainConfig | None = None) -> dict[str, Any]:
    """Those that differ from `before`, or else from the plain defaults."""
    usual = vars(before or TrainConfig())
    return {name: value for name, value in vars(config).items() if value != usual[name]}


def with_implied(given: Values) -> Values:
    """A budget of the caller's own has no overtime, and new `directions` keep their better half."""
    implied = {"overtime": 0} if "timesteps" in given else {}
    if "directions" in given:
        directions = ars.ARSSettings(directions=given["directions"]).directions
        implied["top_directions"] = max(directions // 2, 1)
    return {**implied, **given}


def check_effects(make_sim: Callable[[], VecSim], learner: type[Learner], asked: Values) -> None:
    """Refuses whatever the caller changed from its default to no effect."""
    for names, need, is_met in _NEEDS:
        for name in sorted(names & asked.keys()):
            is_changed = asked[name] != (SETTINGS[name].default if name in SETTINGS else 0)
            if is_changed and not is_met(sim := make_sim(), learner.name):
                raise ValueError(
                    f"{name} has no effect when {learner.name} trains this {task_name(sim.task)}: "
                    f"it needs {need}; leave it out"
                )


def choose_learner(
    task: str | Task,
    recipe: str,
    settings: Values,
    options: Values,
    start: MLPPolicy | None,
    earlier: TrainConfig | None,
) -> type[Learner]:
    """The one that `settings` name, or else the first that has them and the recipe, and supports
    the run. That of a resumed run or policy comes first."""
    base, named = base_of(task), settings.get("optimizer")
    if recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)
    needs = {f"{name} is a setting of": USERS[name] for name in settings}
    needs[f"the {recipe} recipe is for"] = [one.name for one in _ALL if one.recipe(recipe, base)]
    if not all(needs.values()):
        tasks = {str(one.task) for kind in _ALL for one in kind.recipes if one.name == recipe}
        raise ValueError(f"the {recipe} recipe is for {' or '.join(sorted(tasks))}, not {base}")

    order = [*DEFAULT_LEARNERS[base], ALL_ROUNDER, *LEARNERS]
    if named is not None:
        order = [TrainConfig(named).optimizer]
    elif earlier:
        order.insert(0, earlier.optimizer)
    elif start:  # a random search can go on from any policy
        makers = (one for one in (*DEFAULT_LEARNERS[base], *LEARNERS) if LEARNERS[one].makes(start))
        order.insert(0, next(makers, "ars"))
    able = [LEARNERS[one] for one in order if all(one in users for users in needs.values())]
    if not able:
        unmet = "; ".join(
            f"{what} {' or '.join(users)}"
            for what, users in needs.items()
            if named not in users and len(users) < len(LEARNERS)
        )
        if named:
            raise ValueError(f"{unmet}, and the optimizer is {named}")
        raise ValueError(f"no optimizer has all that was asked for: {unmet}")

    shaping = TrainConfig(shaping=settings.get("shaping", {})).shaping
    asked = {**own_options(task), **options, **shaping, **settings}
    reasons = []
    for learner in able:
        own = learner.recipe(recipe, base)
        sensing = {k: v for k, v in (own.options if own else {}).items() if k == "sensing"}
        reasons.append(learner.unsupported(task, sensing | asked, start))
        if not reasons[-1]:
            return learner
    raise ValueError(reasons[0])
