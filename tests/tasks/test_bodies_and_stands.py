"""A drone that collides as a box, gates on stands, tilted gates, and the heading at the start."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial.transform import Rotation

from flybots import Gate, Obstacle, Track, VecSim
from flybots.sim.descriptions import Scenery
from support.courses import JITTER, MIXED
from support.flight import attitude, reasons, worst
from support.racing import GLIDER, gate_axes, glide, race_sim

SIDES = np.array([0.4, 0.3, 0.06])
SLAB = replace(GLIDER, body=SIDES, motor_time_constant=0)
WINDOW = Gate((0, 4, 2), 30, (0.9, 0.6), pitch_deg=15, frame_width=0.15)
POSTED = Track((0, 0, 1), [replace(WINDOW, stand=0.2), Gate((3, 0, 1.5), 180)])


def overlap(boxes, centre, rotation, path):
    """By how much the drone's box could shrink and still meet one of these (centre, axes, half
    sides) somewhere on its path. A linear program in the point, the time and that margin."""
    best = -np.inf
    for middle, axes, halves in boxes:
        own = np.c_[rotation.T, -rotation.T @ path]
        sides = np.vstack([np.c_[axes, np.zeros(3)], own])
        offsets = np.r_[axes @ middle, rotation.T @ centre]
        margin = np.tile(np.r_[np.zeros(3), np.ones(3)], 2)
        limits = np.r_[halves, SIDES / 2]
        found = optimize.linprog(
            [0, 0, 0, 0, -1],
            np.c_[np.vstack([sides, -sides]), margin],
            np.r_[limits + offsets, limits - offsets],
            bounds=[(None, None)] * 3 + [(0, 1), (None, None)],
        )
        best = max(best, -found.fun)
    return best


def test_a_box_hits_a_frame_just_where_a_linear_program_says():
    count, random = 120, np.random.default_rng(0)
    axes = gate_axes(WINDOW)
    bars = [((s * 0.525, 0, 0), (0.075, 0.04, 0.45)) for s in (-1, 1)]
    bars += [((0, 0, s * 0.375), (0.6, 0.04, 0.075)) for s in (-1, 1)]
    bars = [(WINDOW.position + np.array(at) @ axes, axes, np.array(half)) for at, half in bars]
    start = WINDOW.position + random.uniform(-1, 1, (count, 3)) * (0.4, 0.3, 0.3) @ axes
    turns = Rotation.from_quat(random.normal(size=(count, 4)))
    sim = race_sim(count, vehicle=SLAB, track=Track((0, 0, 1), [WINDOW]))
    velocity = random.normal(0, 6, (count, 3))
    sim.set_state(position=start, velocity=velocity, quaternion=turns.as_quat())
    hit = np.array(reasons(sim, sim.step(np.zeros((count, 4)))[-1])) == "gate_collision"
    paths = sim.get_state()["position"] - start
    depth = np.array(
        [overlap(bars, *one) for one in zip(start, turns.as_matrix(), paths, strict=True)]
    )
    is_clear = abs(depth) > 2e-3
    assert 30 < hit.sum() < 90
    assert is_clear.sum() > 0.95 * count
    assert (hit == (depth > 0))[is_clear].all()


@pytest.mark.parametrize(("gap", "ending"), [(0.004, "flying"), (-0.004, "obstacle_collision")])
@pytest.mark.parametrize("axis", [1, 2])
def test_a_box_passes_a_ball_by_its_own_half_side(axis, gap, ending):
    ball = Obstacle("sphere", (4, 0, 2), radius=0.1)
    sim = race_sim(vehicle=SLAB, track=Track((0, 0, 1), [WINDOW], obstacles=[ball]))
    beside = ball.position + np.eye(3)[axis] * (0.1 + SIDES[axis] / 2 + gap)
    path = np.add(beside, [(-0.5, 0, 0), (0.5, 0, 0)])
    assert reasons(sim, glide(sim, *path)[-1]) == [ending]


def test_a_stand_reaches_from_the_ground_to_its_gates_lowest_bar_wherever_that_is():
    jitter = {"gate_jitter": (0.3, 0.3, 0.2), "gate_yaw_jitter_deg": 20, "gate_tilt_jitter_deg": 10}
    sim = race_sim(5, track=POSTED, gate_offset=(1, 0, 0.5), **jitter)
    for drone in range(5):
        scenery = sim.get_scenery(drone)
        gate, (post,) = scenery.gates[0], scenery.obstacles
        top = gate.position - gate.axes[2] * 0.45
        assert_allclose(post.position, top * (1, 1, 0.5), atol=1e-5)
        assert_allclose(post.half_extent, (0.1, 0.1, top[2] / 2), atol=1e-5)
    assert (
        np.ptp([sim.get_scenery(drone).obstacles[0].position for drone in range(5)], 0).min() > 0.02
    )


def test_a_stand_is_hit_and_drawn():
    sim = race_sim(track=POSTED)
    (post,), (drawn,) = sim.get_scenery().obstacles, Scenery.of(POSTED).obstacles
    assert_allclose([*post.position, post.yaw], [*drawn.position, drawn.yaw], atol=1e-6)
    path = np.add(post.position, [(0, -0.5, 0), (0, 0.5, 0)])
    assert reasons(sim, glide(sim, *path)[-1]) == ["obstacle_collision"]


def test_a_stand_through_another_gate_is_refused():
    gates = [Gate((0, 4, 3), 0, stand=0.3), Gate((0, 4, 1), 180, 0.7)]
    with pytest.raises(ValueError, match="the stand of gate 1 blocks gate 2"):
        VecSim("race", track=Track((0, 0, 1), gates))


def test_gates_tilt_by_up_to_their_jitter_and_a_repeat_with_its_frame():
    sim = race_sim(300, track=MIXED, gate_tilt_jitter_deg=8)
    axes = np.array([[gate.axes for gate in sim.get_scenery(i).gates] for i in range(300)])
    for index in (0, 1, 4):
        turn = gate_axes(MIXED.gates[index]) @ axes[:, index].transpose(0, 2, 1)
        yaw, pitch, roll = Rotation.from_matrix(turn).as_euler("ZXY", degrees=True).T
        assert worst(yaw) < 0.1
        assert min(stats.kstest(one, "uniform", (-8, 16)).pvalue for one in (roll, pitch)) > 1e-3
    assert_allclose(axes[:, 2], axes[:, 0] * np.array([[-1], [-1], [1]]), atol=1e-4)


@pytest.mark.parametrize("is_horizontal", [False, True])
def test_a_horizontal_range_sees_a_gate_from_far_below(is_horizontal):
    options = {"sensor_range": 0.7, "horizontal_sensor_range": is_horizontal}
    sim = race_sim(track=MIXED, **JITTER, **options)
    below = np.array(sim.get_scenery().gates[0].position) - (0.6, 0, 2)
    glide(sim, below, below)
    assert sim.snapshot()["gates_seen"][0, 0] == is_horizontal


def test_a_track_may_say_where_the_nose_points_at_the_start():
    track = replace(POSTED, start_yaw_deg=-130)
    assert Track.from_dict(track.to_dict()) == track != POSTED
    for floor in (False, True):
        state = race_sim(track=track, spawn_jitter=0, floor=floor).get_state()
        assert_allclose(attitude(state).as_euler("ZYX", degrees=True), [(-130, 0, 0)], atol=1e-3)


def test_lsy_5_comes_back_to_its_second_gate():
    four, five = Track.load("lsy-4"), Track.load("lsy-5")
    assert replace(five, gates=five.gates[:4]) == four
    assert [gate.frame_index for gate in five.placed_gates()] == [0, 1, 2, 3, 1]
    assert len(Scenery.of(five).obstacles) == 8
