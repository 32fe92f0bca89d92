"""The residual file, and how the option goes through evaluation, training and resuming."""

import json

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy, Residuals, VecSim
from flybots.cli.main import main
from flybots.learn.training.plan import make_plan
from support.flight_logs import made_up_residuals

RESIDUALS = made_up_residuals()
QUICK = {"optimizer": "ars", "directions": 2, "episodes_per_candidate": 1, "max_episode_steps": 20}


@pytest.fixture
def path(tmp_path):
    RESIDUALS.save(tmp_path / "residuals.json")
    return tmp_path / "residuals.json"


def test_the_file_holds_every_number(path):
    assert Residuals.load(path) == Residuals.load(path.parent) == RESIDUALS


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["version"], 2, "format version 2, and this flybots reads 1"),
        (["format"], "flybots-policy", "not a residual file"),
        (["forces"], None, "Did you mean 'force'"),
        (["force"], [1], "expected mass"),
        (["force", "top_speed"], 0, "top_speed must be a number"),
        (["force", "drag"], "none", "drag must be 3 numbers"),
        (["observation", "functions"], [], "3 inputs and 3 function"),
        (["observation", "functions"], 3, "not iterable"),
        (["observation", "high"], [0, 0, 0], "high must exceed low"),
        (["observation", "length_scales", 1], float("nan"), "length_scales must be 3 numbers"),
        (["observation", "functions", 0, "mean"], [[1, 2]], "mean must be 3 x 64 numbers"),
        (["observation", "functions", 0, "factor", 0], 2, "more variance than the prior"),
    ],
)
def test_a_bad_file_is_refused_by_name(path, keys, value, cause):
    part = stored = json.loads(path.read_text())
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = value
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match=f"residuals.json: .*{cause}"):
        VecSim("race", residuals=path)


def test_other_files_are_refused(path):
    for content, cause in [(b"{", "damaged"), (b"\xff", "damaged"), (b" " * 5_000_000, "at most")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            Residuals.load(path)
    with pytest.raises(FileNotFoundError, match="no residual file"):
        VecSim("race", residuals="missing.json")
    with pytest.raises(ValueError, match="must be a path"):
        VecSim("race", residuals=True)


@pytest.mark.parametrize("task", ["race", "hover"])
def test_evaluation_flies_with_those_of_the_run_unless_told_not_to(path, task):
    policy = flybots.train(task, iterations=1, vehicle="racer", residuals=path, **QUICK).policy
    assert policy.options["residuals"] == RESIDUALS

    def score(**options):
        return flybots.evaluate(task, policy, 8, max_episode_steps=20, **options)["mean_return"]

    assert score() == score(residuals=path)
    priors, ideal = (score(residuals="none", obs_noise=on) for on in (True, False))
    assert len({score(), priors, ideal}) == 3


def test_they_are_never_silently_unused():
    with pytest.raises(ValueError, match="no effect"):
        VecSim("race", residuals=RESIDUALS, obs_noise=False)
    with pytest.raises(ValueError, match=r"residuals would have no effect.*dynamics_residual"):
        VecSim("race", residuals=Residuals(force=RESIDUALS.force), dynamics_residual=False)
    with pytest.raises(ValueError, match=r"an airframe of 0\.752 kg"):
        VecSim("race", residuals=RESIDUALS, vehicle="crazyflie")


def test_a_checkpoint_resumes_with_them_when_the_file_is_gone(path):
    def train(iterations, **keywords):
        return flybots.train("race", iterations=iterations, **keywords).history[-1]["mean_return"]

    straight = train(3, residuals=path, **QUICK)
    train(2, residuals=path, checkpoint_dir=path.parent, **QUICK)
    path.unlink()
    assert train(3, resume=path.parent) == straight

    for checkpoint in path.parent.glob("*.npz"):
        with np.load(checkpoint, allow_pickle=False) as archive:
            assert all(archive[name].dtype != object for name in archive)
        assert MLPPolicy.load(checkpoint).options["residuals"] == RESIDUALS
    plan = make_plan("race", None, None, path.parent, {"residuals": "none"})
    assert plan.task_options["residuals"] is None


def test_resuming_a_quiet_run_switches_them_on(path, monkeypatch, capsys):
    monkeypatch.chdir(path.parent)
    flybots.train("race", iterations=1, obs_noise=False, checkpoint_dir="old", **QUICK)
    command = (
        "train race --resume old --residuals residuals.json --eval-episodes 4 --output new.npz"
    )
    assert main(command.split()) == 0
    assert "residuals fitted" in capsys.readouterr().out
    options = MLPPolicy.load("new.npz").options
    assert options["residuals"] == RESIDUALS
    assert options["observation_residual"]
    assert options["dynamics_residual"]
