"""The saved policy is the best by what the user asked for, and the run says which it is."""

import json

import numpy as np
import pytest

import flybots
from flybots.cli.main import main
from flybots.learn.selection import is_better, tolerated_percent
from flybots.learn.training.plan import make_plan
from support.training import spoil

QUICK = {"iterations": 4, "directions": 2, "max_episode_steps": 30, "threads": 1}


class Thrifty(flybots.Task):
    base = "race"

    def reward(self, drones):
        return drones.reward_terms | {"energy": -drones.rotor_speeds.mean(axis=1) / 1000}


class Weighted(flybots.Task):
    base = "hover"
    options = {"action_weight": 0.5}


class Elsewhere(flybots.Task):
    base = "race"
    options = {"track": "uzh"}


def best_of(criterion, *rows, time="lap_time"):
    """Each is episodes of 256 that succeed, seconds, gates and return."""
    history, best = [], 0
    for steps, (successes, seconds, gates, mean_return) in enumerate(rows):
        row = {"steps": steps, "pct_success": successes / 2.56, "lap_time": None, time: seconds}
        history.append(row | {"mean_gates": gates, "mean_return": mean_return})
        if is_better(history[-1], history[best], history, criterion):
            best = steps
    return best


@pytest.mark.parametrize(
    ("task", "keywords", "criterion"),
    [
        ("race", {}, "time"),
        ("race", {"optimizer": "ppo", "laps": 1}, "time"),  # its recipe's shaping is not the user's
        ("race", {"look_weight": 0}, "time"),
        (Elsewhere, {}, "time"),
        ("hover", {}, "progress"),
        (Thrifty, {}, "return"),
        (Weighted, {}, "return"),
        ("race", {"gate_bonus": 1}, "return"),
        ("race", {"top_speed": 5}, "recency"),
        (Thrifty, {"keep": "last"}, "last"),
    ],
)
def test_the_criterion_follows_from_what_was_asked(task, keywords, criterion):
    assert make_plan(task, None, None, None, keywords).criterion == criterion


@pytest.mark.parametrize("time", ["lap_time", "race_time"])
def test_a_plain_race_goes_by_time_though_a_slow_drone_earns_more(time):
    assert best_of("time", (256, 7.4, 4, 12), (255, 6.3, 4, 11), (256, 6.9, 4, 13), time=time) == 1


def test_a_racer_with_its_own_reward_is_not_saved_far_under_its_target():
    rows = [(91, 90), (99, 84)]
    reckless, reliable = history = [
        {"pct_success": success, "mean_return": earned, "lap_time": 4.0} for success, earned in rows
    ]
    for optimizer, expected in (("bptt", True), ("ppo", False)):
        tolerated = tolerated_percent(reliable, flybots.TrainConfig(optimizer))
        assert is_better(reliable, reckless, history, "return", 99, tolerated) == expected


def test_of_racers_about_as_quick_the_latest_is_kept():
    assert best_of("time", (256, 3.9, 38, 90), (253, 3.75, 42, 99)) == 1
    assert best_of("time", (253, 3.75, 42, 99), (254, 3.9, 38, 90)) == 1
    assert best_of("time", (253, 6.1, 4, 11), (256, 7.3, 4, 12)) == 0  # a tie, and far faster
    assert best_of("time", (252, 3.0, 42, 99), (256, 3.9, 38, 90)) == 1
    assert best_of("time", (245, 3.9, 38, 90), (243, 3.5, 42, 99), (235, 3.1, 44, 99)) == 1
    assert best_of("time", (0, None, 0, 50), (0, None, 2, 5), (0, None, 1, 9)) == 1


def test_the_users_own_objective_decides_among_those_that_solve_the_task():
    start, thrifty, reckless = (256, 3.8, 40, 60), (240, 4.6, 31, 75), (200, 4.4, 28, 80)
    assert best_of("return", start, thrifty, reckless) == 1
    assert best_of("return", (0, None, 3, 1), (0, None, 0, 2)) == 1
    assert best_of("recency", start, thrifty, (250, 5.0, 30, 50), reckless) == 2


def test_fine_tuning_on_a_new_reward_saves_a_policy_that_passes_fewer_gates(few_held_out):
    class Slow(flybots.Task):
        base = "race"

        def reward(self, drones):
            return 20 - np.linalg.norm(drones.velocity, axis=1)

    settings = {"optimizer": "ars", "iterations": 8, "directions": 8, "episodes_per_candidate": 1}
    settings |= {"noise": 0.005, "step_size": 0.008, "max_episode_steps": 400, "threads": 1}
    result = flybots.train(Slow, resume="race-generalist", track="train", **settings)
    (saved,) = (row for row in result.history if row["steps"] == result.best_steps)
    assert saved["mean_gates"] < 0.98 * result.history[0]["mean_gates"]
    assert saved["mean_return"] == result.best_return > result.history[0]["mean_return"]


def test_keep_last_saves_the_last_policy_however_bad(tmp_path, few_held_out):
    settings = {"iterations": 40, "threads": 1}
    best = flybots.train("hover", on_progress=spoil, **settings)
    last = flybots.train(
        "hover", on_progress=spoil, keep="last", checkpoint_dir=tmp_path, **settings
    )
    assert 0 < best.best_steps < last.best_steps == last.steps
    newest = flybots.MLPPolicy.load(max(tmp_path.iterdir()))
    assert np.array_equal(last.policy.parameters, newest.parameters)


def test_a_run_that_keeps_its_starting_policy_says_so(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("flybots.render.save_learning_curve", lambda *_: None)
    assert flybots.train("hover", resume="hover", step_size=9, **QUICK).best_steps == 0
    assert "the starting policy" in caplog.text

    line = "train hover --resume hover --step-size 9 --iterations 1 --threads 1 --eval-episodes 4"
    assert main([*line.split(), "--json"]) == 0
    output = capsys.readouterr()
    assert "Kept the starting policy, unchanged" in output.err
    assert json.loads(output.out)["best_steps"] == 0
    assert main([*line.split(), "--json", "--keep", "last"]) == 0
    output = capsys.readouterr()
    assert f"Kept the policy of step {json.loads(output.out)['steps']:,}, the last" in output.err
