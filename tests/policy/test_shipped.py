"""The shipped policies are fit to build on."""

import numpy as np
import pytest

import flybots
from flybots._support.files import shipped
from flybots._support.rotations import rotation_matrix
from flybots.episodes.loop import fly

SETTLING = 100
"""Steps."""


def circle(turn):
    return np.cos(turn), np.sin(turn)


def figure_of_eight(turn):
    return np.sin(turn), np.sin(2 * turn) / 2


@pytest.mark.parametrize(
    ("shape", "radius", "period"),
    [
        (circle, 0.3, 3),
        (circle, 1.5, 12),
        (circle, 1.5, 3.5),
        (circle, 4, 6.5),
        (figure_of_eight, 0.8, 10),
        (figure_of_eight, 1.5, 4.5),
        (figure_of_eight, 4, 8),
    ],
)
def test_the_tracker_follows_a_users_path_without_spinning(shape, radius, period, tmp_path):
    def place(time):
        x, y = shape(2 * np.pi * np.asarray(time) / period)
        return np.stack([0.5 + radius * x, radius * y, 1.5 + 0.2 * x], axis=-1)

    times, file = np.linspace(0, period, 61), tmp_path / "path.csv"
    np.savetxt(file, np.c_[times, place(times)], delimiter=",", header="t,x,y,z", comments="")
    policy = flybots.pretrained("trajectory")
    sim = flybots.VecSim("trajectory", 16, autoreset=False, path=file)
    observation, errors, yaw_rates = sim.reset(), [], []
    for step in range(1, 500):
        observation, _, terminated, _, _ = sim.step(policy(observation))
        assert not terminated.any()
        state = sim.get_state()
        errors.append(np.linalg.norm(state["position"] - place(step * sim.dt), axis=1))
        yaw_rates.append(state["body_rates"][:, 2])
    assert np.sqrt(np.square(errors[SETTLING:]).mean(axis=0)).max() < 0.08
    assert np.abs(yaw_rates[SETTLING:]).max() < 0.2


def test_the_tracker_holds_its_own_curve():
    report = flybots.evaluate("trajectory", "trajectory", 500)
    assert report["pct_success"] == 100
    assert report["tracking_error"] < 0.06


@pytest.mark.parametrize("margin", [0.1, 1])
def test_hover_takes_steps_of_five_metres_anywhere_in_its_arena(margin):
    """Its way is not quite straight, so beside a wall it may stray out. It never tumbles."""
    count, random = 500, np.random.default_rng(0)
    low, high = np.array([-6, -6, 0]) + margin, np.array([6, 6, 12]) - margin
    policy = flybots.pretrained("hover")
    sim = flybots.VecSim("hover", count, autoreset=False, max_episode_steps=10_000)
    sim.reset()
    goals = sim.get_task_state()["goal"]
    for _ in range(5):
        for _ in range(250):
            info = sim.step(policy(sim.observe()))[4]
            upright = rotation_matrix(sim.get_state()["quaternion"])[:, 2, 2]
            assert upright.min() > np.cos(np.radians(70))
        flying = info["reason"] == sim.reasons.index("flying")
        assert flying.mean() >= (1 if margin == 1 else 0.9)
        assert np.linalg.norm(sim.get_state()["position"] - goals, axis=1)[flying].max() < 0.25
        steps = random.normal(size=(200, count, 3))
        options = goals + 5 * steps / np.linalg.norm(steps, axis=2, keepdims=True)
        first_inside = ((options > low) & (options < high)).all(axis=2).argmax(axis=0)
        goals = options[first_inside, np.arange(count)]
        sim.set_goal(goals)


def test_hover_still_earns_its_return():
    report = flybots.evaluate("hover", "hover", 4000)
    assert report["pct_success"] >= 99.9  # the starts are Gaussian, and so a few are wild
    assert report["mean_return"] > 689


@pytest.mark.parametrize(("task", "size"), [("hover", 18), ("trajectory", 21)])
def test_they_fly_their_task_as_it_is(task, size):
    policy = flybots.pretrained(task)
    assert policy.observation_size == size
    assert flybots.VecSim(task, **policy.options).options == flybots.VecSim(task).options


@pytest.mark.parametrize(
    ("name", "lap_time", "in_view"), [("race", 3.65, 80), ("race-fast", 3.5, 0)]
)
def test_the_racers_are_fast_and_last_and_see_their_gates(name, lap_time, in_view):
    report = flybots.evaluate("race", name, 2000, seed=1)
    assert report["pct_time_limit"] >= 98.7  # 99% less its sampling error
    assert report["lap_time"] <= lap_time
    assert report["pct_gate_in_view"] >= in_view


@pytest.mark.parametrize("name", [name for name in shipped("policies") if name.startswith("race")])
def test_every_racer_survives_in_an_env_of_its_own_options(name):
    """A drone's first mid-course start is synthetic, and its later ones replay its own passes."""
    policy = flybots.pretrained(name)
    sim = flybots.VecSim("race", 256, seed=3, autoreset=False, **policy.options)
    for _ in range(2):
        sim.reset()
        assert sim.reason_truncates[fly(sim, policy).reasons].mean() >= 0.97


def test_the_generalist_lasts_on_unseen_tracks_and_is_quick_on_train():
    unseen = flybots.evaluate("race", "race-generalist", 600, seed=1, obs_noise=True)
    assert unseen["pct_success"] >= 98.5  # 99% less its sampling error
    on_train = flybots.evaluate("race", "race-generalist", 100, track="train", obs_noise=True)
    assert on_train["pct_success"] >= 99
    assert on_train["lap_time"] <= 4.5


def test_the_split_s_racer_is_near_the_optimum():
    report = flybots.evaluate("race", "race-split-s", 100)
    assert report["pct_success"] >= 99
    assert report["lap_time"] <= 6.25


def test_the_rivals_racer_gives_way_to_slower_ones():
    report = flybots.evaluate("race", "race-rivals", 1000, laps=3, rivals=["race-generalist"] * 3)
    assert report["pct_drone_collision"] < 10


@pytest.mark.parametrize("name", ["race-detections", "race-pixels"])
def test_a_camera_racer_is_nearly_as_quick_as_the_default(name):
    by_sight, usual = (flybots.evaluate("race", one, 32)["lap_time"] for one in (name, "race"))
    assert by_sight < 1.15 * usual
