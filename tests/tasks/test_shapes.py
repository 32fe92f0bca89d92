"""Passes, collisions and distances with every shape, against fine steps in NumPy."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from flybots import Gate, Obstacle, Track, VecSim, backends
from support.courses import JITTER, MIXED, OBLONG, as_drawn, to_frames, to_obstacles
from support.flight import attitude, generic_state, reasons, worst
from support.racing import (
    GLIDER,
    beyond_opening,
    gate_axes,
    gate_corners,
    glide,
    in_gate_frame,
    race_sim,
)

PLACE, START, COUNT = (2, 5, 4), (0, -3, 1), 1501
FAR_GATE = Gate((-9, 0, 2), 90)
GATES = {
    "oblong": Gate(PLACE, 130, (2, 0.6), frame_width=0.25),
    "pitched": Gate(PLACE, -40, pitch_deg=55),
    "rolled": Gate(PLACE, 70, (0.8, 1.6), roll_deg=30),
    "dive": Gate(PLACE, 20, (1.5, 0.9), pitch_deg=-90),
    "round": Gate(PLACE, -110, 1.3, pitch_deg=-25, shape="circle", frame_width=0.3),
    "thin hoop": Gate(PLACE, 15, 0.5, shape="circle", frame_width=0.01),
    "all turns": replace(OBLONG, position=PLACE),
}
OBSTACLES = {
    "thin pole": Obstacle("cylinder", PLACE, radius=0.015, height=1.5),
    "drum": Obstacle("cylinder", PLACE, radius=0.7, height=0.3),
    "box": Obstacle("box", PLACE, size=(1.2, 0.5, 0.8), yaw_deg=-25),
    "sheet": Obstacle("box", PLACE, size=(0.01, 1.5, 1), yaw_deg=50),
    "sphere": Obstacle("sphere", PLACE, radius=0.4),
}
VEHICLES = [GLIDER, replace(GLIDER, radius=0.06)]
DOUBT = 1e-3  # m; samples are up to 3.5 mm apart, and a near miss is flat along the path
every_backend = pytest.mark.parametrize("backend", backends.available())


def fly_through(sim, middles):
    """One step each, in any direction at 1 to 50 m/s. Returns the paths, drone x sample x 3."""
    random = np.random.default_rng(1)
    ways = random.normal(size=(sim.num_envs, 3))
    ways *= random.uniform(1, 50, (sim.num_envs, 1)) / np.linalg.norm(ways, axis=1, keepdims=True)
    starts = middles - ways * sim.dt / 2
    info = glide(sim, starts, starts + ways * sim.dt)[4]
    return np.linspace(starts, sim.get_state()["position"], 300, axis=1), info


def about(gate, count):
    reach = np.max(gate.size) / 2 + 0.4
    local = np.random.default_rng(0).uniform(-1, 1, (count, 3)) * (reach, 0.3, reach)
    local[::2, ::2] *= np.divide(gate.size, 3 * reach)  # half of them in the opening
    return gate.position + local @ gate_axes(gate)


def check_outcomes(sim, paths, info, gate, gates, obstacles=(), passed_before=0):
    """Returns how often each outcome was checked."""
    frame = to_frames(gates, paths).min(axis=1) - sim.vehicle.radius
    obstacle = to_obstacles(obstacles, paths).min(axis=1) - sim.vehicle.radius
    through = in_gate_frame(gate, paths)[..., 1]
    crosses = (through[:, :-1] <= 0) & (through[:, 1:] > 0)
    inside = beyond_opening(gate, paths[:, 1:]).max(axis=-1) < 0
    expected = np.select(
        [frame < 0, obstacle < 0, (crosses & inside).any(axis=1)],
        ["gate_collision", "obstacle_collision", "passed"],
        "flying",
    )
    passed = info["gates_passed"] > passed_before
    found = np.where(passed, "passed", reasons(sim, info))
    assert set(np.array(reasons(sim, info))[passed]) <= {"flying"}
    sure = (abs(frame) > DOUBT) & (abs(obstacle) > DOUBT) & ((frame > 0) | (obstacle > 0))
    assert sure.mean() > 0.9
    np.testing.assert_array_equal(found[sure], expected[sure])
    return Counter(expected[sure])


@every_backend
@pytest.mark.parametrize("name", GATES)
def test_passes_and_collisions_at_a_gate(name, backend):
    gate, vehicle = GATES[name], VEHICLES[list(GATES).index(name) % 2]
    sim = race_sim(COUNT, track=Track(START, [gate, FAR_GATE]), vehicle=vehicle, backend=backend)
    counts = check_outcomes(sim, *fly_through(sim, about(gate, COUNT)), gate, [gate])
    assert min(counts[outcome] for outcome in ("gate_collision", "passed", "flying")) > 20


@every_backend
@pytest.mark.parametrize("name", OBSTACLES)
def test_collisions_with_an_obstacle(name, backend):
    obstacle, vehicle = OBSTACLES[name], VEHICLES[list(OBSTACLES).index(name) % 2]
    track = Track(START, [FAR_GATE], obstacles=[obstacle])
    sim = race_sim(COUNT, track=track, vehicle=vehicle, backend=backend, bounds_margin=50)
    placed = obstacle.placed()
    local = np.random.default_rng(0).uniform(-1, 1, (COUNT, 3)) * np.add(placed.half_extent, 0.5)
    paths, info = fly_through(sim, PLACE + Rotation.from_euler("z", placed.yaw).apply(local))
    counts = check_outcomes(sim, paths, info, FAR_GATE, [FAR_GATE], [obstacle])
    assert min(counts["obstacle_collision"], counts["flying"]) > 100
    hit = np.array(reasons(sim, info)) == "obstacle_collision"
    assert (info["reward_crash"] == -5 * hit).all()


def test_a_repeat_is_passed_only_the_way_that_it_is_listed():
    there, ring, back = MIXED.gates[:3]
    sim = race_sim(COUNT, track=MIXED)
    for gate in (there, ring):
        way = gate_axes(gate)[1] / 10
        glide(sim, gate.position - way, gate.position + way)
    paths, info = fly_through(sim, about(back, COUNT))
    counts = check_outcomes(sim, paths, info, back, [there], MIXED.obstacles, passed_before=2)
    assert min(counts["gate_collision"], counts["passed"]) > 50


def test_gates_on_one_bar_and_a_pole_beside_them():
    upper, lower = Gate(PLACE, 30), Gate(np.subtract(PLACE, (0, 0, 1.3)), -150)
    pole = Obstacle("cylinder", (2.6, 5, 3), radius=0.05, height=6)
    sim = race_sim(COUNT, track=Track(START, [upper, lower], obstacles=[pole]))
    paths, info = fly_through(sim, about(upper, COUNT) - (0, 0, 0.3))
    assert min(check_outcomes(sim, paths, info, upper, [upper, lower], [pole]).values()) > 20


@every_backend
def test_each_drone_meets_the_course_as_it_was_drawn_for_it(backend):
    sim = race_sim(203, track=MIXED, backend=backend, **JITTER)
    things = [MIXED.gates[0], MIXED.gates[1], MIXED.gates[4], *MIXED.obstacles]
    middles = [things[n % 6].position for n in range(203)] + generic_state(203)["position"] / 3
    paths, info = fly_through(sim, middles)
    counts, found = Counter(), reasons(sim, info)
    for drone, path in enumerate(paths):
        gates, obstacles = as_drawn(sim, drone)
        gaps = np.array([to_frames(gates, path).min(), to_obstacles(obstacles, path).min()]) - 0.15
        if abs(gaps).min() > DOUBT:
            expected = np.select(gaps < 0, ["gate_collision", "obstacle_collision"], "flying")
            assert found[drone] == expected
            counts[found[drone]] += 1
    assert min(counts.values()) > 20


def test_bounds_hold_the_drones_centre_in_place_of_the_margin():
    low, high = np.array([(-12, -4, 0.8), (-1, 9, 3.5)])
    track = Track((-3, 0, 1), [Gate((-9, 0, 2), radius=0.01), Gate((-9, 1, 2), radius=0.01)])
    sim = race_sim(COUNT, track=replace(track, bounds=(low, high)))
    middles = np.random.default_rng(0).uniform(low - (1, 1, 0.2), high + 1, (COUNT, 3))
    paths, info = fly_through(sim, middles)
    outside = ((paths[:, -1] < low) | (paths[:, -1] > high)).any(axis=1)
    assert 0.2 < outside.mean() < 0.8
    assert reasons(sim, info) == np.where(outside, "out_of_bounds", "flying").tolist()


@every_backend
def test_clearance_and_ranges_among_every_shape(backend):
    sim, state = VecSim("race", 25, track=MIXED, backend=backend, **JITTER), generic_state(25)
    sim.reset()
    things = [*MIXED.gates[:2], *MIXED.obstacles]
    position = [things[n % 5].position for n in range(25)] + state["position"] * 0.6
    sim.set_state(position=position, quaternion=state["quaternion"])
    rays = np.random.default_rng(0).normal(size=(150, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    distances, ranges, hits = sim.get_clearance(), sim.get_ranges(rays, 3), 0
    for drone, origin in enumerate(position):
        gates, obstacles = as_drawn(sim, drone)

        def to_nearest(points, gates=gates, obstacles=obstacles):
            solids = to_frames(gates, points), to_obstacles(obstacles, points)
            return np.min([*solids, points[..., 2]], axis=0)

        assert distances[drone] == pytest.approx(to_nearest(origin), abs=1e-5)
        ends = origin + ranges[drone, :, None] * attitude(state)[drone].apply(rays)
        stopped = ranges[drone] < 3
        assert_allclose(to_nearest(ends)[stopped], 0, atol=1e-4)
        on_the_way = np.linspace(origin, ends, 100, endpoint=False)[:, ranges[drone] > 0]
        assert (to_nearest(on_the_way) > 0).all()
        hits += np.sum(stopped & (ends[:, 2] > 0.01) & (ranges[drone] > 0))
    assert hits > 200


@pytest.mark.parametrize("name", GATES)
def test_a_gate_is_observed_by_its_corners(name):
    sim, state = race_sim(7, track=Track(START, [GATES[name]])), generic_state(7)
    sim.set_state(**state)
    expected = (gate_corners(GATES[name]) - state["position"][:, None]) @ attitude(
        state
    ).as_matrix()
    seen = sim.observe()[:, sim.observation_slices["gate_corners"]]
    assert worst(seen, expected.reshape(7, 12)) < 1e-5
