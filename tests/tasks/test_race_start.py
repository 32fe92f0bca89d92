"""Where a race begins: at the line, a fixed step past a gate, or at a recorded crossing."""

import copy

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import VecSim
from support.flight import attitude, worst
from support.racing import gate_axes, in_gate_frame, race_sim


def gate_behind(sim: VecSim) -> np.ndarray:
    """The index of the gate that each drone has just come through, or -1 at the line."""
    track = sim.get_track()
    places = np.array([*(gate.position for gate in track.gates), track.start])
    nearest = np.linalg.norm(sim.get_state()["position"][:, None] - places, axis=-1).argmin(1)
    return np.where(nearest == len(track.gates), -1, nearest)


def fly_through_gate_one(sim: VecSim) -> dict[str, np.ndarray]:
    """Each drone in its own way. Returns the states just after."""
    random, count = np.random.default_rng(0), sim.num_envs
    while (elsewhere := ~np.isin(gate_behind(sim), (-1, 4))).any():
        sim.reset(mask=elsewhere)
    sim.set_state(
        position=random.uniform((-0.2, 3.9, 1.3), (0.2, 3.95, 1.7), (count, 3)),
        velocity=random.uniform((-2, 7, -2), (2, 12, 2), (count, 3)),
        quaternion=Rotation.from_rotvec(random.normal(size=(count, 3))).as_quat(),
        body_rates=random.uniform(-5, 5, (count, 3)),
    )
    assert sim.step(np.zeros((count, 4)))[4]["gates_passed"].all()
    return sim.get_state()


def test_the_line_faces_the_first_gate_with_a_little_jitter():
    state = race_sim(500, track="uzh").get_state()
    yaw, pitch, roll = attitude(state).as_euler("ZYX").T
    assert 0.09 < worst(state["position"], (-5, 4.7, 0.61)) <= 0.1
    assert 0.09 < worst(yaw, np.arctan2(-0.86 - 4.7, -0.6 + 5)) <= 0.1
    assert worst([pitch, roll]) < 1e-6
    assert not (state["velocity"].any() or state["body_rates"].any())


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [0.2] + [0.16] * 5),
        ({"spawn_mid_course_prob": 1}, [0] + [0.2] * 5),
        ({"num_gates": 3}, [0.2, 0.4, 0.4, 0, 0, 0]),
        ({"num_gates": 1}, [1, 0, 0, 0, 0, 0]),
    ],
    ids=str,
)
def test_shares_of_the_starting_places(options, shares):
    found = np.bincount(gate_behind(VecSim("race", 4000, **options)) + 1, minlength=6) / 4000
    assert worst(found, shares) < 0.025  # measured 0.017
    np.testing.assert_array_equal(found == 0, np.equal(shares, 0))


def test_with_no_crossing_yet_it_starts_a_fixed_step_past_the_gate():
    sim = race_sim(65, spawn_mid_course_prob=1, spawn_jitter=0)
    state, behind = sim.get_state(), gate_behind(sim)
    gates = [sim.get_track().gates[index] for index in behind]
    normals = np.array([gate_axes(gate)[1] for gate in gates])
    error = worst(state["position"], [gate.position for gate in gates] + 0.5 * normals)
    assert error < 2e-6  # measured 4.2e-7
    assert worst(state["velocity"], 1.5 * normals) < 2e-6  # measured 5.3e-8
    assert worst(attitude(state).apply([1, 0, 0]), normals) < 2e-6  # measured 5.7e-8
    info = sim.step(np.zeros((65, 4)))[4]
    np.testing.assert_array_equal(info["next_gate"], (behind + 1) % 5)
    assert not info["gates_passed"].any()


@pytest.mark.parametrize("jitter", [0, 1])
def test_it_starts_from_the_drones_own_crossing_in_every_later_episode(jitter):
    sim = race_sim(200, spawn_mid_course_prob=1, spawn_jitter=jitter)
    crossing = fly_through_gate_one(sim)
    for _ in range(4):
        sim.reset()
        state, there = sim.get_state(), gate_behind(sim) == 0
        assert there.sum() > 20
        assert worst(state["velocity"][~there]) <= 2  # the other gates have no record
        for key, noise in [("position", 0.1), ("velocity", 0.5), ("body_rates", 0.5)]:
            gap = worst(state[key][there], crossing[key][there])
            assert abs(gap - 0.9 * jitter * noise) < 0.1 * jitter * noise + 1e-3  # stored to 1/1024
        turn = (attitude(crossing).inv() * attitude(state)).as_rotvec()[there]
        assert worst(turn) < 0.1 * jitter + 1e-4


def test_a_seeded_reset_forgets_the_crossings_of_the_masked_drones_only():
    sim = race_sim(200, spawn_mid_course_prob=1)
    fly_through_gate_one(sim)
    mask = np.arange(200) % 2 == 0
    sim.reset(seed=5, mask=mask)
    sim.reset()
    fast = sim.get_state()["velocity"][:, 1] > 5
    np.testing.assert_array_equal(fast, ~mask & (gate_behind(sim) == 0))


def test_a_copy_keeps_the_crossings():
    sim = race_sim(33, spawn_mid_course_prob=1)
    fly_through_gate_one(sim)
    twin = copy.deepcopy(sim)
    np.testing.assert_array_equal(twin.reset(), sim.reset())
    assert twin.get_state()["velocity"].max() > 5


def test_noise_never_starts_a_drone_in_a_frame_or_before_the_gate():
    sim = race_sim(2000, spawn_mid_course_prob=1, spawn_jitter=5)
    fly_through_gate_one(sim)
    sim.reset()
    there = gate_behind(sim) == 0
    local = in_gate_frame(sim.get_track().gates[0], sim.get_state()["position"][there])
    assert local[:, 1].min() > 0
    assert 0.4 < worst(local[:, [0, 2]]) < 0.45


@pytest.mark.parametrize("track", ["train", "eval", "uzh", "split-s", "random"])
def test_no_start_ends_in_its_first_step(track):
    sim = VecSim("race", 2000, track=track)
    assert not sim.step(np.zeros((2000, 4)))[4]["reason"].any()


@pytest.mark.parametrize("share", [0, 0.3])
def test_only_a_share_of_starts_replays_the_crossing(share):
    sim = race_sim(4000, spawn_mid_course_prob=1, spawn_jitter=0, spawn_replay_prob=share)
    fly_through_gate_one(sim)
    sim.reset()
    speeds = np.linalg.norm(sim.get_state()["velocity"][gate_behind(sim) == 0], axis=1)
    assert np.mean(abs(speeds - 1.5) > 1e-3) == pytest.approx(share, abs=0.05)
