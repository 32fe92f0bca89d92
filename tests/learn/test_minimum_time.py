"""A racer is as quick as its target for success allows."""

from pathlib import Path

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
    for iteration in range(race._iterations):
        race.update(None, iteration, 0)
    return float(race.multiplier)


def test_the_multiplier_rises_only_while_too_many_episodes_fail(monkeypatch):
    first = float(objective().multiplier)
    assert multiplier_after(0.08, monkeypatch, target_success=99) > 3 * first
    assert multiplier_after(0.08, monkeypatch, target_success=80) == pytest.approx(first)
    assert multiplier_after(0, monkeypatch) == pytest.approx(0.45)
    assert multiplier_after(0, monkeypatch, min_multiplier=7) == pytest.approx(7)
    assert multiplier_after(1, monkeypatch) == 30


def test_early_crashes_leave_the_multiplier_as_it_is(monkeypatch):
    race = objective()
    monkeypatch.setattr(race, "_probe", lambda *_: 0.05)
    for iteration in range(race._iterations // 4):
        race.update(None, iteration, 0)
    assert race.multiplier == 0.45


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
    assert flybots.evaluate("race", result.policy, 300, seed=5)["pct_success"] >= 97


def test_a_large_course_is_flown_near_its_optimum():
    """With a loose limit on each drone's gradient, its laps take 5.5 to 9.5 s."""
    course = Path(__file__).parents[2] / "bench/courses/stadium-dive.toml"
    policy = flybots.train("race", track=course, vehicle="cpc", threads=1).policy
    report = flybots.evaluate("race", policy, 200)
    assert report["pct_success"] >= 97
    assert report["lap_time"] < 1.14 * 4.372  # the optimum


def cost_of_a_step(term, position, velocity):
    track = flybots.Track((0, 0, 1), [flybots.Gate((0, 5, 1), 0)])
    sim = flybots.VecSim("race", 1, track=track, obs_noise=False, spawn_mid_course_prob=0)
    sim.reset()
    sim.set_state(position=[position], velocity=[velocity], quaternion=[[0, 0, 0, 1]])
    hovering = MLPPolicy(31, 4)
    return sim.engine.policy_gradient(
        hovering.core_shape(flybots.backends.load(sim.backend)),
        hovering.parameters,
        np.zeros_like(hovering.parameters),
        steps=1,
        gradient_limit=1,
        is_exact=False,
        cost={"progress": 0, "softness": 0.1, term: 1},
        past=hovering.parameters,
        past_seats=0,
    )


def test_a_frames_barrier_does_not_hold_back_a_drone_at_rest():
    before_a_bar = 0.65, 4.7, 1
    flying, crawling, still = (
        cost_of_a_step("frames", before_a_bar, (0, 0, speed)) for speed in (2, 0.5, 0)
    )
    assert flying == pytest.approx(np.exp(-(0.3 - 0.04 - 0.15) / 0.1), rel=0.05)
    assert crawling == pytest.approx(flying / 2, rel=0.1)
    assert still < 0.05 * flying


def test_the_grounds_barrier_spares_a_climb():
    level, climbing = (cost_of_a_step("bounds", (0, 0, 0.1), (0, 0, up)) for up in (0, 1))
    assert level == pytest.approx(np.exp(-1), rel=0.05)
    assert climbing == pytest.approx(np.exp(-(0.1 + 1 / 48 + 0.2) / 0.1), rel=0.1)


@pytest.mark.parametrize(("multiplier", "is_kept"), [(14, True), (15, False)])
def test_overtime_starts_afresh_if_much_caution_did_not_help(multiplier, is_kept):
    learner = make_plan("race", None, None, None, {"threads": 1}).make_learner()
    learner.current.parameters[:] = 0.01
    learner.iteration, learner.race.multiplier[...] = learner.round_length, multiplier
    learner.improve()
    assert (np.ptp(learner.current.parameters) < 0.1) == is_kept
    assert learner.race.multiplier == (multiplier if is_kept else 0.45)
