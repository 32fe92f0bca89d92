"""Options that change in mid-flight. test_options.py goes over every option."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from flybots import Task, VecSim
from support.flight import EVERY_EFFECT, TASKS, random_actions, record, state_after


class Counting(Task):
    base = "hover"

    def spawn(self, random):
        return {"count": random.uniform()}

    def observe(self, drones):
        return drones.observation | {"count": drones.count}

    def reward(self, drones):
        drones.count += 1
        return drones.count


def under_way(task, **options):
    sim = VecSim(task, 11, seed=3, **options)
    record(sim, random_actions(25, 11, limit=0.3))
    return sim


@pytest.mark.parametrize("task", [*TASKS, Counting])
def test_changing_an_option_and_back_disturbs_nothing(task):
    options = EVERY_EFFECT | {"history": 2, "observation_delay": 0.04}
    sim, untouched = under_way(task, **options), under_way(task, **options)
    sim.set_options(gravity=5, randomize=0.3)
    sim.set_options(gravity=None, randomize=0.1)
    assert sim.options == untouched.options
    actions = random_actions(30, 11)
    assert_equal(record(sim, actions), record(untouched, actions))


def test_it_holds_from_the_next_step_and_in_a_copy():
    sim = VecSim("free", vehicle="cpc", action_mode="rotors")
    stopped = np.full((50, 1, 4), -1)
    state_after(sim, stopped)
    sim.set_options(gravity=2)
    for one in (pickle.loads(pickle.dumps(sim)), sim):
        assert_allclose(state_after(one, stopped)["velocity"], [[0, 0, -(9.81 + 2) / 2]], 1e-5)


def test_options_that_follow_another_still_do_unless_they_were_set():
    sim = VecSim("hover", randomize=0.1, drag_range=(0, 2))
    sim.set_options(randomize=0.5, obs_noise=True)
    assert (sim.options["mass_range"], sim.options["drag_range"]) == ((0.5, 1.5), (0, 2))
    assert sim.options["observation_residual"]


@pytest.mark.parametrize("before", [{}, {"action_delay": 0.01}])
@pytest.mark.parametrize("change", [{"action_delay": 0.05}, {"action_smoothing": 0.1}])
def test_a_new_delay_or_smoothing_goes_on_from_the_last_action(before, change):
    held = np.full((10, 1, 4), 0.4)
    sim, untouched = VecSim("free", **before), VecSim("free", **before)
    state_after(sim, held), state_after(untouched, held)
    sim.set_options(**change)
    assert_allclose(record(sim, held), record(untouched, held), atol=1e-5)


def test_a_delay_set_before_the_first_step_begins_at_hover():
    sim = VecSim("free", action_mode="rotors")
    sim.set_options(action_delay=0.05)
    made, actions = VecSim("free", **sim.options), random_actions(9, 1)
    assert_equal(record(sim, actions), record(made, actions))


def test_another_control_rate_keeps_the_time():
    sim = under_way("trajectory", autoreset=False)
    goal = sim.get_task_state()["goal"]
    sim.set_options(control_rate=100)
    assert sim.dt == 0.01
    assert_allclose(sim.get_task_state()["goal"], goal, atol=1e-6)


def test_another_control_rate_keeps_the_time_at_rest():
    sim = VecSim("waypoint", autoreset=False)
    goal = sim.get_task_state()["goal"]
    sim.set_state(position=goal, velocity=(0, 0, 0), quaternion=(0, 0, 0, 1))
    record(sim, np.zeros((40, 1, 4)))
    sim.set_options(control_rate=25)
    assert [sim.step(np.zeros((1, 4)))[2][0] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize("track", ["eval", "random"])
def test_another_course_restarts_the_episodes_on_it(track):
    sim = under_way("race", track="uzh", spawn_mid_course_prob=1)
    sim.set_options(track=track, spawn_mid_course_prob=0)
    assert not sim.get_task_state()["next_gate"].any()
    assert_allclose(sim.get_state()["position"][4], sim.get_track(4).start, atol=0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"history": 2, "gravity": 5}, "history.* would change the shape"),
        ({"gravty": 5}, "Did you mean 'gravity'"),
        ({"num_envs": 5}, "unknown .*option 'num_envs'"),
        ({"wind": (1, 0, 0), "gravity": 90}, "cannot hover"),
        ({"goal": (0, 0, 50)}, "arena_height"),
        ({"vehicle": "nowhere.toml"}, "nowhere.toml"),
    ],
)
@pytest.mark.parametrize("task", ["hover", Counting])
def test_a_refusal_names_the_cause_and_changes_nothing(task, change, message):
    sim, untouched, actions = under_way(task), under_way(task), random_actions(5, 11)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        sim.set_options(**change)
    assert sim.options == untouched.options
    assert_equal(record(sim, actions), record(untouched, actions))


def test_a_goal_that_was_set_stays_until_the_option_changes():
    sim = VecSim("hover", 2)
    sim.set_goal((1, 2, 3))
    sim.set_options(wind=(1, 0, 0))
    assert_equal(sim.get_task_state()["goal"], [(1, 2, 3)] * 2)
    sim.set_options(goal=(0, 0, 5))
    assert_equal(sim.get_task_state()["goal"], [(0, 0, 5)] * 2)
