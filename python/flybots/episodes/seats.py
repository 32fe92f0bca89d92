"""Several pilots in one world, each in a seat of its own and each with its own view."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from flybots.checks import counted
from flybots.episodes.loop import acting
from flybots.policy.conditions import unmet_needs
from flybots.policy.matching import warn_of_other_vehicle
from flybots.policy.mlp import Act
from flybots.policy.pilots import Pilot, PolicyLike, Trained, as_pilot
from flybots.sim.options import base_of, declared, tagged
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

T = TypeVar("T")


def as_rivals(rivals: Sequence[PolicyLike]) -> tuple[Pilot, ...]:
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


def seated(sim: VecSim, pilot: Pilot, rivals: Sequence[Pilot] = ()) -> Act:
    """From every row's observation to its action, for one episode of a freshly reset simulator.

    Call it once for each step, and step the simulator with what it returns.
    """
    for one in (pilot, *rivals):
        warn_of_other_vehicle(sim, one)
    return _Seats(sim, in_seats(pilot, rivals, sim.drones)) if rivals else acting(sim, pilot)


def check_flies_alike(
    rivals: Sequence[Pilot], task: str | Task, options: Mapping[str, Any], given: Collection[str]
) -> None:
    """`options` are those in force. The `given` ones were chosen on purpose."""
    for number, rival in enumerate(rivals, 1):
        if needs := unmet_needs(task, rival, options, (*tagged(task, "view"), *given)):
            listed = (f"{k} {_spelt(v)} (here {_spelt(options[k])})" for k, v in needs.items())
            raise ValueError(
                f"rival {number} was trained with {', '.join(listed)}, and a world has one kind "
                "of drone. Choose another rival, or name these options to fly it so anyway"
            )


def _spelt(value: Any) -> str:
    return str(getattr(value, "name", value))


class _Entrant(NamedTuple):
    rows: np.ndarray
    view: int
    """0 is the simulator's own, and the twins' follow."""
    act: Act


class _Seats:
    """A rival that observes otherwise than the first pilot looks into a twin: a simulator with its
    view, which has the same seeds and gets the same actions, and so flies the same."""

    def __init__(self, sim: VecSim, pilots: list[Pilot]) -> None:
        self._sim, self._twins = sim, list[VecSim]()
        views = [self._view_of(pilots[0])]
        self._entrants = []
        for seat, pilot in enumerate(pilots):
            if pilots.index(pilot) < seat:  # one with a memory must be called once in a step
                continue
            view = self._view_of(pilot) or views[0]
            if view not in views:
                views.append(view)
                self._twins.append(self._twin(view))
            rows = np.flatnonzero(np.tile([other == pilot for other in pilots], sim.num_worlds))
            index = views.index(view)
            act = acting([sim, *self._twins][index], pilot, rows)
            self._entrants.append(_Entrant(rows, index, act))

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        self._check_twins()
        views = [observations, *(twin.observe() for twin in self._twins)]
        actions = np.empty((self._sim.num_envs, self._sim.action_size), np.float32)
        for rows, view, act in self._entrants:
            actions[rows] = act(views[view][rows])
        for twin in self._twins:
            twin.step(actions)
        return actions

    def _view_of(self, pilot: Pilot) -> dict[str, Any]:
        """Empty for a pilot that does not say. An option that its file lacks was off."""
        if not (isinstance(pilot, Trained) and pilot.options):
            return {}
        base = base_of(self._sim.task)
        usual = declared(base)
        return {key: pilot.options.get(key, usual[key].default) for key in tagged(base, "view")}

    def _twin(self, view: dict[str, Any]) -> VecSim:
        sim = self._sim
        options = {**sim.options, **view}
        twin = VecSim(sim.task, sim.num_worlds, 0, sim.threads, False, sim.backend, **options)
        twin.restore(sim.engine.snapshot(["seed", "episode"]))
        return twin

    def _check_twins(self) -> None:
        for twin in self._twins:
            here, there = (sim.get_state()["position"] for sim in (self._sim, twin))
            if not np.array_equal(here, there, equal_nan=True):
                raise ValueError(
                    "a rival that observes otherwise needs a flight that follows from its seed "
                    "and the pilots' actions alone. Here a state was set, an action was changed, "
                    "or the task's rules depend on what is observed"
                )
