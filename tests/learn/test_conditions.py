"""A policy is evaluated in the conditions of its run."""

import json

import numpy as np
import pytest

import flybots
from flybots.cli import flags
from flybots.cli.main import main
from flybots.episodes.evaluation import evaluation_options
from flybots.files import shipped
from flybots.sim.options import built_in_tasks, declared, resolve_options
from support.flight_logs import fly_logs, write_logs

TASKS = [task for task in built_in_tasks() if task != "free"]
TINY = "--optimizer ars --iterations 1 --directions 2 --episodes 1 --eval-episodes 3 --threads 1"
RESIDUAL_OPTIONS = {
    "residuals", "obs_noise", "observation_residual", "dynamics_residual", "residual_scale"
}  # fmt: skip


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A value for each kind of option that names something."""
    folder = tmp_path_factory.mktemp("inputs")
    write_logs(folder, fly_logs(2, 6))
    logs = map(str, folder.glob("*.csv"))
    assert main(["fit", *logs, "--vehicle", "racer", "--output", str(folder)]) == 0
    (folder / "path.csv").write_text("t,x,y,z\n0,0,0,2\n2,1,0,2\n4,1,1,3\n")
    (folder / "drone.toml").write_text(
        shipped("vehicles")["racer"].read_text() + "rotor_radius = 0.06"
    )
    named = {"residuals": folder / "residuals.json", "path": folder / "path.csv"}
    named["ground_effect"] = folder / "drone.toml"
    words = {"vehicle": "x500", "track": "uzh", "camera": "32x24,fov_deg=100"}
    return words | {kind: str(path) for kind, path in named.items()}


def changed(option, files):
    """Flags that give the option a valid value other than its default."""
    flag, default = flags.flag(option.name), option.default
    if option.name == "ground_effect":
        return [flag, "--vehicle", files[option.name]]
    if option.kind == "flag":
        return [flags.flag(f"no_{option.name}") if default else flag]
    if option.kind == "choice":
        return [flag, next(choice for choice in option.choices if choice != default)]
    if option.name == "heading":
        return [flag, "1", "--observe-heading"]
    if option.kind == "integer":
        return [flag, str(default + 1)]
    if option.kind in ("number", "numbers"):
        return [flag, *(str(0.9 * one or 0.04) for one in np.atleast_1d(default).tolist())]
    its_vehicle = ["--vehicle", "racer"] if option.kind == "residuals" else []
    return [flag, files[option.kind], *its_vehicle]


def first_users():
    """Every option of `hover` and `race`, and the others' own."""
    common = declared("hover")
    for task in TASKS:
        yield from (
            (task, n) for n in declared(task) if task in ("hover", "race") or n not in common
        )


@pytest.mark.usefixtures("few_held_out")
@pytest.mark.parametrize(("task", "name"), list(first_users()))
def test_evaluate_agrees_with_the_closing_table(task, name, files, tmp_path, monkeypatch, capsys):
    def result_of(*words):
        capsys.readouterr()
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flybots.render, "save_learning_curve", lambda *_: "")  # most of the time
    closing = result_of("train", task, *TINY.split(), *changed(declared(task)[name], files))
    report = result_of("evaluate", task, "--episodes", "3")
    report.pop("tracks", None)
    assert ("with_residuals" in report) == (task == "race" and name not in RESIDUAL_OPTIONS)
    report = report.get("with_residuals", report)
    for seat in report.get("seats", ()):
        assert seat.pop("policy")
    assert report == {key: closing[key] for key in report}

    # A short flight need not feel the option, so the options themselves are compared too.
    policy = flybots.MLPPolicy.load(f"policies/{task}.npz")
    flown = resolve_options(task, evaluation_options(task, policy, {}))
    assert policy.options[name] != resolve_options(task, {}).get(name)
    excepted = {"spawn_mid_course_prob"} if task == "race" else set()
    if task == "race" and name not in RESIDUAL_OPTIONS:
        excepted |= {"obs_noise", "observation_residual", "dynamics_residual"}
    assert {key for key, value in policy.options.items() if flown[key] != value} == excepted
    assert not any(flown[key] for key in excepted)


def trained_with(task, **options):
    policy = flybots.pretrained(task)
    policy.options = resolve_options(task, options)
    return policy


def test_the_callers_options_win_and_reach_those_that_follow_them():
    policy = trained_with("hover", randomize=0.3, obs_noise=True, gravity=5)
    flown = flybots.evaluate("hover", policy, 4, randomize=0, obs_noise=False, gravity=9.81)
    assert flown == flybots.evaluate("hover", trained_with("hover"), 4)


def test_a_residual_scale_wakes_residuals_that_the_run_had_off():
    options = evaluation_options(
        "race", trained_with("race", obs_noise=False), {"residual_scale": 2}
    )
    assert resolve_options("race", options)["dynamics_residual"]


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
