"""Live SB3 models, and the statistics of `VecNormalize`, fly as SB3 itself flies them."""

import json
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import flybots
from flybots import MLPPolicy
from flybots.cli.main import main
from flybots.export import export_policy
from flybots.policy.pilots import as_pilot

sb3 = pytest.importorskip("stable_baselines3")
contrib = pytest.importorskip("sb3_contrib")
torch = pytest.importorskip("torch")
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize  # noqa: E402

SEEN = 3 * np.random.default_rng(0).normal(size=(50, 18)).astype(np.float32)
SETTINGS = {sb3.PPO: {"n_steps": 16, "n_epochs": 1}, sb3.SAC: {"buffer_size": 100}}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hover(**options):
    return flybots.sb3.VecEnv("hover", 4, **options)


def trained(env, algorithm=sb3.PPO):
    """It is also saved, as model.zip and statistics.pkl."""
    model = algorithm("MlpPolicy", env, seed=0, device="cpu", **SETTINGS[algorithm]).learn(64)
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    model.save("model.zip")
    if isinstance(env, VecNormalize):
        env.save("statistics.pkl")
    return model


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_every_route_applies_the_statistics(algorithm):
    env = VecNormalize(hover(), clip_obs=4.0, epsilon=1e-3)
    model = trained(env, algorithm)

    def right(seen):
        return model.predict(env.normalize_obs(seen), deterministic=True)[0]

    assert np.abs(right(SEEN) - model.predict(SEEN, deterministic=True)[0]).max() > 0.02
    for pilot in (
        as_pilot(model),
        as_pilot(model).network(),
        as_pilot(algorithm.load("model.zip"), "statistics.pkl"),
        MLPPolicy.load("model.zip", vec_normalize="statistics.pkl"),
        MLPPolicy.load("model.zip", vec_normalize=env),
    ):
        np.testing.assert_allclose(pilot(SEEN), right(SEEN), atol=1e-5)

    for bare in ("model.zip", algorithm.load("model.zip")):
        with pytest.raises(ValueError, match=r"under VecNormalize.*--vec-normalize FILE"):
            flybots.evaluate("hover", bare, 2)


@pytest.mark.parametrize("algorithm", SETTINGS)
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: VecNormalize(env, norm_obs=False)])
def test_a_model_that_takes_raw_observations_needs_no_statistics(algorithm, wrap):
    model = trained(wrap(hover()), algorithm)
    expected = model.predict(SEEN, deterministic=True)[0]
    for policy in (model, "model.zip", algorithm.load("model.zip", wrap(hover()))):
        np.testing.assert_allclose(as_pilot(policy)(SEEN), expected, atol=1e-5)


def test_the_user_may_say_that_there_are_no_statistics():
    model = trained(VecNormalize(hover()))
    expected = model.predict(SEEN, deterministic=True)[0]
    np.testing.assert_allclose(MLPPolicy.load("model.zip", "none")(SEEN), expected, atol=1e-5)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_reading_statistics_runs_nothing_in_them(protocol):
    env = VecNormalize(hover())
    trained(env)
    env.extra = Trap()
    Path("statistics.pkl").write_bytes(pickle.dumps(env, protocol))
    policy = MLPPolicy.load("model.zip", "statistics.pkl")
    np.testing.assert_allclose(policy.input_centre, env.obs_rms.mean, rtol=1e-6)
    assert not Path("sprung").exists()


def test_the_wrong_statistics_are_refused_with_the_cause():
    trained(VecNormalize(hover()))
    VecNormalize(flybots.sb3.VecEnv("race")).save("race.pkl")
    Path("cut.pkl").write_bytes(Path("statistics.pkl").read_bytes()[:500])
    Path("other.pkl").write_bytes(pickle.dumps(Trap()))
    for name, cause in {
        "race.pkl": "of 31 observations, and the model takes 18",
        "cut.pkl": "cut.pkl: it is not a whole pickle",
        "other.pkl": "other.pkl is not a VecNormalize",
        "absent.pkl": "absent.pkl: No such file",
    }.items():
        with pytest.raises(ValueError, match=cause):
            MLPPolicy.load("model.zip", name)
    with pytest.raises(ValueError, match="only for a stable-baselines3 model"):
        as_pilot("hover", "statistics.pkl")


def test_a_recurrent_model_remembers_through_a_flight_and_no_further():
    small = {"lstm_hidden_size": 8}
    model = contrib.RecurrentPPO("MlpLstmPolicy", hover(), policy_kwargs=small, seed=0)
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    env = flybots.sb3.VecEnv("hover", max_episode_steps=20)
    env.seed(5)
    expected = evaluate_policy(model, env, 1)[0]
    for _ in range(2):
        flown = flybots.rollout(flybots.make("hover", max_episode_steps=20), model, seed=5)
        assert flown.total_reward == pytest.approx(expected, abs=1e-4)


def test_a_live_model_exports_with_the_facts_of_its_env():
    options = {"vehicle": "crazyflie", "action_mode": "rates"}
    weight = 9.81 * flybots.Vehicle.load("crazyflie").mass
    for env in (VecNormalize(hover(**options)), gymnasium.make("flybots/Hover-v0", **options)):
        interface = export_policy(sb3.PPO("MlpPolicy", env), "p.h").interface
        assert (interface.task, interface.vehicle) == ("hover", "crazyflie")
        assert interface.action[0].at_zero == pytest.approx(weight, rel=1e-3)
    rescaled = gymnasium.wrappers.RescaleAction(env, np.float32(0), np.float32(1))
    assert export_policy(sb3.PPO("MlpPolicy", rescaled), "p.h").interface is None


def test_sb3s_evaluation_takes_a_shipped_policy():
    env = flybots.sb3.VecEnv("hover")
    env.seed(3)
    expected = flybots.rollout(flybots.make("hover"), "hover", seed=3).total_reward
    assert evaluate_policy(flybots.pretrained("hover"), env, 1)[0] == pytest.approx(expected)


def test_a_live_model_is_evaluated_in_the_conditions_of_its_env():
    options = {"vehicle": "crazyflie", "gravity": 5.0, "max_episode_steps": 30}
    model = trained(hover(**options))
    live = flybots.evaluate("hover", model, 8)
    stated = flybots.evaluate("hover", "model.zip", 8, **options)
    assert live["mean_return"] == pytest.approx(stated["mean_return"], abs=1e-3)


def test_each_command_takes_the_statistics(capsys):
    model = trained(VecNormalize(hover(max_episode_steps=10)))
    expected = flybots.evaluate("hover", model, 1)["mean_return"]

    def result(words):
        assert main([*words.split(), "--json"]) == 2
        assert "--vec-normalize" in capsys.readouterr().err
        assert main([*words.split(), "--json", "--vec-normalize", "statistics.pkl"]) == 0
        return json.loads(capsys.readouterr().out)

    flight = "hover --policy model.zip --episodes 1 --max-episode-steps 10"
    assert result(f"evaluate {flight}")["mean_return"] == pytest.approx(expected, abs=1e-4)
    played = result(f"play {flight} --gif p.gif --size 160 120")
    assert played["episodes"][0]["return"] == pytest.approx(expected, abs=1e-4)
    result("export model.zip zip.h --name pilot --task hover")
    export_policy(model, "live.h", name="pilot")
    from_zip, live = (Path(name).read_text() for name in ("zip.h", "live.h"))
    assert from_zip[from_zip.index("static const") : from_zip.index("static inline")] in live


def test_training_goes_on_from_a_zip_with_its_statistics():
    env = VecNormalize(hover(), clip_obs=4.0)
    expected = trained(env).predict(env.normalize_obs(SEEN), deterministic=True)[0]
    command = "train hover --resume model.zip --timesteps 64 --n-envs 2 --lr 0 --eval-episodes 2"
    assert main(command.split()) == 2
    assert main([*command.split(), "--vec-normalize", "statistics.pkl"]) == 0
    np.testing.assert_allclose(MLPPolicy.load("policies/hover.npz")(SEEN), expected, atol=1e-5)
    with pytest.raises(ValueError, match="the optimizer ppo can"):
        flybots.train("hover", resume="model.zip", vec_normalize=env, optimizer="sb3-ppo")


def test_a_model_flies_after_its_subprocesses_have_gone():
    env = SubprocVecEnv([lambda: flybots.make("hover", gravity=5)], "fork")
    model = sb3.PPO("MlpPolicy", env)
    assert as_pilot(model).options["gravity"] == 5
    env.close()
    assert flybots.evaluate("hover", model, 2, max_episode_steps=3)["mean_length"] == 3
