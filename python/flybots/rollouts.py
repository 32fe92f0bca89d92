"""Many steps in one call. They run inside the core when both task and policy are its own."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from flybots import backends
from flybots.policy.mlp import MLPPolicy
from flybots.policy.pilots import Pilot
from flybots.sim.codes import ACTION_SIZE, FLYING, NEVER, SAME_STEP
from flybots.sim.options import task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim


@dataclasses.dataclass(frozen=True)
class Episodes:
    """One episode of each drone."""

    returns: np.ndarray
    lengths: np.ndarray
    reasons: np.ndarray
    info: dict[str, np.ndarray]
    """Reward terms summed over the episode; counts and measures as it ended."""
    events: dict[str, np.ndarray]
    """Rows of (drone, value), in order."""


class Experience(NamedTuple):
    """Every array but `info_sums` is step x drone first."""

    observations: np.ndarray
    """One step more than the others."""
    final_observations: np.ndarray
    """Valid only where an episode was truncated."""
    actions: np.ndarray
    """Before clipping."""
    noise: np.ndarray
    """(action - mean) / deviation."""
    rewards: np.ndarray
    reasons: np.ndarray
    info_sums: np.ndarray
    """Drone x key of `info_kinds`: each reward term, summed over the steps."""
    hidden: np.ndarray | None = None
    """If asked for, this and the next are to the truth what the first two are to observations."""
    final_hidden: np.ndarray | None = None


def check_fit(sim: VecSim, policy: MLPPolicy) -> None:
    if (policy.observation_size, policy.action_size) != (sim.observation_size, ACTION_SIZE):
        origin = f", trained on {policy.task}," if policy.task else ""
        raise ValueError(
            f"the policy{origin} maps {policy.observation_size} observations to "
            f"{policy.action_size} actions, but {task_name(sim.task)} with these options has "
            f"{sim.observation_size} and {ACTION_SIZE}"
        )
    then, now = [part[0] for part in policy.observation_parts], list(sim.observation_slices)
    if then != now and sorted(then) == sorted(now):
        raise ValueError(
            f"the policy was trained to observe {', '.join(then)}, but {task_name(sim.task)} gives "
            f"these in another order: {', '.join(now)}"
        )


def check_ends(task: str | Task, options: Mapping[str, Any]) -> None:
    if not options["max_episode_steps"]:
        raise ValueError(
            f"{task_name(task)} has no time limit here, so an episode may never end; "
            "set max_episode_steps"
        )


def fly(sim: VecSim, pilot: Pilot, candidates: np.ndarray | None = None) -> Episodes:
    """Flies each drone of a freshly reset simulator to the end of its episode.

    With `candidates`, rows of parameters for the policy, the drones are split evenly among them.
    """
    check_ends(sim.task, sim.options)
    if isinstance(pilot, str):
        if sim.is_in_core:
            return _episodes(sim, **sim.engine.fly(None, None))
        return _fly_by_steps(sim, lambda _: sim.cascaded_actions())
    if not isinstance(pilot, MLPPolicy):
        return _fly_by_steps(sim, pilot)
    check_fit(sim, pilot)
    rows = pilot.parameters[None] if candidates is None else candidates.astype(np.float32)
    core = backends.load(sim.backend)
    shape = pilot.core_shape(core)
    if sim.is_in_core:
        return _episodes(sim, **sim.engine.fly(shape, rows))
    return _fly_by_steps(sim, core.Pilot(shape, rows, sim.num_envs, sim.threads).act)


def collect(
    sim: VecSim,
    policy: MLPPolicy,
    deviation: np.ndarray,
    steps: int,
    random: np.random.Generator,
    with_hidden: bool = False,
) -> Experience:
    """Flies on with Gaussian noise on the actions, restarting drones as they end.

    In the core the noise is part of each drone's own stream; for a Python task from `random`.
    """
    engine, core = sim.engine, backends.load(sim.backend)
    shape = policy.core_shape(core)
    if sim.is_in_core:
        arrays = engine.collect(shape, policy.parameters[None], deviation, steps, with_hidden)
        return Experience(**arrays)

    pilot = core.Pilot(shape, policy.parameters[None], sim.num_envs, sim.threads)
    noise = random.standard_normal((steps, sim.num_envs, ACTION_SIZE), "f")
    observations, hidden = [sim.observe()], [engine.observe_hidden()] if with_hidden else []
    records, final_hidden = [], []
    sums = np.zeros((len(sim.info_kinds), sim.num_envs))
    for draw in noise:
        action = pilot.act(observations[-1]) + deviation * draw
        observation, reward, _, _, info = engine.step(action, NEVER if with_hidden else SAME_STEP)
        if with_hidden:  # the truth at an ending must be read before the restart
            final_hidden.append(engine.observe_hidden())
            observation = sim.reset(mask=info["reason"] != FLYING)
            hidden.append(engine.observe_hidden())
        observations.append(observation)
        records.append((info["final_obs"], action, reward, info["reason"]))
        for total, (name, kind) in zip(sums, sim.info_kinds.items(), strict=True):
            if kind == "reward":
                total += info[name]
    finals, actions, rewards, reasons = map(np.array, zip(*records, strict=True))
    truth = (np.array(hidden), np.array(final_hidden)) if with_hidden else ()
    return Experience(
        np.array(observations), finals, actions, noise, rewards, reasons, sums.T, *truth
    )


def _fly_by_steps(sim: VecSim, act: Callable[[np.ndarray], np.ndarray]) -> Episodes:
    observation = sim.observe()
    flying = np.ones(sim.num_envs, bool)
    lengths = np.zeros(sim.num_envs, np.int32)
    columns = np.zeros((len(sim.info_kinds), sim.num_envs))
    events = []
    while flying.any():
        actions = act(observation)
        if isinstance(actions, tuple):
            raise ValueError("the policy must return actions alone; it returned a tuple")
        observation, _, _, _, info = sim.engine.step(np.asarray(actions, np.float32), NEVER)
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
    returns = sum((info[name] for name in sim.reward_terms), np.zeros(sim.num_envs))
    return Episodes(returns, lengths, reasons, info, listed)
