import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import flybots
from flybots._support.files import shipped
from flybots.cli.main import COMMANDS, main

QUICK = "--iterations 4 --directions 4 --eval-episodes 20 --threads 1"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        output = capsys.readouterr()
        assert status == code, output.err
        return output.err if code else output.out

    return run


def test_training_tells_its_story_and_evaluation_finds_the_policy(cli):
    output = cli(f"train hover {QUICK} --episodes 2")
    parts = [
        "Augmented Random Search",
        "linear 18 -> 4, 76 parameters",
        "4 iterations x 8 candidates x 2 episodes",
        "held-out return",
        "On 20 held-out episodes",
        "ended by",
        "Saved the policy to policies/hover.npz",
    ]
    places = [output.index(part) for part in parts]
    assert places == sorted(places)
    report = json.loads(cli("evaluate hover --episodes 20 --json"))
    assert report == flybots.evaluate("hover", "policies/hover.npz", 20)
    assert f"{report['mean_return']:.1f}" in output
    assert not Path("checkpoints").exists()


def test_flags_reach_the_run_in_either_spelling(cli):
    shutil.copy(shipped("vehicles")["x500"], "my_drone.toml")
    line = (
        "train race --timesteps 1_024 --n_envs 8 --n-steps=64 --ent_coef 0.02 --hidden 16 8 "
        "--map uzh --num_gates 3 --no_obs_noise --gate-offset -1 0 0.5 --vehicle=my_drone.toml "
        "--spawn-mid-course-prob 0.5 --output my_dir/p.npz --eval-episodes 5 --json"
    )
    result = json.loads(cli(line))
    assert (result["steps"], result["config"]["ent_coef"]) == (1024, 0.02)
    policy = flybots.MLPPolicy.load("my_dir/p.npz")
    options = policy.options
    assert policy.hidden_sizes == (16, 8)
    assert (options["track"].name, options["vehicle"].name) == ("uzh", "my_drone")
    assert (options["num_gates"], options["gate_offset"]) == (3, (-1, 0, 0.5))
    assert (options["observation_residual"], options["spawn_mid_course_prob"]) == (False, 0.5)
    assert all(any(Path(name).iterdir()) for name in ("checkpoints", "logs", "best_model"))


def test_a_race_is_shown_beside_eval_unless_a_track_is_named(cli):
    both = json.loads(cli("evaluate race --model race --episodes 10 --json"))
    assert list(both["tracks"]) == ["train", "eval"]
    assert both["mean_gates"] == both["tracks"]["train"]["mean_gates"] > 25
    assert "tracks" not in json.loads(cli("evaluate --policy race race --track uzh --json"))
    table = cli("evaluate race --policy race --episodes 3 --per-episode")
    assert "median flying lap" in table
    assert "residuals on, wind 1 0 0:" in cli(
        "evaluate race --policy race --wind 1 0 0 --episodes 1"
    )
    assert "ended at" in table


def test_a_race_is_shown_with_and_without_its_default_residuals(cli):
    line = "evaluate race --episodes 4 --max-episode-steps 100"
    both, off = (json.loads(cli(f"{line} --json {more}")) for more in ("", "--no-obs-noise"))
    assert both["without_residuals"] == off["tracks"]["train"] != both["tracks"]["train"]
    for chosen in ("", "--obs-noise", "--residual-scale 2"):
        assert "train, no residuals" in cli(f"{line} {chosen}")
    for chosen in ("--no-obs-noise", "--policy race-split-s"):
        assert "no residuals" not in cli(f"{line} {chosen}")


@pytest.mark.parametrize("command", ["evaluate", "play --gif a.gif --seconds 0.1 --size 160 120"])
def test_the_trained_policy_comes_before_the_shipped_one_and_is_named(cli, command):
    line = f"{command} hover --episodes 1"
    assert "The shipped policy hover on 1 episode:" in cli(line)
    cli(f"train hover {QUICK} --gravity 3.71 --action-delay 0.02")
    assert "policies/hover.npz on 1 episode, action_delay 0.02, gravity 3.71:" in cli(line)
    assert "policies/hover.npz on 1 episode, action_delay 0.02:" in cli(f"{line} --gravity 9.81")
    assert "The shipped policy waypoint" in cli(f"{line} --policy waypoint --transfer")


def test_a_film_with_no_name_replaces_no_file(cli):
    Path("flight.gif").write_text("mine")
    assert "Saved flight-2.gif" in cli("play hover --gif --seconds 0.1 --size 160 120")
    assert Path("flight.gif").read_text() == "mine"
    assert Path("flight-2.gif").read_bytes().startswith(b"GIF")


def test_names_are_printed_as_text(cli):
    shutil.copy(shipped("tracks")["train"], "[bold]x:smile:.toml")
    assert "[bold]x:smile:" in cli("evaluate race --policy race --track [bold]x:smile:.toml")


def test_list_names_everything(cli):
    listed = json.loads(cli("list --json"))
    assert set(listed["tasks"]) - {"free"} <= set(listed["policies"])
    assert set(listed["vehicles"]) == {
        "quad",
        "racer",
        "crazyflie",
        "crazyflie-brushless",
        "crazyflie-lsy",
        "fpv",
        "x500",
        "cpc",
    }
    rooms = {"lsy", "lsy-4", "lsy-5"}
    assert set(listed["tracks"]) == {"train", "eval", "uzh", "split-s", "random", *rooms}
    assert "race-split-s" in cli("list")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(cli, command):
    assert command in cli("--help")
    assert f"example:\n  flybots {command}" in cli(f"{command} --help")


@pytest.mark.parametrize(
    ("line", "usual", "rare"),
    [
        ("train race", "--recipe --timesteps --track --vehicle", "--log-dir --lr --gravity"),
        ("evaluate race", "--policy --episodes --track", "--vec-normalize --gate-bonus"),
        ("play hover", "--policy --gif --vehicle", "--port --wind"),
        ("fit", "--vehicle --mass", "--max-gap"),
    ],
)
def test_help_begins_with_a_few_usual_flags(cli, line, usual, rare):
    first, rest = (
        set(re.findall(r"^  (--[\w-]+)", part, re.MULTILINE))
        for part in cli(f"{line} --help").split("less usual options:")
    )
    assert set(usual.split()) <= first
    assert set(rare.split()) <= rest
    assert len(first) <= 12


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("soar", "invalid choice"),
        ("train", "required: TASK"),
        ("train hovre", "Did you mean 'hover'"),
        ("train --seed 1 hovre", "Did you mean 'hover'"),
        ("train hover --iteration 3", "Did you mean '--iterations'"),
        ("train hover --track uzh", "unknown flag '--track'"),
        ("train hover --iterations many", "invalid whole number"),
        ("train hover --seed -1", "seed must be a whole number from 0"),
        ("train hover --optimizer ars --lr 0.1", "lr is a setting of ppo"),
        ("train hover --vehicle none.toml", "there is no vehicle file none.toml"),
        ("train hover --control-rate 0", "control_rate must be a number from 1"),
        ("train hover --output .", "is a folder"),
        ("train race --n-envs 1e12", "n_envs must be a whole number from 1"),
        ("train race --num-gates 9", "num_gates must be at most 5"),
        ("train race --resume none.npz", "there is no policy file none.npz"),
        ("evaluate hover --policy hovr", "Did you mean 'hover'"),
        ("evaluate free", "run `flybots train free` first"),
        ("evaluate landing --policy hover", "trained on hover, not landing"),
        ("play landing --policy hover --gif a.gif", "give --transfer"),
        ("evaluate hover --policy race", "trained on race"),
        ("evaluate hover --policy cascaded --episodes 0", "episodes must be a whole number"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_file(cli, line, message):
    assert message in cli(line, code=2)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("term", "cause"),
    [("drones.positon", "have no 'positon'"), ("drones.position + drones.action", "broadcast")],
)
def test_an_error_in_a_tasks_method_names_its_line(cli, term, cause):
    Path("mine.py").write_text(
        f"import flybots\nclass Mine(flybots.Task):\n  def reward(_, drones):\n    return {term}\n"
    )
    message = cli("train mine.py:Mine", 2)
    assert "Mine.reward (" in message
    assert "mine.py, line 4)" in message
    assert cause in message


def test_a_tasks_module_may_be_in_the_working_folder(cli, monkeypatch):
    monkeypatch.setattr("sys.path", [entry for entry in sys.path if entry not in ("", ".")])
    Path("nearby.py").write_text("import flybots\nclass Near(flybots.Task):\n  base = 'hover'\n")
    assert "success" in cli("evaluate nearby:Near --policy hover --episodes 1")
