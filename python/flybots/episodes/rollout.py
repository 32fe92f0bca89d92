"""Flies one episode and keeps all of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from flybots.episodes.evaluation import as_rivals, check_task
from flybots.episodes.loop import check_ends
from flybots.episodes.recorder import record
from flybots.episodes.seats import check_flies_alike
from flybots.episodes.trajectory import Trajectory, sight_of
from flybots.policy.matching import check_fit
from flybots.policy.mlp import Act, MLPPolicy
from flybots.policy.pilots import Pilot, PolicyLike, Trained, as_pilot
from flybots.sim.dict_observations import as_rows, sizes_of
from flybots.sim.options import chosen_options, inherited, own_options, task_name
from flybots.sim.state import STATE_WIDTHS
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


class _Log:
    """Joins each step's values in batches. Left apart, they take several times the memory."""

    BATCH = 128

    def __init__(self, names: Iterable[str], join: Callable[[list[Any]], np.ndarray]) -> None:
        self._batches: dict[str, list[np.ndarray]] = {name: [] for name in names}
        self._steps: list[Mapping[str, Any]] = []
        self._join = join

    def append(self, step: Mapping[str, Any]) -> None:
        if len(self._steps) == self.BATCH:
            self._close_batch()
        self._steps.append(step)

    def arrays(self) -> dict[str, Any]:
        """Call it once, after the last step."""
        self._close_batch()
        return {name: np.concatenate(batches) for name, batches in self._batches.items()}

    def _close_batch(self) -> None:
        for name, batches in self._batches.items():
            batches.append(self._join([step[name] for step in self._steps]))
        self._steps.clear()


def _fly_alone(env: Any, act: Act, seed: int | None) -> Trajectory:
    sim: VecSim = env.unwrapped.sim
    if not _has_time_limit(env):
        check_ends(sim.task, sim.options)
    observations = [env.reset(seed=seed)[0]]
    states, shown = [sim.engine.get_state_block(False)], sim.get_task_state()
    task_states, infos = _Log(shown, np.concatenate), _Log(sim.info_kinds, np.array)
    task_states.append(shown)
    is_in_info = shown.keys() <= sim.info_kinds.keys()  # and so costs nothing to read
    sensed = [sim.observe()]  # as the simulator has it, and only with a camera
    has_camera = bool(sight_of(sim, sensed[0]))
    actions, rewards = [], []
    ended = False
    while not ended:
        action = act(observations[-1])
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        states.append(sim.engine.get_state_block(False))
        if not is_in_info:
            task_states.append(sim.get_task_state())
        if has_camera:
            sensed.append(sim.observe())
        actions.append(action)
        rewards.append(reward)
        infos.append(info)
        ended = terminated or truncated

    rows = np.concatenate(sensed)
    is_dict = has_camera and isinstance(observation, dict)
    columns = infos.arrays()
    if is_in_info:
        task_states.append({name: columns[name].astype(np.int32) for name in shown})
    return Trajectory(
        time=np.arange(len(observations)) * sim.dt,
        **_state_parts(np.concatenate(states, axis=1).T),
        observations=np.array(rows if is_dict else observations),
        actions=np.clip(actions, -1, 1),
        rewards=np.array(rewards),
        info=columns,
        reason="time_limit" if truncated and info["reason"] == "flying" else info["reason"],
        track=sim.get_track() if "track" in sim.options else None,
        scenery=sim.get_scenery(),
        task_state=task_states.arrays(),
        sight=sight_of(sim, rows),
    )


def _state_parts(rows: np.ndarray) -> dict[str, Any]:
    *parts, _rotation = np.split(rows, np.cumsum(list(STATE_WIDTHS.values())), axis=1)
    return {name: part.copy() for name, part in zip(STATE_WIDTHS, parts, strict=True)}


def _one_drones(env: Any, pilot: Pilot) -> Act:
    """From the env's observation to a new array with the action."""
    sim, given = env.unwrapped.sim, env.unwrapped.observation_space
    if isinstance(pilot, str):
        return lambda _: sim.cascaded_actions()[0]
    is_as_given = env.observation_space is given or env.observation_space == given
    if not (is_as_given and isinstance(pilot, Trained)):
        return lambda observation: np.array(pilot(observation))
    act = _on_a_row(sim, pilot)
    if isinstance(given, gymnasium.spaces.Dict):
        sizes = sizes_of(sim)
        return lambda observation: act(as_rows(observation, sizes))
    return act


def _on_a_row(sim: VecSim, pilot: Trained) -> Act:
    if not isinstance(pilot, MLPPolicy):
        pilot.fly_in(sim)
        return lambda row: np.array(pilot(row))
    check_fit(sim, pilot)
    in_core = pilot.in_core(1)
    return lambda row: in_core(row[None])[0]


def _check_pilots(env: Any, pilot: Pilot, rivals: Sequence[Pilot], transfer: bool) -> None:
    task, options = env.sim.task, env.sim.options
    if isinstance(pilot, Trained):
        if not transfer:
            check_task(task, pilot)
        _check_options(env, pilot)
    for number, rival in enumerate(rivals, 1):
        if isinstance(rival, Trained):
            if not transfer:
                check_task(task, rival)
            check_flies_alike(f"rival {number}", rival, task, options, env.given_options)


def _check_options(env: Any, policy: Trained) -> None:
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
