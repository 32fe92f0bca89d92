"""`play`, `visualize` and `evaluate --plot`."""

import json
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

from flybots.cli.main import main

BRIEF = "--episodes 2 --max-episode-steps 20 --size 320 180"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result_of(command, capsys):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("task", ["hover", "race"])
def test_play_videos_the_episodes_that_evaluate_measures(task, capsys):
    played = result_of(f"play {task} --gif a.gif --record b/a.mp4 {BRIEF}", capsys)
    assert [Path(file).exists() for file in played["files"]] == [True, True]
    measured = result_of(
        f"evaluate {task} --policy {task} --episodes 2 --max-episode-steps 20 --per-episode", capsys
    )
    for ours, theirs in zip(played["episodes"], measured["per_episode"], strict=True):
        assert ours["final_position"] == pytest.approx(theirs["final_position"], abs=1e-2)


def test_play_flies_no_further_than_it_shows(capsys):
    played = result_of("play race --gif a.gif --seconds 0.2 --size 160 120", capsys)
    assert {(one["length"], one["reason"]) for one in played["episodes"]} == {(10, "flying")}
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 5  # and no pause, as nothing has ended


def test_render_fps_sets_the_steps_shown_in_a_second(capsys):
    result_of(f"play hover --policy cascaded --gif a.gif --render-fps 10 {BRIEF}", capsys)
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 25 * 2 + 15  # 20 steps take 2 s; then the pause


def test_evaluate_plots_each_episode_on_each_track(capsys):
    Path("t.toml").write_text(
        'name="../$x$"\nstart=[0,0,1]\n[[gates]]\nposition=[0,3,1]\nyaw_deg=0'
    )
    command = "evaluate race --policy race --plot --max-episode-steps 9"
    assert result_of(f"{command} --episodes 1", capsys)["plots"] == [
        str(Path("plots", f"race_{track}_1.png")) for track in ("train", "eval")
    ]
    result_of(f"{command} --episodes 2 --track t.toml --plot-dir own", capsys)
    assert sorted(path.name for path in Path("own").iterdir()) == [
        "race_-x-_1.png",
        "race_-x-_2.png",
    ]


def test_the_angle_reaches_the_file(capsys):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        result_of("visualize --track lsy --output a.svg --angle -120 50", capsys)
    assert "azimuth -120°, elevation 50°" in Path("a.svg").read_text("utf-8")
    for name, angle in (("a.gif", "0 20"), ("b.gif", "0 80")):
        result_of(f"play hover --gif {name} --angle {angle} --seconds 0.02 {BRIEF}", capsys)
    assert Path("a.gif").read_bytes() != Path("b.gif").read_bytes()


def test_visualize_names_its_file_after_the_track(capsys):
    assert result_of("visualize --map random", capsys)["file"] == "track_random.png"
    assert Path("track_random.png").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("play hover --gif a.mp4", "must end in .gif"),
        ("play hover --gif a.gif --record file/a.mp4", "not a writable folder"),
        ("play hover --gif a.gif --episodes 0", "--episodes must be"),
        ("play hover --gif a.gif --render-fps 0", "--render-fps must be"),
        ("play hover --gif a.gif --policy race", "trained on race"),
        ("play hover --port 70000", "port must be"),
        ("play hover --gif a.gif --angle 0 120", "elevation must be from 0 to 90"),
        ("visualize --angle nan 30", "azimuth must be"),
        ("play hover --seconds 0", "seconds must be"),
        ("play free", "give --policy"),
        ("visualize --track trian", "Did you mean 'train'"),
        ("visualize --output a.jpg", ".png or .pdf or .svg"),
        ("evaluate hover --policy hover --plot --plot-dir file", "not a writable folder"),
        ("evaluate hover --policy hover --plot --episodes 500", "at most 100"),
    ],
)
def test_bad_input_gets_a_message_and_no_file(command, message, capsys):
    Path("file").touch()
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("play race", ['".[viewer]"', "--gif", "--record"]),
        ("play race --html a.html", ['".[viewer]"', "--gif"]),
        ("visualize --live", ['".[viewer]"', "--output"]),
        ("play race --record a.mp4", ['".[video]"']),
        (f"play hover --gif a.gif {BRIEF}", []),
    ],
)
def test_without_the_extras(command, words):
    done = python(
        "import sys; sys.modules.update(viser=None, av=None); from flybots.cli.main import main\n"
        f"sys.exit(main({command.split()}))"
    )
    assert done.returncode == (2 if words else 0)
    assert all(word in done.stderr for word in words)


def test_nothing_heavy_is_loaded_until_it_is_needed():
    done = python(
        """
import contextlib, sys, flybots
from flybots.cli.main import main
for words in (["--help"], ["play", "--help"], ["visualize", "--help"], ["evaluate", "--help"],
              ["train", "hover", "--help"]):
    with contextlib.suppress(SystemExit):
        main(words)
assert not {"matplotlib", "PIL", "viser", "av"} & set(sys.modules)
flybots.render.save_learning_curve([{"steps": 0, "mean_return": 1}], "a.npz")
assert not {"matplotlib", "flybots.render.scene"} & set(sys.modules)
assert callable(flybots.render.render_episode)
"""
    )
    assert done.returncode == 0, done.stderr


OWN_RACE = """
import flybots

class Blind(flybots.Task):
    base = "race"
    options = {"track": "uzh", "max_episode_steps": 12}

    def observe(self, drones):
        return drones.velocity
"""


def test_a_task_over_race_is_evaluated_and_played_with_its_gates(capsys):
    Path("own.py").write_text(OWN_RACE)
    result_of("train own.py:Blind --optimizer ars --iterations 1 --eval-episodes 2", capsys)
    report = result_of("evaluate own.py:Blind --episodes 1 --plot", capsys)
    assert {"pct_lap", "pct_gate_in_view", "pct_success", "without_residuals"} <= set(report)
    assert [Path(plot).name for plot in report["plots"]] == ["Blind_uzh_1.png", "Blind_eval_1.png"]
    played = result_of("play own.py:Blind --episodes 1 --gif a.gif --view overview", capsys)
    assert played["episodes"][0]["gates_passed"] == 0
    with Image.open("a.gif") as gif:
        red, green, _ = np.asarray(gif.convert("RGB"), int).T
    assert (green - red > 100).sum() > 50  # the next gate, which this task does not observe


def test_the_bases_policy_flies_on_the_track_of_the_class(capsys):
    Path("own.py").write_text(OWN_RACE[: OWN_RACE.index("    def observe")])
    own = result_of("evaluate own.py:Blind --policy race --episodes 2", capsys)
    plain = result_of("evaluate race --episodes 2 --track uzh --max-episode-steps 12", capsys)
    assert own["tracks"]["uzh"]["mean_return"] == plain["mean_return"]
