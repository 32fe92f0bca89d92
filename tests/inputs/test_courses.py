"""The benchmark's courses are fair to the vehicles that fly them."""

import csv
from pathlib import Path

import pytest

from flybots import Track, Vehicle
from flybots.files import shipped
from flybots.track import FRAME_DEPTH, FRAME_WIDTH
from flybots.track.room import Room, check_room

FOLDER = Path(__file__).parents[2] / "bench" / "courses"
VEHICLES = dict(list(csv.reader((FOLDER / "index.csv").read_text().splitlines()))[1:])


def test_the_index_names_every_course_and_every_preset():
    assert VEHICLES.keys() == {path.stem for path in FOLDER.glob("*.toml")}
    assert set(VEHICLES.values()) == shipped("vehicles").keys()


@pytest.mark.parametrize("course", VEHICLES)
def test_each_opening_leaves_a_margin_round_its_drone(course):
    track, radius = Track.load(FOLDER / f"{course}.toml"), Vehicle.load(VEHICLES[course]).radius
    padded = radius + max(0.12, radius / 3)
    assert all(2 * padded <= min(gate.width, gate.height) for gate in track.placed_gates())
    check_room(track, Room(padded, FRAME_WIDTH, FRAME_DEPTH))
