"""Courses of so many things that the core searches them, and jitters only those that are near."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from flybots import Gate, MLPPolicy, Obstacle, Track, VecSim, backends
from support.courses import JITTER, MIXED, as_drawn, to_frames, to_obstacles
from support.flight import attitude, random_actions, reasons, record
from support.racing import gate_corners, glide, race_sim

POSTED = replace(MIXED, gates=[*MIXED.gates[:4], replace(MIXED.gates[4], stand=0.1)])
OUT_OF_THE_WAY = [Obstacle("sphere", (n, 40, 2), radius=0.3) for n in range(140)]
SENSED = JITTER | {"sensor_range": 1.5, "observe_obstacles": True, "gates_ahead": 2}


def on_ring(turns, radius):
    return radius * np.cos(2 * np.pi * turns), radius * np.sin(2 * np.pi * turns), 2


RING = Track(
    on_ring(-0.02, 20),
    [Gate(on_ring(n / 30, 20), 12 * n) for n in range(30)],
    obstacles=[
        replace(MIXED.obstacles[n % 3], position=on_ring(n / 150, 20 + 3 * (-1) ** n))
        for n in range(150)
    ],
)
CASES = [
    ("race", SENSED | {"track": POSTED, "clearance_weight": 1, "gate_tilt_jitter_deg": 10}, []),
    ("race", SENSED | {"track": POSTED, "horizontal_sensor_range": True}, []),
    (
        "hover",
        {"obstacle_jitter": (0.3, 0.3, 0.3)},
        [Obstacle("cylinder", (x, 0.5, 0), radius=0.2, height=9) for x in (-1, 1)],
    ),
]


def with_and_without_far_obstacles(task, options, own, **more):
    for obstacles in (own, own + OUT_OF_THE_WAY):
        given = {"obstacles": obstacles} if obstacles else {}
        yield VecSim(task, 19, 3, threads=1, **options, **given, **more)


@pytest.mark.parametrize(("task", "options", "own"), CASES)
def test_far_obstacles_change_no_flight(task, options, own):
    actions = random_actions(120, 19, limit=0.5)
    few, many = with_and_without_far_obstacles(task, options, own)
    assert_equal(record(many, actions), record(few, actions))


@pytest.mark.parametrize(("task", "options", "own"), CASES)
def test_far_obstacles_change_no_gradient(task, options, own):
    cost = {"frames": 1, "obstacles": 1, "detour": 1, "softness": 0.5} if task == "race" else {}
    results = []
    for sim in with_and_without_far_obstacles(task, options, own):
        policy = MLPPolicy(sim.observation_size, 4, (6,), activation="tanh")
        at = np.random.default_rng(0).normal(0, 0.1, len(policy.parameters))
        shape, gradient = policy.core_shape(backends.load(sim.backend)), np.zeros(len(at), "f")
        mean = sim.engine.policy_gradient(shape, at, gradient, 20, 1e9, True, cost, at, 0)
        results.append([mean, *gradient])
    assert_allclose(*results, rtol=1e-4, atol=1e-6, equal_nan=False)


def test_a_drone_collides_with_what_its_episode_has_there():
    sim = race_sim(400, track=RING, **JITTER)
    random = np.random.default_rng(0)
    things = random.choice([*RING.gates] * 5 + [*RING.obstacles], 400)
    places = [thing.position for thing in things] + random.uniform(-0.8, 0.8, (400, 3))
    ended = np.array(reasons(sim, glide(sim, places, places)[4]))
    for drone, place in enumerate(places[:150]):
        gates, obstacles = as_drawn(sim, drone)
        near = [one for one in obstacles if np.linalg.norm(one.position - place) < 3]
        gaps = np.array([to_frames(gates, place), to_obstacles(near, place)]) - 0.15
        if abs(gaps).min() > 1e-3:
            expected = "gate" if gaps[0] < 0 else "obstacle" if gaps[1] < 0 else None
            assert ended[drone] == (f"{expected}_collision" if expected else "flying")
    assert min((ended[:150] == f"{kind}_collision").sum() for kind in ("gate", "obstacle")) > 5


def test_a_gate_is_seen_where_it_is_once_it_has_been_in_range():
    sim = race_sim(21, track=RING, sensor_range=1.5, **JITTER)
    places = RING.gates[0].position + np.linspace((0, -0.5, 0), (0, -2.5, 0), 21)
    glide(sim, places, places)
    observation = glide(sim, places - (0, 3, 0), places - (0, 3, 0))[0]
    state, in_range = sim.get_state(), []
    for drone, place in enumerate(places):
        drawn = as_drawn(sim, drone)[0][0]
        in_range.append(np.linalg.norm(drawn.position - place) < 1.5)
        corners = gate_corners(drawn if in_range[-1] else RING.gates[0]) - state["position"][drone]
        seen = observation[drone, sim.observation_slices["gate_corners"]].reshape(4, 3)
        assert_allclose(attitude(state)[drone].apply(seen), corners, atol=1e-4)
    assert 5 < sum(in_range) < 16


def test_a_drone_flies_the_same_in_any_batch_and_on_from_a_snapshot():
    options = SENSED | {"track": RING, "max_episode_steps": 12, "guide_weight": 1}
    actions = random_actions(30, 21, limit=0.4)
    sim, alone = VecSim("race", 21, 5, **options), VecSim("race", 1, 5 + 18, **options)
    assert_equal(record(alone, actions[:, 18:19])[:, 0], record(sim, actions)[:, 18])
    assert alone.get_scenery() == sim.get_scenery(18)
    other = VecSim("race", 21, 99, **options)
    other.restore(sim.snapshot())
    assert_equal(record(other, actions), record(sim, actions))
