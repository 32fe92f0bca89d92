"""Checkpoints as the first release wrote them, in mid-run, and what that release did
next. They must keep opening: migrate, and never remake them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flybots
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

FOLDER = Path(__file__).with_name("format_1")
SEARCHES = {"ars": "hover", "cem": "landing"}


class Climb(flybots.Task):
    options = {"vehicle": "quad", "control_rate": 50}

    def spawn(self, random):
        return {"position": random.normal([0, 0, 1], 0.1), "height": random.uniform(0.5, 2)}

    def observe(self, drones):
        return {
            "error": drones.height - drones.position[:, 2],
            "velocity": drones.velocity,
            "last": drones.previous_action,
            "action": drones.action,
            "time": drones.time,
        }

    def reward(self, drones):
        return {"height": -np.abs(drones.height - drones.position[:, 2]), "alive": 2.0}

    def ending(self, drones):
        return {"low": drones.position[:, 2] < 0.3}


BY_PPO = {
    **{task: task for task in ("free", "hover", "waypoint", "landing", "trajectory", "race")},
    **dict.fromkeys(["race-random", "race-fitted", "reference-race", "reference-random"], "race"),
    "reference-waypoint": "waypoint",
    "reference-trajectory": "trajectory",
    "python-task": Climb,
}


def resumed(name, task):
    machine = {"backend": "reference"} if name.startswith("reference") else {}
    run = Run(make_plan(task, None, None, FOLDER / f"{name}.npz", machine))
    assert run.learner.iteration == 3
    return run, dict(np.load(FOLDER / f"{name}.next.npz"))


@pytest.mark.parametrize(("name", "task"), BY_PPO.items(), ids=list(BY_PPO))
def test_the_drones_fly_on_as_they_did(name, task):
    run, released = resumed(name, task)
    sim = run.learner.sim
    assert_allclose(sim.observe(), released["first"], atol=2e-5)
    steps = [sim.step(actions) for actions in released["actions"]]
    assert np.array_equal([info["reason"] for *_, info in steps], released["reason"])
    # Rounding grows over 70 steps with no feedback.
    assert_allclose(steps[0][0], released["observations"][0], rtol=1e-5, atol=2e-5)
    assert_allclose([step[0] for step in steps], released["observations"], atol=2e-3)
    assert_allclose([step[1] for step in steps], released["rewards"], atol=1e-3)
    for key in set(sim.info_kinds) & set(released):
        assert_allclose([info[key] for *_, info in steps], released[key], atol=1e-3, err_msg=key)


@pytest.mark.parametrize(("name", "task"), (BY_PPO | SEARCHES).items(), ids=[*BY_PPO, *SEARCHES])
def test_the_run_ends_as_it_did(name, task, monkeypatch):
    # In the core, a task of one's own would explore with other noise than it did then.
    monkeypatch.setattr("flybots.sim.tracing.engine.MOST_TRACES", 0)
    run, released = resumed(name, task)
    history = run.finish().history
    assert [row["steps"] for row in history] == released["history_steps"].tolist()
    assert_allclose(run.learner.policy().parameters, released["last_parameters"], atol=1e-3)
    returns = [row["mean_return"] for row in history]
    assert_allclose(returns, released["history_returns"], rtol=1e-2, atol=1e-2)


def test_a_checkpoint_goes_on_with_its_policy_options_and_drones():
    run = Run(make_plan("race", None, None, FOLDER / "race-uzh.npz", {}))
    assert run.learner.steps == 192
    assert run.plan.task_options["track"] == flybots.Track.load("uzh")
    assert run.plan.task_options["mass_range"] == (0.9, 1.1)
    with np.load(FOLDER / "race-uzh.next.npz") as expected:
        np.testing.assert_allclose(run.learner.sim.observe(), expected["observation"], atol=1e-4)
        actions = run.learner.policy().act(expected["observation"])
        np.testing.assert_allclose(actions, expected["action"], atol=1e-6)
    assert [row["steps"] for row in run.finish().history] == [0, 96, 192, 288, 384]
