"""A success is the whole job done."""

import numpy as np
import pytest

import flybots
from flybots import Camera, Gate, Track, VecSim
from support.racing import race_sim


def test_a_drone_parked_on_a_closed_path_does_not_track_it():
    turn = np.linspace(0, 2 * np.pi, 101)
    circle = np.c_[turn * 5 / np.pi, 2 * np.cos(turn) - 2, 2 * np.sin(turn), 2 + 0 * turn]
    sim = VecSim("trajectory", 8, autoreset=False, path=circle)
    park = VecSim("hover", 8, goal=(0, 0, 2))
    for _ in range(500):
        park.set_state(**sim.get_state())
        info = sim.step(park.cascaded_actions())[4]
    assert info["distance"].max() < 0.1
    assert info["tracking_error"].min() > 3
    assert not info["is_success"].any()
    assert flybots.evaluate("trajectory", "cascaded", 8, path=circle)["pct_success"] == 100


@pytest.mark.parametrize("limit", [{"laps": 1}, {"num_gates": 4}])
def test_a_finish_from_mid_course_is_a_success_only_after_every_gate(limit):
    options = {"spawn_mid_course_prob": 0.8, "per_episode": True, "obs_noise": False, **limit}
    episodes = flybots.evaluate("race", "cascaded", 64, **options)["per_episode"]
    assert all(episode["reason"] == "finished" for episode in episodes)
    whole = [episode["gates_passed"] == limit.get("num_gates", 5) for episode in episodes]
    assert 0 < sum(whole) < 32
    assert [episode["is_success"] for episode in episodes] == whole


@pytest.mark.parametrize("policy", ["cascaded", "landing"])
def test_each_drone_of_a_world_lands_on_a_pad_of_its_own(policy):
    pads = VecSim("landing", drones=3, grid_spacing=1.5).get_task_state()["goal"]
    assert sorted(pads.tolist()) == [[0, -1.5, 0], [0, 0, 0], [0, 1.5, 0]]
    assert flybots.evaluate("landing", policy, 50, drones=3)["pct_success"] >= 98


@pytest.mark.parametrize(
    ("camera", "is_seen"),
    [(Camera(), True), (Camera(fov_deg=40), False), (Camera(fov_deg=40, tilt_deg=0), True)],
)
def test_a_gate_is_in_view_of_the_tasks_own_camera(camera, is_seen):
    sim = race_sim(track=Track((0, 0, 1.5), [Gate((0, 4, 1.5), 0)]), camera=camera, spawn_jitter=0)
    assert sim.step(np.zeros((1, 4)))[4]["steps_in_view"] == is_seen


def test_gates_that_are_not_raced_do_not_stiffen_the_cascaded_controller():
    gates = [Gate((0, 4, 1.5), 0), Gate((2, 8, 1.5), 0)]
    actions = []
    for size in (1.2, 0.4):
        track = Track((0, 0, 1), [*gates, Gate((6, 8, 1.5), -90, size=size)])
        sim = race_sim(track=track, num_gates=2)
        sim.set_state(position=(0.3, 0.5, 1.2))
        actions.append(sim.cascaded_actions())
    np.testing.assert_array_equal(*actions)
