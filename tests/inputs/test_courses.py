"""The benchmark's courses are fair to the vehicles that fly them."""

import csv
from pathlib import Path

import pytest

from flybots import Track, Vehicle
from flybots._support.files import shipped
from flybots.track import FRAME_DEPTH, FRAME_WIDTH
from flybots.track.clearance import Sizes, check_clearance

FOLDER = Path(__file__).parents[2] / "bench" / "courses"
SETS = {
    folder: list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    for folder in (FOLDER, FOLDER / "held-out")
}
VEHICLES = {
    folder / f"{row['course']}.toml": row["vehicle"] for folder in SETS for row in SETS[folder]
}


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_the_index_names_every_course_and_every_preset_with_the_ideal_controller(folder):
    assert {row["course"] for row in SETS[folder]} == {path.stem for path in folder.glob("*.toml")}
    assert {row["vehicle"] for row in SETS[folder]} == {
        name for name in shipped("vehicles") if not Vehicle.load(name).controller
    }


@pytest.mark.parametrize("course", VEHICLES, ids=lambda course: course.stem)
def test_each_opening_leaves_a_margin_round_its_drone(course):
    track, radius = Track.load(course), Vehicle.load(VEHICLES[course]).radius
    padded = radius + max(0.12, radius / 3)
    assert all(2 * padded <= min(gate.width, gate.height) for gate in track.placed_gates())
    check_clearance(track, Sizes(padded, FRAME_WIDTH, FRAME_DEPTH))
