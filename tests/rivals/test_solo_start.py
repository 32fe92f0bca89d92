"""`bptt` among rivals, which builds on a racer that has learnt its course alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flybots
from flybots import VecSim
from flybots.learn.algorithms.widening import widened
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

SMALL = {"drones": 3, "n_envs": 12, "n_steps": 8, "timesteps": 12 * 8 * 12, "hidden_sizes": (8,)}
SMALL |= {"max_episode_steps": 30}

pytestmark = pytest.mark.usefixtures("few_held_out")


def run_for(recipe=None, resume=None, **keywords):
    return Run(make_plan("race", None, recipe, resume, keywords))


@pytest.mark.parametrize("recipe", [None, "fast", "generalist", "time-optimal"])
def test_the_solo_run_is_the_one_that_the_command_makes_without_rivals(recipe):
    asked = {"seed": 3, "wind": (1, 0, 0), "action_delay": 0.02}
    run = run_for(recipe, drones=4, **asked)
    (solo,) = run.pretraining
    asked["hidden_sizes"] = run.config.hidden_sizes  # which has room for the rivals
    assert solo.identity() == make_plan("race", None, recipe, None, asked).identity()


def test_a_small_budget_limits_the_solo_run_too():
    assert flybots.train("race", **SMALL | {"timesteps": 4096 * 3}).steps == 2 * 4096 * 3


def test_a_racer_that_knows_the_course_needs_no_solo_run():
    assert run_for(resume="race", drones=2).learner.pretraining() is None
    assert run_for(resume="race", drones=2, track="uzh").learner.pretraining()


@pytest.mark.parametrize("history", [1, 3])
@pytest.mark.parametrize("view", [{"observe_traffic": True}, {"rivals_observed": 2}])
def test_a_policy_that_gains_eyes_for_rivals_acts_as_before(view, history):
    policy = run_for(history=history).best
    policy.parameters = np.random.default_rng(0).normal(0, 0.1, policy.parameter_count)
    blind, seeing = (VecSim("race", 5, drones=3, history=history, **more) for more in ({}, view))
    wider = widened(policy, seeing)
    for _ in range(4):
        actions = policy.act(blind.observe())
        assert_allclose(wider.act(seeing.observe()), actions, atol=1e-5)
        blind.step(actions)
        seeing.step(actions)


def test_an_interrupted_run_goes_on_bit_for_bit(tmp_path):
    def interrupt(run):
        if run.learner.iteration == 7:
            raise KeyboardInterrupt

    whole = flybots.train("race", past_seats=1, threads=1, **SMALL)
    with pytest.raises(KeyboardInterrupt):
        flybots.train("race", checkpoint_dir=tmp_path, on_progress=interrupt, past_seats=1, **SMALL)
    resumed = flybots.train("race", resume=tmp_path)
    assert resumed.history[-1] | {"seconds": 0} == whole.history[-1] | {"seconds": 0}


def test_a_short_run_teaches_the_shipped_racer_to_give_way():
    race = {"drones": 4, "laps": 2, "downwash": True, "obs_noise": True}
    before = flybots.evaluate("race", "race", 64, **race)
    policy = flybots.train("race", resume="race", drones=4, timesteps=1_500_000).policy
    after = flybots.evaluate("race", policy, 64, **race)
    assert after["pct_drone_collision"] < before["pct_drone_collision"] / 4
    assert after["pct_finished"] > 70


def test_the_shipped_policy_finishes_among_its_like():
    report = flybots.evaluate("race", "race-rivals", 200, seed=1, laps=3, obs_noise=True)
    assert len(report["seats"]) == 4
    assert report["pct_finished"] >= 98
    assert report["race_time"] <= 18
