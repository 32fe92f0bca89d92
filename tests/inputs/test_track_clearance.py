"""A track is refused if it leaves the drone no way through, and not for being merely tight."""

import dataclasses
import itertools

import numpy as np
import pytest

from flybots import Gate, Obstacle, Track, VecSim, Vehicle
from flybots._core_baseline import obstacle_distances
from flybots.sim.options import from_json, to_json
from flybots.track.clearance import Sizes, check_clearance

START = (0, 0, 0.5)
GATES = [Gate((6, 0, 2), 180), Gate((0, 5, 1.5), 0)]
RACER = Sizes(radius=0.15, frame_width=0.1, frame_depth=0.08)


def pole(x, y):
    return Obstacle("cylinder", (x, y, 2), radius=0.05, height=4)


def wall(x, y, length, yaw_deg=0):
    return Obstacle("box", (x, y, 2), size=(length, 0.05, 4), yaw_deg=yaw_deg)


def fault(track, room=RACER):
    try:
        check_clearance(track, room)
    except ValueError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("obstacles", "message"),
    [
        ([pole(3, 3), pole(0, 5)], "obstacle 2 blocks gate 2, for a drone of radius 0.15 m"),
        ([pole(0.19, 5)], "obstacle 1 blocks gate 2"),
        ([Obstacle("sphere", (0, 5.5, 1.5), radius=0.4)], "obstacle 1 blocks gate 2"),
        ([Obstacle("box", (0, 5, 1.5), size=3)], "obstacle 1 blocks gate 2"),
        ([wall(0, 5.3, 3)], "obstacle 1 blocks gate 2"),
        ([wall(0, 4.7, 3)], "obstacle 1 blocks gate 2"),
        ([wall(-1, 5.3, 2), wall(1, 5.3, 2)], "obstacle 1 and obstacle 2 block gate 2"),
        ([pole(0.1, 0.1)], "obstacle 1 blocks the start"),
        ([Obstacle("box", (0, 0, 0.2), size=0.4)], "obstacle 1 blocks the start"),
    ],
)
def test_an_obstacle_in_the_way_is_refused_unless_it_is_meant(obstacles, message):
    track = Track(START, GATES, obstacles=obstacles)
    with pytest.raises(ValueError, match=message):
        VecSim("race", track=track)
    assert fault(dataclasses.replace(track, unusual=True)) is None


@pytest.mark.parametrize(
    "obstacles",
    [
        [pole(0.75, 5), pole(-0.75, 5)],
        [pole(0.5, 5)],
        [pole(0, 5.3)],
        [wall(0, 5.4, 3)],
        [wall(-1.6, 5, 2), wall(1.6, 5, 2)],
        [wall(0.65, 5, 3, 90), wall(-0.65, 5, 3, 90)],
        [Obstacle("box", (0, 5, 0.45), size=(2, 2, 0.9))],
        [Obstacle("box", (0, 0, 0.15), size=0.3)],
    ],
    ids=["posts", "edge", "behind", "wall behind", "window", "tunnel", "plinth", "launch box"],
)
def test_an_obstacle_may_stand_close(obstacles):
    assert fault(Track(START, GATES, obstacles=obstacles)) is None


@pytest.mark.parametrize(
    ("gate", "obstacles", "message"),
    [
        (Gate((0, 5, 2), 0, (2, 0.3)), [], "gate 2 is 0.3 m high, too narrow"),
        (Gate((0, 5, 2), 0, 0.28, shape="circle"), [], "gate 2 is 0.28 m wide, too narrow"),
        (Gate((0, 5, 2), radius=0.3), [pole(0, 5)], "obstacle 1 blocks gate 2"),
        (Gate((0, 5, 2), pitch_deg=-90), [Obstacle("box", (0, 5, 0.9), size=1.7)], "blocks gate 2"),
        (Gate((0, 0, 1.3), 0, shape="circle", frame_width=0.2), [], "inside the frame of gate 2"),
        (Gate((7.3, 0, 2), 0, frame_width=1.2), [], "the frame of gate 2 blocks gate 1"),
    ],
)
def test_each_shape_needs_its_room(gate, obstacles, message):
    assert message in fault(Track(START, [GATES[0], gate], obstacles=obstacles))


@pytest.mark.parametrize(
    ("extras", "option", "fine", "too_much", "message"),
    [
        (
            {"obstacles": [pole(1, 5)]},
            "obstacle_jitter",
            (0.75, 2, 0),
            (0.85, 0, 0),
            "blocks gate 2",
        ),
        ({"obstacles": [pole(1, 5)]}, "gate_jitter", (0.75, 0, 0.5), (0.85, 0, 0), "blocks gate 2"),
        ({"obstacles": [wall(0, 6, 3)]}, "gate_jitter", (1, 0.6, 0), (0, 0.7, 0), "blocks gate 2"),
        ({"obstacles": [pole(0, 1)]}, "obstacle_jitter", (2, 0.75, 0), (0, 0.85, 0), "the start"),
        ({"start": (0, 4, 1.5)}, "gate_jitter", (0.5, 0.7, 0), (0.5, 0.9, 0), "frame of gate 2"),
        ({"start": (0.5, 5.4, 1.5)}, "gate_yaw_jitter_deg", 15, 60, "frame of gate 2"),
        ({}, "gate_jitter", (0, 0, 0.9), (0, 0, 1), "gate 2 is in the ground"),
        (
            {"bounds": [(-9, -9, 0), (7, 9, 9)]},
            "gate_jitter",
            (0.9, 0, 0),
            (1.1, 0, 0),
            "gate 1 is outside the bounds",
        ),
        (
            {"gates": [GATES[1], Gate((0, 5, 2.8), 180)]},
            "gate_jitter",
            (0.1, 0.1, 0.1),
            (0, 0, 0.7),
            "the frame of gate 2 blocks gate 1",
        ),
    ],
)
def test_jitter_is_judged_by_its_worst_draw(extras, option, fine, too_much, message):
    track = Track(**{"start": START, "gates": GATES} | extras)
    assert fault(track, RACER._replace(**{option: fine})) is None
    refusal = fault(track, RACER._replace(**{option: too_much}))
    assert refusal.startswith(f"with {option} ")
    assert message in refusal


def test_the_worst_draw_is_the_one_that_a_search_finds():
    random = np.random.default_rng(0)
    grid = np.array([*itertools.product(np.linspace(-1, 1, 21), repeat=3)])
    for n in range(45):
        place, size = random.normal((0, 0, 9), 0.8), random.uniform(0.05, (4, 0.3, 2))
        obstacle = [
            Obstacle("box", place, size=size, yaw_deg=random.normal(0, 40)),
            Obstacle("cylinder", place, radius=size[1], height=size[2]),
            Obstacle("sphere", place, radius=size[1]),
        ][n % 3]
        track = Track((0, 0, 9), [Gate((30, 0, 9), 0, 8)], obstacles=[obstacle])
        jitter = random.uniform(0, 0.4, 3)
        points = track.start + grid * jitter
        least = max(obstacle_distances(obstacle.placed(), points).min(), 0)
        room = RACER._replace(obstacle_jitter=tuple(jitter))
        assert "the start" in fault(track, room._replace(radius=least + 0.002))
        assert least < 0.03 or fault(track, room._replace(radius=least - 0.03)) is None


@pytest.mark.parametrize("vehicle", ["crazyflie", "crazyflie-brushless"])
def test_lsy_has_room_when_its_gates_and_poles_move(vehicle):
    room = Sizes(
        Vehicle.load(vehicle).radius, 0.1, 0.08, (0.15, 0.15, 0.1), (0.15, 0.15, 0.05), 11.5
    )
    assert fault(Track.load("lsy"), room) is None


def test_the_last_of_the_most_gates_and_obstacles_is_checked():
    places = [(3 * x, 3 * y + 3) for x in range(8) for y in range(8)]
    gates = [Gate((x, y, 1.5), 0) for x, y in places]
    poles = [pole(x + side, y + step) for x, y in places for side in (-1, 1) for step in (-1, 1)]
    assert fault(Track(START, gates, obstacles=poles)) is None
    blocked = Track(START, gates, obstacles=[*poles[1:], pole(*places[-1])])
    assert "obstacle 256 blocks gate 64" in fault(blocked)


def test_random_gates_must_be_wider_than_the_drone():
    wide = dataclasses.replace(Vehicle.load("x500"), radius=0.6)
    with pytest.raises(ValueError, match=r"random: its gates are 1\.2 m wide, too narrow"):
        VecSim("race", track="random", vehicle=wide)


def test_a_track_stored_before_there_was_jitter_is_checked_with_it():
    stored = to_json(VecSim("race").options)
    older = from_json({name: value for name, value in stored.items() if "_jitter" not in name})
    with pytest.raises(ValueError, match="gate 3 is in the ground"):
        VecSim("race", **older, gate_jitter=(0, 0, 0.7))
