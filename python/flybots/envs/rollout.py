"""Flies one episode and keeps all of it."""

from typing import Any

import gymnasium
import numpy as np

from flybots.envs.single import FlightEnv
from flybots.evaluation import check_task
from flybots.policy.mlp import MLPPolicy
from flybots.policy.pilots import PolicyLike, Trained, as_pilot
from flybots.rollouts import check_ends, check_fit
from flybots.sim.options import chosen_options, inherited, own_options, task_name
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
    if isinstance(pilot, MLPPolicy) and env.observation_space == flight.observation_space:
        check_fit(sim, pilot)
    if isinstance(pilot, Trained):
        if not transfer:
            check_task(sim.task, pilot)
        _check_options(flight, pilot)
    if not _has_time_limit(env):
        check_ends(sim.task, sim.options)

    observations = [env.reset(seed=seed)[0]]
    states = [sim.get_state()]
    task_states = [sim.get_task_state()]
    actions, rewards, infos = [], [], []
    ended = False
    while not ended:
        action = sim.cascaded_actions()[0] if isinstance(pilot, str) else pilot(observations[-1])
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        states.append(sim.get_state())
        task_states.append(sim.get_task_state())
        actions.append(np.clip(action, -1, 1))
        rewards.append(reward)
        infos.append(info)
        ended = terminated or truncated

    flight.trajectory = Trajectory(
        time=np.arange(len(states)) * sim.dt,
        **_joined(states),
        observations=np.array(observations),
        actions=np.array(actions),
        rewards=np.array(rewards),
        info={name: np.array([info[name] for info in infos]) for name in sim.info_kinds},
        reason="time_limit" if truncated and info["reason"] == "flying" else info["reason"],
        track=sim.get_track() if "track" in sim.options else None,
        scenery=sim.get_scenery(),
        task_state=_joined(task_states),
    )
    return flight.trajectory


def _joined(rows: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _check_options(env: FlightEnv, policy: Trained) -> None:
    """An env left at its defaults may have another vehicle than the policy's, or other actions."""
    task, options = env.sim.task, env.sim.options
    chosen = {*env.given_options, *chosen_options(task, options), *own_options(task)}
    chosen |= {"track", "num_gates"}  # another course is plain to see
    differing = [
        f"{name}={getattr(value, 'name', value)!r}"
        for name, value in inherited(task, policy.options, {}).items()
        if name not in chosen and value != options[name]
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
