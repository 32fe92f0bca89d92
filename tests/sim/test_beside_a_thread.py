"""Forking and exiting while another thread steps."""

import subprocess
import sys

import pytest

STEPPING = """
import os, signal, threading
import numpy as np
import flybots

class Mine(flybots.Task):
    def reward(self, drones):
        return drones.position[:, 2]

sim, actions = flybots.VecSim({task}, 3000, threads=2, max_episode_steps=0), np.zeros((3000, 4))
under_way = threading.Event()

def step_for_ever():
    while True:
        sim.step(actions)
        under_way.set()

threading.Thread(target=step_for_ever, daemon=True).start()
under_way.wait()
"""
FORKS = """
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        steps = sim.snapshot()["steps"]
        is_whole = steps.min() == steps.max()
        os._exit(0 if is_whole and np.isfinite(sim.step(actions)[0]).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
    sim.reset()
"""


@pytest.mark.parametrize("task", ["'free'", "Mine"])
@pytest.mark.parametrize("then", [FORKS, ""], ids=["fork", "exit"])
def test_a_child_gets_a_whole_simulator_and_the_process_exits_cleanly(then, task):
    script = STEPPING.format(task=task) + then
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
