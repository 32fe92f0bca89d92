import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from scipy import stats
from scipy.spatial.transform import Rotation

import flybots
from support.echo import Echo
from support.infos import assert_same


class Climb(flybots.Task):
    options = {"vehicle": "quad", "control_rate": 50, "max_episode_steps": 60}

    def spawn(self, random):
        return {"position": random.normal([0, 0, 1], 0.1), "height": random.uniform(0.5, 2)}

    def observe(self, drones):
        return {"error": drones.height - drones.position[:, 2], "velocity": drones.velocity}

    def reward(self, drones):
        return {"height": -np.abs(drones.height - drones.position[:, 2]), "alive": 2.0}

    def ending(self, drones):
        return {"low": drones.position[:, 2] < 0.3, "off": np.abs(drones.position[:, 2] - 1) > 0.7}


SHORT_PPO = {"timesteps": 50_000, "n_envs": 128, "n_steps": 8, "batch_size": 256, "gamma": 0.5}
flybots.register("tests/Climb-v0", Climb)
ACTIONS = np.random.default_rng(0).uniform(-0.5, 0.5, (200, 33, 4)).astype(np.float32)
ACTIONS[..., 0] += np.linspace(-0.5, 0.2, 33)


def test_the_layout_comes_from_what_the_methods_return():
    sim = flybots.VecSim(Climb, 3, control_rate=25)
    assert sim.observation_slices == {"error": slice(0, 1), "velocity": slice(1, 4)}
    assert sim.reward_terms == ("reward_height", "reward_alive")
    assert sim.reasons == ("flying", "time_limit", "diverged", "low", "off")
    assert (sim.vehicle.name, sim.dt) == ("quad", 0.04)


def test_it_flies_the_physics_of_free_and_stays_as_it_ended():
    sim = flybots.VecSim(Climb(), 33, autoreset=False)
    free = flybots.VecSim("free", 33, vehicle="quad", control_rate=50)
    free.set_state(**sim.get_state())
    height = sim.reset()[:, 0] + sim.get_state()["position"][:, 2]
    reason, last = np.zeros(33, int), np.zeros((33, 4))
    for step, actions in enumerate(ACTIONS[:70], 1):
        flying = reason == 0
        z = free.step(actions)[0][:, 2]
        reason[flying] = np.select([z < 0.3, abs(z - 1) > 0.7, step == 60], [3, 4, 1])[flying]
        observation, reward, terminated, truncated, info = sim.step(actions)
        np.testing.assert_allclose(reward, flying * (2 - abs(height - z)), atol=1e-5)
        assert np.array_equal(info["reason"], reason)
        assert np.array_equal([terminated, truncated], [reason > 1, reason == 1])
        assert np.array_equal(observation[~flying], last[~flying])
        last = observation
    assert {3, 4} <= set(reason)


def test_a_drone_flies_the_same_in_any_batch_and_after_pickling():
    many, one = flybots.VecSim(Climb, 33, seed=5), flybots.VecSim(Climb, 1, seed=5 + 20)
    for step, actions in enumerate(ACTIONS):
        if step == 90:
            many = pickle.loads(pickle.dumps(many))
        for batch, single in zip(many.step(actions)[:4], one.step(actions[20:21])[:4], strict=True):
            assert np.array_equal(batch[20], single[0])


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_it_is_a_gymnasium_env_and_a_vector_env(mode):
    check_env(gymnasium.make("tests/Climb-v0").unwrapped)
    native = gymnasium.make_vec("tests/Climb-v0", 3, autoreset_mode=mode)
    sync = gymnasium.make_vec("tests/Climb-v0", 3, "sync", {"autoreset_mode": mode})
    assert data_equivalence(native.reset(seed=2), sync.reset(seed=2), exact=True)
    for actions in ACTIONS[:, :3]:
        assert_same(native.step(actions), sync.step(actions))


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "ars", "iterations": 60},
        {"optimizer": "cem", "iterations": 60},
        {"optimizer": "ppo", **SHORT_PPO},
        {"optimizer": "sb3-ppo", **SHORT_PPO},
    ],
    ids=lambda settings: settings["optimizer"],
)
def test_every_learner_improves_on_it(settings):
    if settings["optimizer"] == "sb3-ppo":
        pytest.importorskip("stable_baselines3")
    result = flybots.train(Echo, threads=1, **settings)
    assert result.history[0]["mean_return"] == pytest.approx(4 * (1 - 4 * 0.12), abs=0.2)
    assert flybots.evaluate(Echo, result.policy, 200)["mean_return"] > 3.6  # of 4


def test_draws_have_their_distributions_and_frames_agree_with_scipy():
    class Probe(Climb):
        def spawn(self, random):
            own = {"u": random.uniform(-1, [1, 3]), "n": random.normal(2, 3, size=(2, 2))}
            return super().spawn(random) | own | {"quaternion": random.normal(size=4)}

        def observe(self, drones):
            parts = {name: getattr(drones, name) for name in ("u", "n", "rotation")}
            return parts | {"north": drones.to_body([0, 1, 0])}

    sim = flybots.VecSim(Probe, 4000)
    u, n, rotation, north = (sim.observe()[:, part] for part in sim.observation_slices.values())
    assert stats.kstest(u[:, 1], stats.uniform(-1, 4).cdf).pvalue > 0.001
    assert stats.kstest(n.ravel(), stats.norm(2, 3).cdf).pvalue > 0.001
    assert np.abs(np.corrcoef(np.hstack([u, n]).T) - np.eye(6)).max() < 0.06
    attitude = Rotation.from_quat(sim.get_state()["quaternion"])
    np.testing.assert_allclose(rotation, attitude.as_matrix().reshape(-1, 9), atol=3e-6)
    np.testing.assert_allclose(north, attitude.inv().apply([0, 1, 0]), atol=3e-6)


def first_drones(count):
    seen = []

    class Tumbling(Climb):
        def spawn(self, random):
            return super().spawn(random) | {"quaternion": random.normal(size=4)}

        def observe(self, drones):
            seen.append(drones)
            return drones.position

    sim = flybots.VecSim(Tumbling, count)
    return seen[-1], Rotation.from_quat(sim.get_state()["quaternion"])


@pytest.mark.parametrize("shape", [(3,), (1, 3), (19, 3), (19, 2, 3), (1, 2, 3), (19, 0, 3)])
@pytest.mark.parametrize("kind", [np.asfortranarray, np.flip, np.int16, np.float32])
def test_to_body_takes_vectors_of_any_layout(shape, kind):
    drones, attitude = first_drones(19)
    vectors = kind(np.random.default_rng(0).normal(0, 5, shape))
    each = np.broadcast_to(vectors, (19, *shape[1:-1], 3))
    expected = np.einsum("nji,n...j->n...i", attitude.as_matrix(), each)
    np.testing.assert_allclose(drones.to_body(vectors), expected, atol=2e-5)


@pytest.mark.parametrize("shape", [(), (2,), (4, 3), (19, 4), (19, 1, 1, 3)])
def test_to_body_names_the_shapes_that_it_takes(shape):
    with pytest.raises(ValueError, match=r"\(3,\), \(19, 3\) and \(19, any, 3\); got"):
        first_drones(19)[0].to_body(np.zeros(shape))


def test_a_small_tilt_shows_in_the_rotation():
    class Leaning(Climb):
        def spawn(self, random):
            return super().spawn(random) | {"quaternion": Rotation.from_euler("x", 1e-4).as_quat()}

        def observe(self, drones):
            return np.arccos(drones.rotation[:, 2, 2])

    sim = flybots.VecSim(Leaning, 1, backend="reference")  # float32 has no such cosine
    assert sim.observe()[0, 0] == pytest.approx(1e-4, rel=1e-3)


def test_an_observation_of_no_parts_is_refused():
    class Blind(Climb):
        def observe(self, drones):
            return {}

    with pytest.raises(ValueError, match="at least one part"):
        flybots.VecSim(Blind, 1)


def test_results_of_any_type_layout_and_order_land_in_their_own_columns():
    class Mixed(Climb):
        def observe(self, drones):
            at = drones.position
            parts = {"a": at[:, ::-1], "b": at.astype("f4", order="C"), "c": at > 1}
            if len(drones) != 19 or drones.time[0] == 0:
                return parts
            return {"c": np.int8(at > 1), "b": at.astype(">f8"), "a": at[:, ::-1].tolist()}

    sim = flybots.VecSim(Mixed, 19)
    for _ in range(2):
        at = sim.get_state()["position"]
        assert np.array_equal(sim.observe(), np.float32(np.hstack([at[:, ::-1], at, at > 1])))
        sim.step(np.zeros((19, 4)))


def test_the_observation_drifts_with_residuals_and_the_reward_does_not():
    sims = [flybots.VecSim(Climb, 8, observation_residual=on) for on in (False, True)]
    (clean, reward, *_), (drifted, same, *_) = (sim.step(ACTIONS[0, :8]) for sim in sims)
    assert np.array_equal(reward, same)
    assert 0.01 < np.abs(clean - drifted).max() < 0.5


def test_a_diverged_drone_ends_cleanly():
    sim = flybots.VecSim(Climb, 2)
    sim.set_state(mask=[True, False], body_rates=[1e30, 1e30, 1e30])
    observation, reward, terminated, _, info = sim.step(np.zeros((2, 4)))
    assert [sim.reasons[code] for code in info["reason"]] == ["diverged", "flying"]
    assert (reward[0], terminated[0]) == (0, True)
    assert np.isfinite([observation, info["final_obs"]]).all()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"reward": lambda _, drones: drones.position}, r"reward must return one value.*\(5, 3\)"),
        ({"reward": lambda _, drones: drones.time * np.nan}, "reward returned .* not finite"),
        ({"observe": lambda _, drones: np.zeros(5)}, "observe must return one row"),
        ({"spawn": lambda *_: {"height": [1, 2, 3]}}, "spawn returned 'height'.*5 rows"),
        ({"spawn": lambda *_: {"position": [1, 2]}}, "position must have shape"),
        ({"options": {"vehicel": "quad"}}, "Did you mean 'vehicle'"),
    ],
)
def test_a_mistake_in_a_task_is_named(members, message):
    with pytest.raises(ValueError, match=message):
        flybots.VecSim(type("Broken", (Climb,), members), 2).step(np.zeros((2, 4)))
