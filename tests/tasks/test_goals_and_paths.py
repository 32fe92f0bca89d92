"""Goals, headings and paths that users give, and what counts as success."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

import flybots
from flybots import VecSim
from support.flight import attitude, generic_state, random_actions, reasons, record, rms, worst
from support.racing import cross, glide, race_sim

AT_REST = {"velocity": (0, 0, 0), "quaternion": (0, 0, 0, 1)}
ENDLESS = {"autoreset": False, "max_episode_steps": 0}


def circle(times):
    angle = 2 * np.pi * np.asarray(times) / 6
    return np.stack([1.5 * np.cos(angle), 1.5 * np.sin(angle), 2 + 0.3 * np.sin(angle), angle], -1)


CIRCLE = np.column_stack([np.linspace(0, 6, 61), circle(np.linspace(0, 6, 61))])
OPEN = np.array([(10, 0, 0, 2), (11, 1, 0, 2), (13, 1, 2, 3), (14, -1, 2, 3.5)], float)


def part(sim, name):
    return sim.observe()[:, sim.observation_slices[name]]


def wrapped(angle):
    return np.angle(np.exp(1j * angle))


def follow(sim, steps):
    """The goal, heading and position after each step of the cascaded controller."""
    rows = []
    for _ in range(steps):
        sim.step(sim.cascaded_actions())
        rows.append([*sim.get_task_state().values(), sim.get_state()["position"]])
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("task", ["hover", "waypoint"])
def test_a_goal_is_observed_and_rewarded_until_the_episode_ends(task):
    sim, mask = VecSim(task, 11, max_episode_steps=3), np.arange(11) % 2 == 0
    own, given = sim.get_task_state()["goal"], np.linspace((-2, 1, 1), (2, 3, 5), 11)
    sim.set_goal(given, mask=mask)
    goal = np.where(mask[:, None], given, own)
    assert_allclose(sim.get_task_state()["goal"], goal, atol=1e-6)
    info, state = sim.step(np.zeros((11, 4)))[4], sim.get_state()
    offset = goal - state["position"]
    assert_allclose(part(sim, "goal"), attitude(state).inv().apply(offset), atol=1e-5)
    assert_allclose(info["distance"], np.linalg.norm(offset, axis=1), atol=1e-5)

    record(sim, np.zeros((2, 11, 4)))
    untouched = VecSim(task, 11, max_episode_steps=3)
    record(untouched, np.zeros((3, 11, 4)))
    assert_equal(sim.observe(), untouched.observe())


def test_a_new_waypoint_must_be_held_anew():
    sim = VecSim("waypoint", autoreset=False)
    sim.set_state(position=(0, 0, 3), **AT_REST)
    for steps in (40, 49):
        sim.set_goal((0, 0, 3))
        assert not any(sim.step(np.zeros((1, 4)))[2][0] for _ in range(steps))
    assert reasons(sim, sim.step(np.zeros((1, 4)))[4]) == ["goal_reached"]


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("hover", {"position": [(0, 0, 3), (9, 0, 3)]}, "arena_half_width is 6"),
        ("hover", {"position": (0, 0, 0)}, "ground_height"),
        ("hover", {"position": (0, 0)}, "position must have shape"),
        ("hover", {"position": (0, 0, np.nan)}, "position must be finite"),
        ("hover", {"position": (0, 0, 2), "heading": 1}, "observe_heading"),
        ("hover", {"position": (0, 0, 2), "mask": [0, 1]}, "mask must be booleans"),
        *[(t, {"position": (0, 0, 2)}, "goal") for t in ("landing", "trajectory", "race", "free")],
    ],
)
def test_a_goal_that_cannot_be_set_is_explained(task, arguments, message):
    sim = VecSim(task, 2)
    with pytest.raises(ValueError, match=message):
        sim.set_goal(**arguments)
    assert_equal(sim.snapshot(), VecSim(task, 2).snapshot())


def test_the_heading_error_is_observed_and_rewarded():
    sim, wanted = VecSim("hover", 33, observe_heading=True), np.linspace(-9, 9, 33)
    angles = np.random.default_rng(0).uniform(-1, 1, (33, 3)) * (np.pi, 0.6, 0.6)
    sim.set_state(position=(0, 0, 3), quaternion=Rotation.from_euler("ZYX", angles).as_quat())
    sim.set_goal((0, 0, 3), wanted)
    sim.set_goal((0, 0, 4))  # which keeps the heading
    info = sim.step(np.zeros((33, 4)))[4]
    error = wrapped(wanted - attitude(sim.get_state()).as_euler("ZYX")[:, 0])
    assert_allclose(part(sim, "heading_error")[:, 0], error, atol=1e-4)
    assert_allclose(info["reward_heading"], -0.2 * np.abs(error), atol=1e-4)


def test_the_cascaded_controller_turns_to_the_heading():
    sim = VecSim("hover", 33, observe_heading=True, heading=2.5, **ENDLESS)
    follow(sim, 500)
    assert worst(attitude(sim.get_state()).as_euler("ZYX")[:, 0], 2.5) < 0.01


def test_a_closed_path_repeats_with_its_yaw_and_is_followed(tmp_path):
    np.savetxt(tmp_path / "circle.csv", CIRCLE, delimiter=",", header="t,x,y,z,yaw", comments="")
    sim = VecSim("trajectory", 3, path=tmp_path / "circle.csv", observe_heading=True, **ENDLESS)
    goal, heading, position = follow(sim, 700)
    exact = circle(np.arange(1, 701) * sim.dt)[:, None]
    assert worst(goal, exact[..., :3]) < 1e-4
    assert worst(wrapped(heading - exact[..., 3])) < 1e-4
    assert rms(np.linalg.norm(position - goal, axis=2)[200:]) < 0.08
    state = sim.get_state()
    ahead = attitude(state).inv().apply(circle(14.5)[:3] - state["position"])
    assert_allclose(part(sim, "goal_ahead"), ahead, atol=1e-4)


def test_an_open_path_is_a_natural_spline_that_holds_its_end():
    sim = VecSim("trajectory", path=OPEN, **ENDLESS)
    goal, _, position = follow(sim, 500)
    times = np.minimum(np.arange(1, 501) * sim.dt, 4)
    assert worst(goal[:, 0], CubicSpline(OPEN[:, 0] - 10, OPEN[:, 1:], 0, "natural")(times)) < 1e-5
    assert worst(position[-1], OPEN[-1, 1:]) < 0.01


def test_an_episode_lasts_as_long_as_its_path():
    slow = OPEN * (10, 1, 1, 1)
    limits = [VecSim("trajectory", path=path).options["max_episode_steps"] for path in (OPEN, slow)]
    assert limits == [500, 2000]


def test_variation_starts_that_share_of_episodes_anywhere_on_a_path():
    sim = VecSim("trajectory", 2000, path=CIRCLE, path_variation=0.6, spawn_distance=0)
    position = sim.get_state()["position"]
    phase = np.arctan2(position[:, 1], position[:, 0]) % (2 * np.pi)
    assert_allclose(position, circle(phase * 6 / (2 * np.pi))[:, :3], atol=1e-4)
    elsewhere = phase[np.abs(wrapped(phase)) > 1e-5]
    assert len(elsewhere) / 2000 == pytest.approx(0.6, abs=0.04)
    assert_allclose(np.histogram(elsewhere, 4)[0] / len(elsewhere), 0.25, atol=0.05)


def test_varied_curves_stay_within_the_swing_and_the_acceleration_of_the_usual_one():
    def curves(variation):
        sim, goals = VecSim("trajectory", 200, path_variation=variation), []
        for step in range(0, 400, 5):
            sim.restore(sim.snapshot() | {"steps": np.full((200, 1, 1), step)})
            goals.append(sim.get_task_state()["goal"])
        return np.array(goals)

    usual, varied = curves(0), curves(0.5)
    assert np.mean((usual == varied).all(axis=(0, 2))) == pytest.approx(0.5, abs=0.1)
    assert (np.abs(varied - (0, 0, 3)) <= np.array([2.5, 2.5, 0.8]) + 1e-5).all()
    assert worst(np.diff(varied, 2, axis=0)) < 1.01 * worst(np.diff(usual, 2, axis=0))


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("landing", {"spawn_height": (20, 30)}, "start reaches.*arena_height is 12"),
        ("landing", {"spawn_offset": 8}, "start reaches.*arena_half_width"),
        ("landing", {"spawn_height": (0.01, 0.04)}, "start reaches.*ground_height"),
        ("waypoint", {"arena_height": 2}, "start reaches.*arena_height"),
        ("waypoint", {"goal_distance": (20, 30)}, "goal.*arena_half_width"),
        ("hover", {"goal": (0, 7, 3)}, "goal reaches.*arena_half_width"),
        ("hover", {"heading": 1}, "observe_heading"),
        ("trajectory", {"path_amplitude": (1, 1, 3)}, "curve reaches.*ground_height"),
        ("trajectory", {"path": OPEN * (1, 7, 1, 1)}, "path reaches.*arena_half_width"),
        ("trajectory", {"path": [(0, 0, 0, 3), (9, 50, 0, 3)]}, "path reaches.*arena_half_width"),
        ("trajectory", {"path": OPEN[::-1]}, "row 2"),
        ("trajectory", {"path": "absent.csv"}, "no path file absent.csv"),
    ],
)
def test_a_task_that_could_not_be_flown_is_refused(task, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        VecSim(task, **options)


@pytest.mark.parametrize(
    "options", [{"arena_height": 1.2}, {"ground_height": 0.9}, {"arena_half_width": 1}]
)
def test_hover_starts_inside_a_small_room(options):
    sim = VecSim("hover", 500, goal=(0, 0, 1), spawn_speed=0, **options)
    assert not sim.step(np.zeros((500, 4)))[2].any()


@pytest.mark.parametrize("task", ["hover", "trajectory"])
def test_success_is_lasting_and_ending_near_the_goal(task):
    sim = VecSim(task, 4, max_episode_steps=1, observe_heading=True)
    offsets = np.array([(0, 0, 0.3), (0, 0, 0.7), (0, 0, 0), (0, 0, 0)])
    turns = Rotation.from_rotvec([(0, 0, 0.2), (0, 0, 0), (2, 0, 0), (0, 0, 0.4)]).as_quat()
    sim.set_state(position=sim.get_task_state()["goal"] + offsets, quaternion=turns)
    info = sim.step(np.zeros((4, 4)))[4]
    assert reasons(sim, info) == ["time_limit", "time_limit", "tumbled", "time_limit"]
    assert info["is_success"].tolist() == [True, False, False, False]


@pytest.mark.parametrize(("task", "ending"), [("waypoint", "goal_reached"), ("landing", "landed")])
def test_an_errand_succeeds_only_by_being_finished(task, ending):
    sim, seen = VecSim(task, 100, max_episode_steps=20), set()
    for step in range(400):
        if step == 20:
            sim.set_options(max_episode_steps=500)
        info = sim.step(sim.cascaded_actions())[4]
        assert_equal(info["is_success"], info["reason"] == sim.reasons.index(ending))
        seen |= set(reasons(sim, info))
    assert seen >= {ending, "time_limit"}


def test_a_race_succeeds_by_a_lap_and_no_crash():
    sim = race_sim()
    assert [cross(sim, gate)[4]["is_success"][0] for gate in range(5)] == [False] * 4 + [True]
    assert {k: v.tolist() for k, v in sim.get_task_state().items()} == {
        "next_gate": [0],
        "gates_passed": [5],
        "laps": [1],
    }
    assert not glide(sim, (0, 0, 0.1), (0, 0, -0.1))[4]["is_success"][0]
    short = race_sim(num_gates=2)
    assert [cross(short, gate)[4]["is_success"][0] for gate in range(2)] == [False, True]


def test_free_has_no_success_and_no_task_state():
    sim = VecSim("free", 2)
    sim.set_state(**generic_state(2))
    assert "is_success" not in sim.step(random_actions(1, 2)[0])[4]
    assert sim.get_task_state() == {}


def test_evaluate_counts_the_episodes_that_end_near_the_goal():
    shares = [
        flybots.evaluate("hover", "cascaded", 50, max_episode_steps=steps)["pct_success"]
        for steps in (5, 300)
    ]
    assert shares[0] < 10
    assert shares[1] == 100
