"""Recipes that follow from the course and the drone, imitation, and overtime."""

import numpy as np
import pytest

import flybots
from flybots.learn.algorithms.imitation import imitation_loss
from flybots.learn.algorithms.registry import LEARNERS
from flybots.learn.training.plan import make_plan
from support.recordings import DATA

LSY = {"track": "lsy", "vehicle": "crazyflie-brushless"}
TINY = {"timesteps": 1024, "n_envs": 8, "n_steps": 16, "hidden_sizes": (8,)}
SHORT = {"max_episode_steps": 30, "obs_noise": False}
SMALL_COURSE = DATA.parent / "faults" / "small_course.toml"


def plan_of(resume=None, **keywords):
    return make_plan("race", None, None, resume, keywords)


@pytest.mark.parametrize("optimizer", ["bptt", "ppo"])
def test_the_default_race_needs_nothing_added(optimizer):
    plan = plan_of(optimizer=optimizer)
    assert plan.task_options == flybots.VecSim("race").options
    assert plan.config.imitation == 0


@pytest.mark.parametrize("optimizer", ["bptt", "ppo"])
@pytest.mark.parametrize(
    ("conditions", "needed"),
    [
        ({"action_delay": 0.02}, {"history": 2, "observe_body_rates": True}),
        ({"action_delay_range": (0, 0.02)}, {"history": 2}),
        ({"action_mode": "rotors"}, {"observe_body_rates": True}),
        ({"gate_jitter": (0.1, 0, 0)}, {"gates_ahead": 2}),
        (LSY, {"observe_obstacles": True, "obstacle_scale": 0.3}),
    ],
)
def test_a_policy_gets_the_observation_that_it_needs(conditions, needed, optimizer):
    options = plan_of(optimizer=optimizer, **conditions).task_options
    assert {name: options[name] for name in needed} == needed


def test_a_large_course_is_seen_from_the_gate_and_a_commanded_heading_from_the_world():
    far = flybots.Track((0, 0, 1), [flybots.Gate((0, y, 1.5), 0) for y in (10, 40)])
    assert plan_of(track=far).task_options["relative_heading"]
    options = plan_of(track="lsy-4", vehicle="crazyflie-lsy").task_options
    assert options["relative_position"] and not options["relative_heading"]


def test_the_callers_options_and_a_resumed_policys_outrank_those():
    assert plan_of(action_delay=0.02, history=1).task_options["history"] == 1
    assert plan_of("race", action_delay=0.02).task_options["history"] == 1


@pytest.mark.parametrize("optimizer", ["bptt", "ppo"])
def test_one_gate_has_a_recipe_too(optimizer):
    assert plan_of(optimizer=optimizer, num_gates=1, **LSY).config.timesteps < 1e7


def test_horizons_and_episodes_last_as_long_at_any_control_rate():
    usual, fast = (plan_of(control_rate=rate).config for rate in (48, 96))
    assert (fast.n_steps, fast.timesteps) == (2 * usual.n_steps, 2 * usual.timesteps)
    assert fast.shaping["max_episode_steps"] == 2 * usual.shaping["max_episode_steps"]


def test_imitation_leaves_the_conditions_as_they_were():
    keywords = {"optimizer": "ppo", "imitation": 1, **TINY}
    learner = make_plan("waypoint", None, None, None, keywords).make_learner()
    before = dict(learner.sim.options)
    for learner.iteration in range(2):
        learner.improve()
    assert learner.sim.options == before


def test_a_damaged_place_on_the_line_is_no_crash():
    sim = flybots.VecSim("race", 3)
    sim.restore(sim.snapshot() | {"place_on_line": sim.snapshot()["place_on_line"] * np.nan})
    assert np.isfinite(sim.cascaded_actions()).all()


def test_many_laps_get_the_time_that_they_take_and_train_on_short_episodes():
    assert plan_of(laps=20).training_options["max_episode_steps"] == 500
    limit = plan_of(laps=20).task_options["max_episode_steps"]
    assert flybots.evaluate("race", "race", 16, laps=20, max_episode_steps=limit)["race_time"] > 70


@pytest.mark.parametrize("optimizer", ["bptt", "ppo"])
def test_a_recipe_goes_by_the_course_and_not_by_its_name(optimizer):
    def config(name):
        track = flybots.Track.from_dict(flybots.Track.load("lsy").to_dict() | {"name": name})
        return plan_of(optimizer=optimizer, **LSY | {"track": track}).config

    assert config("lsy") == config("train") != plan_of(optimizer=optimizer).config


@pytest.mark.parametrize("rate", [100, 500])
def test_a_path_is_tracked_at_any_control_rate(rate):
    policy = flybots.train("trajectory", control_rate=rate).policy
    report = flybots.evaluate("trajectory", policy, 100)
    assert report["mean_length"] / rate == pytest.approx(10)
    assert report["tracking_error"] < 0.05


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        ("waypoint", {"control_rate": 200}),
        ("hover", {"control_rate": 500}),
        ("hover", {"vehicle": "racer", "action_mode": "rates", "hidden_sizes": (64, 64)}),
        ("hover", {"vehicle": "racer", "action_mode": "rotors", "hidden_sizes": (64, 64)}),
    ],
)
def test_a_goal_task_is_solved_off_its_usual_setting(task, keywords):
    policy = flybots.train(task, optimizer="bptt", **keywords).policy
    assert flybots.evaluate(task, policy, 100)["pct_success"] >= 97


def test_an_unsolved_run_goes_on_to_its_limit_and_a_solved_one_stops():
    assert plan_of().config.overtime == 3
    assert flybots.train("race", **TINY, **SHORT).steps == 1024
    unsolved = flybots.train("race", overtime=2, **TINY, **SHORT)
    assert (unsolved.steps, unsolved.solved) == (3 * 1024, False)
    budget = {"timesteps": 256, "n_envs": 8, "n_steps": 16}
    solved = flybots.train("race", resume="race", overtime=2, max_episode_steps=300, **budget)
    assert (solved.steps, solved.solved) == (256, True)


@pytest.mark.parametrize(
    ("settings", "stops"),
    [({"overtime": 2}, (8, 12)), ({"optimizer": "ppo", "overtime": 1, "imitation": 4}, (3, 6, 12))],
)
def test_a_run_that_is_stopped_in_overtime_or_in_imitation_ends_as_it_would(
    settings, stops, tmp_path, monkeypatch, few_held_out
):
    monkeypatch.setattr("flybots.learn.training.trainer.SECONDS_AT_RISK", 0)
    keywords = {"resume": "auto", **settings, **TINY, **SHORT, **LSY}
    last = {}

    def note(run):
        last["policy"] = run.learner.policy().parameters

    def stop(run):
        note(run)
        if run.learner.iteration in stops:
            raise KeyboardInterrupt

    flybots.train("race", checkpoint_dir=tmp_path / "whole", on_progress=note, **keywords)
    undisturbed = last.pop("policy")
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            flybots.train("race", checkpoint_dir=tmp_path, on_progress=stop, **keywords)
    flybots.train("race", checkpoint_dir=tmp_path, on_progress=stop, **keywords)
    assert np.array_equal(last["policy"], undisturbed)


def test_the_imitation_loss_has_its_gradient():
    actions, wanted, step = np.random.default_rng(0).normal(0, 0.1, (3, 9, 4))
    loss, rows = imitation_loss(wanted, 0.05), np.arange(9)
    ahead, behind = (loss(actions + by * step, rows)[0] for by in (1e-5, -1e-5))
    assert (ahead - behind) / 2e-5 == pytest.approx((loss(actions, rows)[1] * step).sum(), rel=1e-5)


def test_imitation_alone_gets_a_drone_round_its_course(monkeypatch):
    monkeypatch.setattr(LEARNERS["ppo"], "evaluations", 2)
    monkeypatch.setattr("flybots.learn.training.trainer.HELD_OUT_EPISODES", 32)
    gates = [flybots.Gate((0, 3, 1.5), 0, 1.5), flybots.Gate((0, 8, 1.5), 0, 1.5)]
    wall = flybots.Obstacle("box", (0, 5.5, 2), size=(2, 0.1, 4))
    track = flybots.Track((0, 0, 1), gates, obstacles=[wall])
    options = {"track": track, "laps": 1, "obs_noise": False, "spawn_mid_course_prob": 0.0}
    result = flybots.train("race", optimizer="ppo", timesteps=300_000, n_envs=64, **options)
    assert "train/imitation_loss" in result.history[1]
    assert result.history[1]["pct_finished"] > 80


def test_the_default_racer_reaches_the_readmes_figures_from_nothing():
    results = [flybots.train("race", seed=seed) for seed in range(5)]
    reports = [flybots.evaluate("race", result.policy, 1000, obs_noise=True) for result in results]
    # A run follows its CPU's rounding, and about one in fifteen just misses a figure.
    keys = ("pct_time_limit", "lap_time", "pct_gate_in_view")
    survival, lap, in_view = np.transpose([[report[key] for key in keys] for report in reports])
    assert np.median([result.steps for result in results]) < 3_800_000  # with no overtime
    assert min(report["mean_length"] for report in reports) / 48 > 30
    assert np.median(survival) >= 99 and min(survival) > 97
    assert np.median(lap) <= 3.65
    assert np.median(in_view) >= 80


@pytest.mark.skipif(not SMALL_COURSE.exists(), reason=f"{SMALL_COURSE} is absent")
def test_a_crazyflie_learns_a_room_with_small_gates_with_no_flags():
    result = flybots.train("race", track=SMALL_COURSE, vehicle="crazyflie")
    assert result.solved
    assert flybots.evaluate("race", result.policy, 200, obs_noise=True)["pct_success"] >= 90
