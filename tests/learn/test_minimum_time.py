"""A racer is as quick as its target for success allows."""

import numpy as np
import pytest

import flybots
from flybots.learn.training.plan import make_plan
from flybots.policy.mlp import MLPPolicy


def objective(**keywords):
    return make_plan("race", None, None, None, keywords).make_learner().race


def multiplier_after(failing, monkeypatch, **keywords):
    race = objective(**keywords)
    monkeypatch.setattr(race, "_probe", lambda *_: failing)
    for iteration in range(1220):
        race.update(None, iteration, 0)
    return float(race.multiplier)


def test_the_multiplier_rises_only_while_too_many_episodes_fail(monkeypatch):
    first = float(objective().multiplier)
    assert multiplier_after(0.08, monkeypatch, target_success=99) > 3 * first
    assert multiplier_after(0.08, monkeypatch, target_success=80) == pytest.approx(first)
    assert multiplier_after(0, monkeypatch) == pytest.approx(0.6)
    assert multiplier_after(0, monkeypatch, min_multiplier=7) == pytest.approx(7)
    assert multiplier_after(1, monkeypatch) == 30


def test_a_probe_counts_the_episodes_that_crash():
    race, falling = objective(), MLPPolicy(31, 4)
    falling.parameters[-4] = -9  # the bias of the thrust
    assert race._probe(falling, 100_000, 0) == 1
    assert race._probe(flybots.pretrained("race"), 100_000, 0) < 0.02


def test_a_lower_target_gives_a_quicker_racer_that_still_meets_it():
    laps = []
    for target in (90, 99.5):
        policy = flybots.train("race", target_success=target).policy
        report = flybots.evaluate("race", policy, 1000, seed=7)
        assert report["pct_success"] >= target - 2
        laps.append(report["lap_time"])
    assert laps[0] < laps[1]


def test_top_speed_holds_a_racer_back():
    policy = flybots.train("race", top_speed=4, timesteps=1_500_000).policy
    sim = flybots.VecSim("race", 16, spawn_mid_course_prob=0)
    observation, speeds = sim.reset(), []
    for _ in range(400):
        observation = sim.step(policy(observation))[0]
        speeds.append(np.linalg.norm(sim.get_state()["velocity"], axis=1))
    assert 3.5 < np.median(speeds) < 5.5


def test_four_gates_in_a_line_of_100_m_are_solved():
    gates = [flybots.Gate((0, y, 1.5), 0) for y in (10, 40, 70, 100)]
    result = flybots.train("race", track=flybots.Track((0, 0, 0.5), gates))
    assert result.solved
    assert flybots.evaluate("race", result.policy, 300, seed=5)["pct_success"] >= 90
