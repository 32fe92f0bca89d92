"""Every public entry point, at a usual size and at ten times it: CPU time and memory. Linux only.

python bench/entry_points.py [WORD ...] takes only those with one of the words in their names, and
those that they are compared with. It needs the sb3, pettingzoo and viewer extras.
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import io
import itertools
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from timing import use_cores

use_cores(1)  # before NumPy and torch start their threads

import gymnasium  # noqa: E402
import numpy as np  # noqa: E402
from contenders import flybots_step, random_actions  # noqa: E402

import flybots.pettingzoo  # noqa: E402
import flybots.sb3  # noqa: E402
import flybots.viewer  # noqa: E402
from flybots import VecSim  # noqa: E402
from flybots.cli.main import main as command_line  # noqa: E402

WINDOWS, WINDOW_SECONDS = 5, 0.05
ROUNDS = 5
"""Each entry point takes its best round: a shared machine is slow for seconds."""
LEAST_MEGABYTES = 0.5
"""Under this, memory is the allocator's noise."""

Call = Callable[[], object]


class EntryPoint(NamedTuple):
    name: str
    size: int
    unit: str
    make: Callable[[int], Call]
    """Its call handles `size` of the unit."""
    beside: str = ""
    """The entry point whose time it is divided by."""
    warm_up: int = 1
    """Calls, so that episodes end and restart at their own rate."""


def batch(make: Callable[[int], Any]) -> Callable[[int], Call]:
    def steps(size: int) -> Call:
        env, actions, held = make(size), itertools.cycle(list(random_actions(size))), [None]
        env.reset()
        return lambda: held.__setitem__(0, env.step(next(actions)))

    return steps


def sim_steps(task: str, drones: int = 1, **options: Any) -> Callable[[int], Call]:
    return batch(lambda size: VecSim(task, size // drones, drones=drones, **options))


def repeated(make: Callable[[], Callable[[int], object]]) -> Callable[[int], Call]:
    def steps(size: int) -> Call:
        step = make()

        def call() -> None:
            for index in range(size):
                step(index)

        return call

    return steps


def single(env_id: str, **options: Any) -> Callable[[int], Call]:
    def make() -> Callable[[int], None]:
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


def zoo_step() -> Callable[[int], None]:
    env, actions = flybots.pettingzoo.parallel_env("race", 0, drones=4), random_actions(4)

    def step(index: int) -> None:
        if not env.agents:
            env.reset()
        env.step(dict(zip(env.possible_agents, actions[index % len(actions)], strict=True)))

    return step


def pilot_step() -> Callable[[int], object]:
    """Along the states of a race."""
    pilot, states = flybots.Pilot("race"), []
    sim = VecSim("race", obs_noise=False, spawn_mid_course_prob=0)
    for _ in range(500):
        states.append([part[0] for part in sim.get_state().values()][:4])
        sim.step(pilot.step(*states[-1]).action[None])
    return lambda index: pilot.step(*states[index % 500])


def on(task: str, make: Callable[[VecSim], Call], **options: Any) -> Callable[[int], Call]:
    return lambda size: make(VecSim(task, size, **options))


def rollout(task: str, **options: Any) -> Callable[[int], Call]:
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


def play(flag: str, ending: str, sized: str, *fixed: str) -> Callable[[int], Call]:
    def call(size: int) -> None:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            words = [flag, f"{folder}/flight{ending}", sized, str(size), *fixed]
            assert command_line(["play", "race", "--policy", "race", *words]) == 0

    return lambda size: functools.partial(call, size)


def batch_entry(name: str, make: Callable[[int], Call], beside: str = "") -> EntryPoint:
    return EntryPoint(name, 1024, "drones", make, beside, warm_up=100)


def call_entry(
    name: str, make: Callable[[VecSim], Call], beside: str, task: str = "race"
) -> EntryPoint:
    return EntryPoint(name, 1024, "drones", on(task, make), beside)


HOVER, RACE, ONE = "VecSim hover", "VecSim race", "VecSim hover, one drone"
HOVER_ENV, RACE_ENV = "gymnasium.make hover", "gymnasium.make race"
PIXELS = {"sensing": "pixels", "mask_pooling": 4, "history": 3}
ENTRY_POINTS = [
    batch_entry(HOVER, sim_steps("hover")),
    batch_entry(RACE, sim_steps("race")),
    batch_entry("race, a larger batch", sim_steps("race"), RACE)._replace(size=4096),
    batch_entry("race, no residuals", sim_steps("race", obs_noise=False), RACE)._replace(size=4096),
    EntryPoint(
        "race, a long run of 256", 1000, "steps", repeated(lambda: flybots_step(256, "race"))
    ),
    batch_entry("race, detections", sim_steps("race", sensing="detections"), RACE),
    batch_entry("race, pixels", sim_steps("race", **PIXELS), RACE)._replace(size=64, warm_up=20),
    batch_entry("race, 4 drones", sim_steps("race", 4, downwash=True), RACE),
    batch_entry(
        "task in Python", lambda size: functools.partial(flybots_step(size, "Orbit"), 0), HOVER
    ),
    batch_entry(
        "make_vec hover", batch(lambda n: gymnasium.make_vec("flybots/Hover-v0", n)), HOVER
    ),
    batch_entry("sb3.VecEnv hover", batch(lambda n: flybots.sb3.VecEnv("hover", n)), HOVER),
    batch_entry(
        "sb3.VecEnv, 4 drones",
        batch(lambda n: flybots.sb3.VecEnv("race", n // 4, drones=4, downwash=True)),
        "race, 4 drones",
    ),
    batch_entry(
        "sb3.VecEnv, pixels",
        batch(lambda n: flybots.sb3.VecEnv("race", n, **PIXELS)),
        "race, pixels",
    )._replace(size=64, warm_up=20),
    EntryPoint(ONE, 300, "steps", repeated(lambda: flybots_step(1, "hover"))),
    EntryPoint(
        "task in Python, one drone", 100, "steps", repeated(lambda: flybots_step(1, "Orbit")), ONE
    ),
    EntryPoint("CartPole-v1", 1000, "steps", single("CartPole-v1")),
    EntryPoint(HOVER_ENV, 1000, "steps", single("flybots/Hover-v0"), "CartPole-v1"),
    EntryPoint(RACE_ENV, 1000, "steps", single("flybots/Race-v0"), "CartPole-v1"),
    EntryPoint(
        "render_mode set",
        1000,
        "steps",
        single("flybots/Hover-v0", render_mode="rgb_array"),
        HOVER_ENV,
    ),
    EntryPoint("PettingZoo, 4 drones", 200, "steps", repeated(zoo_step), RACE_ENV),
    EntryPoint("Pilot.step", 6000, "steps", repeated(pilot_step), RACE_ENV),
    EntryPoint("rollout hover", 500, "steps", rollout("hover"), HOVER_ENV),
    EntryPoint("rollout race", 500, "steps", rollout("race", spawn_mid_course_prob=0), RACE_ENV),
    call_entry("policy.act race", act, RACE),
    call_entry("get_state", lambda sim: sim.get_state, HOVER, "hover"),
    call_entry("set_state hover", set_state, "get_state", "hover"),
    call_entry("set_state race", set_state, "get_state"),
    call_entry("reset, one seed", lambda sim: lambda: sim.reset(0), HOVER, "hover"),
    call_entry(
        "reset, an array of seeds",
        lambda sim: functools.partial(sim.reset, np.arange(sim.num_envs)),
        "reset, one seed",
        "hover",
    ),
    call_entry("get_imu", lambda sim: sim.get_imu, RACE),
    call_entry("get_images 64 x 64", lambda sim: sim.get_images, RACE)._replace(size=64),
    call_entry("get_ranges, 3 rays", lambda sim: lambda: sim.get_ranges(np.eye(3)), RACE),
    call_entry("snapshot", lambda sim: sim.snapshot, RACE),
    call_entry("restore", lambda sim: functools.partial(sim.restore, sim.snapshot()), RACE),
    call_entry("set_options", lambda sim: lambda: sim.set_options(gravity=9), RACE),
    call_entry("unroll and backward, 32 steps", gradient, RACE)._replace(size=256),
    EntryPoint("evaluate, 200 steps", 128, "episodes", evaluate, RACE),
    EntryPoint("play --html", 5, "episodes", play("--html", ".html", "--episodes"), warm_up=0),
    EntryPoint(
        "play --gif", 1, "s", play("--gif", ".gif", "--seconds", "--episodes", "1"), warm_up=0
    ),
]


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(index: int, scale: int) -> tuple[float, float]:
    """Seconds for each item, by the best of some windows, and the peak of memory over its start."""
    entry = ENTRY_POINTS[index]
    size = entry.size * scale
    entry.make(
        max(entry.size // 16, 1)
    )()  # imports, caches and the first touch of each page of code
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    call = entry.make(size)
    for _ in range(entry.warm_up):
        call()
    times, began = [], time.process_time()
    while not times or (len(times) < WINDOWS and time.process_time() - began < 1):
        calls, start = 0, time.process_time()
        while (elapsed := time.process_time() - start) < WINDOW_SECONDS:
            call()
            calls += 1
        times.append(elapsed / calls)
    return min(times) / size, max(megabytes("VmHWM") - before, LEAST_MEGABYTES)


def in_a_fresh_process(index: int, scale: int) -> tuple[float, float]:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, index, scale).result()


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds: float) -> str:
    unit, scale = next(
        pair for pair in (("ms", 1e3), ("µs", 1e6), ("ns", 1e9)) if seconds * pair[1] >= 1
    )
    return f"{figure(seconds * scale)} {unit}"


def main() -> None:
    wanted = {
        entry.name
        for entry in ENTRY_POINTS
        if any(word in entry.name for word in sys.argv[1:] or [""])
    }
    for entry in reversed(ENTRY_POINTS):
        wanted |= {entry.beside} if entry.name in wanted else set()
    chosen = [index for index, entry in enumerate(ENTRY_POINTS) if entry.name in wanted]
    rounds = [
        [[in_a_fresh_process(index, scale) for scale in (1, 10)] for index in chosen]
        for _ in range(ROUNDS)
    ]
    print("| entry point | size | time each | beside | MB | 10 x: time each | 10 x: memory each |")
    print("|---|--:|--:|---|--:|--:|--:|")
    seconds = {}
    for index, best in zip(chosen, np.min(rounds, axis=0), strict=True):
        entry, ((each, memory), (each_at_ten, memory_at_ten)) = ENTRY_POINTS[index], best
        seconds[entry.name] = each
        beside = entry.beside and f"{figure(each / seconds[entry.beside])} x {entry.beside}"
        print(
            f"| {entry.name} | {entry.size:,} {entry.unit} | {duration(each)} | {beside} "
            f"| {memory:.1f} | {each_at_ten / each:.2f} | {memory_at_ten / memory / 10:.2f} |"
        )


if __name__ == "__main__":
    main()
