"""Gates of every shape, repeats, obstacles and bounds, as they are written down and placed."""

import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from flybots import Gate, Obstacle, Track, VecSim
from flybots._core_baseline import obstacle_distances
from flybots.sim.options import from_json, to_json

START = (0, 0, 0.5)
OUT = {"position": (0, 5, 2), "yaw_deg": 20}
HOME = {"position": (6, 2, 2), "yaw_deg": 170}
POLE = {"shape": "cylinder", "position": (3, 0, 1), "radius": 0.1, "height": 2}
TEXT = """start = [0, 0, 0.5]
bounds = [[-3, -3, 0], [9, 9, 6]]
gates = [
    {position = [0, 5, 2], yaw_deg = 20, roll_deg = 10, size = [2, 1], frame_width = 0.2},
    {position = [6, 2, 2], pitch_deg = -90, shape = "circle", size = 1.5},
    {position = [0, 5, 2], yaw_deg = -160, roll_deg = -10},
]
obstacles = [
    {shape = "cylinder", position = [3, 0, 1], radius = 0.1, height = 2},
    {shape = "box", position = [3, 7, 1], size = [1, 2, 3], yaw_deg = 90},
    {shape = "sphere", position = [7, 7, 4], radius = 0.5},
]
"""


@pytest.mark.parametrize(
    ("gates", "frames"),
    [
        ([OUT, HOME, OUT | {"yaw_deg": -160}, HOME | {"position": (-4, 1, 2)}], [0, 1, 0, 3]),
        ([OUT, HOME] * 3, [0, 1] * 3),
        ([OUT, OUT | {"position": (0, 5, 3.3), "yaw_deg": 200}], [0, 1]),
        ([OUT, OUT | {"position": (0, 5, 3.2)}], [0, 1]),
        ([OUT | {"pitch_deg": -90}, HOME, OUT | {"pitch_deg": 90, "yaw_deg": 110}], [0, 1, 0]),
        ([OUT | {"size": (2.5, 0.8)}, HOME, OUT | {"size": (0.8, 2.5), "roll_deg": 90}], [0, 1, 0]),
        ([Gate((x, 5, 2 + x), 0, 1.2, shape="circle") for x in (0, 0.93)], [0, 1]),
    ],
    ids=["eight", "laps", "shared bar", "no gap", "dive and climb", "oblong", "touching rings"],
)
def test_courses_that_people_race_can_be_flown(gates, frames):
    track = VecSim("race", track=Track(START, gates)).get_track()
    assert [gate.frame_index for gate in track.placed_gates()] == frames


def test_a_file_gives_the_same_track_as_python_and_is_stored_whole(tmp_path):
    (tmp_path / "all.toml").write_text(TEXT)
    oblong = Gate((0, 5, 2), 20, (2, 1), roll_deg=10, frame_width=0.2)
    gates = [
        oblong,
        Gate((6, 2, 2), size=1.5, pitch_deg=-90, shape="circle"),
        dataclasses.replace(oblong, yaw_deg=-160, roll_deg=-10),
    ]
    obstacles = [
        Obstacle(**POLE),
        Obstacle("box", (3, 7, 1), size=(1, 2, 3), yaw_deg=90),
        Obstacle("sphere", (7, 7, 4), radius=0.5),
    ]
    track = Track(START, gates, obstacles=obstacles, bounds=np.array([[-3, -3, 0], [9, 9, 6]]))
    assert Track.load(tmp_path / "all.toml") == track
    assert from_json(json.loads(json.dumps(to_json({"track": track}))))["track"] == track
    placed = track.placed_obstacles()
    assert [one.half_extent for one in placed] == [(0.1, 0.1, 1), (0.5, 1, 1.5), (0.5, 0.5, 0.5)]
    assert_allclose(obstacle_distances(placed[1], [(9, 7.2, 1), (3, 7, 2)]), [5, -0.5])
    moved = track.shifted((1, 0, 0))
    assert (moved.obstacles, moved.bounds, moved.start) == (track.obstacles, track.bounds, START)
    assert moved.gates[2] == dataclasses.replace(gates[2], position=(1, 5, 2))


def test_a_plain_track_is_stored_with_no_further_keys():
    gate = OUT | {"size": 1.2, "radius": None}
    assert Track(START, [OUT]).to_dict() == {"start": START, "gates": [gate], "name": "custom"}


def test_a_gate_turns_by_yaw_then_pitch_then_roll():
    gate = Gate((1, 2, 3), 35, (2, 1), pitch_deg=-50, roll_deg=20)
    turn = Rotation.from_euler("ZXY", (35, -50, 20), degrees=True)
    corners = turn.apply([(1, 0, 0.5), (-1, 0, 0.5), (-1, 0, -0.5), (1, 0, -0.5)]) + gate.position
    placed = Track(START, [gate]).placed_gates()[0]
    assert_allclose(placed.corners, corners, atol=1e-12)
    assert placed.bottom == pytest.approx(corners[:, 2].min())


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (HOME | {"shape": "round"}, "unknown shape 'round'.*rectangle, circle"),
        (HOME | {"shape": "circle", "size": (1, 2)}, "one number, its diameter"),
        (HOME | {"shape": "circle", "radius": 0.5}, "a round gate .* its diameter as size"),
        (HOME | {"size": (1, 2, 3)}, "size must be a list of 2 numbers, or one number"),
        (HOME | {"size": (1, -2)}, "size must be from"),
        (HOME | {"size": (1, 4.2)}, "in the ground: it reaches down to z = -0.1 m"),
        (HOME | {"size": 3, "roll_deg": 45}, "in the ground"),
        (HOME | {"pitch_deg": 120}, "pitch_deg must be from -90 to 90"),
        (HOME | {"frame_width": -0.1}, "frame_width must be from"),
        (HOME | {"bounds": ()}, "bounds belongs to the track: put it at the top"),
        (OUT | {"yaw_deg": 110}, "same frame, .* yaw_deg = 20, or back with yaw_deg = -160"),
        (OUT | {"size": 1.5}, "where gate 1 does, .* size, shape, roll_deg or frame_width differs"),
        (OUT | {"shape": "circle"}, "differs"),
        (OUT | {"roll_deg": 45}, "differs"),
        (OUT | {"frame_width": 0.3}, "differs"),
    ],
)
def test_a_bad_shape_is_refused_with_the_gates_number(gate, message):
    with pytest.raises(ValueError, match=f"gate 2: .*{message}"):
        Track(START, [OUT, gate])


@pytest.mark.parametrize(
    ("obstacle", "message"),
    [
        (POLE | {"shape": "pole"}, "unknown shape 'pole'.*cylinder, box, sphere"),
        (POLE | {"shape": ["box"]}, "unknown shape"),
        (POLE | {"shape": "sphere"}, "unknown sphere key 'height'"),
        (POLE | {"height": None}, "missing cylinder key: height"),
        (POLE | {"radius": 0}, "radius must be from"),
        (POLE | {"radius": float("nan")}, "radius must be a finite number"),
        (POLE | {"heigth": 2}, "Did you mean 'height'"),
        (POLE | {"position": (3, 0, -1)}, "all under the ground"),
        ({"shape": "box", "position": (3, 0, 1), "size": (1, 2)}, "list of 3 numbers"),
        ({"position": (3, 0, 1), "radius": 1}, "missing key: shape"),
        ((3, 0, 1), "expected a shape and a position"),
    ],
)
def test_a_bad_obstacle_is_refused_with_its_number(obstacle, message):
    with pytest.raises(ValueError, match=f"obstacle 2: .*{message}"):
        Track(START, [OUT], obstacles=[POLE, obstacle])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": [(-1, -1, 0), (5, 9, 3)]}, "gate 2 is outside the bounds: its x is 6 m"),
        ({"bounds": [(-1, -1, 1), (9, 9, 3)]}, "start is outside the bounds: its z"),
        ({"bounds": [(9, 9, 3), (-1, -1, 0)]}, "the lowest corner and then the highest"),
        ({"bounds": [(-1, 9), (-1, 9), (0, 3)]}, "bounds must be a list of 2 corners"),
        ({"obstacles": POLE}, r"begin each obstacle with \[\[obstacles\]\]"),
        ({"obstacles": [None] * 10**6}, "from 0 to 256 obstacles; got 1,000,000"),
        ({"gates": [OUT | {"pitch_deg": -1.57}]}, "pitch_deg looks like radians.* are -90"),
        ({"gates": [OUT, Gate((0, 5, 2.5), pitch_deg=-90)]}, "gate 2 overlaps gate 1"),
    ],
)
def test_a_bad_track_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        Track(**{"start": START, "gates": [OUT, HOME]} | changes)
