"""The recipe `lsy` has the competition's conditions, and its racers are quick in them."""

import numpy as np
import pytest

import flybots
from flybots.episodes.loop import fly
from flybots.learn.training.plan import make_plan


def plan_of(**keywords):
    return make_plan("race", None, "lsy", None, keywords)


def score(policy, races):
    """As the competition counts: the share that finish, and their mean time."""
    sim = flybots.VecSim("race", races, seed=11, autoreset=False, **policy.options)
    sim.reset()
    flown = fly(sim, policy)
    finished = flown.reasons == sim.reasons.index("finished")
    return finished.mean(), flown.lengths[finished].mean() * sim.dt


def test_a_race_starts_on_the_floor_with_the_competitions_command_and_rates():
    sim = flybots.VecSim("race", 500, **plan_of().task_options)
    sim.reset()
    options, state = sim.options, sim.get_state()
    assert (options["controller"], options["action_mode"]) == ("crazyflie-mellinger", "attitude")
    assert (options["control_rate"], options["physics_steps"]) == (50, 10)
    assert not options["observation_residual"] and not options["dynamics_residual"]
    assert not state["rotor_speeds"].any()
    offsets = np.abs(state["position"] - [-1.5, 0.75, 0]).max(axis=0)
    assert offsets == pytest.approx([0.1, 0.1, 0], abs=0.005)


def test_the_gusts_push_as_hard_as_the_competitions_random_force():
    """That force is uniform within 0.1 N, and new in each 2 ms."""
    options = plan_of().task_options | {"floor": False, "mass_range": (1, 1)}
    sim = flybots.VecSim("race", 2000, **options)
    sim.reset()
    sim.set_state(position=[[-2, -2, 1]] * 2000, quaternion=[[0, 0, 0, 1]] * 2000)
    for _ in range(5):
        sim.step(np.zeros((2000, 4)))
    walk = 0.1 / np.sqrt(3) / sim.vehicle.mass * np.sqrt(0.002 * 0.1)
    assert sim.get_state()["velocity"][:, :2].std() == pytest.approx(walk, rel=0.2)


def test_no_setting_depends_on_the_course():
    assert plan_of(track="lsy-5").config == plan_of().config


def test_the_shipped_racer_has_those_conditions_and_beats_the_record():
    policy = flybots.pretrained("race-lsy")
    assert policy.options == plan_of().task_options
    finish, seconds = score(policy, 1000)
    assert finish >= 0.95
    assert seconds <= 3.2


def test_a_third_of_the_budget_gives_a_racer_that_finishes():
    budget = {"timesteps": 4_000_000, "guided": 375, "threads": 1}
    policy = flybots.train("race", recipe="lsy", target_success=97, **budget).policy
    finish, seconds = score(policy, 500)
    assert finish >= 0.95
    assert seconds <= 3.7
