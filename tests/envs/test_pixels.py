"""With `sensing="pixels"` the envs give pictures as bytes, beside a vector."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import flybots
from flybots import MLPPolicy, VecSim
from flybots.policy.mlp import observation_parts

RACE = "flybots/Race-v0"
PLAIN = {"sensing": "pixels", "camera": "48x40", "spawn_mid_course_prob": 0}
POOLED = PLAIN | {"mask_pooling": 4, "history": 3, "max_episode_steps": 12}


def seeing_policy():
    sim = VecSim("race", **POOLED)
    policy = MLPPolicy(sim.observation_size, 4, observation_parts=observation_parts(sim))
    return policy.with_parameters(np.random.default_rng(0).normal(0, 0.01, policy.parameter_count))


def test_the_image_is_the_cameras_gates_and_the_vector_the_imu_and_the_last_action():
    env = gymnasium.make(RACE, **PLAIN)
    env.reset(seed=0)
    seen = env.step(np.float32([0.3, 0.1, -0.2, 0.4]))[0]
    sim = env.unwrapped.sim
    gates, imu = sim.get_images()["labels"] >= 4, sim.get_imu()
    assert gates.any()
    assert (seen["image"].dtype, seen["image"].shape) == (np.uint8, (1, 40, 48))
    assert np.array_equal(seen["image"], 255 * gates)
    expected = [*imu["gyro"][0], *imu["accelerometer"][0], 0.3, 0.1, -0.2, 0.4]
    assert seen["vector"] == pytest.approx(expected, abs=1e-5)


def test_small_masks_are_enlarged_and_a_history_is_the_channels_newest_first():
    env = flybots.make("race", **POOLED)
    env.reset(seed=0)
    shares = []
    for _ in range(10):
        seen = env.step(np.float32([0.5, 0, 0, 1]))[0]
        mask = env.sim.observe()[0, env.sim.observation_slices["mask"]]
        shares.append(np.kron(mask.reshape(10, 12), np.ones((4, 4), np.float32)))
    assert not np.array_equal(shares[-1], shares[-3])
    assert np.array_equal(seen["image"], np.rint(255 * np.array(shares[:-4:-1])))


@pytest.mark.filterwarnings("ignore:.*(infinity|wrapper applied)")
@pytest.mark.parametrize("options", [PLAIN, POOLED])
def test_gymnasiums_checker_passes(options):
    check_env(flybots.make("race", **options), skip_render_check=True)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_env_equals_gymnasiums_own(mode):
    ours = gymnasium.make_vec(RACE, 3, autoreset_mode=mode, **POOLED)
    theirs = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.make(RACE, **POOLED)] * 3, autoreset_mode=mode
    )
    assert ours.observation_space == theirs.observation_space
    assert data_equivalence(ours.reset(seed=2), theirs.reset(seed=2), exact=True)
    for actions in np.random.default_rng(0).uniform(-1, 1, (30, 3, 4)).astype(np.float32):
        (*results, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(results, expected, exact=True)
        assert data_equivalence(*(list(i.get("final_obs", [])) for i in (info, their_info)))


def test_a_policy_acts_on_the_dict_as_on_the_simulators_row():
    policy, envs = seeing_policy(), gymnasium.make_vec(RACE, 2, **POOLED)
    envs.reset(seed=0)
    for _ in range(4):
        seen = envs.step(np.full((2, 4), 0.4))[0]
    expected = policy.act(envs.sim.observe())
    assert policy.predict(seen)[0] == pytest.approx(expected, abs=1e-3)
    first = {name: rows[0] for name, rows in seen.items()}
    assert policy.act(first) == pytest.approx(expected[0], abs=1e-3)
    assert policy.act(seen | {"image": 0 * seen["image"]}) != pytest.approx(expected, abs=1e-3)

    for other in (flybots.make("race", **PLAIN).reset()[0], seen | {"image": seen["image"] / 255}):
        with pytest.raises(ValueError, match=r"3 x 120 pixels in bytes.*policy\.options"):
            policy.act(other)
    with pytest.raises(ValueError, match="flat_observation=True"):
        flybots.pretrained("race").act(seen)


def test_rollout_flies_through_the_dict_and_so_through_a_wrapper_that_blanks_it():
    policy, env = seeing_policy(), flybots.make("race", **POOLED)
    flat = flybots.rollout(flybots.make("race", flat_observation=True, **POOLED), policy, 0)
    flown = flybots.rollout(env, policy, 0)
    assert flown.observations.shape == flat.observations.shape == (13, policy.observation_size)
    assert np.array_equal(flown.sight["mask"][0], env.reset(seed=0)[0]["image"][0, ::4, ::4])
    assert flown.actions == pytest.approx(flat.actions, abs=2e-3)
    blind = gymnasium.wrappers.TransformObservation(
        env, lambda seen: seen | {"image": 0 * seen["image"]}, None
    )
    assert flybots.rollout(blind, policy, 0).actions != pytest.approx(flat.actions, abs=2e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("normalized", [False, True])
def test_multi_input_policy_learns_as_it_is_and_its_model_flies(normalized):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common import env_checker, vec_env

    env_checker.check_env(gymnasium.make(RACE, **POOLED))
    env = flybots.sb3.VecEnv("race", 2, **POOLED)
    env = vec_env.VecNormalize(env, norm_obs_keys=["vector"]) if normalized else env
    model = sb3.PPO(
        "MultiInputPolicy", env, n_steps=16, batch_size=32, n_epochs=1, device="cpu", seed=0
    ).learn(32)
    assert "NatureCNN" in repr(model.policy.features_extractor.extractors["image"])
    assert len(model.ep_info_buffer) >= 2

    alone = flybots.make("race", **POOLED)
    first = alone.reset(seed=0)[0]
    expected = model.predict(env.normalize_obs(first) if normalized else first, deterministic=True)
    assert flybots.rollout(alone, model, 0).actions[0] == pytest.approx(expected[0], abs=1e-6)
    assert flybots.evaluate("race", model, 2, max_episode_steps=5)["mean_length"] == 5
    with pytest.raises(ValueError, match="the model observes"):
        flybots.evaluate("race", model, 2, history=2)


def test_sb3_ppo_trains_on_the_flat_row():
    pytest.importorskip("stable_baselines3")
    brief = {"n_envs": 2, "n_steps": 8, "timesteps": 16, "hidden_sizes": (4,), "epochs": 1}
    result = flybots.train("race", optimizer="sb3-ppo", threads=1, **POOLED, **brief)
    assert result.policy.act(flybots.make("race", **POOLED).reset()[0]).shape == (4,)
