"""The ranges of the recipe `hardware`. These tests need no firmware."""

import dataclasses

import numpy as np
import pytest

import flybots
from flybots.learn.training.plan import make_plan

BRUSHED = {"vehicle": "crazyflie", "controller": "crazyflie-pid"}


def plan_of(task="race", resume=None, **keywords):
    return make_plan(task, None, "hardware", resume, {"vehicle": "fpv", **keywords})


@pytest.mark.parametrize("task", ["race", "hover", "waypoint", "landing", "trajectory"])
def test_every_task_is_judged_over_the_ranges_and_trained_beyond_them(task):
    plan = plan_of(task)
    judged, trained = plan.evaluation_options, plan.training_options
    assert judged["mass_range"] == judged["thrust_range"] == (0.8, 1.2)
    assert judged["motor_lag_range"] == judged["controller_gain_range"] == (0.75, 1.25)
    assert judged["action_delay_range"] == (0, 0.05)
    assert judged["pose_dropout"] > 0
    assert judged["history"] > 1
    assert judged["floor"] == (task == "race")
    assert trained["mass_range"] == (0.75, 1.25)
    assert trained["action_delay_range"] == (0, 0.0625)


@pytest.mark.parametrize("options", [BRUSHED, {"vehicle": "crazyflie-lsy"}, {"gravity": 35}])
def test_the_worst_draw_can_still_climb(options):
    sim = flybots.VecSim("hover", 2000, **plan_of("hover", **options).training_options)
    drawn = sim.get_conditions()
    lift = sim.action_channels[0].at_one * drawn["thrust_factor"]
    weight = sim.vehicle.mass * sim.options["gravity"] * drawn["mass_factor"]
    assert 1.1 < np.min(lift / weight) < 0.9 * np.median(lift / weight)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"mass_range": (1, 1.05)}, {"mass_range": (1, 1.05), "drag_range": (0.75, 1.25)}),
        ({"mass_range": (1, 1)}, {"mass_range": (1, 1)}),
        ({"action_delay": 0.02}, {"action_delay": 0.02, "action_delay_range": (0, 0)}),
        ({"action_delay_range": (0.01, 0.02)}, {"action_delay_range": (0.01, 0.02)}),
        ({"randomize": 0.5}, {"mass_range": (0.5, 1.5), "drag_range": (0.5, 1.5)}),
        ({"pose_dropout": 0}, {"pose_dropout": 0}),
    ],
)
def test_what_the_user_has_measured_replaces_a_range(given, expected):
    plan = plan_of(**given)
    for options in (plan.evaluation_options, plan.training_options):
        assert {name: options[name] for name in expected} == expected


def test_an_ideal_controller_draws_a_warning(caplog):
    vehicle = dataclasses.replace(flybots.Vehicle.load("quad"), name="mine")
    assert plan_of("hover", vehicle=vehicle).task_options["action_mode"] == "rates"
    assert caplog.text.count("The controller of mine is ideal") == 1


@pytest.mark.parametrize("task", ["race", "hover"])
def test_a_run_resumes_as_the_same_run(task, tmp_path, few_held_out):
    def interrupt(run):
        if run.learner.iteration == 2:
            raise KeyboardInterrupt

    tiny = {"vehicle": "fpv", "pose_dropout": 0, "timesteps": 640, "n_envs": 4, "n_steps": 16}
    with pytest.raises(KeyboardInterrupt):
        flybots.train(
            task, recipe="hardware", checkpoint_dir=tmp_path, on_progress=interrupt, **tiny
        )
    resumed, first = make_plan(task, None, None, tmp_path, {}), plan_of(task, **tiny)
    assert resumed.checkpoint
    assert resumed.training_options == first.training_options


@pytest.mark.parametrize("task", ["race", "hover"])
def test_a_policy_from_another_recipe_is_trained_on_over_the_ranges(task):
    options = plan_of(task, resume=task, action_mode="rates").task_options
    assert (options["mass_range"], options["action_delay_range"]) == ((0.8, 1.2), (0, 0.05))


def test_a_crazyflie_learns_to_hover_whatever_its_weight():
    policy = flybots.train("hover", recipe="hardware", threads=1, **BRUSHED).policy
    report = flybots.evaluate("hover", policy, 200, seed=1)
    assert report["pct_success"] >= 99
    assert report["final_distance"] < 0.06  # measured 0.04, the drift of its estimate
