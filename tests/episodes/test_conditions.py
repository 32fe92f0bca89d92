"""A policy is evaluated in the conditions of its run."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots.cli import flags
from flybots.cli.main import main
from flybots.episodes.evaluation import evaluation_options
from flybots.policy.conditions import flying_options
from flybots.sim.options import built_in_tasks, declared, resolve_options, task_name
from flybots.sim.state import EXTRA_FACTORS
from support.flight_logs import made_up_residuals

TASKS = [task for task in built_in_tasks() if task != "free"]
TINY = "--optimizer ars --iterations 1 --directions 2 --episodes 1 --eval-episodes 3 --threads 1"
FILES = Path(__file__).parents[1] / "stored/format_2/files"
NAMED = {"vehicle": "x500", "track": "uzh", "camera": "32x24,fov_deg=100"}
NAMED |= {"residuals": FILES / "residuals.json", "path": FILES / "path.csv"}
NAMED |= {"obstacles": Path(__file__).with_name("post.toml")}
"""A value for each kind of option that names something."""
EXTRA_RANGES = " ".join(factor.replace("factor", "range") for factor in EXTRA_FACTORS)
SETTINGS = {
    f"ground_effect {EXTRA_RANGES}": ["--vehicle", FILES / "drone.toml", "--ground-effect"],
    "residuals": ["--vehicle", "racer"],
    "heading heading_weight": ["--observe-heading"],
    "wrench_thrust wrench_angular_acceleration": ["--action-mode", "wrench"],
    "max_speed": ["--action-mode", "velocity"],
    "attitude_tilt_deg max_tilt_deg": ["--action-mode", "attitude"],
    "history_span": ["--history", 2],
    "downwash rank_weight": ["--drones", 2],
    "grid_spacing": ["--drones", 2, "--grid-spacing", 0.9],
    "gust_time": ["--gust-speed", 1],
    "obstacle_jitter": ["--obstacles", NAMED["obstacles"]],
    "obstacle_scale": ["--track", FILES / "course.toml", "--observe-obstacles"],
    "sensor_range": ["--gate-jitter", 0.1, 0, 0],
    "horizontal_sensor_range": ["--gate-jitter", 0.1, 0, 0, "--sensor-range", 2],
    "controller": ["--vehicle", "fpv"],
    "controller_gain_range": ["--action-mode", "rates"],
    "max_yaw_deg": ["--vehicle", "crazyflie-lsy"],
    "pose_dropout_time": ["--pose-dropout", 0.1],
    "pixel_noise detection_dropout fill_corners": ["--sensing", "detections"],
    "mask_pooling": ["--sensing", "pixels", "--camera", "8x8"],
    "guide_acceleration": ["--guide-weight", 1],
}
"""The flags without which these options would have no effect."""


def changed(option):
    """Flags that give the option a valid value other than its default."""
    flag, default = flags.flag(option.name), option.default
    if option.kind == "flag":
        words = [flags.flag(f"no_{option.name}") if default else flag]
    elif option.kind == "choice":
        words = [flag, next(choice for choice in option.choices if choice != default)]
    elif option.kind == "integer":
        words = [flag, default + (3 if option.name == "history_span" else 1)]
    elif option.kind in ("number", "numbers"):
        words = [flag, *(0.9 * one or 0.04 for one in np.atleast_1d(default).tolist())]
    else:
        words = [flag, NAMED[option.kind]]
    setting = (
        word for key, more in SETTINGS.items() if option.name in key.split() for word in more
    )
    return map(str, [*words, *setting])


def first_users():
    """Every option of `hover` and `race`, and the others' own."""
    common = declared("hover")
    for task in TASKS:
        yield from (
            (task, n) for n in declared(task) if task in ("hover", "race") or n not in common
        )


@pytest.mark.usefixtures("few_held_out")
@pytest.mark.parametrize(("task", "name"), list(first_users()))
def test_evaluate_agrees_with_the_closing_table(task, name, tmp_path, monkeypatch, capsys):
    def result_of(*words):
        capsys.readouterr()
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flybots.render, "save_learning_curve", lambda *_: "")  # most of the time
    closing = result_of("train", task, *TINY.split(), *changed(declared(task)[name]))
    report = result_of("evaluate", task, "--episodes", "3")
    report.pop("tracks", None)
    has_second_column = task == "race" and name != "obs_noise"
    assert bool(report.pop("without_residuals", None)) == has_second_column
    for seat in report.get("seats", ()):
        assert seat.pop("policy")
    assert report == {key: closing[key] for key in report}

    # A short flight need not feel the option, so the options themselves are compared too.
    policy = flybots.MLPPolicy.load(f"policies/{task}.npz")
    flown = evaluation_options(task, policy, {})
    assert policy.options[name] != resolve_options(task, {}).get(name)
    excepted = {"spawn_mid_course_prob"} if task == "race" else set()
    excepted |= {name} & {"spawn_replay_prob"}  # it is about starts in mid-course
    assert {key for key, value in policy.options.items() if flown[key] != value} == excepted
    assert not flown.get("spawn_mid_course_prob")


def trained_with(task, **options):
    policy = flybots.pretrained(task)
    policy.options = resolve_options(task, options)
    return policy


def test_the_callers_options_win_and_reach_those_that_follow_them():
    policy = trained_with("hover", randomize=0.3, obs_noise=True, gravity=5)
    flown = flybots.evaluate("hover", policy, 4, randomize=0, obs_noise=False, gravity=9.81)
    assert flown == flybots.evaluate("hover", trained_with("hover"), 4)


def test_a_race_is_evaluated_as_its_run_scored_it():
    result = flybots.train("race", resume="race", lr=0, timesteps=1, max_episode_steps=200)
    sim = flybots.VecSim("race", **result.policy.options | {"spawn_mid_course_prob": 0})
    assert evaluation_options("race", result.policy, {}) == sim.options
    assert sim.options["observation_residual"] and sim.options["dynamics_residual"]


@pytest.mark.parametrize(
    "run",
    [
        {},
        {"residual_scale": 2},
        {"obs_noise": False, "dynamics_residual": True},
        {"residuals": made_up_residuals()},
    ],
    ids=["default", "scaled", "one switch", "fitted"],
)
def test_obs_noise_false_turns_off_whatever_residuals_the_run_had(run, tmp_path, capsys):
    short = {"max_episode_steps": 60}
    policy = trained_with("race", **run, **short)
    ideal = flybots.evaluate("race", trained_with("race", obs_noise=False, **short), 3)
    assert flybots.evaluate("race", policy, 3, obs_noise=False) == ideal
    assert flybots.evaluate("race", policy, 3) != ideal
    policy.save(file := tmp_path / "policy.npz")
    assert main(["evaluate", "race", "--policy", str(file), "--episodes", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["without_residuals"] == json.loads(json.dumps(ideal))


@pytest.mark.parametrize("entry", ["evaluate", "rival", "rollout", "record", "command", "play"])
def test_another_vehicle_is_said_to_be_no_test_of_a_mismatch(entry, caplog, tmp_path):
    def fly(vehicle):
        options = {"vehicle": vehicle, "max_episode_steps": 2}
        words = ["race", "--policy", "race", "--vehicle", vehicle, "--max-episode-steps", "2"]
        words += ["--episodes", "1"]
        {
            "evaluate": lambda: flybots.evaluate("race", "race", 1, **options),
            "rival": lambda: flybots.evaluate("race", "cascaded", 1, rivals=["race"], **options),
            "rollout": lambda: flybots.rollout(flybots.make("race", **options), "race"),
            "record": lambda: flybots.record(flybots.VecSim("race", **options), "race"),
            "command": lambda: main(["evaluate", *words]),
            "play": lambda: main(["play", *words, "--gif", gif, "--size", "120", "120"]),
        }[entry]()
        return caplog.messages

    gif = str(tmp_path / "a.gif")
    assert fly("racer") == []
    (warning,) = fly("cpc")
    assert "another vehicle than the racer" in warning and "mass_range" in warning


def test_the_option_that_the_warning_names_does_test_a_mismatch(caplog):
    def distance(**options):
        return flybots.evaluate("hover", "hover", 8, **options)["final_distance"]

    nominal, mismatched = distance(), distance(mass_range=(1.3, 1.3))
    assert not caplog.messages
    heavier = dataclasses.replace(flybots.Vehicle.load("quad"), mass=1.5 * 1.3)
    assert distance(vehicle=heavier) == pytest.approx(nominal, abs=0.01)
    assert mismatched > nominal + 0.1


def test_a_residual_scale_wakes_residuals_that_the_run_had_off():
    options = evaluation_options(
        "race", trained_with("race", obs_noise=False), {"residual_scale": 2}
    )
    assert options["dynamics_residual"]


def test_a_policy_of_another_task_flies_only_on_request_and_keeps_only_what_it_needs():
    policy = trained_with("hover", vehicle="x500", gravity=5)
    with pytest.raises(ValueError, match="trained on hover, not landing"):
        flybots.evaluate("landing", policy, 2)
    with pytest.raises(ValueError, match="transfer=True"):
        flybots.rollout(flybots.make("landing", vehicle="x500"), policy)
    moved = flybots.evaluate("landing", policy, 2, transfer=True)
    assert moved == flybots.evaluate(
        "landing", trained_with("hover"), 2, transfer=True, vehicle="x500"
    )


def test_a_rollout_refuses_a_default_vehicle_that_is_not_the_policys():
    policy = flybots.pretrained("race-split-s")
    with pytest.raises(ValueError, match=r"vehicle='cpc', action_smoothing=1\.0"):
        flybots.rollout(flybots.make("race"), policy)
    own = flybots.make("race", **policy.options | {"spawn_mid_course_prob": 0})
    flown = flybots.rollout(own, policy, 0)
    assert flown.info["is_success"][-1]
    on_purpose = flybots.make("race", vehicle="racer", action_smoothing=0.7, max_episode_steps=2)
    assert len(flybots.rollout(on_purpose, policy).rewards) == 2


def test_a_policy_of_an_extended_task_belongs_to_its_base():
    class Heavy(flybots.Task):
        base = "hover"
        options = {"gravity": 12}

    policy = flybots.train(Heavy, optimizer="ars", iterations=1, wind=(1, 0, 0)).policy
    assert flybots.evaluate("hover", policy, 2) == flybots.evaluate(Heavy, policy, 2)
    with pytest.raises(ValueError, match="trained on Heavy, not landing"):
        flybots.evaluate("landing", policy, 2)


class OverFree(flybots.Task):
    def observe(self, drones):
        return np.zeros((len(drones), 18))


def leaning(task, **options):
    """A policy of `task` that holds full stick forward in attitude mode."""
    sim = flybots.VecSim(task, action_mode="attitude", **options)
    policy = flybots.MLPPolicy(18, 4, output="clip", task=sim.base, options=sim.options)
    policy.parameters[-4:] = 0, 0, 1, 0
    return policy


@pytest.mark.parametrize("resuming", [False, True])
@pytest.mark.parametrize("task", [OverFree(), "free", "waypoint"], ids=task_name)
@pytest.mark.parametrize(
    ("policy", "degrees"),
    [
        (leaning("hover"), 45),
        (leaning("hover", attitude_tilt_deg=30, max_tilt_deg=60), 30),
        (leaning("free", max_tilt_deg=20), 20),
    ],
)
def test_full_stick_leans_as_in_training_on_any_task(policy, degrees, task, resuming):
    sim = flybots.VecSim(task, **flying_options(task, policy, {}, resuming=resuming))
    (flown,) = flybots.record(sim, policy, steps=int(1 / sim.dt))
    x, y, _, _ = flown.quaternion[-1]
    assert flown.reason == "flying"
    assert np.degrees(np.arccos(1 - 2 * (x * x + y * y))) == pytest.approx(degrees, abs=1)
    assert task != "waypoint" or sim.options["max_tilt_deg"] == 75  # its tumble limit


def test_an_option_with_no_effect_is_refused_if_given_and_dropped_if_handed_down():
    short = {"max_episode_steps": 2}
    assert flybots.evaluate("race", "race-rivals", 1, drones=1, **short)["mean_length"] == 2
    policy = trained_with("hover", gust_speed=1, gust_time=3)
    assert evaluation_options("hover", policy, {"gust_speed": 0})["gust_time"] == 1
    with pytest.raises(ValueError, match="gust_time"):
        flybots.evaluate("hover", policy, 1, gust_speed=0, gust_time=2, **short)
