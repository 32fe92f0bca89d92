"""Measures how well a policy flies."""

from collections.abc import Mapping, Sequence
from typing import Any

from flybots.checks import whole_number
from flybots.episodes.loop import fly
from flybots.episodes.seats import VIEW, check_flies_alike, in_seats, seated
from flybots.episodes.summaries import list_episodes, summarise, summarise_seat
from flybots.policy.pilots import Pilot, PolicyLike, Trained, as_pilot
from flybots.seeds import Seeds
from flybots.sim.options import (
    RESIDUAL_SWITCHES,
    TaskLike,
    as_task,
    base_of,
    built_in_tasks,
    chosen_options,
    declared,
    inherited,
    own_options,
    resolve_options,
    task_name,
    wants_residuals,
)
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

MAX_EPISODES = 1_000_000


def evaluate(
    task: TaskLike,
    policy: PolicyLike,
    episodes: int = 1000,
    seed: int = 0,
    *,
    rivals: Sequence[PolicyLike] = (),
    per_episode: bool = False,
    transfer: bool = False,
    vec_normalize: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Flies whole episodes that no training run has seen, and summarises them.

    Args:
        policy: An `MLPPolicy`, its file, a shipped policy's name, "cascaded", an SB3 model, or
            any function from a batch of observations to a batch of actions.
        episodes: With several `drones`, how many worlds fly one.
        rivals: Policies that take the other seats in turn, each with its own observation. The
            figures are then those of the policy's seat, 0; without rivals, of all the drones.
        per_episode: Adds the key `per_episode`, a list with a dict for each episode and seat.
        transfer: Allows a policy that was trained on another task.
        vec_normalize: For an SB3 zip, as `MLPPolicy.load` takes it.
        **options: Task options, over those of the policy's run. But a race starts at the line,
            and has no residuals unless the run or the caller set a residual option.

    Returns:
        `pct_success`, `mean_return`, `mean_length`, `pct_<reason>`, the mean sum of each reward
        term, and the task's own figures; docs/training.md lists them. With several drones, `seats`
        has the same for each seat, with `pct_wins` and `mean_rank` in a race.
    """
    task = as_task(task)
    pilot = as_pilot(policy, vec_normalize)
    count = whole_number("episodes", episodes, 1, MAX_EPISODES)
    others = as_rivals(rivals)
    options = evaluation_options(task, pilot, options, transfer, others)
    sim = VecSim(task, count, Seeds.derive(seed).final, **options)
    flown = fly(sim, seated(sim, pilot, others) if others else pilot)
    report = summarise_seat(sim, flown, 0) if others else summarise(sim, flown)
    if sim.drones > 1:
        report["seats"] = [summarise_seat(sim, flown, seat) for seat in range(sim.drones)]
    if per_episode:
        report["per_episode"] = list_episodes(sim, flown)
    return report


def as_rivals(rivals: Sequence[PolicyLike]) -> tuple[Pilot, ...]:
    if not isinstance(rivals, list | tuple):
        raise ValueError(f"rivals must be a list of policies; got {rivals!r}")
    return tuple(as_pilot(rival) for rival in rivals)


def evaluation_options(
    task: str | Task,
    pilot: Pilot,
    given: Mapping[str, Any],
    transfer: bool = False,
    rivals: Sequence[Pilot] = (),
) -> dict[str, Any]:
    """The given options, over the conditions in which the policy's run was judged. If it had none,
    those of the first rival that had."""
    given = {name: value for name, value in given.items() if value is not None}
    if not rivals:
        return _options_of_run(task, pilot, given, transfer)
    trained = (one for one in (pilot, *rivals) if isinstance(one, Trained) and one.options)
    host = next(trained, pilot)
    options = _options_of_run(task, host, given, transfer)
    if host is not pilot:
        options = {k: v for k, v in options.items() if k in given or k not in VIEW}
    in_force = resolve_options(task, {k: v for k, v in options.items() if k in declared(task)})
    if "drones" not in given:
        options["drones"] = max(in_force["drones"], 1 + len(rivals))
    in_seats(pilot, rivals, options["drones"])
    for number, rival in enumerate(rivals, 1):
        if isinstance(rival, Trained):
            if not transfer:
                check_task(task, rival)
            check_flies_alike(f"rival {number}", rival, task, in_force, given)
    return options


def _options_of_run(
    task: str | Task, pilot: Pilot, given: Mapping[str, Any], transfer: bool
) -> dict[str, Any]:
    trained = _handed_down(task, pilot, transfer) if isinstance(pilot, Trained) else {}
    if wants_residuals(given):  # they would be idle if the run had switched residuals off
        trained = {k: v for k, v in trained.items() if k not in RESIDUAL_SWITCHES}
    declarations = declared(task)
    conditions = {k: v for k, v in trained.items() if not declarations[k].inherited}
    options = closing_options(task, conditions) | inherited(task, trained, given)
    own = {**own_options(task), **options}
    has_chosen = wants_residuals(own) or any(name in own for name in RESIDUAL_SWITCHES)
    if "track" in declarations and not has_chosen:
        options["obs_noise"] = False
    return options


def check_task(task: str | Task, policy: Trained) -> None:
    """Several tasks observe alike, so a policy for the wrong one would fly, and fly badly."""
    base = base_of(task)
    has_own_rules = not declared(base)["max_episode_steps"].default  # bare physics beneath
    if _base_of(policy) not in (base, None) and not has_own_rules:
        raise ValueError(
            f"the policy was trained on {policy.task}, not {task_name(task)}. "
            "To fly it there anyway, give --transfer (in Python, transfer=True)"
        )


def _base_of(policy: Trained) -> str | None:
    return policy.task if policy.task in built_in_tasks() else getattr(policy, "base", None)


def _handed_down(task: str | Task, policy: Trained, transfer: bool) -> dict[str, Any]:
    """What the policy needs to fly at all; and on a task of the same base, all its run chose."""
    if not transfer:
        check_task(task, policy)
    needed = inherited(task, policy.options, {})
    is_related = _base_of(policy) == base_of(task)
    if policy.task == task_name(task) and (is_related or _base_of(policy) is None):
        return needed | chosen_options(task, policy.options)
    if not is_related:
        return needed
    handed = needed | chosen_options(base_of(task), policy.options)
    return {k: v for k, v in handed.items() if k not in own_options(task)}


def closing_options(task: str | Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """The conditions in which a run is judged: those it was given, but a race from the line."""
    at_the_line = {"spawn_mid_course_prob": 0.0} if "track" in declared(task) else {}
    return {**options, **at_the_line}
