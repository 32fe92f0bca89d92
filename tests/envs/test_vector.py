import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from numpy.testing import assert_equal

from flybots.envs.vector import FlightVectorEnv
from support.infos import assert_same

COUNT = 7


def native_and_sync(env_id, mode, **options):
    native = gymnasium.make_vec(env_id, COUNT, autoreset_mode=mode, **options)
    sync = gymnasium.make_vec(env_id, COUNT, "sync", {"autoreset_mode": mode}, **options)
    return native, sync


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "limit"),
    [("flybots/Hover-v0", 35), ("flybots/Landing-v0", 35), ("flybots/Race-v0", 45)],
)
def test_every_output_equals_sync_vector_envs(env_id, limit, mode):
    native, sync = native_and_sync(env_id, mode, max_episode_steps=limit)
    assert isinstance(native, FlightVectorEnv)
    assert native.metadata["autoreset_mode"] is mode
    assert (native.observation_space, native.action_space) == (
        sync.observation_space,
        sync.action_space,
    )

    def reset_both(mask, seed=None):
        options = {"reset_mask": mask}
        assert_same(
            native.reset(seed=seed, options=options), sync.reset(seed=seed, options={**options})
        )
        assert "reset_mask" in options

    assert_same(native.reset(seed=3), sync.reset(seed=3))
    random = np.random.default_rng(0)
    endings = np.zeros(3, int)
    for step in range(700):
        if step % 20 == 0:
            lean = random.uniform(-0.5, 0.5, (COUNT, 4))
        actions = (lean + random.uniform(-0.7, 0.7, (COUNT, 4))).astype(np.float32)
        result = native.step(actions)
        assert_same(result, sync.step(actions))
        terminated, truncated = result[2:4]
        endings += terminated.sum(), truncated.sum(), (terminated & truncated).sum()
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            reset_both(terminated | truncated)
        if step % 97 == 50:
            seeds = [None, step, [1, None, 5, None, 9, 9, None]][step % 3]
            reset_both(np.arange(COUNT) % 3 != step % 3, seeds)
    assert endings[0] > 5
    assert endings[1] > 5


def test_a_crash_on_the_last_step_both_terminates_and_truncates():
    options = {"max_episode_steps": 1, "max_tilt_deg": 0}
    native, sync = native_and_sync("flybots/Hover-v0", AutoresetMode.NEXT_STEP, **options)
    assert_same(native.reset(seed=0), sync.reset(seed=0))
    for step in range(4):
        result = native.step(np.zeros((COUNT, 4)))
        assert_same(result, sync.step(np.zeros((COUNT, 4))))
        assert (result[2] & result[3]).all() == (step % 2 == 0)


def test_the_default_is_next_step_and_the_limit_can_be_lengthened():
    envs = gymnasium.make_vec("flybots/Hover-v0", 2, max_episode_steps=600)
    assert envs.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    envs.reset(seed=0)
    ends = [envs.step(envs.sim.cascaded_actions())[3].all() for _ in range(600)]
    assert ends == [False] * 599 + [True]


def test_gymnasiums_wrappers_give_what_they_do_around_sync():
    def wrap(envs):
        envs = wrappers.RecordEpisodeStatistics(wrappers.ClipAction(envs))
        return wrappers.DictInfoToList(
            wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))
        )

    native, sync = map(wrap, native_and_sync("flybots/Race-v0", AutoresetMode.NEXT_STEP))
    assert_same(native.reset(seed=1), sync.reset(seed=1))
    episodes = 0
    for actions in np.random.default_rng(0).uniform(-2, 2, (150, COUNT, 4)).astype(np.float32):
        results = native.step(actions), sync.step(actions)
        for info in (*results[0][4], *results[1][4]):
            episodes += info.get("episode", {}).pop("t", None) is not None
        assert_same(*results)
    assert episodes > 10


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_copy_flies_on_as_the_original(mode):
    envs = gymnasium.make_vec("flybots/Hover-v0", 2, autoreset_mode=mode, max_episode_steps=3)
    envs.reset(seed=0)
    for _ in range(8):
        twin = pickle.loads(pickle.dumps(envs))
        assert_equal(twin.step(np.zeros((2, 4)))[:4], envs.step(np.zeros((2, 4)))[:4])


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="NextStep, SameStep, Disabled"):
        gymnasium.make_vec("flybots/Hover-v0", 2, autoreset_mode="never")
    envs = gymnasium.make_vec("flybots/Hover-v0", 2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(ValueError, match="mask must be booleans"):
        envs.reset(options={"reset_mask": np.array([0, 1])})
    envs.reset()
    envs.step(np.zeros((2, 4)))
    with pytest.raises(RuntimeError, match="reset_mask"):
        envs.step(np.zeros((2, 4)))


@pytest.mark.parametrize(("change", "left"), [({"track": "uzh"}, 10), ({"control_rate": 24}, 7)])
def test_the_time_limit_follows_a_change_of_options(change, left):
    envs = gymnasium.make_vec("flybots/Race-v0", 2, max_episode_steps=10)
    envs.reset(seed=0)
    for _ in range(6):
        envs.step(np.zeros((2, 4)))
    envs.unwrapped.sim.set_options(**change)
    truncated = [envs.step(np.zeros((2, 4)))[3][0] for _ in range(left + 1)]
    assert np.flatnonzero(truncated).tolist() == [left - 1]


def test_a_vector_of_single_envs_can_change_their_options():
    envs = gymnasium.make_vec("flybots/Hover-v0", 2, "sync")
    envs.call("set_options", gravity=3.71)
    assert [sim.options["gravity"] for sim in envs.get_attr("sim")] == [3.71, 3.71]
