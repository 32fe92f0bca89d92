"""Pickles, copies, other processes and other threads."""

import copy
import gc
import multiprocessing
import operator
import pickle
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from flybots import VecSim, backends
from support.flight import EVERY_EFFECT, LOPSIDED, TASKS, random_actions, record, worst

COPIERS = {
    "pickle": lambda sim: pickle.loads(pickle.dumps(sim)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("duplicate", COPIERS.values(), ids=list(COPIERS))
@pytest.mark.parametrize("backend", [None, "reference"])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        *[(task, {}) for task in TASKS],
        ("race", {"track": "random", "autoreset": "next_step"}),
        ("hover", {"action_mode": "velocity", "vehicle": LOPSIDED, "autoreset": False}),
    ],
)
def test_a_copy_in_mid_episode_flies_on_alike_and_apart(duplicate, backend, task, options):
    sim = VecSim(task, 19, seed=3, backend=backend, **EVERY_EFFECT | options)
    actions = random_actions(27, 19)
    record(sim, actions[:13])
    twin = duplicate(sim)
    assert_array_equal(record(sim, actions), record(twin, actions))
    assert_array_equal(sim.reset(), twin.reset())


def test_a_copy_before_the_first_reset_keeps_the_seed():
    sim = VecSim("hover", 7, seed=5)
    twin = copy.deepcopy(sim)
    assert_array_equal(twin.reset(), sim.reset())


def test_a_pickle_loads_on_a_cpu_with_narrower_lanes(monkeypatch):
    sim, actions = VecSim("race", 19, **EVERY_EFFECT), random_actions(5, 19)
    record(sim, actions)
    stored = pickle.dumps(sim)
    monkeypatch.setenv(backends.ENVIRONMENT_VARIABLE, "baseline")
    twin = pickle.loads(stored)
    assert twin.backend == "baseline"
    assert worst(record(twin, actions), record(sim, actions)) < 1e-4  # measured 2.2e-5


def step_and_send(sim: VecSim, actions: np.ndarray, pipe) -> None:
    pipe.send(sim.step(actions)[0])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_steps_on_threads_after_its_parent_did():
    sim, actions = VecSim("race", 1000, threads=3), random_actions(3, 1000)
    record(sim, actions)
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=step_and_send, args=(sim, actions[0], theirs), daemon=True)
    child.start()
    assert ours.poll(60), "the child hangs"
    assert_array_equal(ours.recv(), sim.step(actions[0])[0])
    child.join(60)
    assert child.exitcode == 0


def test_a_spawned_child_flies_on_from_where_the_parent_was():
    sim, actions = VecSim("race", 1000, threads=3), random_actions(3, 1000)
    record(sim, actions)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        theirs = pool.apply_async(operator.methodcaller("step", actions[0]), (sim,)).get(60)
    np.testing.assert_equal(theirs, sim.step(actions[0]))


@pytest.mark.parametrize("count", [7, 600])  # a small batch keeps the GIL
def test_two_threads_on_one_simulator_take_turns(count):
    shared, alone = VecSim("race", count, threads=2), VecSim("race", count, threads=1)
    action = random_actions(1, count)[0]

    def fly(sim: VecSim, steps: int) -> list[bytes]:
        return [sim.step(action)[0].tobytes() for _ in range(steps)]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fly, [shared] * 2, [100] * 2)
    assert sorted(first + second) == sorted(fly(alone, 200))


def test_two_threads_on_two_simulators_share_the_pool():
    actions = random_actions(50, 600)

    def fly(seed: int) -> np.ndarray:
        return record(VecSim("race", 600, seed=seed, threads=2), actions)

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fly, [0, 1000]))
    assert np.array_equal(together, [fly(0), fly(1000)])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_making_many_simulators_leaks_neither_memory_nor_threads():
    def usage(rounds: int) -> tuple[int, int]:
        for _ in range(rounds):
            VecSim("race", 2000, threads=2).step(np.zeros((2000, 4)))
        gc.collect()
        status = dict(
            line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines()
        )
        return int(status["VmRSS"].split()[0]), int(status["Threads"])

    (memory, threads), (later_memory, later_threads) = usage(10), usage(100)
    assert later_threads <= threads
    assert later_memory - memory < 10_000  # kB; the hundred together take 300,000


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)
@pytest.mark.parametrize(("cpu", "backend"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_cpu_gets_a_backend_that_it_can_run(cpu, backend, monkeypatch):
    for forced in ("OPENBLAS_CORETYPE", backends.ENVIRONMENT_VARIABLE):  # for the real CPU
        monkeypatch.delenv(forced, raising=False)
    script = (
        "import flybots; sim = flybots.VecSim('race', 19);"
        "print(sim.backend, sim.step([[0.1, 0.2, 0.3, 0.4]] * 19)[0].sum(dtype=float))"
    )
    command = ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", script]
    chosen, total = subprocess.check_output(command, text=True, timeout=300).split()
    assert chosen == backend
    expected = VecSim("race", 19).step([[0.1, 0.2, 0.3, 0.4]] * 19)[0].sum(dtype=float)
    assert abs(float(total) - expected) < 0.01  # measured 2.2e-5
