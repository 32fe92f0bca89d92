"""Flies one episode of a Gymnasium or PettingZoo env, and keeps all of it."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from flybots.episodes.loop import Outcome, acting, check_ends, transitions
from flybots.episodes.recorder import keep_steps, record, trajectory_of
from flybots.episodes.seats import as_rivals, check_flies_alike
from flybots.episodes.trajectory import Trajectory
from flybots.policy.conditions import check_task, unmet_needs
from flybots.policy.matching import check_fit, warn_of_other_vehicle
from flybots.policy.mlp import Act, MLPPolicy
from flybots.policy.pilots import AnyPilot, PolicyLike, Trained, as_pilot
from flybots.sim.dict_observations import as_rows, sizes_of
from flybots.sim.options import chosen_options, own_options, task_name
from flybots.sim.vecsim import VecSim


def rollout(
    env: Any,
    policy: PolicyLike,
    seed: int | None = None,
    *,
    rivals: Sequence[PolicyLike] = (),
    transfer: bool = False,
    vec_normalize: Any = None,
) -> Trajectory:
    """Flies one episode in a flybots env, wrapped or not. The env keeps it as `trajectory`.

    In a PettingZoo env it is the first drone's, and `rivals` take the other seats in turn.
    `transfer` allows a policy that was trained on another task. `vec_normalize` is for an SB3
    zip, as `MLPPolicy.load` takes it.
    """
    flight = getattr(env, "unwrapped", None)
    is_parallel = flight is env and hasattr(env, "possible_agents")
    if not (hasattr(flight, "sim") and (isinstance(flight, gymnasium.Env) or is_parallel)):
        raise ValueError(
            "rollout needs an env from flybots.make or gymnasium.make, or an unwrapped "
            f"flybots.pettingzoo.parallel_env; got {env}"
        )
    pilot, others = as_pilot(policy, vec_normalize), as_rivals(rivals)
    if others and not is_parallel:
        raise ValueError("rivals need an env from flybots.pettingzoo.parallel_env, with drones=")
    act = None if is_parallel else _one_drones(env, pilot)
    _check_pilots(env.unwrapped, pilot, others, transfer)
    if act is None:
        flown = record(env.sim, pilot, seed, rivals=others)[0]
        env.dismiss()
    else:
        flown = _fly_alone(env, act, seed)
    env.unwrapped.trajectory = flown
    return flown


def _fly_alone(env: Any, act: Act, seed: int | None) -> Trajectory:
    sim: VecSim = env.unwrapped.sim
    if not _has_time_limit(env):
        check_ends(sim.task, sim.options)
    reason = ""

    def is_last(outcome: Outcome) -> bool:
        nonlocal reason
        _, _, terminated, truncated, info = outcome
        if terminated or truncated:  # a wrapper may end it while the simulator still flies
            is_cut_off = truncated and info["reason"] == "flying"
            reason = "time_limit" if is_cut_off else str(info["reason"])
        return reason != ""

    first = env.reset(seed=seed)[0]
    kept = keep_steps(sim, first, transitions(act, env.step, first, None, is_last), is_env=True)
    return trajectory_of(sim, kept, 0, len(kept["move"]["rewards"]), reason)


def _one_drones(env: Any, pilot: AnyPilot) -> Act:
    """From the env's observation to a new array with the action."""
    sim, given = env.unwrapped.sim, env.unwrapped.observation_space
    if isinstance(pilot, str):
        return lambda _: sim.cascaded_actions()[0]
    is_as_given = env.observation_space is given or env.observation_space == given
    if not (is_as_given and isinstance(pilot, Trained)):
        return lambda observation: np.array(pilot(observation))
    check_fit(sim, pilot)
    act = pilot.in_core(1) if isinstance(pilot, MLPPolicy) else acting(sim, pilot)
    if isinstance(given, gymnasium.spaces.Dict):
        sizes = sizes_of(sim)
        return lambda observation: act(as_rows(observation, sizes)[None])[0]
    return lambda observation: act(observation[None])[0]


def _check_pilots(env: Any, pilot: AnyPilot, rivals: Sequence[AnyPilot], transfer: bool) -> None:
    """An env left at its defaults may have another vehicle than the policy's, or other actions."""
    task, options = env.sim.task, env.sim.options
    if not transfer:
        check_task(task, pilot, *rivals)
    needs = unmet_needs(task, pilot, options, {*env.given_options, *own_options(task)})
    changed = chosen_options(task, options) if needs else {}  # slow, so only if need be
    if listed := [f"{k}={getattr(v, 'name', v)!r}" for k, v in needs.items() if k not in changed]:
        raise ValueError(
            f"the policy was trained with {', '.join(listed)}, and this {task_name(task)} env "
            "has the defaults. Make it with `**policy.options`, or name other values on purpose"
        )
    check_flies_alike(rivals, task, options, env.given_options)
    warn_of_other_vehicle(env.sim, pilot)


def _has_time_limit(env: gymnasium.Env[Any, Any]) -> bool:
    if isinstance(env, gymnasium.wrappers.TimeLimit):
        return True
    return isinstance(env, gymnasium.Wrapper) and _has_time_limit(env.env)
