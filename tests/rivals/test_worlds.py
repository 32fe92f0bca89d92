"""Several drones in a world: the grid, what they share, ranks, and when the world restarts."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import flybots
from flybots import VecSim, backends
from support.courses import JITTER, MIXED
from support.flight import EVERY_EFFECT, random_actions, reasons, record
from support.racing import gate_axes, glide, race_sim

BUSY = EVERY_EFFECT | {"downwash": True, "rivals_observed": 2, "history": 2}
UNDERGROUND = (0, 0, -1)


def by_world(sim, rows):
    return rows.reshape(sim.num_worlds, sim.drones, *rows.shape[1:])


def crash(sim, *rows):
    """In one step, in which the others hover."""
    position = sim.get_state()["position"].copy()
    position[list(rows), 2] = -1
    return glide(sim, position, position)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize(
    ("task", "drones"), [("race", 2), ("race", 3), ("race", 8), ("hover", 3), ("trajectory", 2)]
)
def test_a_world_flies_the_same_in_any_batch_and_through_a_snapshot(task, drones, backend):
    options = BUSY | {"drones": drones, "backend": backend, "max_episode_steps": 40}
    options |= {"track": MIXED, "rank_weight": 0.1, **JITTER} if task == "race" else {}
    many = VecSim(task, 19, threads=3, **options)
    actions = random_actions(60, many.num_envs, limit=0.6)
    early, saved, late = record(many, actions[:27]), many.snapshot(), record(many, actions[27:])
    for first, count in ((18, 1), (5, 9)):
        rows = slice(first * drones, (first + count) * drones)
        few = record(VecSim(task, count, seed=first, threads=1, **options), actions[:, rows])
        assert_array_equal(few, np.concatenate([early, late])[:, rows])
    other = VecSim(task, 19, seed=99, **options)
    other.restore(saved)
    assert_array_equal(record(other, actions[27:]), late)


def test_flying_in_the_core_is_stepping_by_hand():
    options = {"drones": 4, "downwash": True, "max_episode_steps": 300, "autoreset": False}
    inside, outside = (VecSim("race", 11, threads=n, **options) for n in (3, 1))
    policy = flybots.pretrained("race")
    flown = flybots.episodes.loop.fly(inside, policy)
    stepped = flybots.episodes.loop.fly(outside, flybots.episodes.loop.acting(outside, policy))
    assert inside.reasons.index("drone_collision") in flown.reasons
    assert_array_equal([flown.reasons, flown.lengths], [stepped.reasons, stepped.lengths])
    assert_array_equal(inside.get_state()["position"], outside.get_state()["position"])
    for name, column in flown.info.items():
        assert_allclose(column, stepped.info[name], rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("drones", [2, 5, 8])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("race", {}),
        ("race", {"track": "uzh"}),
        ("race", {"track": "random"}),
        ("race", {"track": "lsy", "vehicle": "crazyflie-brushless"}),
        *((task, {}) for task in ("free", "hover", "waypoint", "landing", "trajectory")),
    ],
)
def test_no_drone_starts_against_another_or_anything_else(task, options, drones):
    sim = VecSim(task, 40, drones=drones, **options)
    assert (sim.num_envs, sim.num_worlds, sim.drones) == (40 * drones, 40, drones)
    gaps = [pdist(world).min() for world in by_world(sim, sim.get_state()["position"])]
    assert min(gaps) > 2 * sim.vehicle.radius
    info = sim.step(np.tile(sim.hover_action, (sim.num_envs, 1)))[4]
    assert set(reasons(sim, info)) == {"flying"}


def test_the_grid_has_rows_of_four_and_its_places_rotate_over_worlds_and_episodes():
    sim = race_sim(8, drones=8, grid_spacing=1.5, spawn_jitter=0, spawn_mid_course_prob=0.8)
    places = by_world(sim, sim.get_state()["position"])
    assert_allclose(np.linalg.norm(np.diff(places[0, :4], axis=0), axis=1), 1.5, 1e-5)
    to_gate = np.linalg.norm(places[0] - sim.get_track().gates[0].position, axis=1)
    assert to_gate[4:].min() > to_gate[1:3].max()
    assert not sim.get_task_state()["next_gate"].any()
    for world in range(8):
        assert_allclose(places[world], np.roll(places[0], -world, axis=0), atol=1e-5)
    sim.reset()
    assert_allclose(by_world(sim, sim.get_state()["position"])[0], places[1], atol=1e-5)


def test_a_world_shares_its_course_and_gusts_but_not_its_airframes_or_residuals():
    sim = VecSim("race", 2, drones=3, track="random", gate_jitter=(0.2, 0.2, 0.1), **EVERY_EFFECT)
    sim.step(np.zeros((6, 4)))
    assert sim.get_scenery(0) == sim.get_scenery(2) != sim.get_scenery(3) == sim.get_scenery(5)
    assert sim.get_track(0) == sim.get_track(2) != sim.get_track(3)
    conditions = sim.get_conditions()
    assert len(np.unique(conditions["wind"], axis=0)) == 2
    assert (conditions["wind"][:3] == conditions["wind"][0]).all()
    assert len(set(conditions["mass_factor"])) == 6
    drift = sim.get_state(estimated=True)["position"] - sim.get_state()["position"]
    assert pdist(drift).min() > 1e-4


@pytest.mark.parametrize("task", ["hover", "waypoint", "trajectory"])
def test_the_cascaded_controller_flies_a_goal_task_in_formation(task):
    sim = VecSim(task, 5, drones=4, grid_spacing=2)
    goals = by_world(sim, sim.get_task_state()["goal"])
    assert_allclose([pdist(world).min() for world in goals], 2, 1e-5)
    alone, four = (
        flybots.evaluate(task, "cascaded", 20, **more)
        for more in ({}, {"drones": 4, "grid_spacing": 1})
    )
    assert four["pct_success"] >= alone["pct_success"] - 15


@pytest.mark.parametrize("autoreset", [True, False, "next_step"])
def test_a_drone_waits_and_the_world_restarts_with_its_last(autoreset):
    sim, fresh = (race_sim(2, drones=3, autoreset=autoreset) for _ in range(2))
    assert crash(sim, 1)[2].tolist() == [False, True, False, False, False, False]
    wreck, still = sim.get_state()["position"][1], np.zeros((6, 4))
    _, reward, terminated, _, info = sim.step(still + 0.1)
    assert (reward[1], terminated[1], reasons(sim, info)[1]) == (0, True, "ground_contact")
    assert_array_equal(sim.get_state()["position"][1], wreck)

    observation, _, terminated, _, _ = crash(sim, 0, 2)
    assert terminated.tolist() == [True] * 3 + [False] * 3
    assert (sim.get_state()["position"][:3, 2] > 0).tolist() == [autoreset is True] * 3
    if autoreset is not True:
        observation, reward, terminated, _, _ = sim.step(still)
        assert not reward[:3].any()
        assert terminated[:3].tolist() == [not autoreset] * 3
    if not autoreset:
        assert_array_equal(sim.reset(mask=np.arange(6) < 2), observation)
        observation = sim.reset(mask=np.arange(6) < 4)
    assert_array_equal(observation[:3], fresh.reset()[:3])
    assert sim.snapshot()["episode"].ravel().tolist() == [1, 1, 1, 0, 0, 0]


def test_ranks_go_by_gates_then_distance_with_finishers_first_and_wrecks_last():
    sim = race_sim(drones=4, num_gates=2, laps=1)
    gates = sim.get_track().gates

    def step(*moves):
        """For each drone: a gate, and how far past it the step starts and ends."""
        start, end = (
            [gates[move[0]].position + move[i] * gate_axes(gates[move[0]])[1] for move in moves]
            for i in (1, 2)
        )
        info = glide(sim, start, end)[4]
        assert_array_equal(info["rank"], sim.get_task_state()["rank"])
        return info["rank"].tolist(), reasons(sim, info)

    assert step((0, -3, -3), (0, -1, -1), (0, -4, -4), (0, -2, -2))[0] == [2, 0, 3, 1]
    assert step((0, -3, -3), (0, -0.6, -0.4), (0, -0.1, 0.6), (0, -2, -2))[0] == [3, 1, 0, 2]
    assert step((0, -3, -3), (0, -1, -1), (1, -2, -2), (0, -0.1, 0.1))[0] == [3, 2, 0, 1]
    ranks, ends = step((0, -3, -3), (0, -1, -1), (1, -2, -2), (1, -0.1, 0.1))
    assert (ranks, ends[3]) == ([3, 2, 1, 0], "finished")
    ranks, ends = step((0, -3, -3), (0, -1, -1), (1, -0.1, 0.5), (1, 0, 0))
    assert (ranks, ends[2]) == ([3, 2, 1, 0], "finished")
    assert crash(sim, 1)[4]["rank"].tolist() == [2, 3, 1, 0]


def test_ranks_are_always_a_permutation_and_rank_weight_pays_for_them():
    plain, paid = (VecSim("race", 9, drones=5, rank_weight=weight) for weight in (0, 1))
    for actions in random_actions(80, 45, limit=0.5):
        was_flying = ~flybots.episodes.experience.have_ended(plain)
        (_, base, *_), (_, reward, _, _, info) = plain.step(actions), paid.step(actions)
        ranks, extra = by_world(paid, info["rank"]), by_world(paid, reward - base)
        assert (np.sort(ranks) == np.arange(5)).all()
        flying = by_world(paid, was_flying & (info["reason"] == 0))
        for a, b in itertools.permutations(range(5), 2):
            ahead = flying[:, a] & flying[:, b] & (ranks[:, a] < ranks[:, b])
            assert (extra[ahead, a] > extra[ahead, b]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drones": 0}, "drones must be .*1 to 8"),
        ({"drones": 9}, "drones must be .*1 to 8"),
        ({"drones": 2, "rivals_observed": 8}, "rivals_observed"),
        ({"drones": 2, "grid_spacing": 0.05}, "grid_spacing"),
        ({"drones": 4, "grid_spacing": 100}, "grid"),
        ({"drones": 2, "num_envs": 3, "seed": range(6)}, "seed must be one number or 3"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        VecSim("race", **options)


def test_the_number_of_drones_cannot_change_in_mid_run():
    with pytest.raises(ValueError, match="drones"):
        VecSim("race", 2, drones=2).set_options(drones=4)
