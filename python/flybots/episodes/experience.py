"""Rollouts of a fixed length with exploration noise, for learners."""

from typing import Any, NamedTuple

import numpy as np

from flybots import backends
from flybots.episodes.loop import Outcome, in_lanes, transitions
from flybots.policy.mlp import Act, MLPPolicy
from flybots.sim.codes import ACTION_SIZE, FLYING, NEVER, SAME_STEP
from flybots.sim.vecsim import VecSim


class Experience(NamedTuple):
    """Every array but `info_sums` is step x drone first."""

    observations: np.ndarray
    """One step more than the others."""
    final_observations: np.ndarray
    """Valid only where an episode was truncated."""
    actions: np.ndarray
    """Before clipping."""
    noise: np.ndarray
    """(action - mean) / standard deviation."""
    rewards: np.ndarray
    reasons: np.ndarray
    flew: np.ndarray
    """False where a drone had ended, and waited for the rest of its world."""
    info_sums: np.ndarray
    """Drone x key of `info_kinds`: each reward term, summed over the steps."""
    privileged: np.ndarray | None = None
    """If asked for. This and `final_privileged` are laid out as the observations are."""
    final_privileged: np.ndarray | None = None


def collect(
    sim: VecSim,
    policy: MLPPolicy,
    noise_std: np.ndarray,
    steps: int,
    random: np.random.Generator,
    with_privileged: bool = False,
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
        arrays = sim.engine.collect(
            shape, rows, noise_std, steps, with_privileged, seats is not None
        )
    else:
        pilots = [in_lanes(sim, policy, row[None], sim.num_envs // len(rows)) for row in rows]
        noise = random.standard_normal((steps, sim.num_envs, ACTION_SIZE), "f")
        arrays = _collect_by_steps(sim, pilots, noise, noise_std, with_privileged)
    ended = np.vstack([had_ended, arrays["reasons"][:-1] != FLYING]).reshape(steps, -1, sim.drones)
    flew = ~ended | ended.all(axis=2, keepdims=True)
    return Experience(**arrays, flew=flew.reshape(steps, -1))


def have_ended(sim: VecSim) -> np.ndarray:
    return np.asarray(sim.engine.snapshot(["reason"])["reason"].ravel() != FLYING)


def _collect_by_steps(
    sim: VecSim, pilots: list[Act], noise: np.ndarray, noise_std: np.ndarray, with_privileged: bool
) -> dict[str, np.ndarray]:
    """The pilots take the rows in turn."""
    engine, draws = sim.engine, iter(noise_std * noise)
    privileged = [engine.observe_privileged()] if with_privileged else []
    final_privileged = []

    def act(observation: np.ndarray) -> np.ndarray:
        means = [pilot(observation[k :: len(pilots)]) for k, pilot in enumerate(pilots)]
        return np.asarray(np.stack(means, axis=1).reshape(-1, ACTION_SIZE) + next(draws))

    def step(actions: np.ndarray) -> Outcome:
        outcome: Outcome = engine.step(actions, NEVER if with_privileged else SAME_STEP)
        if not with_privileged:
            return outcome
        final_privileged.append(engine.observe_privileged())  # before the restart replaces it
        observation = sim.reset(mask=outcome[4]["reason"] != FLYING)
        privileged.append(engine.observe_privileged())
        return observation, *outcome[1:]

    first, records = sim.observe(), []
    sums = np.zeros((len(sim.info_kinds), sim.num_envs))
    for action, (observation, reward, _, _, info) in transitions(act, step, first, len(noise)):
        records.append((observation, info["final_obs"], action, reward, info["reason"]))
        for total, (name, kind) in zip(sums, sim.info_kinds.items(), strict=True):
            if kind == "reward":
                total += info[name]
    names = "observations", "final_observations", "actions", "rewards", "reasons"
    lists: dict[str, Any] = dict(zip(names, zip(*records, strict=True), strict=True))
    lists["observations"] = first, *lists["observations"]
    lists |= (
        {"privileged": privileged, "final_privileged": final_privileged} if with_privileged else {}
    )
    arrays = {name: np.array(rows) for name, rows in lists.items()}
    return arrays | {"noise": noise, "info_sums": sums.T}
