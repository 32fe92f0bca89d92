"""Sweeps of a task in a file."""

import json
from pathlib import Path

import numpy as np

import flybots

LOW = """
import flybots

class Low(flybots.Task):
    base = "hover"

    def reward(self, drones):
        return drones.reward_terms | {"low": -0.01 * drones.position[:, 2]}
"""
HEAD = 'task = "tasks/low.py:Low"\noutput = "out"\neval_episodes = 20\n'


def test_it_is_found_beside_the_sweep_reaches_the_workers_and_counts_by_its_text(sweep):
    file = Path("study/tasks/low.py")
    file.parent.mkdir(parents=True)
    file.write_text(LOW)
    sweep.write("seed = [0, 1]", head=HEAD, path="study/sweep.toml")
    _, row = json.loads(sweep.run("--workers 2 --json", path="study/sweep.toml"))["runs"]
    alone = flybots.train(f"{file}:Low", iterations=3, episodes_per_candidate=2, seed=1)
    kept = flybots.MLPPolicy.load(Path("study/out", row["policy"]))
    assert np.array_equal(kept.parameters, alone.policy.parameters)
    assert row["reward_low"] < 0
    assert alone.config.shaping == flybots.train("hover", iterations=1).config.shaping != {}

    Path("study").rename("moved")
    assert "0 to do, 2 finished earlier" in sweep.run("--dry-run", path="moved/sweep.toml")
    Path("moved/tasks/low.py").write_text(LOW.replace("0.01", "0.025"))
    assert "Runs     2 to do\n" in sweep.run("--dry-run", path="moved/sweep.toml")
