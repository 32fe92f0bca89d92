"""Gymnasium's wrappers and SB3's helpers treat these envs as they do Gymnasium's own."""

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


@pytest.mark.parametrize("kind", ["vector_entry_point", "sync"])
@pytest.mark.parametrize("limit", [1, 9])
def test_a_batch_converts_to_torch_and_keeps_its_reasons(kind, limit):
    plain, inner = (gymnasium.make_vec(HOVER, 2, kind, max_episode_steps=limit) for _ in range(2))
    envs = gymnasium.wrappers.vector.NumpyToTorch(inner)
    plain.reset(seed=0), envs.reset(seed=0)
    *arrays, info = envs.step(torch.zeros(2, 4))
    *expected, expected_info = plain.step(np.zeros((2, 4), np.float32))
    for ours, theirs in zip(
        [*arrays, info["distance"]], [*expected, expected_info["distance"]], strict=True
    ):
        assert torch.equal(ours, torch.from_numpy(theirs))
    assert info["reason"].tolist() == ["flying", "flying"]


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


def test_workers_know_the_ids_when_there_is_no_main_file():
    cell = """
import multiprocessing, gymnasium, flybots
with multiprocessing.get_context("forkserver").Pool(1) as pool:  # as SB3's SubprocVecEnv starts
    print(pool.apply(gymnasium.spec, ["flybots/Hover-v0"]).max_episode_steps)
"""
    assert python(cell) == "500\n"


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
