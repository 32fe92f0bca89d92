"""Files as the first release wrote them. They must keep opening: migrate, and never remake them."""

from pathlib import Path

import numpy as np

import flybots
from flybots.learn.plan import make_plan
from flybots.learn.run import Run

FORMAT_1 = Path(__file__).with_name("format_1")


def test_a_checkpoint_goes_on_with_its_policy_options_and_drones():
    run = Run(make_plan("race", None, None, FORMAT_1 / "checkpoint.npz", {}))
    assert run.learner.steps == 192
    assert run.plan.task_options["track"] == flybots.Track.load("uzh")
    assert run.plan.task_options["mass_range"] == (0.9, 1.1)
    with np.load(FORMAT_1 / "expected.npz") as expected:
        np.testing.assert_allclose(run.learner.sim.observe(), expected["observation"], atol=1e-4)
        actions = run.learner.policy().act(expected["observation"])
        np.testing.assert_allclose(actions, expected["action"], atol=1e-6)
    assert [row["steps"] for row in run.finish().history] == [0, 96, 192, 288, 384]
