"""Ways to get an environment for a task."""

from typing import Any

import gymnasium

from flybots.envs.single import FlightEnv
from flybots.sim.options import TaskLike, as_task, built_in_tasks, declared, resolve_options


def make(task: TaskLike, seed: int | None = None, **options: Any) -> FlightEnv:
    """One drone as a Gymnasium environment, with the task's own time limit and no wrapper."""
    return FlightEnv(task, seed, **options)


def register(env_id: str, task: TaskLike) -> None:
    """Makes a task known to `gymnasium.make` and `gymnasium.make_vec`."""
    task = as_task(task)
    limit = declared(task)["max_episode_steps"].default
    if not isinstance(task, str):  # its own path may need longer
        limit = resolve_options(task, {})["max_episode_steps"]
    gymnasium.register(
        env_id,
        entry_point="flybots.envs.single:RegisteredEnv",
        vector_entry_point="flybots.envs.vector:FlightVectorEnv",
        max_episode_steps=limit or None,
        kwargs={"task": task},
    )


def register_built_in_tasks() -> None:
    for name in built_in_tasks():
        if declared(name)["max_episode_steps"].default:  # bare physics has no episodes
            register(f"flybots/{name.capitalize()}-v0", name)
