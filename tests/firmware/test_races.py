"""Racers from the recipe `hardware`, under the firmware. bench/betaflight.py flies more races."""

from pathlib import Path

import numpy as np
import pytest

import flybots
from firmware.races import Conditions, predicted_lap, race
from firmware.sitl import needs_betaflight

pytestmark = needs_betaflight

OFF = (0.8, 1.2)
UNKNOWN = Conditions(OFF, OFF, OFF, OFF, delay=(0, 0.04))


def test_the_shipped_racer_laps_as_predicted():
    policy = flybots.pretrained("race-fpv")
    flown = race(policy, Conditions(), 6, seed=0)
    assert flown.endings == {"finished": 6}
    assert np.median(flown.lap_times) == pytest.approx(
        predicted_lap(policy, Conditions()), rel=0.01
    )


def test_the_shipped_racer_flies_a_drone_that_it_does_not_know():
    assert race(flybots.pretrained("race-fpv"), UNKNOWN, 10, seed=0).endings["finished"] >= 9


def test_the_recipe_trains_such_a_racer_for_a_new_course():
    track = Path(__file__).with_name("boatyard.toml")
    policy = flybots.train("race", recipe="hardware", vehicle="fpv", track=track, threads=1).policy
    assert race(policy, UNKNOWN, 10, seed=0).endings["finished"] >= 9
