"""What a simulator says of its surroundings, against geometry in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from flybots import Gate, Track, VecSim, backends
from support.flight import attitude, generic_state, reasons
from support.racing import clearance, glide, race_sim


def to_nearest(gates, points):
    return np.min([points[:, 2], *(clearance(gate, points) for gate in gates)], axis=0)


def among_gates(drones, **options):
    sim, state = VecSim("race", drones, **options), generic_state(drones)
    centres = [sim.get_track(i).gates[i % 2].position for i in range(drones)]
    position = centres + state["position"] * (0.7, 0.7, 0.3)
    sim.set_state(position=position, quaternion=state["quaternion"])
    return sim, position, attitude(state)


@pytest.mark.parametrize(
    ("task", "ground", "pad", "ball"),
    [
        ("free", None, 0, 0),
        ("hover", 0.05, 0, 0.25),
        ("waypoint", 0.05, 0, 0.25),
        ("landing", 0.05, 0.6, 0),
        ("trajectory", 0.05, 0, 0),
    ],
)
def test_the_scenery_of_each_task(task, ground, pad, ball):
    sim = VecSim(task)
    scenery = sim.get_scenery()
    assert (scenery.ground, scenery.pad_radius, scenery.goal_radius) == (ground, pad, ball)
    assert scenery.gates == ()
    sim.set_state(position=(0, 0, 2.05), quaternion=(0, 0, 0, 1))
    down = 30 if ground is None else 2
    assert_allclose(sim.get_clearance(far=30), [down], 1e-6)
    rays = [(0, 0, -7), (0, 0, 1), (1, 0, 0), (0, 1, -1)]
    assert_allclose(sim.get_ranges(rays, 30), [[down, 30, 30, min(down * 2**0.5, 30)]], 1e-6)


@pytest.mark.parametrize("track", ["eval", "random"])
def test_the_gates_are_those_that_each_drone_races(track):
    sim = VecSim("race", 11, track=track, num_gates=3, gate_offset=(1, 0, 1), frame_width=0.2)
    for drone in (0, 10):
        scenery, gates = sim.get_scenery(drone), sim.get_track(drone).gates[:3]
        assert_allclose([g.position for g in scenery.gates], [g.position for g in gates], atol=1e-5)
        turn = [a.yaw - np.radians(b.yaw_deg) for a, b in zip(scenery.gates, gates, strict=True)]
        assert_allclose(np.cos(turn), 1, atol=1e-6)
        assert_allclose([gate.frame_width for gate in scenery.gates], 0.2, 1e-6)
        assert scenery.frame_depth == pytest.approx(0.08)
    assert (sim.get_scenery(0) == sim.get_scenery(10)) == (track != "random")


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("track", ["train", "random"])
def test_clearance_and_ranges(track, backend):
    sim, position, rotation = among_gates(43, track=track, backend=backend)
    rays = np.random.default_rng(0).normal(size=(60, 3))
    distances, ranges, ground = (
        sim.get_clearance(),
        sim.get_ranges(rays, 8),
        sim.get_scenery().ground,
    )
    hits = 0
    for drone in range(43):
        gates = [
            replace(gate, position=np.subtract(gate.position, (0, 0, ground)))
            for gate in sim.get_track(drone).gates
        ]
        origin = position[drone] - (0, 0, ground)
        assert distances[drone] == pytest.approx(to_nearest(gates, origin[None])[0], abs=1e-5)
        directions = rotation[drone].apply(rays / np.linalg.norm(rays, axis=1, keepdims=True))
        ends = origin + ranges[drone, :, None] * directions
        stopped = ranges[drone] < 8
        assert_allclose(to_nearest(gates, ends)[stopped], 0, atol=1e-4)
        on_the_way = np.linspace(origin, ends, 100, endpoint=False)[:, ranges[drone] > 0]
        assert (to_nearest(gates, on_the_way.reshape(-1, 3)) > 0).all()
        hits += np.sum(stopped & (ends[:, 2] > 0.01))
    assert hits > 50


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sim: sim.get_scenery(3), "drone must be a whole number from 0 to 2"),
        (lambda sim: sim.get_clearance(-1), "far"),
        (lambda sim: sim.get_ranges((0, 0, 0)), "none of them zero"),
        (lambda sim: sim.get_ranges([(1, 0)]), "rows of x, y, z"),
        (lambda sim: sim.get_ranges((1, 0, np.nan)), "finite"),
    ],
)
def test_a_bad_question_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(VecSim("race", 3))


@pytest.mark.parametrize("backend", backends.available())
def test_two_gates_in_one_step_both_count_and_only_in_their_order(backend):
    def passed(*places):
        gates = [Gate((0, y, 2), 0) for y in places]
        sim = race_sim(track=Track((0, 0, 2), [*gates, Gate((6, 3, 2), 180)]), backend=backend)
        sim.set_options(gate_bonus=1)
        info = glide(sim, (0, 3.8, 2), (0, 4.7, 2))[4]
        assert reasons(sim, info) == ["flying"]
        return info["gates_passed"][0], info["next_gate"][0], info["reward_gate"][0]

    assert passed(4, 4.5) == (2, 2, 2)
    assert passed(4.5, 4) == (1, 1, 1)
