"""Pictures of several drones in one world."""

import json
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageColor

import flybots
from flybots.cli.main import main
from flybots.render import style, viewpoints
from flybots.render.browser import panel
from flybots.render.frames import Frames
from flybots.render.live_frames import LiveFrames
from flybots.render.playlist import make_playlist
from flybots.render.standings import standings
from flybots.render.video import Video
from flybots.render.views import View

MARKUP = "<b>$x$"
SIZE = (480, 320)


def dropping(observations):
    return np.tile([-1.0, 0, 0, 0], (len(observations), 1))


def climbing(observations):
    return np.tile([0.2, 0, 0, 0], (len(observations), 1))


@pytest.fixture(scope="module")
def race():
    """The first seat falls to the ground, the second races, and the third only climbs."""
    options = {"num_gates": 1, "obs_noise": False, "max_episode_steps": 60, "grid_spacing": 1}
    sim = flybots.VecSim("race", 2, drones=3, **options)
    return sim, flybots.record(sim, dropping, rivals=["race", climbing])


def has_colour(image, seat):
    return (np.asarray(image) == ImageColor.getrgb(style.SERIES[seat])).all(axis=2)


def test_the_standings_tell_the_order_and_how_each_drone_fares(race):
    sim, flown = race
    first, _ = make_playlist(sim, flown, pilots=["a", "b", "c"]).scenes  # a world is a scene
    winner = flown[0].rivals[0]
    assert [row[:4] for row in standings(first, first.moment(9))] == [
        ("1st", "drone 1", "b", f"finished, {winner.time[-1]:.2f} s"),
        ("2nd", "drone 2", "c", "gate 1/1, lap 1/1"),
        ("3rd", "drone 0", "a", f"ground contact, {flown[0].time[-1]:.2f} s"),
    ]
    early = standings(first, first.moment(0.05))
    assert {row.status for row in early} == {"gate 1/1, lap 1/1"}
    gate = first.gates[0].position
    away = np.linalg.norm([flight.position[2] - gate for flight in first.flights], axis=1)
    assert [row.name for row in early] == [f"drone {seat}" for seat in away.argsort()]


def test_a_video_follows_the_first_seat_and_goes_on_after_its_crash(race):
    scene = make_playlist(*race).scenes[0]
    crash = scene.flights[0].duration
    assert [scene.moment(time).followed for time in (0, crash + 0.1, crash + 0.7)] == [0, 0, 2]
    assert Video("a.gif").times(scene)[-1] == 60 / 48


def test_each_drone_has_its_colour_in_the_overview_and_in_the_standings(race):
    scene = make_playlist(*race).scenes[0]
    moment = scene.moment(1.2)
    overview = np.asarray(View(scene, "overview", SIZE, 1).draw(moment)).astype(int)
    camera = viewpoints.overview(scene, SIZE[0] / SIZE[1])
    for seat in (1, 2):  # on their trails
        x, y = camera.project(scene.flights[seat].position[24], SIZE).astype(int)
        colour = ImageColor.getrgb(style.SERIES[seat])
        assert np.abs(overview[y - 1 : y + 2, x - 1 : x + 2] - colour).max(axis=2).min() < 30
    bars = Frames(scene, "", "chase", (800, 450)).draw(moment).crop((14, 0, 18, 450))
    assert np.argsort([has_colour(bars, n).argmax() for n in range(3)]).tolist() == [1, 2, 0]


def test_near_views_show_rivals_until_they_end_and_never_other_episodes(race):
    scene = make_playlist(*race).scenes[0]
    assert viewpoints.visible_drones("chase", scene.moment(0, 2))[0] == [2, 0, 1]
    assert viewpoints.visible_drones("onboard", scene.moment(0.6, 2))[0] == [1]
    sim = flybots.VecSim("hover", 2)
    alone = make_playlist(sim, flybots.record(sim, "cascaded", steps=1)).scenes[0]
    assert viewpoints.visible_drones("chase", alone.moment(0))[0] == [0]


def test_the_figure_and_the_page_list_the_standings_with_names_as_text(race, tmp_path):
    sim, flown = race
    names = [MARKUP, "b", "c"]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure = flybots.render.plot_episode(sim, flown[0], tmp_path / "a.svg", pilots=names)
    text = figure.read_text("utf-8")
    assert "3rd drone 0 (&lt;b&gt;$x$): ground contact" in text
    assert all(f"stroke: {style.SERIES[seat]}; stroke-width: 1.1" in text for seat in range(3))
    scene = make_playlist(sim, flown, pilots=names).scenes[0]
    markup = panel.changing_parts(scene, scene.moment(9), 2)["standings"]
    assert markup.index("1st drone 1") < markup.index("3rd drone 0") < markup.index("&lt;b&gt;$x$")
    with pytest.raises(ValueError, match="3 names, one for each seat"):
        make_playlist(sim, flown, pilots=["a"])


def test_a_live_picture_has_the_whole_world():
    sim = flybots.VecSim("race", 2, drones=2)
    live = LiveFrames(sim)
    live.note(np.arange(4), np.zeros(4, int), np.full(4, "flying"))
    bars = live.draw(3)[:, 11:14]
    tops = [has_colour(bars, seat).argmax() for seat in (0, 1)]
    assert min(tops) > 0 and np.argsort(tops).tolist() == sim.get_task_state()["rank"][2:].tolist()


@pytest.mark.parametrize(
    "who", ["race --rivals race-fast cascaded", "hover --drones 3 --policy cascaded"]
)
def test_play_videos_the_world_that_evaluate_measures(who, tmp_path, capsys):
    def result(command):
        assert main([*command.split(), "--max-episode-steps", "12", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    path = Path(tmp_path, "a.gif")
    played = result(f"play {who} --gif {path} --size 320 180")["episodes"]
    measured = result(f"evaluate {who} --episodes 1 --per-episode")["per_episode"]
    assert len(played) == 3
    for ours, theirs in zip(played, measured, strict=True):
        assert ours == {key: pytest.approx(theirs[key], abs=1e-4) for key in ours}
    with Image.open(path) as gif:
        assert all(has_colour(gif.convert("RGB"), seat).any() for seat in range(3))
