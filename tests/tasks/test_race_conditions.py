"""Laps, jitter and sensor range, and the starts on a crowded course."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import flybots
from flybots import Gate, Obstacle, Track, VecSim, race_observation
from support.courses import JITTER, MIXED, as_drawn, to_frames, to_obstacles
from support.flight import random_actions, reasons, record, worst
from support.racing import cross, glide, obstacle_clearance, race_sim

UNCERTAIN = JITTER | {
    "track": MIXED,
    "sensor_range": 1.5,
    "gates_ahead": 3,
    "observe_obstacles": True,
    "action_delay_range": (0.01, 0.05),
    "laps": 2,
    "max_episode_steps": 12,
}
LSY = {
    "track": "lsy",
    "vehicle": "crazyflie-brushless",
    "gate_jitter": (0.15, 0.15, 0.1),
    "gate_yaw_jitter_deg": 11.5,
    "obstacle_jitter": (0.15, 0.15, 0.05),
}


@pytest.mark.parametrize("laps", [0, 1, 3])
def test_the_last_gate_of_the_last_lap_finishes(laps):
    sim = race_sim(laps=laps)
    for passes in range(1, 5 * (laps or 4) + 1):
        _, _, terminated, truncated, info = cross(sim, (passes - 1) % 5)
        is_last = passes == 5 * laps
        assert reasons(sim, info) == ["finished" if is_last else "flying"]
        assert (terminated | truncated, info["laps"]) == (is_last, passes // 5)
        assert info["is_success"] == (is_last if laps else passes >= 5)


def test_race_time_is_the_median_time_to_the_finish():
    one, two = (flybots.evaluate("race", "race", episodes=9, laps=laps) for laps in (1, 2))
    assert one["pct_finished"] == two["pct_finished"] == 100
    assert two["race_time"] - one["race_time"] == pytest.approx(two["lap_time"], abs=0.25)


@pytest.mark.parametrize("laps", [1, 2])
def test_race_time_leaves_out_races_that_began_part_of_the_way_round(laps):
    line, anywhere = (
        flybots.evaluate("race", "race", 64, spawn_mid_course_prob=chance, laps=laps)["race_time"]
        for chance in (0.0, 0.8)
    )
    assert anywhere == pytest.approx(line, rel=0.02)


def shifts(sim):
    """As drone x thing x (x, y, z, yaw in degrees), for the gates and then the obstacles."""

    def poses(*things):
        return np.array([(*thing.position, np.degrees(thing.yaw)) for thing in things])

    nominal = poses(*MIXED.placed_gates(), *MIXED.placed_obstacles())
    drawn = (sim.get_scenery(drone) for drone in range(sim.num_envs))
    moved = np.array([poses(*one.gates, *one.obstacles) for one in drawn]) - nominal
    return (moved + 180) % 360 - 180


def test_jitter_is_uniform_independent_and_new_in_each_episode():
    sim = race_sim(400, track=MIXED, **JITTER)
    first = shifts(sim)
    sim.reset()
    moved = np.concatenate([first, shifts(sim)], axis=1).reshape(400, 2, 8, 4)
    assert_allclose(moved[:, :, 2], moved[:, :, 0], atol=1e-4)  # a repeat goes with its frame
    assert_allclose(moved[:, :, 5:, 3], 0, atol=1e-4)
    shares = [
        moved[:, :, [0, 1, 4]] / (*JITTER["gate_jitter"], JITTER["gate_yaw_jitter_deg"]),
        moved[:, :, 3, :3] / JITTER["gate_jitter"],
        moved[:, :, 5:, :3] / JITTER["obstacle_jitter"],
    ]
    draws = np.hstack([share.reshape(400, -1) for share in shares])
    assert 0.999 < abs(draws).max() < 1.0001
    assert stats.kstest(draws, stats.uniform(-1, 2).cdf).pvalue.min() > 1e-4
    assert worst(np.corrcoef(draws.T), np.eye(draws.shape[1])) < 0.22  # 4.4 deviations
    assert sim.get_track(7) == MIXED


def test_a_drone_flies_the_same_in_any_batch_and_on_from_a_snapshot():
    actions = random_actions(30, 21, limit=0.4)
    sim, alone = VecSim("race", 21, 5, **UNCERTAIN), VecSim("race", 1, 5 + 18, **UNCERTAIN)
    assert_equal(record(alone, actions[:, 18:19])[:, 0], record(sim, actions)[:, 18])
    assert alone.get_scenery() == sim.get_scenery(18)
    other = VecSim("race", 21, 99, **UNCERTAIN)
    record(other, actions[:3])
    sim.set_state(position=(0, -1, 6))  # out of range of all that it has sensed
    other.restore(sim.snapshot())
    assert_equal(shifts(other), shifts(sim))
    assert_equal(other.observe(), sim.observe())
    assert_equal(record(other, actions), record(sim, actions))


@pytest.mark.parametrize("sensor_range", [0, 1.2])
def test_a_thing_is_seen_where_it_is_once_it_has_been_in_range(sensor_range):
    observed = {"gates_ahead": 5, "observe_obstacles": True, "obstacle_scale": 2}
    sim = race_sim(9, track=MIXED, sensor_range=sensor_range, **observed, **JITTER)
    nominal = [*MIXED.placed_gates(), *MIXED.placed_obstacles()]
    random, known = np.random.default_rng(0), np.full((9, 8), not sensor_range)
    for _ in range(2):
        known &= not sensor_range
        sim.reset()
        flying = np.ones(9, bool)
        for _ in range(6):
            ways = random.normal(size=(9, 3))
            places = np.array([nominal[n].position for n in random.integers(8, size=9)])
            places += 1.3 * ways / np.linalg.norm(ways, axis=1, keepdims=True)
            observation, _, ended, _, info = glide(sim, places, places)
            state, flying = sim.get_state(), flying & ~ended
            for drone in np.flatnonzero(flying):
                at, scenery = state["position"][drone], sim.get_scenery(drone)
                gates, obstacles = as_drawn(sim, drone)
                distances = [np.linalg.norm(at - gate.position) for gate in gates]
                distances += [obstacle_clearance(one, at) for one in obstacles]
                known[drone] |= np.less(distances, sensor_range)
                things = zip(nominal, [*scenery.gates, *scenery.obstacles], strict=True)
                believed = [
                    pair[int(seen)] for pair, seen in zip(things, known[drone], strict=True)
                ]
                expected = race_observation(
                    *(state[key][drone] for key in ("position", "velocity", "quaternion")),
                    previous_action=np.zeros(4),
                    next_gate=info["next_gate"][drone],
                    gates=believed[:5],
                    obstacles=believed[5:],
                    **observed,
                )
                assert worst(observation[drone], expected) < 3e-5
        assert flying.sum() > 2
        assert not sensor_range or 0.1 < known[flying].mean() < 0.9


@pytest.mark.parametrize(
    "options",
    [
        LSY,
        {
            "track": Track(
                (0, 0, 0.98),
                [
                    Gate((0, 3, 1), 0),
                    Gate((3, 3, 0.6), 0, 0.8, pitch_deg=-90),
                    Gate((3, 0, 2), 180),
                ],
                obstacles=[
                    Obstacle("box", (0, 0, 0.4), size=0.8),
                    Obstacle("cylinder", (0, 3.55, 1), radius=0.05, height=2),
                ],
                bounds=[(-0.05, -0.45, 0), (5, 5, 3)],
            )
        },
    ],
    ids=["lsy", "tight"],
)
@pytest.mark.parametrize("mid_course", [0, 1])
def test_no_episode_starts_in_a_crash(options, mid_course):
    sim = VecSim("race", 150, spawn_mid_course_prob=mid_course, **options)
    sim.reset()
    places, (low, high) = sim.get_state()["position"], sim.get_track().bounds
    assert ((low <= places) & (places <= high)).all()
    for drone, place in enumerate(places):
        gates, obstacles = as_drawn(sim, drone)
        assert min(to_frames(gates, place), to_obstacles(obstacles, place)) > sim.vehicle.radius


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (LSY | {"obstacle_jitter": (0.4, 0.4, 0)}, r"lsy: with gate_jitter .* obstacle \d blocks"),
        ({"gate_jitter": (0, 0, 0.7)}, "gate 3 is in the ground"),
        ({"gate_jitter": (0, 0, 0.5), "track": "random"}, "gate_jitter, its lowest gates"),
        ({"gate_jitter": (-0.1, 0, 0)}, "gate_jitter"),
        ({"laps": -1}, "laps"),
        ({"sensor_range": -1}, "sensor_range"),
    ],
)
def test_bad_conditions_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        VecSim("race", **options)
