"""Passes, collisions, laps and endings."""

from dataclasses import replace

import numpy as np
import pytest

from flybots import Track, backends
from support.flight import reasons, worst
from support.racing import GLIDER, cross, glide, race_sim

TURNED = Track((0, 0, 1), [{"position": (3, 4, 2), "yaw_deg": -130}])
EDGES = np.array([[1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1], [1, 0, 1], [-1, 0, -1]])


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("speed", [0.5, 50])
@pytest.mark.parametrize(
    ("radius", "offset", "passed", "reason"),
    [
        (0.001, 0.597, 1, "flying"),
        (0.001, 0.603, 0, "gate_collision"),
        (0.001, 0.697, 0, "gate_collision"),
        (0.001, 0.703, 0, "flying"),
        (0.15, 0.448, 1, "flying"),
        (0.15, 0.452, 0, "gate_collision"),
        (0.15, 0.852, 0, "flying"),
    ],
)
def test_each_edge_and_corner(backend, speed, radius, offset, passed, reason):
    sim = race_sim(6, track=TURNED, vehicle=replace(GLIDER, radius=radius), backend=backend)
    _, _, terminated, _, info = cross(sim, 0, EDGES * offset, speed)
    assert info["gates_passed"].tolist() == [passed] * 6
    assert reasons(sim, info) == [reason] * 6
    assert terminated.tolist() == [reason != "flying"] * 6
    assert info["reward_crash"].tolist() == [-5 * (reason != "flying")] * 6


def test_the_sphere_rounds_the_frames_outer_corner():
    sim = race_sim(6, track=TURNED)
    info = cross(sim, 0, EDGES * 0.84)[4]
    assert reasons(sim, info) == ["gate_collision"] * 4 + ["flying"] * 2


def test_the_edges_of_the_opening_without_a_frame_in_the_way():
    point = replace(GLIDER, radius=0)
    sim = race_sim(12, track=TURNED, vehicle=point, frame_width=0, frame_depth=0)
    info = cross(sim, 0, np.vstack([EDGES * 0.599, EDGES * 0.601]))[4]
    assert info["gates_passed"].tolist() == [1] * 6 + [0] * 6


def test_backwards_and_out_of_order_count_nothing():
    sim = race_sim()
    for index, speed in [(0, -10), (1, 10), (4, 10)]:
        info = cross(sim, index, speed=speed)[4]
        assert (info["gates_passed"][0], info["next_gate"][0], info["reason"][0]) == (0, 0, 0)
    assert cross(sim, 0)[4]["gates_passed"][0] == 1
    assert cross(sim, 0)[4]["gates_passed"][0] == 1


@pytest.mark.parametrize("speed", [50, -50])
@pytest.mark.parametrize("index", range(5))
def test_every_gate_is_solid_from_both_sides(index, speed):
    sim = race_sim()
    assert reasons(sim, cross(sim, index, (0.65, 0, 0), speed)[4]) == ["gate_collision"]


def test_laps_are_counted_and_timed_between_passes_of_the_first_gate():
    sim = race_sim(gate_bonus=2)
    infos = [cross(sim, index % 5)[4] for index in range(10)]
    infos.append(cross(sim, 0, (0, 10 * sim.dt / 4, 0))[4])  # a quarter of a step early
    by_step = {name: [info[name][0] for info in infos] for name in infos[0]}
    assert by_step["gates_passed"] == list(range(1, 12))
    assert by_step["laps"] == [0] * 4 + [1] * 5 + [2] * 2
    assert by_step["reward_gate"] == [2] * 11
    assert by_step["reward_progress"] == [0] * 11
    steps = np.array(by_step["lap_time"]) / sim.dt
    assert worst(steps, [0] * 5 + [5] + [0] * 4 + [4.75]) < 1e-4  # measured 4.8e-7


@pytest.mark.parametrize("num_gates", [1, 3])
def test_num_gates_removes_the_rest_and_truncates_at_the_last(num_gates):
    sim = race_sim(num_gates=num_gates, bounds_margin=20)
    assert reasons(sim, cross(sim, 3, (0.65, 0, 0))[4]) == ["flying"]
    for index in range(num_gates):
        _, _, terminated, truncated, info = cross(sim, index)
        assert (terminated[0], truncated[0]) == (False, index == num_gates - 1)
    assert reasons(sim, info) == ["finished"]
    assert (info["laps"][0], info["reward_crash"][0]) == (0, 0)


def test_num_gates_of_all_is_a_closed_course():
    sim = race_sim(num_gates=5)
    info = [cross(sim, index)[4] for index in range(5)][-1]
    assert (info["laps"][0], info["reason"][0]) == (1, 0)


def test_gate_offset_moves_the_gates_and_not_the_start():
    sim = race_sim(gate_offset=(2, -1, 0.5), spawn_jitter=0)
    assert worst(sim.get_state()["position"], (0, 0, 0.5)) == 0
    assert glide(sim, (0, 3.9, 1.5), (0, 4.1, 1.5))[4]["gates_passed"][0] == 0
    assert glide(sim, (2, 2.9, 2), (2, 3.1, 2))[4]["gates_passed"][0] == 1


@pytest.mark.parametrize(
    ("inside", "outside", "reason"),
    [
        ((3, 0, 0.01), (3, 0, -0.01), "ground_contact"),
        ((-5.99, 0, 1), (-6.01, 0, 1), "out_of_bounds"),
        ((14.49, 0, 1), (14.51, 0, 1), "out_of_bounds"),
        ((3, -5.99, 1), (3, -6.01, 1), "out_of_bounds"),
        ((3, 14.49, 1), (3, 14.51, 1), "out_of_bounds"),
        ((3, 0, 7.99), (3, 0, 8.01), "out_of_bounds"),
    ],
)
def test_ground_and_bounds(inside, outside, reason):
    sim = race_sim(2)
    _, _, terminated, _, info = glide(sim, [inside, outside], [inside, outside])
    assert reasons(sim, info) == ["flying", reason]
    assert terminated.tolist() == [False, True]
    assert info["reward_crash"].tolist() == [0, -5]


def test_a_waypoint_is_passed_from_any_side_even_at_50_m_per_s():
    sim = race_sim(4, track="split-s")
    centre = np.array(sim.get_track().gates[0].position)
    beside = np.array([[0, 0.29, 0], [0, 0, -0.29], [0, 0.31, 0], [0, 0.65, 0]])
    half = np.outer([1, -1, 1, 1], [25 * sim.dt, 0, 0])
    info = glide(sim, centre + beside - half, centre + beside + half)[4]
    assert info["gates_passed"].tolist() == [1, 1, 0, 0]
    assert reasons(sim, info) == ["flying"] * 4


def test_a_gate_has_its_own_size():
    sim = race_sim(2, track="uzh")
    info = cross(sim, 0, [[0.59, 0, 0], [0.61, 0, 0]])[4]
    assert reasons(sim, info) == ["flying", "gate_collision"]
