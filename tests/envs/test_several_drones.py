"""The ways in with several drones in a world."""

import pickle

import gymnasium
import numpy as np
import pytest

import flybots
from flybots import VecSim

pettingzoo_test = pytest.importorskip("pettingzoo.test")
from flybots.pettingzoo import parallel_env  # noqa: E402

RACE = {"drones": 3, "downwash": True, "rivals_observed": 2, "max_episode_steps": 40}
FALL_AND_HOVER = np.float32([[0, 0, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 0]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("task", "options"),
    [("race", {"drones": 4}), ("hover", {}), ("race", {"drones": 2, "sensing": "pixels"})],
)
def test_pettingzoos_own_tests_pass(task, options):
    pettingzoo_test.parallel_api_test(parallel_env(task, 0, **options))
    pettingzoo_test.parallel_seed_test(lambda: parallel_env(task, **options))


def test_agents_fly_as_the_simulators_rows_and_leave_when_they_end():
    env, sim = parallel_env("race", **RACE), VecSim("race", autoreset=False, **RACE)
    assert np.array_equal(list(env.reset(seed=4)[0].values()), sim.reset(4))
    endings = {}
    while env.agents:
        rows = [env.possible_agents.index(agent) for agent in env.agents]
        *results, infos = env.step(dict(zip(env.agents, FALL_AND_HOVER[rows], strict=True)))
        *expected, info = sim.step(FALL_AND_HOVER)
        for each, array in zip(results, expected, strict=True):
            assert np.array_equal(list(each.values()), array[rows])
        assert [one["rank"] for one in infos.values()] == info["rank"][rows].tolist()
        assert all(results[0][agent] in env.observation_space(agent) for agent in infos)
        endings |= {agent: one["reason"] for agent, one in infos.items()}
        env = pickle.loads(pickle.dumps(env))
    assert list(endings.values()) == ["time_limit", "ground_contact", "time_limit"]
    assert env.state() in env.state_space
    assert env.state().reshape(3, -1)[:, :3] == pytest.approx(sim.get_state()["position"])


def test_bad_actions_are_named_and_nothing_moves():
    env = parallel_env("race", drones=2)
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({})
    env.reset(seed=0)
    before, still = env.state(), np.zeros(4)
    for actions, cause in [
        ({"drone_0": still}, "missing agent: drone_1"),
        ({"drone_0": still, "drone_1": still, "drone_2": still}, "unknown agent 'drone_2'"),
        ({"drone_0": still, "drone_1": 0.5}, r"drone_1's action must have shape \(4,\)"),
        ({"drone_0": still, "drone_1": still + np.nan}, "finite"),
        (np.zeros((2, 4)), "a dict with an action for each of"),
    ]:
        with pytest.raises(ValueError, match=cause):
            env.step(actions)
    with pytest.raises(ValueError, match="when making the env"):
        env.reset(options={"downwash": True})
    assert np.array_equal(env.state(), before)


def test_a_step_with_no_agents_left_gives_empty_dicts_as_supersuit_needs():
    env = parallel_env("hover", drones=2, max_episode_steps=1)
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, np.zeros(4)))
    assert env.step({}) == ({}, {}, {}, {}, {})
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({"drone_0": np.zeros(4)})


def test_a_parallel_env_renders():
    env = parallel_env("race", drones=2, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    for _ in range(5):
        env.step(dict.fromkeys(env.agents, np.float32([1, 0, 0.5, 0])))
    assert (first.shape, first.dtype) == ((360, 640, 3), np.uint8)
    assert not np.array_equal(env.render(), first)


def test_rollout_keeps_the_whole_race():
    env = parallel_env("race", drones=3, max_episode_steps=30)
    flown = flybots.rollout(env, "race", 0, rivals=[lambda rows: -np.eye(4)[[0] * len(rows)]])
    assert env.trajectory is flown
    assert [one.reason for one in (flown, *flown.rivals)] == ["time_limit", *["ground_contact"] * 2]
    assert (env.agents, flown.ranks[-1, 0]) == ([], 0)
    with pytest.raises(ValueError, match="rivals need"):
        flybots.rollout(flybots.make("race"), "race", rivals=["race"])


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_gymnasium_says_where_several_drones_go(make):
    with pytest.raises(ValueError, match=r"drones=1.*pettingzoo\.parallel_env"):
        make("flybots/Race-v0", drones=2)


def test_sb3_sees_each_flight_as_one_episode_and_the_waiting_as_none():
    pytest.importorskip("stable_baselines3")
    env, sim = flybots.sb3.VecEnv("race", 2, **RACE), VecSim("race", 2, autoreset=False, **RACE)
    actions = np.tile(FALL_AND_HOVER, (2, 1))
    env.reset()
    for _ in range(2):
        sim.reset()
        returns, lengths, episodes = np.zeros(6), np.zeros(6, int), {}
        for _ in range(40):
            _, reward, done, infos = env.step(actions)
            waiting = np.isin(np.arange(6), list(episodes))
            returns += sim.step(actions)[1]
            lengths += ~waiting
            assert ["waiting" in info for info in infos] == waiting.tolist()
            assert done[waiting].all()
            assert not reward[waiting].any()
            for row, info in enumerate(infos):
                assert ("terminal_observation" in info) == done[row]
                if "episode" in info:
                    assert episodes.setdefault(row, info["episode"]) is info["episode"]
        assert [episodes[row]["l"] for row in range(6)] == lengths.tolist()
        assert [episodes[row]["r"] for row in range(6)] == pytest.approx(returns)
        assert lengths.min() < lengths.max() == 40


@pytest.mark.filterwarnings("error")
def test_sb3_trains_one_policy_for_all():
    sb3 = pytest.importorskip("stable_baselines3")
    env = flybots.sb3.VecEnv("race", 2, **RACE)
    model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, device="cpu", seed=0).learn(384)
    assert len(model.ep_info_buffer) >= env.num_envs == 6
    assert min(episode["l"] for episode in model.ep_info_buffer) > 1
    brief = {"n_envs": 6, "n_steps": 16, "timesteps": 192, "hidden_sizes": (4,), "epochs": 1}
    result = flybots.train("race", optimizer="sb3-ppo", threads=1, **RACE, **brief)
    assert result.policy.options["drones"] == 3
