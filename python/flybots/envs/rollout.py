"""Flies one episode and keeps all of it."""

from typing import Any

import gymnasium
import numpy as np

from flybots.envs.single import FlightEnv
from flybots.evaluation import check_task
from flybots.policy.mlp import Act, MLPPolicy
from flybots.policy.pilots import Pilot, PolicyLike, Trained, as_pilot
from flybots.rollouts import check_ends, check_fit
from flybots.sim.options import chosen_options, inherited, own_options, task_name
from flybots.sim.state import plain_task_state
from flybots.trajectory import Trajectory


def rollout(
    env: gymnasium.Env[Any, Any],
    policy: PolicyLike,
    seed: int | None = None,
    *,
    transfer: bool = False,
    vec_normalize: Any = None,
) -> Trajectory:
    """Flies one episode in a flybots env, wrapped or not. The env keeps it as `trajectory`.

    `transfer` allows a policy that was trained on another task. `vec_normalize` is for an SB3
    zip, as `MLPPolicy.load` takes it.
    """
    flight = env.unwrapped
    if not isinstance(flight, FlightEnv):
        raise ValueError(f"rollout needs an env from flybots.make or gymnasium.make; got {env}")
    sim = flight.sim
    pilot = as_pilot(policy, vec_normalize)
    act = _one_drones(env, flight, pilot)
    if isinstance(pilot, Trained):
        if not transfer:
            check_task(sim.task, pilot)
        _check_options(flight, pilot)
    if not _has_time_limit(env):
        check_ends(sim.task, sim.options)

    observations = [env.reset(seed=seed)[0]]
    states = [sim.engine.get_state()]
    task_states = [sim.read_task_state()]
    actions, rewards, infos = [], [], []
    ended = False
    while not ended:
        action = act(observations[-1])
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        states.append(sim.engine.get_state())
        task_states.append(sim.read_task_state())
        actions.append(action)
        rewards.append(reward)
        infos.append(info)
        ended = terminated or truncated

    flight.trajectory = Trajectory(
        time=np.arange(len(states)) * sim.dt,
        **_joined(states),
        observations=np.array(observations),
        actions=np.clip(actions, -1, 1),
        rewards=np.array(rewards),
        info={name: np.array([info[name] for info in infos]) for name in sim.info_kinds},
        reason="time_limit" if truncated and info["reason"] == "flying" else info["reason"],
        track=sim.get_track() if "track" in sim.options else None,
        scenery=sim.get_scenery(),
        task_state=plain_task_state(_joined(task_states)),
    )
    return flight.trajectory


def _one_drones(env: gymnasium.Env[Any, Any], flight: FlightEnv, pilot: Pilot) -> Act:
    """From the env's observation to a new array with the action."""
    sim = flight.sim
    if isinstance(pilot, str):
        return lambda _: sim.cascaded_actions()[0]
    seen, given = env.observation_space, flight.observation_space
    if isinstance(pilot, MLPPolicy) and (seen is given or seen == given):
        check_fit(sim, pilot)
        in_core = pilot.in_core(1)
        return lambda observation: in_core(observation[None])[0]
    return lambda observation: np.array(pilot(observation))


def _joined(rows: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _check_options(env: FlightEnv, policy: Trained) -> None:
    """An env left at its defaults may have another vehicle than the policy's, or other actions."""
    task, options = env.sim.task, env.sim.options
    chosen = {*env.given_options, *own_options(task)}
    chosen |= {"track", "num_gates"}  # another course is plain to see
    trained = inherited(task, policy.options, {})
    others = [name for name in trained if name not in chosen and trained[name] != options[name]]
    changed = chosen_options(task, options) if others else {}  # it reads files, so only if need be
    differing = [
        f"{name}={getattr(trained[name], 'name', trained[name])!r}"
        for name in others
        if name not in changed
    ]
    if differing:
        raise ValueError(
            f"the policy was trained with {', '.join(differing)}, and this {task_name(task)} env "
            "has the defaults. Make it with `**policy.options`, or name other values on purpose"
        )


def _has_time_limit(env: gymnasium.Env[Any, Any]) -> bool:
    if isinstance(env, gymnasium.wrappers.TimeLimit):
        return True
    return isinstance(env, gymnasium.Wrapper) and _has_time_limit(env.env)
