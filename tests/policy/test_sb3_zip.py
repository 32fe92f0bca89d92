import functools

import gymnasium
import numpy as np
import pytest

import flybots
from flybots import MLPPolicy

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")

SMALL = {"optimizer": "sb3-ppo", "timesteps": 2048, "n_envs": 32, "n_steps": 32, "device": "cpu"}
SEEN = 3 * np.random.default_rng(0).normal(size=(50, 31)).astype(np.float32)


def strangers_zip(path, algorithm=sb3.PPO, **settings):
    model = algorithm("MlpPolicy", gymnasium.make("flybots/Race-v0"), device="cpu", **settings)
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    model.save(path)
    return model


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"activation_fn": torch.nn.ReLU, "net_arch": {"pi": [16, 8, 8], "vf": [32]}},
        {"activation_fn": torch.nn.LeakyReLU, "net_arch": [24]},
        {"net_arch": []},
    ],
)
def test_a_strangers_zip_acts_as_sb3_does_and_trains_on(tmp_path, network):
    model = strangers_zip(tmp_path / "model.zip", policy_kwargs=network)
    expected = model.predict(SEEN, deterministic=True)[0]
    np.testing.assert_allclose(
        MLPPolicy.load(tmp_path / "model.zip").act(SEEN), expected, atol=1e-5
    )
    resumed = flybots.train("race", resume=tmp_path / "model.zip", timesteps=64, n_envs=1, lr=0)
    np.testing.assert_allclose(resumed.policy.act(SEEN), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy_kwargs": {"activation_fn": torch.nn.GELU}}, "activation.*GELU"),
        ({"policy_kwargs": {"activation_fn": functools.partial(torch.nn.ELU, 2)}}, "activation"),
        ({"use_sde": True}, "no gSDE"),
        ({"algorithm": sb3.SAC, "buffer_size": 10}, "only the MlpPolicy of PPO"),
    ],
)
def test_a_zip_that_cannot_be_read_exactly_is_refused(tmp_path, settings, message):
    strangers_zip(tmp_path / "model.zip", **settings)
    with pytest.raises(ValueError, match=message):
        MLPPolicy.load(tmp_path / "model.zip")


def test_our_zip_flies_the_same_in_sb3_and_here(tmp_path):
    start = flybots.pretrained("race")
    result = flybots.train("race", resume=start, save_path=tmp_path / "race.npz", **SMALL)
    expected = result.policy.act(SEEN)
    assert 0.1 < np.abs(expected).mean() < 0.99

    theirs = sb3.PPO.load(tmp_path / "race.zip", device="cpu")
    np.testing.assert_allclose(theirs.predict(SEEN, deterministic=True)[0], expected, atol=1e-4)
    ours = MLPPolicy.load(tmp_path / "race.zip")
    np.testing.assert_allclose(ours.act(SEEN), expected, atol=1e-4)
    np.testing.assert_allclose(ours.training["critic"], result.policy.training["critic"], atol=1e-4)
    assert ours.options == result.policy.options
