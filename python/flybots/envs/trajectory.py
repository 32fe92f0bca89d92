"""Flies one episode and keeps all of it."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np

from flybots.envs.single import FlightEnv
from flybots.policy.mlp import MLPPolicy
from flybots.policy.pilots import PolicyLike, as_pilot
from flybots.sim.rollouts import check_ends, check_fit
from flybots.sim.task import rotation_matrix
from flybots.sim.vecsim import VecSim
from flybots.track import Track


@dataclasses.dataclass(frozen=True)
class Trajectory:
    """An episode of n steps. States have n + 1 rows, from the start; the rest have n.

    As an array it is the path: `np.asarray(trajectory)` gives the positions.
    """

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    body_rates: np.ndarray
    rotor_speeds: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    info: dict[str, np.ndarray]
    reason: str
    track: Track | None
    goal: np.ndarray | None = None
    """Where the goal was, for the built-in tasks that have one."""

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    def __len__(self) -> int:
        return len(self.time)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.position, dtype)


def rollout(
    env: gymnasium.Env[Any, Any], policy: PolicyLike, seed: int | None = None
) -> Trajectory:
    """Flies one episode in a flybots env, wrapped or not. The env keeps it as `trajectory`."""
    flight = env.unwrapped
    if not isinstance(flight, FlightEnv):
        raise ValueError(f"rollout needs an env from flybots.make or gymnasium.make; got {env}")
    sim = flight.sim
    pilot = as_pilot(policy)
    if isinstance(pilot, MLPPolicy) and env.observation_space == flight.observation_space:
        check_fit(sim, pilot)
    if not env.has_wrapper_attr("_max_episode_steps"):  # no TimeLimit around it
        check_ends(sim)

    observations = [env.reset(seed=seed)[0]]
    states = [sim.get_state()]
    goals = [current_goals(sim)]
    actions, rewards, infos = [], [], []
    ended = False
    while not ended:
        action = sim.cascaded_actions()[0] if isinstance(pilot, str) else pilot(observations[-1])
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        states.append(sim.get_state())
        goals.append(current_goals(sim))
        actions.append(np.clip(action, -1, 1))
        rewards.append(reward)
        infos.append(info)
        ended = terminated or truncated

    flight.trajectory = Trajectory(
        time=np.arange(len(states)) * sim.dt,
        **{name: np.concatenate([state[name] for state in states]) for name in states[0]},
        observations=np.array(observations),
        actions=np.array(actions),
        rewards=np.array(rewards),
        info={name: np.array([info[name] for info in infos]) for name in sim.info_kinds},
        reason=infos[-1]["reason"].replace("flying", "time_limit"),
        track=sim.get_track() if "track" in sim.options else None,
        goal=np.concatenate(goals) if len(goals[0]) else None,
    )
    return flight.trajectory


def current_goals(sim: VecSim) -> np.ndarray:
    """Each drone's goal in the world, or no rows if the task is not known to have one."""
    if isinstance(sim.task, str) and "goal" in sim.observation_slices:
        return observed_points(sim, "goal")[:, 0]
    return np.empty((0, 3))


def observed_points(sim: VecSim, part: str) -> np.ndarray:
    """A part of the observation that holds points in the body frame, as drone x point x world.

    They were observed from the estimated pose, so going back through it takes the noise out.
    """
    pose = sim.get_state(estimated=True)
    seen = sim.observe()[:, sim.observation_slices[part]].reshape(sim.num_envs, -1, 3)
    return np.asarray(pose["position"][:, None] + seen @ rotation_matrix(pose["quaternion"]).mT)
