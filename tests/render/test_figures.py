"""Figures of tracks, episodes and training runs."""

import pickle
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import flybots
from flybots import render
from flybots.render.arguments import check_output
from flybots.render.learning_curve import curves_of
from flybots.render.playlist import track_playlist
from flybots.render.top_view import draw_top_view

MARKUP = r"$\oops{$ <script>alert(1)</script> **a** [red]b"
HISTORY = [
    {"steps": 0, "mean_return": -3.0, "mean_gates": 0.0, "lap_time": None, "mean_length": 20},
    {"steps": 2e6, "mean_return": 90.0, "mean_gates": 9.0, "lap_time": 4.5, "mean_length": 900},
]


def test_the_map_has_each_gate_where_it_is_and_pointing_its_way():
    track = flybots.Track.load("train")
    axes = Figure().subplots()
    draw_top_view(axes, track_playlist(track).scenes[0])
    arrows = [text for text in axes.texts if not text.get_text()]
    assert [text.get_text() for text in axes.texts if text.get_text()] == list("12345")
    for gate, arrow in zip(track.gates, arrows, strict=True):
        yaw = np.radians(gate.yaw_deg)
        way = np.subtract(arrow.xy, arrow.xyann)
        assert arrow.xyann == pytest.approx(gate.position[:2])
        assert way / np.linalg.norm(way) == pytest.approx([-np.sin(yaw), np.cos(yaw)])


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_a_waypoint_track_is_drawn_in_the_format_named(name, start, tmp_path):
    assert render.render_track("split-s", tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "kind", "start"),
    [
        ("a.png", "image/png", ""),
        ("a.pdf", "application/pdf", ""),
        ("a.gif", "text/html", "data:image/gif;base64,"),
        ("a.mp4", "text/html", "data:video/mp4;base64,"),
    ],
)
def test_a_notebook_is_given_the_picture(name, kind, start, tmp_path):
    (tmp_path / name).write_bytes(b"picture")
    path = check_output(tmp_path / name, [name[1:]])
    assert start + "cGljdHVyZQ==" in path._repr_mimebundle_(include=None, exclude=None)[kind]
    assert path.parent._repr_mimebundle_() == {}
    assert pickle.loads(pickle.dumps(path)) == tmp_path / name


def test_markup_stays_text(tmp_path):
    track = flybots.Track((0, 0, 1), [flybots.Gate((0, 3, 1), 0)], name=MARKUP)
    env = flybots.make("race", track=track, max_episode_steps=5)
    flown = flybots.rollout(env, lambda _: np.zeros(4), 0)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        paths = [
            render.render_track(track, tmp_path / "track.svg"),
            render.plot_episode(env, flown, tmp_path / "episode.svg"),
            render.render_learning_curve(HISTORY, tmp_path / "curve.svg", MARKUP),
        ]
    for path in paths:
        page = ET.fromstring(path._repr_mimebundle_()["image/svg+xml"])
        assert any(MARKUP in (text.text or "") for text in page.iterfind(".//{*}text"))
        assert page.find(".//{*}script") is None
    gif = render.render_episode(env, flown, tmp_path / "a.gif", f"{MARKUP}\n\0" * 99, fps=1)
    assert gif._repr_mimebundle_()["text/html"].startswith("<img")


def test_curves_skip_what_was_not_yet_measured():
    curves = curves_of(HISTORY)
    assert [curve.values.tolist() for curve in curves] == [[-3, 90], [0, 9], [4.5]]
    assert curves[2].steps.tolist() == [2e6]


@pytest.mark.parametrize("rows", [1, 2])
def test_the_learning_curve_is_saved_beside_the_policy(rows, tmp_path):
    path = render.save_learning_curve(HISTORY[:rows], tmp_path / "race.npz")
    assert path == tmp_path / "race.curve.png"
    with Image.open(path) as image:
        assert (np.asarray(image.convert("RGB")) == (0x00, 0x72, 0xB2)).all(axis=2).any()


def test_a_real_history_is_drawn(tmp_path):
    history = flybots.train("hover", iterations=2).history
    assert render.render_learning_curve(history, tmp_path / "curve.png").exists()


@pytest.mark.parametrize("history", [[], None, [1.0, 2.0], [{"steps": 1}]])
def test_a_bad_history_is_refused(history, tmp_path):
    with pytest.raises(ValueError, match=r"flybots\.train"):
        render.render_learning_curve(history, tmp_path / "curve.png")
