"""Flies a whole batch for one episode, and keeps every step of every drone."""

import dataclasses
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots.checks import whole_number
from flybots.episodes.evaluation import as_rivals
from flybots.episodes.loop import check_ends
from flybots.episodes.seats import seated
from flybots.episodes.summaries import INFO_TYPES
from flybots.episodes.trajectory import Trajectory, sight_of
from flybots.policy.pilots import PolicyLike, as_pilot
from flybots.sim.codes import FLYING, NEVER
from flybots.sim.vecsim import VecSim

LEAN_PIXELS = 160
Columns = dict[str, np.ndarray]
"""Each is drone x step."""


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
    states: list[dict[str, Any]] = []
    moves: list[dict[str, Any]] = []
    is_flying = True
    while True:
        states.append(_present(sim, observation, lean))
        if not is_flying or len(moves) == steps:
            break
        action = act(observation)
        observation, reward, _, _, info = sim.engine.step(action, NEVER)
        move = {"actions": np.clip(action, -1, 1), "rewards": reward, "reason": info["reason"]}
        moves.append({"move": move, "info": {name: info[name] for name in sim.info_kinds}})
        is_flying = bool((info["reason"] == FLYING).any())
    return _by_world(sim, _stacked(states) | _stacked(moves), has_own_views=bool(rivals))


def _present(sim: VecSim, observation: np.ndarray, lean: bool) -> dict[str, Any]:
    sight = sight_of(sim, observation)
    if lean and "mask" in sight:
        sight["mask"] = _reduced(sight["mask"])
    seen = {"observations": observation[:, :0].copy() if lean else observation}
    return {"state": sim.get_state(), "task": sim.get_task_state(), "sight": sight, "seen": seen}


def _reduced(masks: np.ndarray) -> np.ndarray:
    """Each square becomes its brightest pixel, so that no thin bar is lost."""
    side = math.ceil(max(masks.shape[1:]) / LEAN_PIXELS)
    for axis in (1, 2) if side > 1 else ():
        masks = np.maximum.reduceat(masks, np.arange(0, masks.shape[axis], side), axis)
    return masks


def _stacked(rows: list[dict[str, Any]]) -> dict[str, Columns]:
    return {
        part: {name: np.stack([row[part][name] for row in rows], axis=1) for name in names}
        for part, names in rows[0].items()
    }


def _by_world(sim: VecSim, kept: dict[str, Columns], has_own_views: bool) -> list[Trajectory]:
    worlds = []
    for rows in np.arange(sim.num_envs).reshape(sim.num_worlds, sim.drones).tolist():
        first, *others = drones = [_trajectory(sim, kept, row) for row in rows]
        if has_own_views:  # the simulator's sight need not be what a rival was given
            others = [dataclasses.replace(one, sight={}) for one in others]
        ranks = kept["task"].get("rank")
        ranks = None if ranks is None else ranks[rows, : max(map(len, drones))].T
        worlds.append(dataclasses.replace(first, rivals=tuple(others), ranks=ranks))
    return worlds


def _trajectory(sim: VecSim, kept: dict[str, Columns], row: int) -> Trajectory:
    reasons = kept["move"]["reason"][row]
    steps = min(int((reasons == FLYING).sum()) + 1, len(reasons))

    def own(part: str, count: int) -> dict[str, Any]:
        return {name: values[row, :count] for name, values in kept[part].items()}

    def typed(name: str, values: np.ndarray) -> np.ndarray:
        return values.astype(INFO_TYPES.get(sim.info_kinds[name], values.dtype), copy=False)

    return Trajectory(
        time=np.arange(steps + 1) * sim.dt,
        **own("state", steps + 1) | own("seen", steps + 1),
        **own("move", steps) | {"reason": sim.reasons[reasons[-1]]},
        info={name: typed(name, values) for name, values in own("info", steps).items()},
        track=sim.get_track(row) if "track" in sim.options else None,
        scenery=sim.get_scenery(row),
        task_state=own("task", steps + 1),
        sight=own("sight", steps + 1),
    )
