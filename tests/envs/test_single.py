import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import flybots
from flybots._support.seeds import Seeds

IDS = [f"flybots/{name}-v0" for name in ("Hover", "Waypoint", "Landing", "Trajectory", "Race")]


@pytest.mark.filterwarnings("error", "ignore:.*Box observation space m..imum value is -?infinity")
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_checker_passes(env_id):
    check_env(gymnasium.make(env_id).unwrapped)


def hover_until_the_end(env):
    policy = flybots.pretrained("hover")
    observation, _ = env.reset(seed=0)
    reasons = []
    while True:
        observation, _, terminated, truncated, info = env.step(policy.act(observation))
        reasons.append(info["reason"])
        if terminated or truncated:
            return reasons, terminated, truncated


@pytest.mark.parametrize(("limit", "steps"), [(None, 500), (30, 30), (700, 700)])
@pytest.mark.parametrize(
    ("make", "name", "last"),
    [(gymnasium.make, IDS[0], "flying"), (flybots.make, "hover", "time_limit")],
)
def test_the_time_limit_can_be_moved_either_way(make, name, last, limit, steps):
    reasons, terminated, truncated = hover_until_the_end(make(name, max_episode_steps=limit))
    assert reasons == ["flying"] * (steps - 1) + [last]
    assert (terminated, truncated) == (False, True)


def test_a_rollout_ends_by_a_time_limit_that_is_wrapped_around_it():
    limited = gymnasium.wrappers.TimeLimit(flybots.make("free"), 7)
    flown = flybots.rollout(gymnasium.Wrapper(limited), "cascaded")
    assert (len(flown.rewards), flown.reason) == (7, "time_limit")


def test_an_env_is_drone_zero_of_the_simulator_with_its_options():
    env = gymnasium.make("flybots/Race-v0", track="uzh", gate_bonus=2.0)
    sim = flybots.VecSim("race", 1, seed=7, track="uzh", gate_bonus=2.0)
    assert np.array_equal(env.reset(seed=7)[0], sim.reset()[0])
    action = [0.1, -0.2, 0.3, 0.4]
    observation, reward, _, _, info = env.step(action)
    rows, rewards, _, _, batch = sim.step([action])
    assert np.array_equal(observation, rows[0])
    assert reward == rewards[0] == pytest.approx(sum(info[name] for name in sim.reward_terms))
    assert {name: info[name] for name in sim.info_kinds} == {k: batch[k][0] for k in sim.info_kinds}


def test_unseeded_envs_differ_and_a_copy_flies_on():
    first, second = (gymnasium.make(IDS[0]) for _ in range(2))
    assert not np.array_equal(first.reset()[0], second.reset()[0])
    first.step(np.full(4, 0.1))
    twin = copy.deepcopy(first)
    assert np.array_equal(twin.step(np.zeros(4))[0], first.step(np.zeros(4))[0])
    assert np.array_equal(twin.reset()[0], first.reset()[0])


def test_a_rollout_keeps_the_episode_that_evaluation_flew():
    env = flybots.make("waypoint")
    flown = flybots.evaluate("waypoint", "cascaded", 1, seed=5, per_episode=True)["per_episode"][0]
    trajectory = flybots.rollout(env, "cascaded", seed=Seeds.derive(5).final)
    assert env.trajectory is trajectory
    assert trajectory.reason == flown["reason"] == "goal_reached"
    assert trajectory.total_reward == pytest.approx(flown["return"], rel=1e-4)
    assert np.asarray(trajectory).shape == (flown["length"] + 1, 3)
    np.testing.assert_allclose(trajectory.position[-1], flown["final_position"], atol=1e-4)


def test_bad_input_is_refused():
    env = flybots.make("hover")
    env.reset()
    with pytest.raises(ValueError, match=r"action must have shape \(4,\); got \(3,\)"):
        env.step(np.zeros(3))
    with pytest.raises(ValueError, match="finite"):
        env.step([0, np.nan, 0, 0])
    with pytest.raises(ValueError, match="reset takes no options"):
        env.reset(options={"goal": (0, 0, 1)})
    with pytest.raises(ValueError, match="may never end"):
        flybots.rollout(flybots.make("free"), "cascaded")


def test_importing_flybots_loads_nothing_heavy():
    heavy = "{'torch', 'matplotlib', 'stable_baselines3', 'viser', 'onnx', 'scipy'}"
    script = f"import sys, flybots; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("task", ["race", "trajectory"])
def test_a_rollout_keeps_the_task_state_of_every_step(task):
    options = {"spawn_mid_course_prob": 0, "laps": 1} if task == "race" else {}
    env = flybots.make(task, max_episode_steps=260, **options)
    flown = flybots.rollout(env, task, seed=3)
    env.reset(seed=3)
    states = [env.sim.get_task_state()]
    for action in flown.actions:
        env.step(action)
        states.append(env.sim.get_task_state())
    assert flown.task_state.keys() == states[0].keys()
    for name, rows in flown.task_state.items():
        np.testing.assert_array_equal(rows, [state[name][0] for state in states], strict=True)
    assert task != "race" or flown.reason == "finished"
