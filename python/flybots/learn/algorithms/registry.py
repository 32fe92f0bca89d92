"""The learners by name, and which of them serves a run."""

from collections.abc import Callable
from typing import Any

from flybots._support.checks import unknown
from flybots.learn.algorithms import ars, bptt, cem, dagger, ppo, sb3_ppo
from flybots.learn.algorithms.learner import Learner
from flybots.learn.recipes.catalogue import RECIPE_NAMES, RECIPES, find_recipe
from flybots.learn.recipes.presets import ALL_ROUNDER, DEFAULT_LEARNERS, Values
from flybots.learn.settings import OPTIMIZERS, SETTINGS, USERS, TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import base_of, own_options, tagged, task_name
from flybots.sim.task import Task, has_methods
from flybots.sim.vecsim import VecSim

LEARNERS: dict[str, type[Learner]] = {
    "ars": ars.ARS,
    "cem": cem.CEM,
    "ppo": ppo.PPO,
    "sb3-ppo": sb3_ppo.SB3PPO,
    "bptt": bptt.BPTT,
    "dagger": dagger.DAgger,
}
NEEDS: dict[str, tuple[str, Callable[[VecSim, str], Any]]] = {
    "gates": ("a race", lambda sim, _: sim.has_gates),
    "goal": ("a task with a goal or gates", lambda sim, _: tagged(sim.task, "reward")),
    "success": ("a task that says what success is", lambda sim, _: "is_success" in sim.info_kinds),
    "rivals": (
        "several drones, and with bptt a race",
        lambda sim, optimizer: sim.drones > 1 and (optimizer != "bptt" or sim.has_gates),
    ),
    "guide": ("ppo and a guide_weight", lambda sim, _: sim.options["guide_weight"]),
}
"""What a setting may need to have an effect: in words, and as a test of the training simulator."""


def check_effects(make_sim: Callable[[], VecSim], optimizer: str, asked: Values) -> None:
    """Refuses whatever the caller changed from its default to no effect."""
    rules = {name: (one.metadata.get("needs"), one.default) for name, one in SETTINGS.items()}
    rules["guide_acceleration"] = "guide", 0  # an option that only the controller heeds otherwise
    for name, (need, default) in rules.items():
        idle = (default, 0) if need == "rivals" else (default,)  # no seat, as happens anyway
        if need and asked.get(name, default) not in idle:
            words, is_met = NEEDS[need]
            if not is_met(sim := make_sim(), optimizer):
                raise ValueError(
                    f"{name} has no effect when {optimizer} trains this {task_name(sim.task)}: "
                    f"it needs {words}; leave it out"
                )


def choose_learner(
    task: str | Task,
    recipe: str,
    settings: Values,
    options: Values,
    start: MLPPolicy | None,
    earlier: TrainConfig | None,
) -> tuple[str, str]:
    """The one that `settings` name, or else the first that has them and the recipe, and supports
    the run. That of a resumed run or policy comes first. If `bptt` was passed over, it also
    gives a line that says why."""
    base, named = base_of(task), settings.get("optimizer")
    if recipe not in RECIPE_NAMES:
        raise unknown("recipe", recipe, RECIPE_NAMES)
    needs = {f"{name} is a setting of": USERS[name] for name in settings}
    recipes = {one: found for one in OPTIMIZERS if (found := find_recipe(one, recipe, task))}
    needs[f"the {recipe} recipe is for"] = list(recipes)
    if not recipes:
        tasks = {str(one.task) for own in RECIPES.values() for one in own if one.name == recipe}
        raise ValueError(f"the {recipe} recipe is for {' or '.join(sorted(tasks))}, not {base}")

    usual = ("bptt", "dagger") if has_methods(task) else DEFAULT_LEARNERS[base]
    order = [*usual, ALL_ROUNDER, *OPTIMIZERS]
    if named is not None:
        order = [TrainConfig(named).optimizer]
    elif start:
        order.insert(0, earlier.optimizer if earlier else _maker_of(start))
    able = [one for one in order if all(one in users for users in needs.values())]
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
    for one in able:
        sensing = {k: v for k, v in recipes[one].options.items() if k == "sensing"}
        reasons.append(LEARNERS[one].unsupported(task, sensing | asked, start))
        if not reasons[-1]:
            if one == ALL_ROUNDER and able[0] == "bptt":
                return one, f"Training by ppo, since {reasons[0].rpartition(';')[0]}"
            return one, ""
    raise ValueError(reasons[0])


def _maker_of(policy: MLPPolicy) -> str:
    """Each learner leaves its own arrays in a policy. A random search can go on from any."""
    marks = {"teacher": "dagger", "look_weight": "bptt", "critic": "ppo"}
    usual = "ppo" if policy.output == "clip" else "ars"
    marked = next((marks[name] for name in marks if name in policy.training), usual)
    return "ars" if policy.has_own_bounds else marked
