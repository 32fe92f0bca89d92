"""Flies episodes: inside the core if task and policy are its own, and else in one Python loop."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from flybots import backends
from flybots.policy.matching import check_fit
from flybots.policy.mlp import Act, MLPPolicy
from flybots.policy.pilots import AnyPilot
from flybots.policy.sb3_model import ModelPilot
from flybots.sim.codes import ACTION_SIZE, FLYING, NEVER
from flybots.sim.options import task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

Outcome = tuple[Any, Any, Any, Any, dict[str, Any]]
"""What a step returns: observation, reward, terminated, truncated and info."""
Transitions = Iterator[tuple[Any, Outcome]]
"""Each step's action and outcome."""


@dataclasses.dataclass(frozen=True)
class Episodes:
    """One episode of each drone."""

    returns: np.ndarray
    lengths: np.ndarray
    reasons: np.ndarray
    info: dict[str, np.ndarray]
    """Reward terms summed over the episode; counts and measures as it ended; the final rank."""
    events: dict[str, np.ndarray]
    """Rows of (drone, value), in order."""

    def of_seat(self, seat: int, drones: int) -> "Episodes":
        """With the drones numbered by their worlds."""
        rows = slice(seat, None, drones)
        events = {}
        for name, (drone, value) in ((name, pairs.T) for name, pairs in self.events.items()):
            events[name] = np.column_stack([drone // drones, value])[drone % drones == seat]
        info = {name: column[rows] for name, column in self.info.items()}
        return Episodes(self.returns[rows], self.lengths[rows], self.reasons[rows], info, events)


def transitions(
    act: Act,
    step: Callable[[Any], Outcome],
    observation: Any,
    limit: int | None = None,
    is_last: Callable[[Outcome], bool] | None = None,
) -> Transitions:
    """The loop of policy and simulator, for `limit` steps or until an outcome `is_last`."""
    for _ in itertools.count() if limit is None else range(limit):
        action = act(observation)
        outcome = step(action)
        yield action, outcome
        if is_last is not None and is_last(outcome):
            return
        observation = outcome[0]


def until_all_end(sim: VecSim, act: Act, limit: int | None = None) -> Transitions:
    """No drone restarts."""

    def step(actions: np.ndarray) -> Outcome:
        outcome: Outcome = sim.engine.step(actions, NEVER)
        del outcome[4]["final_obs"]  # a copy of the observation, too large to keep with images
        return outcome

    return transitions(act, step, sim.observe(), limit, lambda one: FLYING not in one[4]["reason"])


def check_ends(task: str | Task, options: Mapping[str, Any]) -> None:
    if not options["max_episode_steps"]:
        raise ValueError(
            f"{task_name(task)} has no time limit here, so an episode may never end; "
            "set max_episode_steps"
        )


def fly(sim: VecSim, pilot: AnyPilot, candidates: np.ndarray | None = None) -> Episodes:
    """Flies each drone of a freshly reset simulator to the end of its episode.

    With `candidates`, rows of parameters for the policy, the drones are split evenly among them.
    """
    check_ends(sim.task, sim.options)
    if isinstance(pilot, str) and sim.is_in_core:
        return _episodes(sim, **sim.engine.fly(None, None))
    if not isinstance(pilot, MLPPolicy):
        return _fly_by_steps(sim, acting(sim, pilot))
    check_fit(sim, pilot)
    rows = pilot.parameters[None] if candidates is None else candidates.astype(np.float32)
    if sim.is_in_core:
        return _episodes(sim, **sim.engine.fly(pilot.core_shape(backends.load(sim.backend)), rows))
    return _fly_by_steps(sim, in_lanes(sim, pilot, rows, sim.num_envs))


def acting(sim: VecSim, pilot: AnyPilot, rows: np.ndarray | None = None) -> Act:
    """Any pilot as a function, for these rows of a simulator or for all."""
    if isinstance(pilot, str):
        return lambda _: sim.cascaded_actions()[slice(None) if rows is None else rows]
    if isinstance(pilot, MLPPolicy):
        check_fit(sim, pilot)
        count = sim.num_envs if rows is None else len(rows)
        return in_lanes(sim, pilot, pilot.parameters[None], count)
    if isinstance(pilot, ModelPilot):
        pilot.fly_in(sim)
        check_fit(sim, pilot)

    def act(observations: np.ndarray) -> np.ndarray:
        actions = pilot(observations)
        if isinstance(actions, tuple):
            raise ValueError("the policy must return actions alone; it returned a tuple")
        if np.shape(actions) != (wanted := (len(observations), ACTION_SIZE)):
            raise ValueError(f"actions must have shape {wanted}; got {np.shape(actions)}")
        return np.array(actions, np.float32)  # a copy, as the function may reuse its array

    return act


def in_lanes(sim: VecSim, policy: MLPPolicy, parameters: np.ndarray, drones: int) -> Act:
    """The network in the core, with the drones split evenly among the rows of `parameters`."""
    core = backends.load(sim.backend)
    act: Act = core.Pilot(policy.core_shape(core), parameters, drones, sim.threads).act
    return act


def _fly_by_steps(sim: VecSim, act: Act) -> Episodes:
    flying = np.ones(sim.num_envs, bool)
    lengths = np.zeros(sim.num_envs, np.int32)
    columns = np.zeros((len(sim.info_kinds), sim.num_envs))
    events = []
    for _, (*_, info) in until_all_end(sim, act):
        lengths += flying
        ended = np.flatnonzero(flying & (info["reason"] != FLYING))
        for column, (name, kind) in enumerate(sim.info_kinds.items()):
            if kind == "reward":
                columns[column] += info[name]
            elif kind == "event":
                events += [(i, column, info[name][i]) for i in np.flatnonzero(flying * info[name])]
            elif len(ended):
                columns[column, ended] = info[name][ended]
        flying[ended] = False
    return _episodes(sim, lengths, info["reason"], columns.T, np.array(events).reshape(-1, 3))


def _episodes(
    sim: VecSim, lengths: np.ndarray, reasons: np.ndarray, columns: np.ndarray, events: np.ndarray
) -> Episodes:
    events = events[np.argsort(events[:, 0], kind="stable")]
    info = {}
    listed = {}
    for column, (name, kind) in enumerate(sim.info_kinds.items()):
        if kind == "event":
            listed[name] = events[events[:, 1] == column][:, [0, 2]]
        else:
            info[name] = columns[:, column].astype(bool if kind == "flag" else float)
    if "rank" in info:  # a drone's place can change after it has crashed
        info["rank"] = sim.get_task_state()["rank"].astype(float)
    returns = sum((info[name] for name in sim.reward_terms), np.zeros(sim.num_envs))
    return Episodes(returns, lengths, reasons, info, listed)
