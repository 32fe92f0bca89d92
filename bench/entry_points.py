"""Every public entry point, at a usual size and at ten times it: CPU time and memory. Linux only.

python bench/entry_points.py [WORD ...] takes only those with one of the words in their names, and
those that they are compared with. It needs the extra `test`.
"""

import concurrent.futures
import ctypes
import functools
import gc
import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from timing import use_cores

use_cores(1)  # before NumPy and torch start their threads

import entry_calls as calls  # noqa: E402
import gymnasium  # noqa: E402
import numpy as np  # noqa: E402
from contenders import flybots_step  # noqa: E402
from entry_calls import Call, Make, batch, repeated, sim_steps, single  # noqa: E402

import flybots.sb3  # noqa: E402
from flybots import VecSim  # noqa: E402

WINDOWS, WINDOW_SECONDS = 5, 0.05
ROUNDS = 3
"""Each entry point takes its best round: a shared machine is slow for seconds."""
LEAST_MEGABYTES = 0.5
"""Under this, memory is the allocator's noise."""


class EntryPoint(NamedTuple):
    name: str
    size: int
    unit: str
    make: Make
    """Its call handles `size` of the unit."""
    beside: str = ""
    """The entry point whose time it is divided by."""
    warm_up: int = 1
    """Calls, so that episodes end and restart at their own rate."""


def batch_entry(name: str, make: Make, beside: str = "") -> EntryPoint:
    return EntryPoint(name, 1024, "drones", make, beside, warm_up=100)


def call_entry(
    name: str, make: Callable[[VecSim], Call], beside: str, task: str = "race"
) -> EntryPoint:
    return EntryPoint(name, 1024, "drones", calls.on(task, make), beside)


HOVER, RACE, ONE = "VecSim hover", "VecSim race", "VecSim hover, one drone"
HOVER_ENV, RACE_ENV = "gymnasium.make hover", "gymnasium.make race"
PIXELS = {"sensing": "pixels", "mask_pooling": 4, "history": 3}
PILOT, TORCH, TRAIN = "Pilot.step", "torch.Env race, 32 steps", "train race, 50 iterations"
CATCH, FOREST = calls.example("catch.py", "Catch"), calls.example("forest.py", "Forest")


def trained_with(policy: str) -> Make:
    return lambda size: sim_steps("race", **flybots.pretrained(policy).options)(size)


def slow_entry(name: str, size: int, unit: str, make: Make, beside: str = "") -> EntryPoint:
    return EntryPoint(name, size, unit, make, beside, warm_up=0)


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
    batch_entry("race, fitted residuals", lambda n: sim_steps("race", **calls.fitted())(n), RACE),
    batch_entry("race, Betaflight, all ranges", trained_with("race-fpv"), RACE),
    batch_entry("race, Mellinger, lsy's course", trained_with("race-lsy"), RACE),
    batch_entry(
        "hover, the Crazyflie's PID",
        sim_steps("hover", vehicle="crazyflie", controller="crazyflie-pid"),
        HOVER,
    ),
    batch_entry("traced task", sim_steps(calls.example("own_task.py", "Orbit")), HOVER),
    batch_entry("traced task, 25 rays", sim_steps(FOREST), HOVER)._replace(size=256),
    batch_entry("untraced task", sim_steps(calls.Untraced), HOVER),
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
        "traced task, one drone", 100, "steps", repeated(lambda: flybots_step(1, "Orbit")), ONE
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
    EntryPoint("PettingZoo, 4 drones", 200, "steps", repeated(calls.zoo_step), RACE_ENV),
    EntryPoint(PILOT, 6000, "steps", repeated(calls.pilot_step), RACE_ENV),
    EntryPoint(
        "Pilot.step, moving gates",
        500,
        "steps",
        repeated(lambda: calls.pilot_step(moves_gates=True)),
        PILOT,
    ),
    EntryPoint(
        "Pilot.step, 3 rivals",
        500,
        "steps",
        repeated(lambda: calls.pilot_step("race-rivals", rivals=3)),
        PILOT,
    ),
    call_entry("race_observation", calls.race_observation, RACE),
    EntryPoint("rollout hover", 500, "steps", calls.rollout("hover"), HOVER_ENV),
    EntryPoint(
        "rollout race", 500, "steps", calls.rollout("race", spawn_mid_course_prob=0), RACE_ENV
    ),
    call_entry("policy.act race", calls.act, RACE),
    call_entry("get_state", lambda sim: sim.get_state, HOVER, "hover"),
    call_entry("set_state hover", calls.set_state, "get_state", "hover"),
    call_entry("set_state race", calls.set_state, "get_state"),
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
    call_entry("get_clearance", lambda sim: sim.get_clearance, RACE),
    call_entry("snapshot", lambda sim: sim.snapshot, RACE),
    call_entry("restore", lambda sim: functools.partial(sim.restore, sim.snapshot()), RACE),
    call_entry("set_options", lambda sim: lambda: sim.set_options(gravity=9), RACE),
    call_entry("unroll and backward, 32 steps", calls.gradient, RACE)._replace(size=256),
    EntryPoint(TORCH, 256, "drones", lambda n: calls.torch_window("race", n, 32), RACE),
    EntryPoint(
        "torch.Env, a traced task", 256, "drones", lambda n: calls.torch_window(CATCH, n, 32), TORCH
    ),
    EntryPoint(
        "torch.Env race, 64 drones", 32, "steps", lambda n: calls.torch_window("race", 64, n)
    ),
    EntryPoint("torch.Dynamics, 32 steps", 256, "drones", calls.torch_dynamics, HOVER),
    slow_entry(TRAIN, 64, "drones", calls.train("race")),
    slow_entry("train, a traced task", 64, "drones", calls.train(CATCH), TRAIN),
    slow_entry("train, by PPO", 64, "drones", calls.train("race", optimizer="ppo"), TRAIN),
    slow_entry("tracing a task", 20, "terms", calls.trace_task),
    slow_entry("checking a course", 25, "obstacles", calls.check_course),
    slow_entry("evaluate, with vary", 4, "rows", calls.vary),
    EntryPoint("evaluate, 200 steps", 128, "episodes", calls.evaluate, RACE),
    slow_entry("optimum", 1, "lap", calls.optimum),
    slow_entry("fly, a rehearsal", 1, "lap", calls.rehearse),
    slow_entry("fit", 40, "s of log", calls.fit),
    slow_entry("FlightPath.load", 1000, "rows", calls.load_path),
    slow_entry("export to C", 16384, "weights", calls.export(".h")),
    slow_entry("export to ONNX", 16384, "weights", calls.export(".onnx")),
    slow_entry("play --html", 5, "episodes", calls.play("--html", ".html", "--episodes")),
    slow_entry("play --gif", 1, "s", calls.play("--gif", ".gif", "--seconds", "--episodes", "1")),
]


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(index: int, scale: int) -> tuple[float, float]:
    """Seconds for each item, by the best of some windows, and the peak of memory over its start."""
    entry = ENTRY_POINTS[index]
    size = entry.size * scale
    entry.make(max(entry.size // 16, 1))()  # for imports, caches and each page of code
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    call = entry.make(size)
    for _ in range(entry.warm_up):
        call()
    times, began = [], time.process_time()
    while not times or (len(times) < WINDOWS and time.process_time() - began < 1):
        count, start = 0, time.process_time()
        while (elapsed := time.process_time() - start) < WINDOW_SECONDS:
            call()
            count += 1
        times.append(elapsed / count)
    return min(times) / size, max(megabytes("VmHWM") - before, LEAST_MEGABYTES)


def in_a_fresh_process(index: int, scale: int) -> tuple[float, float]:
    gc.freeze()  # else a collection would walk, and so copy, all the libraries that were imported
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, index, scale).result()


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds: float) -> str:
    units = ("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)
    unit, scale = next(pair for pair in units if seconds * pair[1] >= 1)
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
    print("| entry point | size | time per unit | relative time | memory, MB ", end="")
    print("| scaling of time | scaling of memory |")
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
