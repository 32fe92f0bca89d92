"""The calls that entry_points.py times. A `Make` prepares one for a given size."""

import contextlib
import dataclasses
import functools
import io
import itertools
import runpy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from contenders import random_actions
from crowded_course import JITTER, crowded_track

import flybots.export
import flybots.fit
import flybots.pettingzoo
import flybots.torch
import flybots.viewer
from flybots import VecSim
from flybots.cli.main import main as command_line
from flybots.fit.columns import NAMES, QUANTITIES

Call = Callable[[], object]
Make = Callable[[int], Call]
Step = Callable[[int], object]

_TEMPORARY = tempfile.TemporaryDirectory()
FOLDER = Path(_TEMPORARY.name)


def example(file: str, name: str) -> Any:
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / file))[name]


class Untraced(example("own_task.py", "Orbit")):
    def reward(self, drones: flybots.Drones) -> Any:
        assert drones.position[0, 0] < 1e9  # a branch on a value keeps it in Python
        return super().reward(drones)


def batch(make: Callable[[int], Any]) -> Make:
    def steps(size: int) -> Call:
        env, actions, held = make(size), itertools.cycle(list(random_actions(size))), [None]
        env.reset()
        return lambda: held.__setitem__(0, env.step(next(actions)))

    return steps


def sim_steps(task: Any, drones: int = 1, **options: Any) -> Make:
    return batch(lambda size: VecSim(task, size // drones, drones=drones, **options))


def repeated(make: Callable[[], Step]) -> Make:
    def steps(size: int) -> Call:
        step = make()

        def call() -> None:
            for index in range(size):
                step(index)

        return call

    return steps


def single(env_id: str, **options: Any) -> Make:
    def make() -> Step:
        env = gymnasium.make(env_id, **options)
        env.reset(seed=0)
        env.action_space.seed(0)
        actions = [env.action_space.sample() for _ in range(16)]

        def step(index: int) -> None:
            _, _, terminated, truncated, _ = env.step(actions[index % 16])
            if terminated or truncated:
                env.reset()

        return step

    return repeated(make)


def zoo_step() -> Step:
    env, actions = flybots.pettingzoo.parallel_env("race", 0, drones=4), random_actions(4)

    def step(index: int) -> None:
        if not env.agents:
            env.reset()
        env.step(dict(zip(env.possible_agents, actions[index % len(actions)], strict=True)))

    return step


def pilot_step(policy: str = "race", moves_gates: bool = False, rivals: int = 0) -> Step:
    """Along the states of a race."""
    pilot, states = flybots.Pilot(policy), []
    track = pilot.options["track"]
    sim = VecSim("race", track=track, obs_noise=False, spawn_mid_course_prob=0)
    first, *rest = pilot.track.placed_gates()
    for index in range(500):
        state = [part[0] for part in sim.get_state().values()][:4]
        gates = [first._replace(yaw=first.yaw + index * 1e-5), *rest] if moves_gates else None
        others = np.hstack(state[:2]) + np.arange(2, 2 + rivals)[:, None] if rivals else None
        states.append([*state, gates, None, others])
        sim.step(pilot.step(*states[-1]).action[None])
    return lambda index: pilot.step(*states[index % 500])


def on(task: str, make: Callable[[VecSim], Call], **options: Any) -> Make:
    return lambda size: make(VecSim(task, size, **options))


def rollout(task: str, **options: Any) -> Make:
    def make(size: int) -> Call:
        env = gymnasium.make(f"flybots/{task.capitalize()}-v0", size, **options)
        call = functools.partial(flybots.rollout, env, flybots.pretrained(task), 0)
        assert len(call().actions) == size, "the episode ended early"
        return call

    return make


def act(sim: VecSim) -> Call:
    return functools.partial(flybots.pretrained(sim.base).act, sim.reset())


def set_state(sim: VecSim) -> Call:
    return functools.partial(sim.set_state, **sim.get_state())


def gradient(sim: VecSim) -> Call:
    actions, upstream = np.zeros((32, sim.num_envs, 4)), np.ones((32, sim.num_envs, 3))
    return lambda: sim.unroll(actions).backward(position=upstream)


def evaluate(size: int) -> Call:
    return functools.partial(
        flybots.evaluate, "race", "race", size, max_episode_steps=200, obs_noise=False
    )


def play(flag: str, ending: str, sized: str, *fixed: str) -> Make:
    def call(size: int) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            words = [flag, f"{FOLDER}/flight{ending}", sized, str(size), *fixed]
            assert command_line(["play", "race", "--policy", "race", *words]) == 0

    return lambda size: functools.partial(call, size)


def race_observation(sim: VecSim) -> Call:
    state, policy = list(sim.get_state().values())[:3], flybots.pretrained("race")
    known = {"previous_action": np.zeros((sim.num_envs, 4)), "next_gate": 0, "policy": policy}
    return functools.partial(flybots.race_observation, *state, **known)


def crowded(obstacles: int) -> flybots.Track:
    """A part of the crowded course, with a gate for each four obstacles."""
    whole = crowded_track()
    return flybots.Track(
        whole.start, whole.gates[: obstacles // 4 + 1], obstacles=whole.obstacles[:obstacles]
    )


def check_course(size: int) -> Call:
    """Each start is new, since the checks of a track are cached."""
    track, heights = crowded(size), itertools.count(1.5, 1e-6)

    def call() -> None:
        start = *track.start[:2], next(heights)
        VecSim("race", track=dataclasses.replace(track, start=start), **JITTER)

    return call


def trace_task(size: int) -> Call:
    def call() -> None:
        class Spheres(flybots.Task):  # a new class, since traces are cached
            centres = np.random.default_rng(0).normal(size=(size, 3))

            def reward(self, drones: flybots.Drones) -> Any:
                return np.linalg.norm(drones.position[:, None] - self.centres, axis=2).min(axis=1)

        assert VecSim(Spheres).is_in_core

    return call


def train(task: Any, **settings: Any) -> Make:
    """For 50 iterations, with its planning and evaluations."""

    def call(size: int) -> None:
        budget = {"n_envs": size, "n_steps": 32, "timesteps": 50 * 32 * size, "keep": "last"}
        flybots.train(task, **budget, **settings)

    return lambda size: functools.partial(call, size)


def torch_window(task: Any, drones: int, steps: int) -> Call:
    env = flybots.torch.Env(task, drones)
    weights = torch.zeros(env.observation_size, 4, requires_grad=True)

    def call() -> None:
        observation, loss = env.detach(), 0
        for _ in range(steps):
            observation, *_, info = env.step(observation @ weights)
            loss = loss + info["cost"].mean()
        loss.backward()

    return call


def torch_dynamics(size: int) -> Call:
    step, actions = flybots.torch.Dynamics(), torch.zeros(32, size, 4, requires_grad=True)
    state = step.first_state(size)
    return lambda: step.unroll(state, actions)["position"].sum().backward()


def vary(size: int) -> Call:
    winds = {"wind": [(speed, 0, 0) for speed in np.linspace(0, 1, size)]}
    return functools.partial(flybots.evaluate, "hover", "hover", 64, vary=winds)


def optimum(size: int) -> Call:
    return functools.partial(flybots.optimum, laps=size)


def rehearse(size: int) -> Call:
    def call() -> None:
        assert flybots.fly("race-fpv", laps=size, log=FOLDER / "flight.csv").outcome == "landed"

    return call


def fly_logs(seconds: float, count: int = 4) -> list[Path]:
    sim = VecSim("free", count, action_mode="velocity", obs_noise=True)
    pace = np.random.default_rng(0).uniform(0.5, 3, (count, 4))
    rows = []
    for now in np.arange(0, seconds, sim.dt):
        truth, estimate = sim.get_state(), sim.get_state(estimated=True)
        parts = [truth[key] for key in ("position", "quaternion", "velocity", "body_rates")]
        parts += [sim.get_conditions()["force"] / sim.vehicle.mass, truth["rotor_speeds"]]
        parts += [estimate[key] for key in ("position", "velocity", "quaternion")]
        rows.append(np.column_stack([np.full(count, now), *parts]))
        sim.step(np.sin(pace * now))
    paths = [FOLDER / f"flight{index}.csv" for index in range(count)]
    header = ",".join(
        name for name in NAMES if name not in QUANTITIES["angles"] + QUANTITIES["commands"]
    )
    for path, table in zip(paths, np.swapaxes(rows, 0, 1), strict=True):
        np.savetxt(path, table, "%.6f", ",", header=header)
    return paths


def fit(size: int) -> Call:
    return functools.partial(flybots.fit.fit_logs, fly_logs(max(size / 4, 3)), "racer")


@functools.cache
def fitted() -> dict[str, Any]:
    result = fit(12)()
    return {"vehicle": result.vehicle, "residuals": result.residuals}


def load_path(size: int) -> Call:
    """A recording at 100 Hz, rounded to millimetres."""
    time, file = np.arange(size) / 100, FOLDER / "path.csv"
    np.savetxt(file, np.c_[time, np.sin(time), np.cos(2 * time), 3 + 0 * time], "%.3f", ",")
    return functools.partial(flybots.FlightPath.load, file)


def export(ending: str) -> Make:
    def make(size: int) -> Call:
        race, width = flybots.pretrained("race"), round(size**0.5)
        trained = {"task": "race", "options": race.options}
        policy = flybots.MLPPolicy(race.observation_size, 4, (width, width), **trained)
        return functools.partial(flybots.export.export_policy, policy, FOLDER / f"race{ending}")

    return make
