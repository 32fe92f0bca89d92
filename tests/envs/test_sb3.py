import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import flybots

sb3 = pytest.importorskip("stable_baselines3")
from stable_baselines3.common import env_checker, env_util, evaluation, vec_env  # noqa: E402


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", ["flybots/Hover-v0", "flybots/Race-v0"])
def test_sb3s_checker_passes(env_id):
    env_checker.check_env(gymnasium.make(env_id))


def test_ppo_runs_on_the_gymnasium_env_with_no_wrapper():
    model = sb3.PPO("MlpPolicy", gymnasium.make("flybots/Hover-v0"), n_steps=512, device="cpu")
    assert model.learn(1024).num_timesteps == 1024
    assert model.ep_info_buffer


def test_vec_env_equals_sb3s_own_over_single_envs():
    ours = flybots.sb3.VecEnv("race", num_envs=5, max_episode_steps=50)
    theirs = env_util.make_vec_env(lambda: gymnasium.make("flybots/Race-v0", 50), 5)
    for env in (ours, theirs):
        env.seed(11)
    assert np.array_equal(ours.reset(), theirs.reset())
    seen = set()
    for actions in np.random.default_rng(0).uniform(-1, 1, (400, 5, 4)).astype(np.float32):
        (*arrays, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, arrays, expected))
        for drone in np.flatnonzero(arrays[2]):
            info, other = infos[drone], their_infos[drone]
            assert np.array_equal(info["terminal_observation"], other["terminal_observation"])
            for key in ("TimeLimit.truncated", "is_success", "gates_passed"):
                assert info[key] == other[key]
            # Under `make`, a wrapper keeps the time, and the env does not know of it.
            assert info["reason"] == other["reason"].replace("flying", "time_limit")
            assert info["episode"]["l"] == other["episode"]["l"]
            assert info["episode"]["r"] == pytest.approx(other["episode"]["r"], abs=1e-5)
            seen.add(info["TimeLimit.truncated"])
    assert seen == {False, True}


@pytest.mark.filterwarnings("error")
def test_vec_env_works_under_sb3s_tools():
    env = vec_env.VecNormalize(flybots.sb3.VecEnv("hover", num_envs=8))
    model = sb3.PPO("MlpPolicy", env, n_steps=32, device="cpu").learn(512)
    returns, lengths = evaluation.evaluate_policy(model, env, 8, return_episode_rewards=True)
    assert len(returns) == 8
    assert all(1 <= length <= 500 for length in lengths)


@pytest.mark.parametrize(
    "use", ["flybots.sb3", "flybots.train('race', optimizer='sb3-ppo')"], ids=["import", "train"]
)
def test_without_sb3_the_error_says_how_to_get_it(use):
    hide = "sys.modules['stable_baselines3'] = sys.modules['torch'] = None"
    script = f"import sys; {hide}; import flybots; {use}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[sb3]"' in result.stderr.splitlines()[-1]


def test_sb3_logs_the_success_rate():
    env = flybots.sb3.VecEnv("landing", num_envs=16)
    seen = []

    def note(scope, _):
        if scope["done"]:
            seen.append((scope["info"]["is_success"], scope["info"]["reason"]))

    evaluation.evaluate_policy(flybots.pretrained("landing"), env, 16, callback=note)
    assert all(success is (reason == "landed") for success, reason in seen)
    assert any(success for success, _ in seen)
    model = sb3.PPO("MlpPolicy", env, n_steps=128, n_epochs=1, device="cpu").learn(2048)
    assert len(model.ep_success_buffer) == len(model.ep_info_buffer) > 0


def test_set_attr_changes_an_option_in_mid_flight_through_wrappers():
    env = vec_env.VecCheckNan(flybots.sb3.VecEnv("hover", num_envs=3))
    twin = flybots.VecSim("hover", 3, wind=(4, 0, 0))
    assert np.array_equal(env.reset(), twin.reset())
    env.set_attr("wind", (4, 0, 0))
    assert env.get_attr("wind") == [(4, 0, 0)] * 3
    for actions in np.zeros((5, 3, 4), np.float32):
        assert np.array_equal(env.step(actions)[0], twin.step(actions)[0])

    for arguments, cause in [
        (("history", 2), "shape"),
        (("wnd", 1), "Did you mean 'wind'"),
        (("gravity", 3, [0]), "set for all"),
    ]:
        with pytest.raises(ValueError, match=cause):
            env.set_attr(*arguments)
    assert env.unwrapped.sim.options == twin.options


def test_set_options_holds_from_the_next_reset_or_is_refused():
    env = flybots.sb3.VecEnv("hover", num_envs=2)
    env.set_options({"gravity": 3.71})
    assert env.get_attr("gravity", 0) == [9.81]
    env.reset()
    assert env.get_attr("gravity", 0) == [3.71]
    for options, cause in [({"position": [0, 0, 1]}, "'position'"), ([{}, {"gravity": 1}], "all")]:
        env.set_options(options)
        with pytest.raises(ValueError, match=cause):
            env.reset()


def test_what_a_wrapper_writes_into_an_info_stays_in_that_step():
    env = flybots.sb3.VecEnv("hover", num_envs=3)
    env.reset()
    first = env.step(np.zeros((3, 4)))[3]
    first[1]["mine"] = 1
    assert env.step(np.zeros((3, 4)))[3] == [{}, {}, {}]
    assert first == [{}, {"mine": 1}, {}]
