import dataclasses
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy
from flybots.policy import npz

NUMPY_FLYBOTS = Path(__file__).parents[3] / "shared/data/policies/hover_numpy_flybots.npz"
SEEN = np.random.default_rng(0).normal(size=(9, 31)).astype(np.float32)


class Trap:
    """Leaves a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "race.npz"
    flybots.pretrained("race").save(path)
    return path


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def test_a_policy_comes_back_whole_and_needs_no_other_file(tmp_path):
    vehicle = dataclasses.replace(flybots.Vehicle.load("racer"), mass=0.8, name="mine")
    options = {"vehicle": vehicle, "track": "split-s", "action_smoothing": 0.5}
    policy = flybots.train("race", optimizer="ppo", timesteps=512, n_envs=16, **options).policy
    policy.save(tmp_path / "deep" / "policy")
    loaded = MLPPolicy.load(tmp_path / "deep" / "policy")
    assert np.array_equal(loaded.parameters, policy.parameters)
    seen = np.resize(SEEN, (9, policy.observation_size))
    assert np.array_equal(loaded.act(seen), policy.act(seen))
    assert (loaded.task, loaded.options) == ("race", policy.options)
    assert loaded.options["vehicle"].name == "mine"
    assert loaded.training.keys() == {"critic", "log_std"}


def test_a_file_written_by_hand_to_format_1_loads(tmp_path):
    meta = {
        "format": "flybots-policy",
        "version": 1,
        "observation_size": 1,
        "action_size": 1,
        "hidden_sizes": [1],
        "activation": "leaky_relu",
        "negative_slope": 0.5,
        "output": "clip",
        "input_limit": None,
        "task": "hover",
        "options": {"control_rate": 100.0},
    }
    arrays = {"parameters": [-1, 0, 0.25, 0.1], "input_centre": [1], "input_gain": [2]}
    np.savez(tmp_path / "old.npz", meta=json.dumps(meta), **arrays)
    policy = MLPPolicy.load(tmp_path / "old.npz")
    assert policy.act([2]) == pytest.approx([-0.15])
    as_before = {
        "history": 1,
        "observation_delay": 0,
        "observe_heading": False,
        "yaw_rate_weight": 0,
    }
    assert policy.options == {"control_rate": 100, **as_before}


@pytest.mark.skipif(not NUMPY_FLYBOTS.exists(), reason="the outside data is not here")
def test_the_numpy_packages_policy_returns_what_it_does_there():
    assert flybots.evaluate("hover", NUMPY_FLYBOTS, 2000)["mean_return"] == pytest.approx(
        646, abs=20
    )


def test_the_zero_policy_returns_what_it_does_in_the_numpy_package():
    report = flybots.evaluate("hover", MLPPolicy(18, 4), 2000)
    assert report["mean_return"] == pytest.approx(32, abs=5)
    assert report["mean_length"] == pytest.approx(146, abs=10)


def test_the_numpy_packages_normaliser_is_applied(tmp_path):
    random = np.random.default_rng(1)
    first, second = random.normal(size=(32, 3)) / 9, random.normal(size=(4, 4))
    mean, variance = random.normal(size=31), random.uniform(0.001, 1, 31)
    meta = {"observation_size": 31, "action_size": 4, "hidden_sizes": [3], "normalize": True}
    np.savez(
        tmp_path / "theirs.npz",
        meta=json.dumps(meta),
        parameters=np.append(first, second),
        normalizer_mean=mean,
        normalizer_var=variance,
    )
    inputs = np.clip((SEEN - mean) / np.sqrt(variance + 1e-8), -10, 10)
    expected = np.tanh(np.tanh(inputs @ first[:-1] + first[-1]) @ second[:-1] + second[-1])
    np.testing.assert_allclose(
        MLPPolicy.load(tmp_path / "theirs.npz").act(SEEN), expected, atol=1e-5
    )


def test_damage_anywhere_in_a_file_is_reported_or_harmless(tmp_path):
    path = tmp_path / "hover.npz"
    policy = flybots.pretrained("hover")
    policy.save(path)
    whole = path.read_bytes()
    refused = 0
    for at in np.random.default_rng(0).integers(len(whole), size=150):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert np.array_equal(MLPPolicy.load(path).parameters, policy.parameters)
            except ValueError as error:
                assert "hover.npz" in str(error)
                refused += 1
    assert refused > 250


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": None}, "missing.*parameters"),
        ({"parameters": np.zeros(3)}, "parameters must have shape"),
        ({"input_gain": np.full(31, np.inf)}, "input_gain must be finite"),
        ({"meta": json.dumps({"format": "flybots-policy", "version": 3})}, "3.*up to 2; upgrade"),
        ({"meta": "[1"}, "cannot load"),
    ],
)
def test_a_mismatched_file_is_refused(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(ValueError, match=message):
        MLPPolicy.load(saved)


def test_loading_never_unpickles(saved, tmp_path):
    torch = pytest.importorskip("torch")
    trap = Trap(tmp_path / "sprung")
    rewrite(saved, parameters=np.array([trap]))
    (tmp_path / "bare.npz").write_bytes(pickle.dumps(trap))
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", "{}")
        with archive.open("policy.pth", "w") as file:
            torch.save({"log_std": trap}, file)
    for path in (saved, tmp_path / "bare.npz", tmp_path / "model.zip"):
        with pytest.raises(ValueError, match=path.name):
            MLPPolicy.load(path)
    assert not trap.path.exists()


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved):
    before = saved.read_bytes()
    policy = MLPPolicy(18, 4)
    policy.training = {"unsavable": np.array([object()])}
    with pytest.raises(ValueError, match="pickle"):
        policy.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_bounds_and_the_activation_are_saved(tmp_path):
    network = {"activation": "elu", "elu_alpha": 0.7, "output_low": [0, -2, -0.3, 0.1]}
    policy = MLPPolicy(31, 4, (5,), **network)
    policy.parameters = np.random.default_rng(0).normal(size=policy.parameter_count)
    policy.save(tmp_path / "p.npz")
    assert np.array_equal(MLPPolicy.load(tmp_path / "p.npz").act(SEEN), policy.act(SEEN))


def test_what_we_write_opens_at_any_size_but_a_zip_bomb_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "MAX_GROWTH_BYTES", 1 << 20)
    MLPPolicy(18, 4).save(tmp_path / "big.npz", {"learner_state": np.zeros(1 << 19)})
    assert MLPPolicy.load(tmp_path / "big.npz").sizes == (18, 4)
    with np.load(tmp_path / "big.npz") as archive:
        np.savez_compressed(tmp_path / "bomb.npz", **archive)
    with pytest.raises(ValueError, match="unpacking adds more than 1 MiB"):
        MLPPolicy.load(tmp_path / "bomb.npz")
