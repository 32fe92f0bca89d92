"""`evaluate(vary=...)`, `flybots evaluate --vary` and their figure."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import flybots
from flybots.cli.main import main
from flybots.cli.vary import parse

SHORT = {"max_episode_steps": 40}


def hover(policy="hover", **options):
    return flybots.evaluate("hover", policy, 4, 3, **SHORT, **options)


def test_each_row_is_the_evaluation_with_its_values():
    rows = hover(vary={"action_delay": np.array([0, 0.04]), "mass_range": [1.2, [0.8, 0.9]]})
    points = [
        {"action_delay": delay, "mass_range": mass}
        for delay in (0, 0.04)
        for mass in ((1.2, 1.2), (0.8, 0.9))
    ]
    assert rows == [point | hover(**point) for point in points]
    assert len({row["mean_return"] for row in rows}) == 4


def test_a_delay_replaces_both_of_the_runs_delay_options():
    by_range, fixed = flybots.pretrained("hover"), flybots.pretrained("hover")
    by_range.options["action_delay_range"], fixed.options["action_delay"] = (0.02, 0.06), 0.06
    delays = {"action_delay": [0, 0.04]}
    assert hover(by_range, vary=delays) == hover(vary=delays)
    assert hover(fixed, action_delay_range=(0, 0.04)) == hover(action_delay_range=(0, 0.04))
    assert hover(by_range) != hover()


def test_an_option_need_not_have_an_effect_in_every_row():
    calm, gusty = hover(vary={"gust_speed": [0, 2]}, gust_time=0.2)
    assert calm == {"gust_speed": 0} | hover()
    assert gusty == {"gust_speed": 2} | hover(gust_speed=2, gust_time=0.2)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"vary": {}}, "must be a dict of lists"),
        ({"vary": "action_delay=0,1"}, "must be a dict of lists"),
        ({"vary": {"action_dealy": [0]}}, "Did you mean 'action_delay'"),
        ({"vary": {"action_delay": 0.02}}, "give a list of its values"),
        ({"vary": {"action_delay": np.array(0.02)}}, "give a list of its values"),
        ({"vary": {"vehicle": "quad"}}, "give a list of its values"),
        ({"vary": {"mass_range": [1.2, (1.2, 1.2)]}}, "include 1.2 twice"),
        ({"vary": {"wind": [(0, 0, 0), 4]}}, "wind=4: wind must be"),
        ({"vary": {"action_delay": [0, 9]}}, "action_delay=9: .* from 0 to 0.5"),
        ({"vary": {"action_delay": [0.02, 0.001]}}, "action_delay=0.001: .* no effect"),
        ({"vary": {"action_delay": [0, 0.02]}, "gust_time": 3}, "gust_time would have no effect"),
        ({"vary": {"gust_speed": [0]}, "gust_speed": 1}, "both given and varied"),
        ({"vary": {"gravity": range(40), "gust_speed": range(40)}}, "1,600 rows"),
    ],
)
def test_bad_values_are_refused_before_any_row_is_flown(keywords, message):
    with pytest.raises(ValueError, match=message):
        hover(lambda _: pytest.fail("it flew"), **keywords)


def test_the_command_reads_every_kind_of_value():
    words = "mass-range=1.2,0.9:1.1 wind=-4:0:0 obs_noise=on,off laps=1,2 track=uzh,a:b.toml"
    assert parse("race", [*words.split(), "camera=32x32:fov_deg=60", "gravity=9, 1e1"]) == {
        "mass_range": [1.2, (0.9, 1.1)],
        "wind": [(-4, 0, 0)],
        "obs_noise": [True, False],
        "laps": [1, 2],
        "track": ["uzh", "a:b.toml"],
        "camera": ["32x32,fov_deg=60"],
        "gravity": [9, 10],
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("action_delay", "NAME=VALUE,VALUE"),
        ("action_delay=0,", "NAME=VALUE,VALUE"),
        ("delay=0,1", "unknown hover option"),
        ("wind=1,2", "must be X:Y:Z"),
        ("history=1.5", "a whole number"),
        ("obs_noise=maybe", "on or off"),
        ("gravity=9 --vary gravity=10", "twice"),
        ("gravity=9 --optimum", "cannot go with --vary"),
    ],
)
def test_the_command_refuses_what_it_cannot_read(flags, message, capsys):
    assert main(["evaluate", "hover", "--vary", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_command_prints_the_rows_and_saves_their_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = "evaluate hover --episodes 4 --seed 3 --max-episode-steps 40 --vary gust_speed=0,2"
    rows = hover(vary={"gust_speed": [0, 2]})

    assert main(command.split()) == 0
    heading, *_, last = capsys.readouterr().out.splitlines()
    assert heading.endswith("for each row, max_episode_steps 40:")
    assert last.split()[0] == "2"
    assert "{:.1f} to {:.1f}".format(*rows[1]["pct_success_interval"]) in last
    assert f"{rows[1]['mean_return']:.1f}" in last

    assert main([*command.split(), "--json", "--plot"]) == 0
    assert json.loads(capsys.readouterr().out) == rows
    with Image.open(Path("plots/hover_gust_speed.png")) as picture:
        assert np.asarray(picture).std() > 10


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Gives the panels, and saves the time of painting them."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    monkeypatch.setattr(Figure, "get_layout_engine", lambda _: None)

    def panels(rows):
        flybots.render.plot_variation(rows, tmp_path / "figure.png")
        return figures.pop().axes

    return panels


def test_the_figure_has_a_line_for_each_value_of_the_second_option(draw):
    rows = hover(vary={"wind": [(4, 0, 0), (0, 0, 0)], "action_delay": [0, 0.04]})
    success, returns, _ = draw(rows)
    assert returns.get_xlabel() == "wind (x), m/s"
    delayed = [[0, rows[3]["mean_return"]], [4, rows[1]["mean_return"]]]
    np.testing.assert_allclose(returns.containers[1][0].get_xydata(), delayed)
    bar = success.containers[1][2][0].get_segments()[0]
    np.testing.assert_allclose(bar[:, 1], rows[3]["pct_success_interval"], atol=1e-9)


def test_values_that_are_on_no_scale_are_named(draw):
    axes, *_ = draw(hover(vary={"mass_range": [(0.9, 1.1), (0.8, 1.2)]}))
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0.9:1.1", "0.8:1.2"]
    for rows in (hover(), [hover()], []):
        with pytest.raises(ValueError, match="when it is given `vary`"):
            draw(rows)
