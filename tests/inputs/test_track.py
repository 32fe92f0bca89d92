import dataclasses

import numpy as np
import pytest

import flybots
from flybots import Gate, Track
from flybots.sim.options import from_json, to_json

START = (0, 0, 0.5)
FIRST = {"position": (0, 4, 1.5), "yaw_deg": 0}
TEXT = """start = [0.0, 0.0, 0.5]

[[gates]]
position = [0.0, 4.0, 1.5]
yaw_deg = 0
size = 1.5

[[gates]]
position = [3, 8, 1.5]
radius = 0.5
"""


def test_a_file_gives_the_same_track_as_python(tmp_path):
    path = tmp_path / "garden.toml"
    path.write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    track = Track(START, [Gate((0, 4, 1.5), 0, size=1.5), Gate((3, 8, 1.5), radius=0.5)])
    assert Track.load(path) == track
    assert flybots.VecSim("race", track=str(path)).get_track().name == "garden"


def test_corners_run_anticlockwise_from_the_top_right():
    gate = Track(START, [Gate((5, 0, 2), yaw_deg=-90)]).placed_gates()[0]  # flown along +x
    expected = [[5, -0.6, 2.6], [5, 0.6, 2.6], [5, 0.6, 1.4], [5, -0.6, 1.4]]
    np.testing.assert_allclose(gate.corners, expected, atol=1e-12)


def test_a_waypoint_faces_along_its_leg_even_straight_down():
    track = Track.load("split-s")
    positions = np.array([gate.position for gate in track.gates])
    legs = positions - np.roll(positions, 1, axis=0)
    normals = [gate.axes[1] for gate in track.placed_gates()]
    np.testing.assert_allclose(normals, legs / np.linalg.norm(legs, axis=1)[:, None], atol=1e-12)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"position": (1.1, 4, 1.5), "yaw_deg": 0}, "gate 2 overlaps gate 1"),
        ({"position": (0, 4.5, 1.5), "yaw_deg": 90}, "gate 2 overlaps gate 1"),
        ({"position": (0, 4.1, 1.5), "radius": 0.3}, "gate 2 overlaps gate 1"),
        ({"position": (5, 5, 0.4), "yaw_deg": 0}, "gate 2: it is in the ground"),
        ({"position": (5, 5, -1), "radius": 0.3}, "gate 2: it is in the ground"),
        ({"position": (5, 5, 2), "yaw_deg": 3.14}, "yaw_deg looks like radians.* are 180"),
        ({"position": (5, 5, 2), "yaw_deg": -1.2}, "yaw_deg looks like radians"),
        ({"position": (5, 5, 2), "yaw": 0}, "gate 2: unknown key 'yaw'. Did you mean 'yaw_deg'"),
        ({"position": (5, 5, 2)}, "gate 2: yaw_deg is missing"),
        ({"position": (5, 5), "yaw_deg": 0}, "gate 2: position must be a list of 3"),
        ({"position": (1e6, 5, 2), "yaw_deg": 0}, "gate 2: position must be from"),
        ({"position": (5, 5, 2), "size": 1, "radius": 1}, "gate 2: .*not both"),
        ([5, 5, 2, 0], "gate 2: expected a position"),
    ],
)
def test_a_bad_gate_is_refused_with_its_number_and_the_cause(second, message):
    with pytest.raises(ValueError, match=message):
        Track(START, [FIRST, second])


@pytest.mark.parametrize("position", [(1.4, 4, 1.5), (1.3, 4, 1.5), (0, 4.1, 1.5), (0, 4, 2.9)])
def test_gates_may_stand_side_by_side_in_a_row_or_stacked(position):
    track = Track(START, [FIRST, Gate(position, 0)])
    assert flybots.VecSim("race", track=track).get_track() == track


@pytest.mark.parametrize("name", ["train", "eval", "uzh"])
def test_a_real_course_in_other_units_is_refused(name):
    gates = Track.load(name).gates
    radians = [Gate(g.position, round(np.radians(g.yaw_deg), 2)) for g in gates]
    with pytest.raises(ValueError, match="looks like radians"):
        Track(START, radians)
    with pytest.raises(ValueError, match="in metres, not mm or cm"):
        Track(START, [Gate(np.multiply(g.position, 100), g.yaw_deg) for g in gates])


def test_the_small_yaws_of_a_surveyed_slalom_are_degrees():
    random = np.random.default_rng(0)
    for _ in range(200):
        yaws = random.uniform(-6, 6, 4).round(2)
        gates = [Gate((random.uniform(-2, 2), 5 * n, 1.5), yaw) for n, yaw in enumerate(yaws, 1)]
        assert [gate.yaw_deg for gate in Track(START, gates).gates] == list(yaws)


@pytest.mark.parametrize(
    ("second", "refused", "accepted", "message"),
    [
        (
            Gate((5, 4, 1), 0, 0.25),
            {},
            {"vehicle": "crazyflie"},
            "gate 2 is 0.25 m wide, too narrow",
        ),
        (Gate((1.6, 4, 1.5), 0), {"frame_width": 1.4}, {}, "2 blocks gate 1, .* frame_width 1.4"),
        (Gate((0, 4.3, 1.5), 0), {"frame_depth": 0.4}, {}, "gate 2 overlaps gate 1"),
        (Gate((0.8, 0, 1), 0), {}, {"frame_width": 0.02}, "start is inside the frame of gate 2"),
        (Gate((1.2, 0, 1), 0), {"frame_width": 0.5}, {}, "start is inside the frame of gate 2"),
        (Gate((0.65, 0.4, 1), 0), {"frame_depth": 0.6}, {}, "start is inside the frame of gate 2"),
    ],
)
def test_room_is_judged_by_the_drone_and_frames_in_force(second, refused, accepted, message):
    track = Track(START, [FIRST, second])
    with pytest.raises(ValueError, match=message):
        flybots.VecSim("race", track=track, **refused)
    assert flybots.VecSim("race", track=track, **accepted).get_track() == track
    meant = dataclasses.replace(track, unusual=True)
    assert flybots.VecSim("race", track=meant, **refused).get_track() == track


def test_an_unusual_track_opens_if_its_file_says_so_or_a_policy_holds_it(tmp_path):
    path = tmp_path / "odd.toml"
    text = TEXT.replace("yaw_deg = 0", "yaw_deg = 1.57").replace("size = 1.5", "size = 0.2")
    path.write_text(text)
    with pytest.raises(ValueError, match=r"odd\.toml: yaw_deg.*unusual = true"):
        Track.load(path)
    path.write_text("unusual = true\n" + text)
    track = Track.load(path)
    stored = from_json(to_json({"track": track}))
    moved = flybots.VecSim("race", gate_offset=(1, 0, 0), **stored).get_track()
    assert moved == track.shifted((1, 0, 0))


def test_the_number_of_gates_is_limited():
    row = [Gate((0, 3 * n, 1.5), 0) for n in range(1, 66)]
    assert len(flybots.VecSim("race", track=Track(START, row[:64])).get_track().gates) == 64
    for gates in (row, []):
        with pytest.raises(ValueError, match="from 1 to 64 gates"):
            Track(START, gates)


def test_the_simulator_checks_the_track_for_its_own_drone_and_offset():
    tight = Track((0.4, 4, 1.5), [FIRST])
    assert flybots.VecSim("race", track=tight).get_track() == tight
    with pytest.raises(ValueError, match=r"frame of gate 1, for a drone of radius 0\.38"):
        flybots.VecSim("race", track=tight, vehicle="x500")
    with pytest.raises(ValueError, match="gate_offset: gate 3: it is in the ground"):
        flybots.VecSim("race", gate_offset=(0, 0, -0.7))
