import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed_numbers(example, capsys):
    runpy.run_path(str(EXAMPLES / example))
    return [float(text) for text in re.findall(r"\d+\.?\d*", capsys.readouterr().out)]


def test_the_flip_goes_over_and_comes_to_rest_where_it_began(capsys):
    pytest.importorskip("torch")
    tilt, distance, speed = printed_numbers("flip.py", capsys)
    assert tilt > 165
    assert distance < 0.03  # measured 0.001
    assert speed < 0.03  # measured 0.003


def test_the_mass_is_found(capsys):
    assert printed_numbers("find_mass.py", capsys)[0] == pytest.approx(0.9, abs=0.003)


def test_the_gru_tracks_through_a_delay_and_gusts(capsys):
    pytest.importorskip("torch")
    error, crashed, drones = printed_numbers("gru.py", capsys)
    assert error < 0.05  # measured 0.030
    assert crashed < 0.05 * drones  # measured 0
