import functools
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import flybots
from flybots import MLPPolicy

sb3 = pytest.importorskip("stable_baselines3")
contrib = pytest.importorskip("sb3_contrib")
torch = pytest.importorskip("torch")

SMALL = {"optimizer": "sb3-ppo", "timesteps": 2048, "n_envs": 32, "n_steps": 32, "device": "cpu"}
SEEN = 3 * np.random.default_rng(0).normal(size=(50, 31)).astype(np.float32)


def strangers_zip(path, algorithm=sb3.PPO, bounds=(-1, 1), **settings):
    env = gymnasium.wrappers.RescaleAction(gymnasium.make("flybots/Race-v0"), *np.float32(bounds))
    model = algorithm("MlpPolicy", env, device="cpu", seed=0, **settings)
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
        {"activation_fn": torch.nn.ELU},
        {"activation_fn": functools.partial(torch.nn.ELU, 2)},
        {"activation_fn": functools.partial(torch.nn.LeakyReLU, negative_slope=0.2)},
        {"activation_fn": functools.partial(torch.nn.LeakyReLU, 3e-05, inplace=True)},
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


@pytest.mark.parametrize("bounds", [(-1, 1), ([0, -2, -1, -0.1], [1, 2, 0.5, 0.1])])
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": sb3.A2C},
        {"algorithm": contrib.TRPO},
        {"use_sde": True},
        {"use_sde": True, "policy_kwargs": {"squash_output": True}},
        {"algorithm": sb3.SAC, "buffer_size": 10},
        {"algorithm": sb3.SAC, "buffer_size": 10, "use_sde": True},
        {"algorithm": contrib.TQC, "buffer_size": 10, "policy_kwargs": {"net_arch": [16]}},
        {"algorithm": sb3.TD3, "buffer_size": 10},
        {"algorithm": sb3.DDPG, "buffer_size": 10, "policy_kwargs": {"net_arch": []}},
    ],
)
def test_each_algorithms_actor_acts_as_in_sb3_within_its_bounds(tmp_path, settings, bounds):
    model = strangers_zip(tmp_path / "model.zip", bounds=bounds, **settings)
    policy = MLPPolicy.load(tmp_path / "model.zip")
    expected = model.predict(SEEN, deterministic=True)[0]
    np.testing.assert_allclose(policy.act(SEEN), expected, atol=3e-5)
    assert (policy.task, policy.options) == (None, {})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy_kwargs": {"activation_fn": torch.nn.GELU}}, "activation.*GELU"),
        ({"policy_kwargs": {"activation_fn": lambda: torch.nn.ELU(2)}}, "activation.*lambda"),
        (
            {"algorithm": lambda _, *a, **k: contrib.RecurrentPPO("MlpLstmPolicy", *a, **k)},
            "recurr",
        ),
    ],
)
def test_a_zip_that_cannot_be_read_exactly_is_refused(tmp_path, settings, message):
    strangers_zip(tmp_path / "model.zip", **settings)
    with pytest.raises(ValueError, match=message):
        MLPPolicy.load(tmp_path / "model.zip")


def test_our_zip_flies_the_same_in_sb3_and_here(tmp_path):
    start = flybots.pretrained("race-split-s")
    start.output = "clip"  # as PPO's are
    result = flybots.train("race", resume=start, save_path=tmp_path / "race.npz", **SMALL)
    expected = result.policy.act(SEEN)
    assert 0.1 < np.abs(expected).mean() < 0.99

    theirs = sb3.PPO.load(tmp_path / "race.zip", device="cpu")
    np.testing.assert_allclose(theirs.predict(SEEN, deterministic=True)[0], expected, atol=1e-4)
    ours = MLPPolicy.load(tmp_path / "race.zip")
    np.testing.assert_allclose(ours.act(SEEN), expected, atol=1e-4)
    np.testing.assert_allclose(ours.training["critic"], result.policy.training["critic"], atol=1e-4)
    assert ours.options == result.policy.options


def test_the_first_releases_zip_opens_whole():
    folder = Path(__file__).parents[1] / "stored/format_1"
    policy, beside = (MLPPolicy.load(folder / f"sb3_ppo.{kind}") for kind in ("zip", "npz"))
    assert (policy.task, policy.options["vehicle"].name) == ("hover", "crazyflie")
    assert policy.options == beside.options
    np.testing.assert_allclose(policy.parameters, beside.parameters, atol=1e-6)
    np.testing.assert_allclose(policy.act(SEEN[:, :18]), beside.act(SEEN[:, :18]), atol=1e-5)


def test_our_zip_claims_nothing_once_sb3_has_trained_it_on(tmp_path):
    flybots.train("hover", vehicle="crazyflie", save_path=tmp_path / "hover.npz", **SMALL)
    model = sb3.PPO.load(tmp_path / "hover.zip", flybots.sb3.VecEnv("hover", 32, vehicle="x500"))
    model.save(tmp_path / "copy.zip")
    assert MLPPolicy.load(tmp_path / "copy.zip").options["vehicle"].name == "crazyflie"
    model.learn(1).save(tmp_path / "further.zip")
    policy = MLPPolicy.load(tmp_path / "further.zip")
    assert (policy.task, policy.options) == (None, {})
    expected = model.predict(SEEN[:, :18], deterministic=True)[0]
    np.testing.assert_allclose(policy.act(SEEN[:, :18]), expected, atol=1e-4)


def test_a_torch_whose_loading_can_run_code_is_not_used(tmp_path, monkeypatch):
    strangers_zip(tmp_path / "model.zip")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    with pytest.raises(ImportError, match=r"torch 2\.10 or newer"):
        MLPPolicy.load(tmp_path / "model.zip")


def test_training_on_keeps_an_elu_and_an_actors_bounds(tmp_path):
    model = strangers_zip(tmp_path / "elu.zip", policy_kwargs={"activation_fn": torch.nn.ELU})
    flybots.train("race", resume=tmp_path / "elu.zip", save_path=tmp_path / "p.npz", lr=0, **SMALL)
    expected = model.predict(SEEN, deterministic=True)[0]
    np.testing.assert_allclose(MLPPolicy.load(tmp_path / "p.zip").act(SEEN), expected, atol=1e-5)

    strangers_zip(tmp_path / "narrow.zip", bounds=(0, 1))
    with pytest.raises(ValueError, match="other bounds"):
        flybots.train("race", resume=tmp_path / "narrow.zip", optimizer="ppo")
    searched = flybots.train("race", resume=tmp_path / "narrow.zip", iterations=1).policy
    assert searched.act(SEEN).min() == 0
