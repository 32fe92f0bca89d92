"""Measures how well a policy flies."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from flybots._support.checks import naming, whole_number, without_none
from flybots._support.seeds import Seeds
from flybots.episodes.intervals import with_intervals
from flybots.episodes.loop import fly
from flybots.episodes.seats import as_rivals, check_flies_alike, in_seats, seated
from flybots.episodes.summaries import list_episodes, summarise, summarise_seat
from flybots.episodes.variation import Point, describe, grid, resolve_rows
from flybots.policy.conditions import check_task, flying_options
from flybots.policy.matching import warn_of_other_vehicle
from flybots.policy.pilots import AnyPilot, PolicyLike, Trained, as_pilot
from flybots.sim.options import TaskLike, as_task, declared, has_course, own_options
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

MAX_EPISODES = 1_000_000

Report = dict[str, Any]
Vary = Mapping[str, Iterable[Any]]

_NO_DELAY = {"action_delay": 0.0, "action_delay_range": (0.0, 0.0)}
"""Two ways to set one quantity."""


@overload
def evaluate(
    task: TaskLike,
    policy: PolicyLike,
    episodes: int = ...,
    seed: int = ...,
    *,
    vary: None = ...,
    **keywords: Any,
) -> Report: ...


@overload
def evaluate(
    task: TaskLike,
    policy: PolicyLike,
    episodes: int = ...,
    seed: int = ...,
    *,
    vary: Vary,
    **keywords: Any,
) -> list[Report]: ...


def evaluate(
    task: TaskLike,
    policy: PolicyLike,
    episodes: int = 1000,
    seed: int = 0,
    *,
    vary: Vary | None = None,
    rivals: Sequence[PolicyLike] = (),
    per_episode: bool = False,
    transfer: bool = False,
    vec_normalize: Any = None,
    **options: Any,
) -> Report | list[Report]:
    """Flies whole episodes that no training run has seen, and summarises them.

    Args:
        policy: An `MLPPolicy`, its file, a shipped policy's name, "cascaded", an SB3 model, or
            any function from a batch of observations to a batch of actions.
        episodes: With several `drones`, how many worlds fly one.
        vary: Lists of values for task options, as in `{"action_delay": [0, 0.02]}`. The result is
            then a list: for each combination, a report that begins with those options.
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
        Each percentage of episodes has a 95% interval, such as `pct_success_interval`.
    """
    task = as_task(task)
    pilot = as_pilot(policy, vec_normalize)
    count = whole_number("episodes", episodes, 1, MAX_EPISODES)
    others = as_rivals(rivals)
    final_seed = Seeds.derive(seed).final

    def measure(in_force: Mapping[str, Any]) -> Report:
        sim = VecSim(task, count, final_seed, **in_force)
        return _measure(sim, pilot, others, per_episode)

    if vary is None:
        return measure(evaluation_options(task, pilot, options, transfer, others))
    rows = []
    for point, in_force in varied_options(task, pilot, options, vary, transfer, others):
        with naming(describe(point)):
            rows.append(point | measure(in_force))
    return rows


def _measure(sim: VecSim, pilot: AnyPilot, rivals: Sequence[AnyPilot], per_episode: bool) -> Report:
    warn_of_other_vehicle(sim, pilot)
    flown = fly(sim, seated(sim, pilot, rivals) if rivals else pilot)
    report = with_intervals(summarise_seat(sim, flown, 0) if rivals else summarise(sim, flown))
    if sim.drones > 1:
        report["seats"] = [with_intervals(summarise_seat(sim, flown, n)) for n in range(sim.drones)]
    if per_episode:
        report["per_episode"] = list_episodes(sim, flown)
    return report


def varied_options(
    task: str | Task,
    pilot: AnyPilot,
    given: Mapping[str, Any],
    vary: Vary,
    transfer: bool = False,
    rivals: Sequence[AnyPilot] = (),
) -> list[tuple[Point, dict[str, Any]]]:
    """Each combination of the varied values, and its `evaluation_options`."""

    def resolve(options: Point, strict: bool) -> dict[str, Any]:
        return evaluation_options(task, pilot, options, transfer, rivals, strict)

    points = grid(task, vary, given)
    return list(zip(points, resolve_rows(points, given, resolve), strict=True))


def evaluation_options(
    task: str | Task,
    pilot: AnyPilot,
    given: Mapping[str, Any],
    transfer: bool = False,
    rivals: Sequence[AnyPilot] = (),
    strict: bool = True,
) -> dict[str, Any]:
    """The keywords for `VecSim`: the options of the policy's run, under the given ones.

    A policy that had no run flies in the conditions of the first rival that had one. Unless
    `strict`, a given option that would have no effect takes its default and is not refused.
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
    if _NO_DELAY.keys() & without_none(given):
        preset |= _NO_DELAY  # else the run's range of delays would outlast action_delay=0
    firm, yielding = (given, {}) if strict else ({}, without_none(given))
    options = flying_options(task, host, firm, preset | yielding)
    in_seats(pilot, rivals, options["drones"])
    check_flies_alike(rivals, task, options, without_none(given))
    return options | machine


def closing_options(task: str | Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """The conditions in which a run is evaluated: its own, but a race from the start line."""
    at_the_line = {"spawn_mid_course_prob": 0.0} if has_course(task) else {}
    return {**options, **at_the_line}
