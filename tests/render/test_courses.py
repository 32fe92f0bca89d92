"""Pictures of every kind of gate and obstacle, checked against the track's own geometry."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from scipy.spatial import ConvexHull

import flybots
from flybots._core_baseline import frame_distances, obstacle_distances
from flybots.render import solids, style, viewpoints
from flybots.render.painter import paint
from flybots.render.playlist import make_playlist, track_playlist
from flybots.render.poses import Playback
from flybots.render.scene import Scene
from flybots.render.top_view import draw_top_view
from flybots.render.views import View

SIZE = (540, 380)
RING = {"position": (0, 0, 1.5), "size": 1.3, "shape": "circle"}
EVERYTHING = flybots.Track(
    (-4, -3, 0.1),
    [
        {"position": (0, -3, 1.2), "yaw_deg": -90, "size": (2, 0.9), "frame_width": 0.25},
        {"position": (5, 0, 3.2), "yaw_deg": 0},
        {"position": (5, 0, 1.9), "yaw_deg": 180},  # it shares a bar with the last
        RING | {"yaw_deg": 60},
        {"position": (-3, 3, 3), "yaw_deg": 20, "pitch_deg": -90},
        {"position": (2, 4, 2), "yaw_deg": -90, "roll_deg": 30, "pitch_deg": 25, "size": (1.6, 1)},
        RING | {"yaw_deg": 240},
    ],
    obstacles=[
        {"shape": "box", "position": (2.5, -1.5, 1), "size": (2, 0.3, 2), "yaw_deg": 30},
        {"shape": "sphere", "position": (-3, 0, 2), "radius": 0.6},
        {"shape": "sphere", "position": (4, -3.5, 0.2), "radius": 0.7},
        {"shape": "cylinder", "position": (-1.5, -1.5, 1), "radius": 0.08, "height": 3},
    ],
    bounds=((-6, -5, 0), (7, 6, 5)),
)
ROOM = flybots.Track(
    (-1.6, 0.9, 0.05),
    [
        flybots.Gate(place, yaw, 0.4)
        for place, yaw in (
            ((0.4, 0.4, 0.8), -110),
            ((1.8, -0.9, 1.2), 180),
            ((-0.8, -1.6, 0.8), 60),
        )
    ],
)


def empty(track, angle=None) -> Scene:
    return track_playlist(track, angle=angle).scenes[0]


def flown(track, *positions, next_gate=0, laps=0) -> Scene:
    """With a still drone at each position."""
    flights = [
        Playback(
            episode,
            np.array([0, 0.1]),
            *(np.array([row, row], float) for row in (position, (0, 0, 0), (0, 0, 0, 1))),
            next_gate=np.full(2, next_gate),
            laps=np.full(2, laps),
        )
        for episode, position in enumerate(positions)
    ]
    options = {"vehicle": flybots.Vehicle.load("crazyflie"), "laps": laps}
    return Scene(empty(track).track, empty(track).scenery, options, flights)


def overview(scene: Scene, followed=None):
    image = np.asarray(View(scene, "overview", SIZE, 1).draw(scene.moment(0, followed))).astype(int)
    return image, viewpoints.overview(scene, SIZE[0] / SIZE[1])


def volume_within(faces: np.ndarray) -> float:
    """By the divergence theorem: it is right only if they close, and all face outward."""
    return sum(np.linalg.det(faces[:, [0, k, k + 1]]).sum() for k in (1, 2)) / 6


@pytest.mark.parametrize("index", range(6))
def test_a_frame_is_drawn_where_it_is_solid(index):
    gate, faces = EVERYTHING.placed_gates()[index], empty(EVERYTHING).course.frame(index).points
    assert frame_distances(gate, 0.1, 0.08, faces) == pytest.approx(0, abs=1e-9)
    bar = gate.frame_width or 0.1
    area = (gate.width + 2 * bar) * (gate.height + 2 * bar) - gate.width * gate.height
    expected = 0.08 * area * (np.pi / 4 if gate.is_round else 1)
    assert volume_within(faces) == pytest.approx(expected, rel=0.01)  # 32 sides lose 0.6%


@pytest.mark.parametrize("obstacle", EVERYTHING.placed_obstacles())
def test_an_obstacle_is_drawn_on_its_surface_and_above_the_ground(obstacle):
    faces = solids.obstacle_shapes(obstacle, 0.0, is_bulky=False)[0].points
    assert obstacle_distances(obstacle, faces) == pytest.approx(0, abs=1e-9)
    outward = np.cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])
    beyond = faces + 1e-3 * (outward / np.linalg.norm(outward, axis=1, keepdims=True))[:, None]
    assert obstacle_distances(obstacle, beyond).min() > 5e-4
    z, tall = obstacle.position[2], obstacle.half_extent[2]
    assert [faces[..., 2].min(), faces[..., 2].max()] == pytest.approx([max(z - tall, 0), z + tall])


def test_the_overview_shows_each_obstacle_and_the_far_edges_of_the_bounds():
    scene = flown(EVERYTHING, EVERYTHING.start)
    image, camera = overview(scene)
    for obstacle in scene.scenery.obstacles:
        x, y = camera.project(np.array(obstacle.position), SIZE).astype(int)
        assert image[y, x, 0] - image[y, x, 2] > 25  # brown
    lines = [
        shape for shape in scene.course.fixtures(camera.position) if shape.points.shape[1] == 2
    ]
    edges = lines[0].points[lines[0].widths == 0]
    low, high = EVERYTHING.bounds
    assert len(edges) == 9 and ((edges == low) | (edges == high)).all()


def test_bounds_and_obstacles_far_away_do_not_shrink_the_course():
    far = flybots.Track(
        ROOM.start,
        ROOM.gates,
        obstacles=[{"shape": "sphere", "position": (90, 0, 1), "radius": 1}],
        bounds=((-5000, -5000, 0), (5000, 5000, 100)),
    )
    assert empty(far).size == empty(ROOM).size
    assert np.array_equal(empty(far).extent, empty(ROOM).extent)


def test_a_repeated_gate_is_one_frame_with_all_its_numbers_and_directions():
    scene = flown(EVERYTHING, EVERYTHING.start, next_gate=6)
    course = scene.course
    assert [course.name(uses) for uses in course.uses.values()] == [*"123", "4, 7", *"56"]
    tips = [arrow.points[3, 1] - RING["position"] for arrow in course.arrows(9, only_repeated=True)]
    ways = [(-np.sin(yaw), np.cos(yaw), 0) for yaw in np.radians([60, 240])]
    assert np.array(tips) == pytest.approx(1.3 * np.array(ways))
    image, camera = overview(scene)
    rows, columns = np.nonzero(image[..., 1] - image[..., 0] > 100)
    middle = camera.project(np.array(RING["position"]), SIZE)
    assert [columns.mean(), rows.mean()] == pytest.approx(middle, abs=3)


@pytest.mark.parametrize("lit", [1, 2])
def test_a_shared_bar_is_lit_with_either_gate(lit):
    image, camera = overview(flown(EVERYTHING, EVERYTHING.start, next_gate=lit))
    x, y = camera.project(np.array([5, 0, 2.55]), SIZE).astype(int)
    assert image[y, x, 1] - image[y, x, 0] > 100


def test_the_map_tells_apart_gates_in_one_place_and_marks_a_dive():
    axes = Figure().subplots()
    draw_top_view(axes, empty(EVERYTHING))
    labels = {text.get_text(): np.array(text.xy) for text in axes.texts if text.get_text()}
    assert sorted(labels) == list("1234567")
    for name in "2347":
        gate = EVERYTHING.placed_gates()[int(name) - 1]
        assert (labels[name] - gate.position[:2]) @ gate.axes[1, :2] > 1
    marks = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    assert marks["down"].get_xydata().tolist() == [[-3, 3]]
    assert np.abs(marks["bounds"].get_xy() - 0.5).tolist() == [[6.5, 5.5]] * 5


def test_a_race_with_a_finish_marks_it_and_counts_no_lap_beyond():
    scene = flown(ROOM, ROOM.start, laps=2)
    assert (scene.course.name([2]), scene.readouts(scene.moment(0))["lap"]) == (
        "3 (finish)",
        "2/2",
    )
    squares = scene.course.markings()[-1].points
    assert squares[:, :4].mean(axis=(0, 1)) == pytest.approx((-0.8, -1.6, 0))
    assert empty(ROOM).course.name([2]) == "3"


@pytest.mark.parametrize("track", ["lsy", ROOM, "train", "uzh", "eval", EVERYTHING])
def test_every_opening_is_in_view_and_every_number_is_by_its_gate(track):
    scene = empty(track)
    camera, course = viewpoints.overview(scene, SIZE[0] / SIZE[1]), scene.course
    pixels = {n: camera.project(points, SIZE) for n, points in course.gate_points.items()}
    hulls = {n: ConvexHull(points) for n, points in pixels.items()}
    for index, label in zip(
        course.uses, viewpoints.label_pixels(scene, camera, SIZE, 14), strict=True
    ):
        gate = scene.gates[index]
        middle = np.array(gate.position)
        # Along the lines of sight to the opening, no frame comes in between.
        aims = np.array([middle, *(middle + 0.4 * (gate.corners - middle))])
        rays = np.linspace(camera.position, aims, 4000)[2000:-1]
        for other in scene.gates:
            assert frame_distances(other, 0.1, 0.08, rays).min() > 0
        gaps = {n: (hull.equations @ [*label, 1]).max() for n, hull in hulls.items()}
        assert 5 < gaps[index] < 22  # pixels
        assert min(gaps, key=gaps.get) == index
        assert not any(Path(pixels[n][h.vertices]).contains_point(label) for n, h in hulls.items())


@pytest.mark.parametrize(("azimuth", "elevation"), [(0, 0), (-120, 50), (90, 90)])
def test_the_camera_stands_at_the_angle_given(azimuth, elevation):
    scene = empty("lsy", (azimuth, elevation))
    camera = viewpoints.overview(scene, 1.5)
    x, y, z = -camera.rotation[:, 0]
    found = np.degrees([np.arctan2(y, x), np.arcsin(z)])
    assert found == pytest.approx((azimuth, elevation), abs=0.11)
    assert np.abs(camera.project(scene.points, (3, 2)) / (1.5, 1) - 1).max() < 1
    assert np.isfinite(paint(camera, SIZE, scene.ground(), []).get_paths()[0].vertices).all()


def test_a_drone_behind_a_frame_still_shows():
    gate, eye = empty("lsy").gates[2], viewpoints.overview(empty("lsy"), SIZE[0] / SIZE[1]).position
    bar = gate.position - 0.28 * gate.axes[0]
    behind = bar + 0.04 * (bar - eye)
    image, camera = overview(flown("lsy", behind))
    x, y = camera.project(behind, SIZE).astype(int)
    around = image[y - 9 : y + 10, x - 9 : x + 10]
    assert (around[..., 0] - around[..., 2]).max() > 20  # its red nose, on a blue bar


def test_a_pointer_in_its_colour_marks_the_drone_that_is_described():
    scene = flown(ROOM, (-1, 0, 1), (1, -1, 0.4))
    image, camera = overview(scene, followed=1)
    for flight in scene.flights:
        x, y = camera.project(flight.position[0], SIZE).astype(int)
        colour = 255 * np.array(style.rgba(style.SERIES[flight.episode])[:3])
        above = np.abs(image[y - 30 : y - 12, x - 8 : x + 8] - colour).max(axis=2) < 50
        assert (above.sum() > 40) == (flight.episode == 1)


def test_jittered_episodes_take_turns_each_with_its_own_places_before_one_camera():
    jitter = {"gate_jitter": (0.15, 0.15, 0.1), "obstacle_jitter": (0.15, 0.15, 0.05)}
    env = flybots.make("race", track="lsy", vehicle="crazyflie", max_episode_steps=2, **jitter)
    flights = [flybots.rollout(env, lambda _: np.zeros(4), seed) for seed in range(4)]
    scenes = make_playlist(env, flights).scenes
    assert len({scene.angle for scene in scenes}) == 1
    for seed, scene in enumerate(scenes):
        env.reset(seed=seed)
        true, course = env.sim.get_scenery(), scene.course
        assert true.gates[0].position != pytest.approx(scene.track.gates[0].position, abs=0.01)
        for gate, points in zip(true.gates, course.gate_points.values(), strict=True):
            assert points.mean(axis=0) == pytest.approx(gate.position)
        for pole, points in zip(true.obstacles, course.obstacle_points, strict=True):
            assert np.linalg.norm((points - pole.position)[:, :2], axis=1) == pytest.approx(0.015)


def test_each_drone_has_its_landing_pad_under_its_goal():
    sim = flybots.VecSim("landing", drones=3)
    scene = make_playlist(sim, flybots.record(sim, "cascaded", steps=1)).scenes[0]
    goals = np.unique(sim.get_task_state()["goal"][:, :2], axis=0)
    assert len(goals) == 3
    discs = scene.markings(near=True)[1].points
    assert discs[:, :-1, :2].mean(axis=1) == pytest.approx(goals, abs=1e-6)
    axes = Figure().subplots()
    draw_top_view(axes, scene)
    assert np.array([patch.center for patch in axes.patches]) == pytest.approx(goals)
