import numpy as np
import pytest

import flybots
from flybots._support.seeds import Seeds
from flybots.episodes.evaluation import evaluation_options
from flybots.episodes.summaries import progress


def test_a_race_report_agrees_with_stepping_by_hand():
    policy = flybots.pretrained("race")
    options = {"max_episode_steps": 700, "randomize": 0.3}
    report = flybots.evaluate("race", policy, 40, seed=2, per_episode=True, **options)

    options |= {"spawn_mid_course_prob": 0}
    sim = flybots.VecSim("race", 40, Seeds.derive(2).final, autoreset=False, **options)
    collected = flybots.episodes.experience.collect(sim, policy, np.zeros(4), 700, None)
    sim.reset(Seeds.derive(2).final)
    steps = [sim.step(actions) for actions in collected.actions]
    last = steps[-1][4]
    gates = np.array([info["gates_passed"] for *_, info in steps])
    first_gate = [np.flatnonzero((np.diff(g) > 0) & (g[1:] % 5 == 1)) for g in gates.T]
    laps = np.concatenate([np.diff(passes) for passes in first_gate]) / 48

    assert 0 < report["pct_time_limit"] < 100
    assert report["pct_time_limit"] == pytest.approx(100 * np.mean(last["reason"] == 1))
    assert sum(report[f"pct_{name}"] for name in sim.reasons[1:]) == pytest.approx(100)
    assert report["mean_return"] == pytest.approx(sum(step[1].mean() for step in steps), rel=1e-4)
    assert report["mean_return"] == pytest.approx(sum(report[name] for name in sim.reward_terms))
    assert report["mean_gates"] == gates[-1].mean()
    assert report["pct_lap"] == pytest.approx(100 * np.mean(gates[-1] >= 5))
    assert report["lap_time"] == pytest.approx(np.median(laps), abs=1 / 48)
    crashes = np.bincount(gates[-1][last["reason"] > 1] % 5)
    assert report["crashes_by_gate"] == {gate + 1: n for gate, n in enumerate(crashes) if n}
    episodes = report["per_episode"]
    assert [episode["gates_passed"] for episode in episodes] == gates[-1].tolist()
    listed = np.concatenate([episode["lap_times"] for episode in episodes])
    np.testing.assert_allclose(listed, laps, atol=1 / 48)


def test_a_function_is_reported_as_the_policy_that_it_calls():
    policy = flybots.pretrained("race")
    inside, outside = (
        flybots.evaluate("race", pilot, 8, max_episode_steps=400) for pilot in (policy, policy.act)
    )
    assert outside.pop("crashes_by_gate") == inside.pop("crashes_by_gate")
    assert outside.pop("race_time") is inside.pop("race_time") is None
    assert outside == {k: pytest.approx(v, rel=1e-2, abs=1e-2) for k, v in inside.items()}


@pytest.mark.parametrize("task", ["hover", "race"])
def test_a_residual_scale_switches_the_residuals_on(task):
    scaled, on = (
        flybots.evaluate(task, task, 4, residual_scale=2, obs_noise=switch)
        for switch in (None, True)
    )
    assert scaled == on != flybots.evaluate(task, task, 4)


def test_all_gates_of_one_track_means_all_gates_of_another():
    policy = flybots.pretrained("race")
    policy.options["num_gates"] = 5
    assert evaluation_options("race", policy, {"track": "uzh"})["num_gates"] == 0


def test_a_lap_from_mid_course_counts_only_when_it_is_whole():
    options = {"spawn_mid_course_prob": 1, "max_episode_steps": 120}
    report = flybots.evaluate("race", "race", 200, **options)
    assert report["mean_laps"] > 0.2
    assert report["pct_lap"] == 0
    assert report["lap_time"] is None


@pytest.mark.parametrize(
    ("task", "key"),
    [("race", "mean_gates"), ("hover", "mean_length"), ("trajectory", "mean_length")],
)
def test_progress_is_gates_or_steps_lasted(task, key):
    report = flybots.evaluate(task, task, 4, max_episode_steps=100)
    assert progress(report) == report[key] > 0


@pytest.mark.parametrize("task", ["waypoint", "landing"])
def test_loitering_is_no_progress_where_the_aim_is_to_finish(task):
    assert progress(flybots.evaluate(task, task, 4)) == 0
