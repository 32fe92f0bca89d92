"""Keeps every step of an episode, as a `Trajectory` for each drone."""

import dataclasses
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import whole_number
from flybots.episodes.loop import Transitions, check_ends, until_all_end
from flybots.episodes.seats import as_rivals, seated
from flybots.episodes.summaries import INFO_TYPES
from flybots.episodes.trajectory import Trajectory, sight_of
from flybots.policy.pilots import PolicyLike, as_pilot
from flybots.sim.codes import FLYING
from flybots.sim.state import STATE_WIDTHS
from flybots.sim.vecsim import VecSim

LEAN_PIXELS = 160
BATCH_STEPS = 128
Columns = dict[str, np.ndarray]
"""Each is step x drone."""


def record(
    sim: VecSim,
    policy: PolicyLike,
    seed: int | ArrayLike | None = None,
    *,
    rivals: Sequence[PolicyLike] = (),
    steps: int | None = None,
    lean: bool = False,
) -> list[Trajectory]:
    """Resets a simulator and flies one episode of each world, all at once.

    Args:
        policy: As `evaluate` takes it. A function gets a batch of observations.
        rivals: Policies that take the seats after the first in turn.
        steps: Stops after so many. A drone that has not ended has the reason "flying".
        lean: Keeps only what pictures need of the observations, which can be most of the memory:
            `sight`, with a large mask reduced to at most 160 pixels a side.

    Returns:
        The trajectory of each world's first drone, which holds the others as its `rivals`.
    """
    if not isinstance(sim, VecSim):
        raise ValueError(f"record needs a flybots.VecSim; got {sim!r}. For an env, use rollout")
    if steps is None:
        check_ends(sim.task, sim.options)
    else:
        steps = whole_number("steps", steps, 1, sys.maxsize)
    observation = sim.reset(seed)
    act = seated(sim, as_pilot(policy), as_rivals(rivals))
    kept = keep_steps(sim, observation, until_all_end(sim, act, steps), lean)
    reasons = kept["info"].pop("reason")
    lengths = np.minimum((reasons == FLYING).sum(axis=0) + 1, len(reasons))
    worlds = []
    for rows in np.arange(sim.num_envs).reshape(sim.num_worlds, sim.drones).tolist():
        first, *others = (
            trajectory_of(sim, kept, row, lengths[row], sim.reasons[reasons[-1, row]])
            for row in rows
        )
        if rivals:  # the simulator's sight need not be what a rival was given
            others = [dataclasses.replace(one, sight={}) for one in others]
        ranks = kept["task"].get("rank")
        ranks = None if ranks is None else ranks[: lengths[rows].max() + 1, rows]
        worlds.append(dataclasses.replace(first, rivals=tuple(others), ranks=ranks))
    return worlds


def keep_steps(
    sim: VecSim, observation: Any, flight: Transitions, lean: bool = False, is_env: bool = False
) -> dict[str, Columns]:
    """Flies `flight` from the first `observation`. An env's outcomes have no axis of drones."""
    shown, has_camera = sim.get_task_state(), bool(sight_of(sim, sim.observe()))
    is_in_info = sim.drones == 1 and shown.keys() <= sim.info_kinds.keys()  # so need not be read
    info_names = sim.info_kinds if is_env else [*sim.info_kinds, "reason"]
    read_state, sights = sim.engine.get_state_block, list[Columns]()
    pieces = defaultdict[str, list[Columns]](list)

    def sense(observation: Any) -> Any:
        """Notes what the camera shows, and returns what to keep of the observation."""
        rows = sim.observe() if is_env else observation  # a wrapper may have changed the env's
        sight = sight_of(sim, rows)
        sights.append({"mask": _reduced(sight["mask"])} if lean and "mask" in sight else sight)
        if lean:
            return rows[:, :0].copy()
        return rows[0] if isinstance(observation, dict) else observation

    def add(part: str, columns: Columns) -> None:
        lacks_axis = is_env and part in ("seen", "move", "info")
        pieces[part].append({k: v[:, None] for k, v in columns.items()} if lacks_axis else columns)

    is_sensed = has_camera or lean
    add("seen", {"observations": np.array([sense(observation) if is_sensed else observation])})
    add("state", {"block": read_state(False)[None]})
    add("task", _columns([shown], shown))
    # Steps are joined in batches. Left apart, they take several times the memory.
    while batch := [
        (
            action,
            reward,
            info,
            read_state(False),
            sense(observation) if is_sensed else observation,
            info if is_in_info else sim.get_task_state(),
        )
        for action, (observation, reward, _, _, info) in itertools.islice(flight, BATCH_STEPS)
    ]:
        actions, rewards, infos, states, observations, tasks = zip(*batch, strict=True)
        add("move", {"actions": np.array(actions).clip(-1, 1), "rewards": np.array(rewards)})
        add("info", _columns(infos, info_names))
        add("state", {"block": np.array(states)})
        add("seen", {"observations": np.array(observations)})
        task = pieces["info"][-1] if is_in_info else _columns(tasks, shown)
        add("task", {name: task[name].astype(first.dtype) for name, first in shown.items()})
    add("sight", _columns(sights, sights[0] if sights else ()))

    kept = {
        part: {k: np.concatenate([one[k] for one in each]) for k in each[0]}
        for part, each in pieces.items()
    }
    *parts, _rotation = np.split(kept["state"]["block"], np.cumsum([*STATE_WIDTHS.values()]), 1)
    kept["state"] = {k: part.swapaxes(1, 2) for k, part in zip(STATE_WIDTHS, parts, strict=True)}
    return kept


def _columns(steps: Sequence[Mapping[str, Any]], names: Iterable[str]) -> Columns:
    return {name: np.array([step[name] for step in steps]) for name in names}


def trajectory_of(
    sim: VecSim, kept: Mapping[str, Columns], row: int, steps: int, reason: str
) -> Trajectory:
    """One drone's first `steps` of what `keep_steps` returned."""

    def own(part: str, count: int) -> dict[str, Any]:
        return {k: np.ascontiguousarray(values[:count, row]) for k, values in kept[part].items()}

    def typed(name: str, values: np.ndarray) -> np.ndarray:
        return values.astype(INFO_TYPES.get(sim.info_kinds[name], values.dtype), copy=False)

    return Trajectory(
        time=np.arange(steps + 1) * sim.dt,
        **own("state", steps + 1) | own("seen", steps + 1) | own("move", steps),
        info={name: typed(name, values) for name, values in own("info", steps).items()},
        reason=reason,
        track=sim.get_track(row) if sim.has_gates else None,
        scenery=sim.get_scenery(row),
        task_state=own("task", steps + 1),
        sight=own("sight", steps + 1),
    )


def _reduced(masks: np.ndarray) -> np.ndarray:
    """Each square becomes its brightest pixel, so that no thin bar is lost."""
    side = math.ceil(max(masks.shape[1:]) / LEAN_PIXELS)
    for axis in (1, 2) if side > 1 else ():
        masks = np.maximum.reduceat(masks, np.arange(0, masks.shape[axis], side), axis)
    return masks
