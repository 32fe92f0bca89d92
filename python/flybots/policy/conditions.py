"""Decides which options a policy flies with."""

from collections.abc import Collection, Mapping
from typing import Any

from flybots._support.checks import without_none
from flybots.policy.pilots import AnyPilot, Trained
from flybots.sim.options import (
    base_of,
    built_in_tasks,
    chosen_options,
    declared,
    inherited,
    own_options,
    resolve_options,
    tagged,
    task_name,
    wants_residuals,
)
from flybots.sim.task import Task


def flying_options(
    task: str | Task,
    policy: AnyPilot | None,
    given: Mapping[str, Any],
    preset: Mapping[str, Any] | None = None,
    resuming: bool = False,
) -> dict[str, Any]:
    """Every option in force when `policy` flies `task`.

    On its own task a policy hands down every option of its run. On another task with the same
    base it does too, but the options of that task's class come first. On another base it hands
    down only what it needs to fly, such as its vehicle and action mode.

    Args:
        given: The user's options, which come before all others. None means unset. Only these are
            refused if they have no effect; any other such option takes its default.
        preset: Options that the caller sets, such as a recipe's. They come before the policy's.
        resuming: The policy will be trained further. Any other task then counts as another base,
            and the options of its class come first, since the policy can learn to fly with them.
    """
    preset = without_none(preset or {})
    asked = preset | without_none(given)
    handed: dict[str, Any] = {}
    if isinstance(policy, Trained):
        offered, base = declared(task), base_task(policy)
        is_own = policy.task == task_name(task) and base in (base_of(task), None)
        is_related = base == base_of(task) and not resuming
        overruled = set(own_options(task) if not is_own and (is_related or resuming) else ())
        if wants_residuals(task, asked) or asked.get("obs_noise") is False:
            overruled.update(tagged(task, "residual_switch"))  # the run's would undo the request
        if is_own or is_related:
            run = {name: value for name, value in policy.options.items() if name in offered}
            chosen = chosen_options(task if is_own else base_of(task), run)
            handed = {k: v for k, v in chosen.items() if "policy" not in offered[k].tags}
        handed |= inherited(task, policy.options, asked)
        handed = {name: value for name, value in handed.items() if name not in overruled}
    return resolve_options(task, given, handed | preset)


def deployed_options(
    task: str | Task, policy: AnyPilot, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The same outside the simulator, where a track that is given stands as its file says."""
    return flying_options(
        task, policy, given, {"gate_offset": (0, 0, 0)} if "track" in given else {}
    )


def unmet_needs(
    task: str | Task, policy: AnyPilot, options: Mapping[str, Any], exempt: Collection[str] = ()
) -> dict[str, Any]:
    """The policy's own value of each option that it needs to fly, where `options` has another.

    The course never counts: another one is plain to see.
    """
    exempt = {*exempt, *tagged(task, "course")}
    needs = inherited(task, policy.options, {}) if isinstance(policy, Trained) else {}
    return {k: v for k, v in needs.items() if k not in exempt and v != options[k]}


def check_task(task: str | Task, *policies: AnyPilot) -> None:
    """Several tasks observe alike, so a policy for the wrong one would fly, and fly badly."""
    base = base_of(task)
    has_own_rules = not declared(base)["max_episode_steps"].default  # bare physics beneath
    for one in policies:
        if isinstance(one, Trained) and base_task(one) not in (base, None) and not has_own_rules:
            raise ValueError(
                f"the policy was trained on {one.task}, not {task_name(task)}. "
                "To fly it there anyway, give --transfer (in Python, transfer=True)"
            )


def base_task(policy: Trained) -> str | None:
    """The built-in task that it was trained on, or that its task extends."""
    return policy.task if policy.task in built_in_tasks() else policy.base
