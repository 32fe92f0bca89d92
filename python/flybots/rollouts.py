"""Many steps in one call. They run inside the core when both task and policy are its own."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from flybots import backends
from flybots.policy.mlp import Act, MLPPolicy
from flybots.policy.pilots import Pilot
from flybots.policy.sb3_model import ModelPilot
from flybots.sim.codes import ACTION_SIZE, FLYING, NEVER, SAME_STEP
from flybots.sim.options import declared, task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim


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
    flew: np.ndarray
    """False where a drone had ended, and waited for the rest of its world."""
    info_sums: np.ndarray
    """Drone x key of `info_kinds`: each reward term, summed over the steps."""
    hidden: np.ndarray | None = None
    """If asked for, this and the next are to the truth what the first two are to observations."""
    final_hidden: np.ndarray | None = None


def check_fit(sim: VecSim, policy: MLPPolicy) -> None:
    if (policy.observation_size, policy.action_size) != (sim.observation_size, ACTION_SIZE):
        origin = f", trained on {policy.task}," if policy.task else ""
        changed = [
            name
            for name, option in declared(sim.task).items()
            if policy.base == sim.base
            and (option.inherited or name == "camera")
            and policy.options.get(name, option.default) != sim.options[name]
        ]
        hint = f"; it was trained with another {', '.join(changed)}" if changed else ""
        raise ValueError(
            f"the policy{origin} maps {policy.observation_size} observations to "
            f"{policy.action_size} actions, but {task_name(sim.task)} with these options has "
            f"{sim.observation_size} and {ACTION_SIZE}{hint}"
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
    if isinstance(pilot, str) and sim.is_in_core:
        return _episodes(sim, **sim.engine.fly(None, None))
    if not isinstance(pilot, MLPPolicy):
        return _fly_by_steps(sim, acting(sim, pilot))
    check_fit(sim, pilot)
    rows = pilot.parameters[None] if candidates is None else candidates.astype(np.float32)
    if sim.is_in_core:
        return _episodes(sim, **sim.engine.fly(pilot.core_shape(backends.load(sim.backend)), rows))
    return _fly_by_steps(sim, _in_lanes(sim, pilot, rows, sim.num_envs))


def acting(sim: VecSim, pilot: Pilot, rows: np.ndarray | None = None) -> Act:
    """Any pilot as a function, for these rows of a simulator or for all."""
    if isinstance(pilot, str):
        return lambda _: sim.cascaded_actions()[slice(None) if rows is None else rows]
    if isinstance(pilot, MLPPolicy):
        check_fit(sim, pilot)
        count = sim.num_envs if rows is None else len(rows)
        return _in_lanes(sim, pilot, pilot.parameters[None], count)
    if isinstance(pilot, ModelPilot):
        pilot.fly_in(sim)

    def act(observations: np.ndarray) -> np.ndarray:
        actions = pilot(observations)
        if isinstance(actions, tuple):
            raise ValueError("the policy must return actions alone; it returned a tuple")
        if np.shape(actions) != (wanted := (len(observations), ACTION_SIZE)):
            raise ValueError(f"actions must have shape {wanted}; got {np.shape(actions)}")
        return np.asarray(actions, np.float32)

    return act


def collect(
    sim: VecSim,
    policy: MLPPolicy,
    deviation: np.ndarray,
    steps: int,
    random: np.random.Generator,
    with_hidden: bool = False,
    seats: np.ndarray | None = None,
) -> Experience:
    """Flies on with Gaussian noise on the actions, restarting worlds as they end.

    In the core the noise is part of each drone's own stream; for a Python task from `random`.
    `seats` has a row of parameters for each seat, in place of the policy's own.
    """
    rows = policy.parameters[None] if seats is None else seats
    had_ended = have_ended(sim)
    if sim.is_in_core:
        shape = policy.core_shape(backends.load(sim.backend))
        arrays = sim.engine.collect(shape, rows, deviation, steps, with_hidden, seats is not None)
    else:
        pilots = [_in_lanes(sim, policy, row[None], sim.num_envs // len(rows)) for row in rows]
        noise = random.standard_normal((steps, sim.num_envs, ACTION_SIZE), "f")
        arrays = _collect_by_steps(sim, pilots, noise, deviation, with_hidden)
    ended = np.vstack([had_ended, arrays["reasons"][:-1] != FLYING]).reshape(steps, -1, sim.drones)
    flew = ~ended | ended.all(axis=2, keepdims=True)
    return Experience(**arrays, flew=flew.reshape(steps, -1))


def have_ended(sim: VecSim) -> np.ndarray:
    return np.asarray(sim.engine.snapshot(["reason"])["reason"].ravel() != FLYING)


def _in_lanes(sim: VecSim, policy: MLPPolicy, parameters: np.ndarray, drones: int) -> Act:
    core = backends.load(sim.backend)
    act: Act = core.Pilot(policy.core_shape(core), parameters, drones, sim.threads).act
    return act


def _collect_by_steps(
    sim: VecSim, pilots: list[Act], noise: np.ndarray, deviation: np.ndarray, with_hidden: bool
) -> dict[str, np.ndarray]:
    """The pilots take the rows in turn."""
    engine = sim.engine
    observations, hidden = [sim.observe()], [engine.observe_hidden()] if with_hidden else []
    records, final_hidden = [], []
    sums = np.zeros((len(sim.info_kinds), sim.num_envs))
    for draw in noise:
        means = [act(observations[-1][k :: len(pilots)]) for k, act in enumerate(pilots)]
        action = np.stack(means, axis=1).reshape(draw.shape) + deviation * draw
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
    names = "final_observations", "actions", "rewards", "reasons"
    lists: dict[str, Any] = dict(zip(names, zip(*records, strict=True), strict=True))
    lists |= {"hidden": hidden, "final_hidden": final_hidden} if with_hidden else {}
    arrays = {name: np.array(rows) for name, rows in lists.items()}
    return arrays | {"observations": np.array(observations), "noise": noise, "info_sums": sums.T}


def _fly_by_steps(sim: VecSim, act: Act) -> Episodes:
    observation = sim.observe()
    flying = np.ones(sim.num_envs, bool)
    lengths = np.zeros(sim.num_envs, np.int32)
    columns = np.zeros((len(sim.info_kinds), sim.num_envs))
    events = []
    while flying.any():
        observation, _, _, _, info = sim.engine.step(act(observation), NEVER)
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
