import csv

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy, TrainConfig
from flybots._support.seeds import Seeds
from flybots.learn.training.plan import make_plan
from support.training import spoil

TINY_PPO = {"timesteps": 4096, "n_envs": 32, "n_steps": 16}


def config_of(task, recipe=None, resume=None, **keywords):
    return make_plan(task, None, recipe, resume, keywords).config


def test_the_best_held_out_policy_is_the_one_returned_and_saved(tmp_path):
    result = flybots.train("hover", iterations=40, on_progress=spoil, save_path=tmp_path / "p.npz")
    returns = [row["mean_return"] for row in result.history]
    assert result.best_return == max(returns) > returns[-1]
    sim = flybots.VecSim("hover", 256, seed=Seeds.derive(0).held_out)
    again = flybots.episodes.loop.fly(sim, MLPPolicy.load(result.path))
    assert again.returns.mean() == result.best_return
    assert [path.name for path in tmp_path.iterdir()] == ["p.npz"]


def test_no_two_sets_of_episodes_share_a_drone():
    seeds = np.sort([seed for run in range(50) for seed in Seeds.derive(run)])
    assert np.diff(seeds).min() > 10**10


def test_a_config_is_taken_as_it_is_and_keywords_change_a_recipe():
    config = TrainConfig(iterations=2)
    assert flybots.train("hover", config).config == config
    tuned = config_of("hover", directions=10)
    assert (tuned.top_directions, tuned.fixed_task_seeds) == (5, False)
    assert config_of("hover", directions=np.int64(64)).top_directions == 32
    assert config_of("race").optimizer == "bptt"


def test_the_swift_recipe_is_as_the_manual_gives_it():
    swift = config_of("race", "swift")
    assert (swift.n_envs, swift.n_steps, swift.batch_size, swift.epochs) == (100, 1500, 256, 10)
    assert (swift.lr, swift.ent_coef, swift.timesteps, swift.seed) == (3e-4, 0.01, 3_000_000, 42)
    assert not swift.shaping
    assert config_of("race", "swift", "race").lr == 5e-5
    assert config_of("race", "swift", "race", num_gates=3).lr == 1e-4


def test_shaping_reaches_training_alone_and_yields_to_the_callers_weights():
    plan = make_plan("race", None, None, None, {"crash_penalty": 7})
    assert plan.training_options["gate_bonus"] > plan.task_options["gate_bonus"] == 0
    assert plan.training_options["crash_penalty"] == plan.task_options["crash_penalty"] == 7


@pytest.mark.parametrize(
    ("task", "keywords", "message"),
    [
        ("hovr", {}, "Did you mean 'hover'"),
        ("free", {}, "may never end"),
        ("hover", {"iteration": 3}, "Did you mean 'iterations'"),
        ("hover", {"iterations": 0}, "iterations must be a whole number from 1"),
        ("hover", {"optimizer": "sac"}, "ars, cem, ppo, sb3-ppo"),
        ("hover", {"timesteps": 1000, "optimizer": "ars"}, "timesteps is a setting of ppo"),
        (
            "race",
            {"directions": 8, "lr": 0.1},
            "no optimizer has all.*directions is a setting of ars",
        ),
        ("hover", {"directions": 4, "top_directions": 5}, "cannot exceed"),
        ("hover", {"recipe": "swift", "optimizer": "cem"}, "for ppo or sb3-ppo"),
        ("hover", {"save_path": "out"}, "must end in .npz"),
        ("race", {"hidden_sizes": (), "optimizer": "ppo"}, "at least one hidden layer"),
        ("hover", {"recipe": "generalist"}, "is for race"),
        ("race", {"shaping": {"vehicle": "quad"}}, "unknown option for shaping"),
        ("hover", {"hidden_sizes": 64}, "hidden_sizes must list"),
        ("hover", {"save_path": "p.zip"}, "only sb3-ppo writes a .zip"),
        ("race", {"n_envs": 10**6, "n_steps": 10**5}, "n_envs x n_steps"),
        ("race", {"resume": "hover"}, "trained on hover"),
        ("race", {"resume": "race", "hidden_sizes": (8,)}, "keeps them"),
        ("hover", {"resume": "hover", "optimizer": "sb3-ppo"}, "squashed.*optimizer ppo can"),
    ],
)
def test_bad_input_is_refused_before_training(task, keywords, message):
    with pytest.raises(ValueError, match=message):
        flybots.train(task, **keywords)


def test_a_place_that_cannot_be_written_is_found_before_training(tmp_path):
    (tmp_path / "file").touch()
    for places in ({"save_path": tmp_path / "file" / "p.npz"}, {"log_dir": tmp_path / "file"}):
        with pytest.raises(OSError, match=tmp_path.name):
            flybots.train("hover", on_progress=lambda run: pytest.fail("it trained"), **places)


@pytest.mark.parametrize("optimizer", ["ppo", "sb3-ppo"])
def test_a_second_run_destroys_nothing_of_the_first(tmp_path, monkeypatch, optimizer):
    pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    places = {"save_path": "p.npz", "checkpoint_dir": "c", "log_dir": "l", "best_model_dir": "b"}

    def train(seed):
        flybots.train("race", optimizer=optimizer, seed=seed, **TINY_PPO, **places)
        return [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]

    first, both = train(0), train(1)
    assert set(first) < set(both)
    assert len(both) == 2 * len(first)
    assert len(list((tmp_path / "c").iterdir())) == 6


def test_runs_that_overlap_in_one_folder_keep_each_others_best(tmp_path):
    rivals = []

    def rival(run):
        if run.learner.iteration == 1:
            rivals.append(flybots.train("hover", iterations=9, seed=1, best_model_dir=tmp_path))

    first = flybots.train("hover", iterations=9, best_model_dir=tmp_path, on_progress=rival)
    kept = [MLPPolicy.load(path).parameters.tolist() for path in tmp_path.iterdir()]
    assert first.policy.parameters.tolist() in kept
    assert rivals[0].policy.parameters.tolist() in kept


def test_a_policys_zip_and_curve_move_aside_with_it(tmp_path):
    for name in ("p.npz", "p.zip", "p.curve.png", "p.1.zip"):
        (tmp_path / name).touch()
    flybots.train("hover", iterations=1, save_path=tmp_path / "p.npz")
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"p.npz", "p.1.zip", "p.2.npz", "p.2.zip", "p.2.curve.png"}


def test_the_logs_hold_each_evaluation_with_every_reward_term(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    result = flybots.train("race", optimizer="ppo", log_dir=tmp_path, **TINY_PPO)
    (folder,) = tmp_path.iterdir()
    rows = list(csv.DictReader((folder / "progress.csv").read_text().splitlines()))
    board = events.EventAccumulator(str(folder)).Reload()
    terms = flybots.VecSim("race").reward_terms
    for key in ("mean_return", *terms, *(f"train/{term}" for term in terms)):
        expected = [row[key] for row in result.history[1:]]
        assert [float(row[key]) for row in rows] == expected
        assert [event.value for event in board.Scalars(key)] == pytest.approx(expected)
    assert [event.step for event in board.Scalars("mean_return")] == list(range(512, 4097, 512))
