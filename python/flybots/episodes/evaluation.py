"""Measures how well a policy flies."""

from collections.abc import Mapping, Sequence
from typing import Any

from flybots._support.checks import whole_number, without_none
from flybots._support.seeds import Seeds
from flybots.episodes.loop import fly
from flybots.episodes.seats import as_rivals, check_flies_alike, in_seats, seated
from flybots.episodes.summaries import list_episodes, summarise, summarise_seat
from flybots.policy.conditions import check_task, flying_options
from flybots.policy.matching import warn_of_other_vehicle
from flybots.policy.pilots import Pilot, PolicyLike, Trained, as_pilot
from flybots.sim.options import TaskLike, as_task, declared, has_course, own_options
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
        **options: Task options, over all those of the policy's run. But a race starts at the
            start line. `obs_noise=False` turns the residuals off.

    Returns:
        `pct_success`, `mean_return`, `mean_length`, `pct_<reason>`, the mean sum of each reward
        term, and the task's own figures; docs/evaluation.md lists them. With several drones,
        `seats` has the same for each seat, with `pct_wins` and `mean_rank` in a race.
    """
    task = as_task(task)
    pilot = as_pilot(policy, vec_normalize)
    count = whole_number("episodes", episodes, 1, MAX_EPISODES)
    others = as_rivals(rivals)
    options = evaluation_options(task, pilot, options, transfer, others)
    sim = VecSim(task, count, Seeds.derive(seed).final, **options)
    warn_of_other_vehicle(sim, pilot)
    flown = fly(sim, seated(sim, pilot, others) if others else pilot)
    report = summarise_seat(sim, flown, 0) if others else summarise(sim, flown)
    if sim.drones > 1:
        report["seats"] = [summarise_seat(sim, flown, seat) for seat in range(sim.drones)]
    if per_episode:
        report["per_episode"] = list_episodes(sim, flown)
    return report


def evaluation_options(
    task: str | Task,
    pilot: Pilot,
    given: Mapping[str, Any],
    transfer: bool = False,
    rivals: Sequence[Pilot] = (),
) -> dict[str, Any]:
    """The keywords for `VecSim`: the options of the policy's run, under the given ones.

    A policy that had no run flies in the conditions of the first rival that had one.
    """
    if not transfer:
        check_task(task, pilot, *rivals)
    machine = {name: given[name] for name in ("threads", "backend") if name in given}
    given = {name: value for name, value in given.items() if name not in machine}
    runs = [one for one in (pilot, *rivals) if isinstance(one, Trained) and one.options]
    host, preset = runs[0] if runs else pilot, closing_options(task, {})
    if rivals:
        usual = own_options(task).get("drones") or (runs[0].options.get("drones") if runs else 1)
        preset["drones"] = max(usual or 1, 1 + len(rivals))
    if host is not pilot:  # the pilot observes as the task usually does
        preset |= {
            k: option.default for k, option in declared(task).items() if "view" in option.tags
        }
    options = flying_options(task, host, given, preset)
    in_seats(pilot, rivals, options["drones"])
    check_flies_alike(rivals, task, options, without_none(given))
    return options | machine


def closing_options(task: str | Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """The conditions in which a run is evaluated: its own, but a race from the start line."""
    at_the_line = {"spawn_mid_course_prob": 0.0} if has_course(task) else {}
    return {**options, **at_the_line}
