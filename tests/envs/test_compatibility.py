"""Gymnasium's wrappers and other libraries treat these envs as they do Gymnasium's own."""

import importlib.util
import json
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

import flybots

HOVER = "flybots/Hover-v0"
CLIMB = np.array([0.3, 0.02, 0.05, 0.0], np.float32)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("limit", [1, 9])
def test_a_batch_converts_to_torch_and_keeps_its_reasons(mode, limit):
    plain, inner = (
        gymnasium.make_vec(HOVER, 2, autoreset_mode=mode, max_episode_steps=limit) for _ in range(2)
    )
    envs = gymnasium.wrappers.vector.NumpyToTorch(inner)
    plain.reset(seed=0), envs.reset(seed=0)
    *arrays, info = envs.step(torch.zeros(2, 4))
    *expected, expected_info = plain.step(np.zeros((2, 4), np.float32))
    if "final_info" in info:
        np.testing.assert_equal(list(info["final_obs"]), list(expected_info["final_obs"]))
        info, expected_info = info["final_info"], expected_info["final_info"]
    for ours, theirs in zip(
        [*arrays, info["distance"]], [*expected, expected_info["distance"]], strict=True
    ):
        assert torch.equal(ours, torch.from_numpy(theirs))
    assert info["reason"].tolist() == ["flying", "flying"]
    assert type(info["reason"] == "flying") is np.ndarray


def test_a_single_env_converts_to_torch_and_keeps_its_reason():
    env = gymnasium.wrappers.NumpyToTorch(gymnasium.make(HOVER))
    env.reset(seed=0)
    assert env.step(torch.zeros(4))[4]["reason"] == "flying"


def test_observations_are_unbounded_and_say_so():
    env = gymnasium.make("flybots/Race-v0")
    assert not env.observation_space.is_bounded("below") | env.observation_space.is_bounded("above")
    env.observation_space.seed(0)
    assert np.isfinite(flybots.pretrained("race").act(env.observation_space.sample())).all()
    with pytest.raises((ValueError, AssertionError)):  # by Gymnasium's version
        gymnasium.wrappers.RescaleObservation(env, np.float32(-1), np.float32(1))


def test_other_envs_and_processes_are_left_as_they_were():
    script = """
import multiprocessing.forkserver, gymnasium, numpy
from gymnasium.wrappers.array_conversion import array_conversion
def settings():
    rules = [array_conversion.dispatch(kind) for kind in (str, numpy.ndarray, dict, object)]
    return rules, list(multiprocessing.forkserver._forkserver._preload_modules)
before = settings()
import flybots
gymnasium.make("flybots/Hover-v0"), gymnasium.make_vec("flybots/Hover-v0")
print(settings() == before)
"""
    assert python(script) == "True\n"


def test_a_process_that_has_not_imported_flybots_finds_an_env_by_its_long_id():
    code = f"import gymnasium; print(gymnasium.make('flybots:{HOVER}').spec.max_episode_steps)"
    assert python(code) == "500\n"


@pytest.mark.parametrize("kind", [TypeError, ValueError])
def test_an_unknown_keyword_is_refused_in_the_words_that_torchrl_looks_for(kind):
    with pytest.raises(kind, match=r"unexpected keyword argument 'frameskip'.*Choose from.* wind,"):
        gymnasium.make(HOVER, frameskip=1)


@pytest.mark.parametrize("kind", ["vector_entry_point", "sync"])
def test_reasons_are_names_that_stack_to_their_codes_as_torchrl_needs(kind):
    mode = {"autoreset_mode": "SameStep"}
    keywords = {"vector_kwargs": mode} if kind == "sync" else mode
    envs, info = gymnasium.make_vec(HOVER, 2, kind, **keywords), {}
    envs.reset(seed=0)
    while "final_info" not in info:
        info = envs.step(np.float32([[-1, 0, 0, 0], [0, 0, 0, 0]]))[4]
    reason, gap = pickle.loads(pickle.dumps(info["final_info"]["reason"]))
    assert (json.dumps(reason), gap) == ('"ground_contact"', None)
    np.testing.assert_equal(reason, "ground_contact")
    assert np.where([True, False], reason, "").tolist() == ["ground_contact", ""]
    codes = np.stack((reason, np.zeros_like(reason), info["reason"][1]))
    names = flybots.VecSim("hover").reasons
    assert [names[code] for code in codes] == ["ground_contact", "flying", "flying"]


def test_a_render_mode_loads_and_keeps_nothing_until_the_first_picture():
    script = """
import pickle, sys, numpy, flybots
env = flybots.make("hover", render_mode="rgb_array")
env.reset(seed=0)
before = len(pickle.dumps(env))
for _ in range(20):
    env.step(numpy.zeros(4))
print("flybots.render" in sys.modules, len(pickle.dumps(env)) - before < 100)
"""
    assert python(script) == "False True\n"


def test_a_first_picture_in_mid_episode_has_the_right_readouts():
    watched, late = (
        flybots.make("hover", render_mode="rgb_array", max_episode_steps=9) for _ in range(2)
    )
    watched.reset(seed=0), late.reset(seed=0)
    start = watched.render()
    for _ in range(9):
        watched.step(CLIMB), late.step(CLIMB)
    header_and_footer = np.r_[0:28, 335:360]
    ours, theirs = late.render()[header_and_footer], watched.render()[header_and_footer]
    assert np.array_equal(ours, theirs)
    assert not np.array_equal(ours, start[header_and_footer])


def test_an_env_needs_no_array_api_package():
    code = "import sys; sys.modules['array_api_compat'] = None; import flybots, gymnasium\n"
    assert python(code + f"print(gymnasium.make({HOVER!r}).reset()[0].shape)") == "(18,)\n"


@pytest.mark.skipif(not importlib.util.find_spec("torchrl"), reason="needs torchrl")
def test_torchrl_flies_through_endings():
    script = """
import gymnasium, torch, flybots
from torchrl.envs import GymEnv, GymWrapper  # it sets the process's start method
name, mode = "flybots/Hover-v0", {"autoreset_mode": "SameStep"}
batches = gymnasium.make_vec(name, 2, **mode), gymnasium.make_vec(name, 2, "sync", mode)
def fall(tensordict):
    return tensordict.set("action", -torch.eye(4)[0].expand(*tensordict.shape, 4))
for env in GymEnv(name), *map(GymWrapper, batches):
    env.set_seed(0)
    steps = env.rollout(90, fall, break_when_any_done=False)["next"]
    ended = steps["terminated"][..., 0]
    assert ended.any(-1).all() and not ended.all(-1).any()
print(*steps.shape)
"""
    assert python(script).endswith("2 90\n")


def test_supersuit_restarts_a_world_whose_drones_have_all_ended():
    supersuit = pytest.importorskip("supersuit")
    env = flybots.pettingzoo.parallel_env("hover", drones=3, max_episode_steps=4)
    envs = supersuit.pettingzoo_env_to_vec_env_v1(supersuit.black_death_v3(env))
    envs.reset(seed=0)
    ended = [envs.step(np.zeros((3, 4), np.float32))[2].all() for _ in range(10)]
    assert np.flatnonzero(ended).tolist() == [4, 9]  # it sees each end one step late
