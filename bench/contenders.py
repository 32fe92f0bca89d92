"""Measures one simulator in this process, and prints its best batch size and steps per second.

compare.py runs it in each simulator's own environment. All take uniformly random actions, made
beforehand, and restart the drones that end.
"""

import functools
import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import ROUND, calls_per_second, use_cores

Step = Callable[[int], object]


def random_actions(count: int, low: Any = -1.0, high: Any = 1.0) -> Any:
    import numpy as np

    return np.random.default_rng(0).uniform(low, high, (ROUND, count, 4)).astype(np.float32)


def example_task() -> Any:
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / "own_task.py"))["Orbit"]


def flybots_step(count: int, task: str, **options: Any) -> Step:
    import flybots

    sim = flybots.VecSim(example_task() if task == "Orbit" else task, count, **options)
    actions = random_actions(count)
    held = [None]  # a real loop keeps the last result while it asks for the next

    def step(index: int) -> None:
        held[0] = sim.step(actions[index % ROUND])

    return step


def crazyflow_step(count: int, **options: Any) -> Step:
    import crazyflow.envs  # noqa: F401 - registers the env
    import gymnasium
    import jax

    env = gymnasium.make_vec("DroneReachPos-v0", num_envs=count, freq=50, **options)
    env.reset(seed=0)
    space = env.single_action_space
    actions = [jax.device_put(rows) for rows in random_actions(count, space.low, space.high)]
    return lambda index: jax.block_until_ready(env.step(actions[index % ROUND]))


def crazyflow_world_step(count: int, drones: int, contacts: bool) -> Step:
    """Its envs have one drone in a world. This is the bare simulator, with their model and rate."""
    import jax
    from crazyflow.sim import Sim

    sim = Sim(n_worlds=count // drones, n_drones=drones, dynamics="so_rpy")
    rows = random_actions(count, (-0.1, -0.1, -0.1, 0.3), (0.1, 0.1, 0.1, 0.6))
    actions = [jax.device_put(one.reshape(-1, drones, 4)) for one in rows]

    def step(index: int) -> None:
        sim.attitude_control(actions[index % ROUND])
        sim.step(sim.freq // 50)
        jax.block_until_ready(sim.contacts() if contacts else sim.data.states.pos)

    return step


def l2f_step(count: int) -> Step:
    """Its vector calls with nothing around them, which is faster than its own SB3 wrapper."""
    import l2f
    import numpy as np

    vector, device = l2f.vector_selector[count], l2f.Device()
    rng, env, parameters = vector.VectorRng(), vector.VectorEnvironment(), vector.VectorParameters()
    states = [vector.VectorState(), vector.VectorState()]
    vector.initialize_rng(device, rng, 0)
    vector.initialize_environment(device, env)
    vector.sample_initial_parameters(device, env, parameters, rng)
    vector.sample_initial_state(device, env, parameters, states[0], rng)
    actions = random_actions(count)
    observations = np.zeros((count, env.OBSERVATION_DIM), np.float32)
    rewards, ended = np.zeros(count, np.float32), np.zeros(count, bool)

    def step(index: int) -> None:
        before, after = states
        action = actions[index % ROUND]
        vector.step(device, env, parameters, before, action, after, rng)
        vector.reward(device, env, parameters, before, action, after, rewards, rng)
        vector.terminated(device, env, parameters, after, ended, rng)
        vector.sample_initial_state_if_truncated(device, env, parameters, after, ended, rng)
        vector.observe(device, env, parameters, after, observations, rng)
        states.reverse()

    return step


def pyflyt_step(count: int) -> Step:
    import gymnasium
    import PyFlyt.gym_envs  # noqa: F401 - registers the env

    env = gymnasium.make("PyFlyt/QuadX-Hover-v4")
    env.reset(seed=0)
    actions = random_actions(count, env.action_space.low, env.action_space.high)

    def step(index: int) -> None:
        if any(env.step(actions[index % ROUND, 0])[2:4]):
            env.reset()

    return step


BUILDERS: dict[str, Callable[..., Step]] = {
    "flybots": flybots_step,
    "crazyflow": crazyflow_step,
    "crazyflow-world": crazyflow_world_step,
    "l2f": l2f_step,
    "pyflyt": pyflyt_step,
}


def main(
    simulator: str, cores: int, batches: list[int], options: dict[str, Any], warm_up: int = 200
) -> None:
    use_cores(cores)
    build = functools.partial(BUILDERS[simulator], **options)
    speed, batch = max(
        (count * calls_per_second(build(count), warm_up), count) for count in batches
    )
    print("\n" + json.dumps({"speed": speed, "batch": batch}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
