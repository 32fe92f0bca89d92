"""The viewer's clock and scene, with no browser."""

import socket

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import flybots
from flybots.render import cameras
from flybots.render.scene import make_show, track_show
from flybots.viewer import Viewer


def show_of(episodes, **options):
    env = flybots.make("race", max_episode_steps=24, spawn_mid_course_prob=0, **options)
    action = np.array([0.3, 0.1, 0.1, 0.2])
    flights = [flybots.rollout(env, lambda _: action, seed) for seed in range(episodes)]
    return make_show(env, flights), flights


def rotation_of(node):
    return Rotation.from_quat(node.wxyz, scalar_first=True)


def test_the_drone_is_where_the_trajectory_says():
    show, (flown,) = show_of(1)
    with Viewer(show, port=0, speed=0.5, view="chase") as viewer:
        viewer.tick(0.5)
        drone = viewer.stage.drones[0]
        assert drone.position == pytest.approx(flown.position[12], abs=1e-5)
        assert rotation_of(drone).approx_equal(Rotation.from_quat(flown.quaternion[12]), 1e-5)


def test_first_person_shows_the_world_as_the_films_do():
    show, _ = show_of(1)
    scene = show.scenes[0]
    with Viewer(show, port=0, view="first-person") as viewer:
        viewer.tick(0.3)
        world, corners = viewer.stage.world, scene.gates[0].corners
        expected = cameras.first_person(scene, scene.lead.at(0.3)).see(corners)
        assert rotation_of(world).apply(corners) + world.position == pytest.approx(
            expected, abs=1e-5
        )


def test_episodes_take_turns_each_on_its_own_track():
    show, flights = show_of(2, track="random")
    with Viewer(show, port=0) as viewer:
        for episode in (1, 0):
            viewer.tick(2)
            assert (viewer.episode, viewer.time) == (episode, 0)
            assert viewer.stage.scene.track == flights[episode].track


def test_a_track_alone_shows_the_way_through_it():
    with Viewer(track_show("split-s"), port=0) as viewer:
        viewer.tick(1)
        assert viewer.server.scene.get_handle_by_name("/world/route") is not None
        assert viewer.server.scene.get_handle_by_name("/world/numbers/7").text == "7"


def test_it_stays_on_loopback_and_steps_round_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with Viewer(show_of(1)[0], port) as viewer:
            assert viewer.server.get_host() == "127.0.0.1"
            assert viewer.server.get_port() != port


def test_a_busy_last_port_gives_way_to_any_free_one():
    with socket.create_server(("127.0.0.1", 65535)), Viewer(show_of(1)[0], 65535) as viewer:
        assert 0 < viewer.server.get_port() < 65535
