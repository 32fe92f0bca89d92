import pickle

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy, backends
from flybots.episodes.loop import fly

NETWORKS = [
    {},
    {"hidden_sizes": (23, 5), "activation": "tanh", "input_limit": 1.5},
    {"hidden_sizes": (32,), "activation": "relu", "output": "clip"},
    {"hidden_sizes": (17, 64), "activation": "leaky_relu", "output": "clip"},
    {"hidden_sizes": (19, 6), "activation": "elu", "elu_alpha": 1.5},
    {"hidden_sizes": (8,), "output_low": [0, -2, -1, -0.1], "output_high": [0.3, 2, 1, 0.1]},
    {"output": "clip", "output_low": [0, -0.02, -1, -3], "output_high": [1, 0.01, 0, 3]},
]


def random_policy(seed=0, **network):
    random = np.random.default_rng(seed)
    scaling = {"input_centre": random.normal(size=18), "input_gain": random.uniform(0.2, 1, 18)}
    policy = MLPPolicy(18, 4, **scaling, **network)
    return policy.with_parameters(random.normal(0, 0.1, policy.parameter_count))


@pytest.mark.parametrize("hidden", [(), (64, 64)])
def test_an_untrained_policy_commands_exactly_hover(hidden):
    assert not MLPPolicy(18, 4, hidden).act(np.random.default_rng(0).normal(size=(5, 18))).any()


def test_parameters_are_each_layers_matrix_and_then_its_bias():
    assert MLPPolicy(18, 4).parameter_count == 76
    policy = MLPPolicy(2, 1, (2,), activation="leaky_relu", output="clip")
    policy.parameters = [1, 2, 3, -4, 0.5, 0, 0.1, 0.2, -0.05]
    assert policy.act([1, 1]) == pytest.approx([0.1 * 4.5 + 0.2 * (0.2 * -2) - 0.05])


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("network", NETWORKS)
def test_the_core_flies_a_policy_as_numpy_does(backend, network):
    policy = random_policy(**network)
    sims = [flybots.VecSim("hover", 19, backend=backend, max_episode_steps=20) for _ in range(2)]
    inside = fly(sims[0], policy)
    outside = fly(sims[1], lambda rows: policy.forward(rows, policy.parameters))
    np.testing.assert_allclose(inside.returns, outside.returns, atol=1e-4)
    np.testing.assert_allclose(sims[0].observe(), sims[1].observe(), atol=1e-4)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_candidate_scores_the_same_bits_alone_as_among_others(network):
    policy = random_policy(**network)
    candidates = np.array([random_policy(seed, **network).parameters for seed in range(7)])
    together = fly(flybots.VecSim("hover", 21, seed=[3, 4, 5] * 7), policy, candidates).returns
    for row, expected in zip(candidates, together.reshape(7, 3), strict=True):
        alone = fly(flybots.VecSim("hover", 3, seed=3), policy.with_parameters(row))
        assert np.array_equal(alone.returns, expected)


@pytest.mark.parametrize("network", NETWORKS)
def test_act_agrees_with_numpy_and_gives_a_row_the_same_bits_in_any_batch(network):
    policy = random_policy(**network)
    rows = np.random.default_rng(1).normal(0, 3, (3, 101, 18)).astype(np.float32)
    expected = policy.forward(rows, policy.parameters).clip(policy.output_low, policy.output_high)
    np.testing.assert_allclose(policy.act(rows), expected, atol=1e-5)
    assert np.array_equal(policy.act(rows[2, 100]), policy.act(rows)[2, 100])
    assert policy.act(rows[0, :0]).shape == (0, 4)


@pytest.mark.parametrize(
    "change",
    [
        lambda policy: policy.parameters.__imul__(0.5),
        lambda policy: policy.input_centre.fill(0),
        lambda policy: policy.output_high.fill(0),
        lambda policy: setattr(policy, "activation", "elu"),
        lambda policy: setattr(policy, "input_limit", 0.1),
    ],
)
def test_act_follows_every_change_to_a_policy(change):
    used, unused = (random_policy(hidden_sizes=(8,)) for _ in range(2))
    before = used.act(np.ones(18))
    change(used), change(unused)
    assert not np.array_equal(used.act(np.ones(18)), before)
    assert np.array_equal(used.act(np.ones(18)), unused.act(np.ones(18)))
    assert np.array_equal(pickle.loads(pickle.dumps(used)).act(np.ones(18)), used.act(np.ones(18)))


def test_an_observation_with_nan_gives_no_plausible_action():
    rows = np.ones((2, 18))
    rows[1, 3] = np.nan
    assert np.isnan(random_policy().act(rows)).sum(axis=1).tolist() == [0, 4]


def test_an_observation_may_be_a_whole_image(tmp_path):
    size = 96 * 96
    policy = MLPPolicy(size, 4, observation_parts=[("mask", size, "gates")])
    policy.parameters[: 4 * size] = 0.5 / size
    policy.save(tmp_path / "wide.npz")
    action = MLPPolicy.load(tmp_path / "wide.npz").act(np.ones(size))
    assert action == pytest.approx([np.tanh(0.5)] * 4, abs=1e-4)


def test_bad_input_names_the_cause():
    policy = MLPPolicy(18, 4)
    with pytest.raises(ValueError, match="takes 18 observations"):
        policy.act(np.zeros(31))
    with pytest.raises(ValueError, match=r"shape \(76,\)"):
        policy.parameters = np.zeros(75)
    with pytest.raises(ValueError, match="finite"):
        policy.parameters = np.full(76, np.nan)
    with pytest.raises(ValueError, match="leaky_relu"):
        MLPPolicy(18, 4, (8,), activation="gelu")
    with pytest.raises(ValueError, match=r"maps 18 observations.*race.*31"):
        flybots.evaluate("race", policy)
