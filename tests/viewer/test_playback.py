"""The viewer's clock and scene, with no browser."""

import dataclasses
import math
import socket

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import flybots
from flybots.render import viewpoints
from flybots.render.browser.scene_graph import FREE, SceneGraph, default_camera
from flybots.render.playlist import Playlist, make_playlist, track_playlist
from flybots.render.scene import Scene
from flybots.render.shapes import segments
from flybots.viewer import Viewer


def playlist_of(episodes, **options):
    env = flybots.make("race", max_episode_steps=24, spawn_mid_course_prob=0, **options)
    action = np.array([0.3, 0.1, 0.1, 0.2])
    flights = [flybots.rollout(env, lambda _: action, seed) for seed in range(episodes)]
    return make_playlist(env, flights), flights


def rotation_of(node):
    return Rotation.from_quat(node.wxyz, scalar_first=True)


def instances(viewer, name):
    """The world positions, rotations and scales that the browser is given for a thing's copies."""
    find = viewer.server.scene.get_handle_by_name
    frame, mesh = find(f"/world/{name}"), find(f"/world/{name}/0-0")
    rotations = rotation_of(frame) * Rotation.from_quat(mesh.batched_wxyzs, scalar_first=True)
    places = rotation_of(frame).apply(mesh.batched_positions) + frame.position
    return places, rotations, mesh.batched_scales


def test_the_drone_is_where_the_trajectory_says():
    playlist, (flown,) = playlist_of(1)
    with Viewer(playlist, port=0, speed=0.5, view="chase") as viewer:
        viewer.tick(0.5)
        (place,), rotation, scales = instances(viewer, "drones")
        assert place == pytest.approx(flown.position[12], abs=1e-5)
        assert rotation.approx_equal(Rotation.from_quat(flown.quaternion[12]), 1e-5)
        assert scales.tolist() == [1]


@pytest.mark.parametrize("episodes", [1, 7])
def test_trails_are_the_last_of_each_path_after_any_jump_in_time(episodes):
    env = flybots.make("hover", max_episode_steps=200, control_rate=24)  # a piece is a step
    flights = [flybots.rollout(env, "cascaded", seed) for seed in range(episodes)]
    with Viewer(make_playlist(env, flights), port=0) as viewer:
        find = viewer.server.scene.get_handle_by_name
        for step in (3, 4, 150, 151, 70):
            viewer.time = step / 24
            viewer.tick(0)
            pieces = np.concatenate([find(f"/world/trails/{n}").points for n in range(episodes)])
            paths = [np.float32(flown.position[max(step - 59, 0) : step + 1]) for flown in flights]
            drawn = {one.tobytes() for one in pieces if math.dist(*one) > 1e-6}
            assert drawn == {one.tobytes() for path in paths for one in segments(path)}


def test_a_frame_of_a_page_takes_as_many_messages_for_fifty_drones_as_for_five():
    counts = []
    for episodes in (5, 50):
        sim = flybots.VecSim("hover", episodes)
        playlist = make_playlist(sim, flybots.record(sim, "cascaded", steps=20))
        with Viewer(playlist, port=0) as viewer:
            recording = viewer.server.get_scene_serializer()
            before = len(recording._messages)
            for _ in range(10):
                viewer.tick(1 / 30)
            counts.append(len(recording._messages) - before)
    assert 100 < counts[1] < 1.5 * counts[0]


@pytest.mark.parametrize(("view", "scales"), [("chase", [1, 1, 1]), ("onboard", [1, 0, 1])])
def test_rivals_fly_beside_the_seat_that_is_followed(view, scales):
    sim = flybots.VecSim("race", 2, drones=3, grid_spacing=2)
    actions = np.tile([(0.3, 0.1, 0, 0), (0.3, 0, 0.1, 0.5), (0.4, -0.1, 0.1, -0.3)], (2, 1))
    worlds = flybots.record(sim, lambda _: actions, steps=12)
    with Viewer(make_playlist(sim, worlds), port=0, view=view) as viewer:
        viewer.seat = 1
        viewer.tick(2)
        viewer.tick(0.25)
        assert viewer.episode == 1  # the next world, and not the next seat
        places, rotations, shown = instances(viewer, "drones")
        assert shown.tolist() == scales
        for seat in np.flatnonzero(scales):
            flown = [worlds[1], *worlds[1].rivals][seat]
            assert places[seat] == pytest.approx(flown.position[12], abs=1e-5)
            assert rotations[seat].approx_equal(Rotation.from_quat(flown.quaternion[12]), 1e-5)


def test_first_person_shows_the_world_as_the_videos_do():
    playlist, _ = playlist_of(1)
    scene = playlist.scenes[0]
    with Viewer(playlist, port=0, view="first-person") as viewer:
        viewer.tick(0.3)
        world, corners = viewer.graph.world, scene.gates[0].corners
        expected = viewpoints.first_person(scene, scene.moment(0.3)).to_camera(corners)
        assert rotation_of(world).apply(corners) + world.position == pytest.approx(
            expected, abs=1e-5
        )


def test_episodes_take_turns_each_on_its_own_track():
    playlist, flights = playlist_of(2, track="random")
    with Viewer(playlist, port=0) as viewer:
        for episode in (1, 0):
            viewer.tick(2)
            assert (viewer.episode, viewer.time) == (episode, 0)
            assert viewer.graph.scene.track == flights[episode].track


def test_jitter_moves_the_gates_and_leaves_the_camera():
    playlist, flights = playlist_of(2, gate_jitter=(0.5, 0.5, 0))
    with Viewer(playlist, port=0) as viewer:
        before = viewer.server.initial_camera.position.copy()
        viewer.tick(2)
        frame = viewer.server.scene.get_handle_by_name("/world/gate0-False/0-0")
        assert frame.vertices.mean(axis=0) == pytest.approx(
            flights[1].scenery.gates[0].position, abs=1e-4
        )
        assert np.array_equal(viewer.server.initial_camera.position, before)


def test_only_the_seconds_asked_for_are_played():
    playlist, (flown, _) = playlist_of(2)
    with Viewer(playlist, port=0, view="chase", seconds=0.25) as viewer:
        viewer.tick(1)
        assert instances(viewer, "drones")[0][0] == pytest.approx(flown.position[12], abs=1e-5)
        viewer.tick(0.3)
        assert viewer.episode == 1


def test_a_pointer_hangs_over_the_drone_that_is_followed():
    playlist, flights = playlist_of(2)
    with Viewer(playlist, port=0) as viewer:
        viewer.follow(1)
        viewer.tick(0.25)
        other, own = (viewer.server.scene.get_handle_by_name(f"/world/pointer{n}") for n in (0, 1))
        assert (other.visible, own.visible) == (False, True)
        assert own.position == pytest.approx(flights[1].position[12], abs=1e-5)


def test_every_random_track_is_moved_in_front_of_one_camera():
    scenes = playlist_of(6, track="random")[0].scenes
    home = max(scenes, key=lambda scene: scene.size)
    camera, _ = default_camera(home, FREE)
    with Viewer(Playlist("", scenes[:1]), port=0) as viewer:
        for scene in scenes:
            graph = SceneGraph(viewer.server, scene, "/other", home)
            graph.show(scene.moment(0), FREE)
            moved = rotation_of(graph.world).apply(scene.points) + graph.world.position
            assert np.abs(camera.pixels(camera.to_camera(moved), (2, 2)) - 1).max() < 1
            assert rotation_of(graph.world).apply((0, 0, 1)) == pytest.approx((0, 0, 1))


def test_nothing_opaque_lies_near_enough_to_swallow_the_landing_pad():
    env = flybots.make("landing", max_episode_steps=2)
    with Viewer(make_playlist(env, flybots.rollout(env, "landing", 0)), port=0) as viewer:
        find = viewer.server.scene.get_handle_by_name
        land = find("/world/land/0-0")
        assert find("/world/land").position[2] < -1e-3 * np.abs(land.vertices).max()
        layers = [find(f"/world/ground{n}/0-0") for n in range(3)]
        assert [one.opacity for one in layers if hasattr(one, "faces")] == [0.2]


def test_a_repeated_gate_lights_its_one_frame():
    gates = [flybots.Gate((0, y, 1.5), yaw) for y, yaw in ((3, 0), (7, 0), (3, 180))]
    scene = track_playlist(flybots.Track((0, 0, 1), gates)).scenes[0]
    flying = playlist_of(1)[0].scenes[0]
    flight = dataclasses.replace(flying.flights[0], next_gate=np.full(25, 2))
    scene = Scene(scene.track, scene.scenery, flying.options, [flight])
    with Viewer(Playlist("", [scene]), port=0) as viewer:
        shown = {n: [one.visible for one in pair] for n, pair in viewer.graph.frames.items()}
        assert shown == {0: [False, True], 1: [True, False]}
        assert viewer.server.scene.get_handle_by_name("/world/numbers/1").text == "1, 3"


def test_a_track_alone_shows_the_way_through_it():
    with Viewer(track_playlist("split-s"), port=0) as viewer:
        viewer.tick(1)
        assert viewer.server.scene.get_handle_by_name("/world/route") is not None
        assert viewer.server.scene.get_handle_by_name("/world/numbers/7").text == "7"


def test_it_stays_on_loopback_and_steps_round_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with Viewer(playlist_of(1)[0], port) as viewer:
            assert viewer.server.get_host() == "127.0.0.1"
            assert viewer.server.get_port() != port


def test_a_busy_last_port_gives_way_to_any_free_one():
    with socket.create_server(("127.0.0.1", 65535)), Viewer(playlist_of(1)[0], 65535) as viewer:
        assert 0 < viewer.server.get_port() < 65535
