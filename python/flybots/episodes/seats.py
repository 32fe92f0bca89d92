"""Several pilots in one world, each in a seat of its own and each with its own view."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from flybots._support.checks import counted, name_of
from flybots.episodes.loop import acting
from flybots.policy.conditions import unmet_needs
from flybots.policy.matching import warn_of_other_vehicle
from flybots.policy.mlp import Act
from flybots.policy.pilots import AnyPilot, PolicyLike, Trained, as_pilot
from flybots.sim.options import declared, tagged
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

T = TypeVar("T")


def as_rivals(rivals: Sequence[PolicyLike]) -> tuple[AnyPilot, ...]:
    if not isinstance(rivals, list | tuple):
        raise ValueError(f"rivals must be a list of policies; got {rivals!r}")
    return tuple(as_pilot(rival) for rival in rivals)


def in_seats(first: T, rivals: Sequence[T], drones: int) -> list[T]:
    """Seat 0 is the first's. The rivals take the others in turn; with none, the first has all."""
    if len(rivals) >= drones:
        raise ValueError(
            f"with {counted(len(rivals), 'rival')}, drones must be {len(rivals) + 1} or more; "
            f"got {drones}"
        )
    return [first, *itertools.islice(itertools.cycle(rivals or [first]), drones - 1)]


def seated(sim: VecSim, pilot: AnyPilot, rivals: Sequence[AnyPilot] = ()) -> Act:
    """From every row's observation to its action, for one episode of a freshly reset simulator.

    Call it once for each step, and step the simulator with what it returns.
    """
    for one in (pilot, *rivals):
        warn_of_other_vehicle(sim, one)
    if not rivals:
        return acting(sim, pilot)
    # A rival with another observation than the first pilot's looks into a twin: a simulator with
    # its view, which has the same seeds and gets the same actions, and so flies the same.
    pilots, views, sims = in_seats(pilot, rivals, sim.drones), [_view_of(sim, pilot)], [sim]
    entrants = []
    for seat, one in enumerate(pilots):
        if pilots.index(one) < seat:  # a pilot with a memory must be called once in a step
            continue
        if (view := _view_of(sim, one) or views[0]) not in views:
            views.append(view)
            options = {**sim.options, **view, "threads": sim.threads, "backend": sim.backend}
            sims.append(VecSim(sim.task, sim.num_worlds, autoreset=False, **options))
            sims[-1].restore(sim.engine.snapshot(["seed", "episode"]))
        rows = np.flatnonzero(np.tile([other == one for other in pilots], sim.num_worlds))
        entrants.append((rows, views.index(view), acting(sims[views.index(view)], one, rows)))

    def act(observations: np.ndarray) -> np.ndarray:
        seen = [observations, *(_observe_twin(sim, twin) for twin in sims[1:])]
        actions = np.empty((sim.num_envs, sim.action_size), np.float32)
        for rows, index, own_act in entrants:
            actions[rows] = own_act(seen[index][rows])
        for twin in sims[1:]:
            twin.step(actions)
        return actions

    return act


def check_flies_alike(
    rivals: Sequence[AnyPilot], task: str | Task, options: Mapping[str, Any], given: Collection[str]
) -> None:
    """`options` are those in force. The `given` ones were chosen on purpose."""
    for number, rival in enumerate(rivals, 1):
        if needs := unmet_needs(task, rival, options, (*tagged(task, "view"), *given)):
            listed = (f"{k} {name_of(v)} (here {name_of(options[k])})" for k, v in needs.items())
            raise ValueError(
                f"rival {number} was trained with {', '.join(listed)}, and a world has one kind "
                "of drone. Choose another rival, or name these options to fly it so anyway"
            )


def _view_of(sim: VecSim, pilot: AnyPilot) -> dict[str, Any]:
    """Empty for a pilot that does not say. An option that its file lacks was off."""
    if not (isinstance(pilot, Trained) and pilot.options):
        return {}
    usual = declared(sim.base)
    return {key: pilot.options.get(key, usual[key].default) for key in tagged(sim.base, "view")}


def _observe_twin(sim: VecSim, twin: VecSim) -> np.ndarray:
    if not np.array_equal(sim.get_state()["position"], twin.get_state()["position"], True):
        raise ValueError(
            "a rival that observes otherwise needs a flight that follows from its seed and the "
            "pilots' actions alone. Here a state was set, an action was changed, or the task's "
            "rules depend on what is observed"
        )
    return twin.observe()
