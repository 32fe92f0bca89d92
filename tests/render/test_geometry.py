"""Pictures agree with the numbers. The poses are set by hand, so no policy is involved."""

import numpy as np
import pytest
from PIL import ImageColor
from scipy.spatial.transform import Rotation

import flybots
from flybots._support.seeds import Seeds
from flybots.render import shapes, style, viewpoints
from flybots.render.frames import Frames
from flybots.render.painter import paint
from flybots.render.playlist import make_playlist, track_playlist
from flybots.render.poses import Playback
from flybots.render.projection import Viewpoint
from flybots.render.scene import Scene
from flybots.render.views import View

SIZE = (320, 240)


def posed(position, yaw=0.0, pitch=0.0, roll=0.0, next_gate=0) -> Playback:
    """Degrees. Positive pitch is nose down, and positive roll right side down."""
    rotation = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_quat()
    rows = (np.array([value, value], float) for value in (position, (0, 0, 0), rotation))
    return Playback(0, np.array([0, 0.1]), *rows, None, np.full(2, next_gate), np.zeros(2))


def scene_of(flight: Playback, track: str = "train") -> Scene:
    sim = flybots.VecSim("race", track=track)
    return Scene(sim.get_track(), sim.get_scenery(), sim.options, [flight])


def picture(view: str, flight: Playback, track: str = "train") -> np.ndarray:
    scene = scene_of(flight, track)
    return np.asarray(View(scene, view, SIZE, 1).draw(scene.moment(0))).astype(int)


def where(mask: np.ndarray) -> np.ndarray:
    """x and y of each pixel, rightward and upward from the middle."""
    rows, columns = np.nonzero(mask)
    assert len(rows)
    return np.array([columns - SIZE[0] / 2 + 0.5, SIZE[1] / 2 - 0.5 - rows])


def lit(image: np.ndarray) -> np.ndarray:
    return where((image[..., 1] > 140) & (image[..., 0] < 90) & (image[..., 2] < 150))


def red(image: np.ndarray) -> np.ndarray:
    return where(image[..., 0] - image[..., 2] > 50)


@pytest.mark.parametrize("track", ["train", "uzh"])
@pytest.mark.parametrize("index", range(5))
def test_first_person_looks_through_the_next_gate(track, index):
    gate = flybots.Track.load(track).placed_gates()[index]
    before = gate.position - 1.5 * gate.axes[1]
    image = picture("first-person", posed(before, np.degrees(gate.yaw) + 90, 30, 0, index), track)
    focal = SIZE[1] / 2 / np.tan(np.radians(45))
    image[:, SIZE[0] // 2 + 80 :] = 0  # where the lower of two stacked gates has its number
    x, y = lit(image)
    outer = focal * (gate.width / 2 + 0.1) / 1.46  # the near face of the frame
    assert [-x.min(), x.max(), -y.min()] == pytest.approx([outer] * 3, abs=1.5)
    assert np.maximum(abs(x), abs(y)).min() == pytest.approx(focal * gate.width / 2 / 1.54, abs=1.5)


def test_a_gate_to_the_left_is_drawn_to_the_left():
    assert lit(picture("first-person", posed((1, 1, 1.5), yaw=90)))[0].max() < 0


def test_the_onboard_camera_is_tilted_up_by_30_degrees():
    assert abs(lit(picture("onboard", posed((0, 1, 1.5), 90, pitch=30)))[1].mean()) < 3


@pytest.mark.parametrize("view", ["panels", "onboard"])
@pytest.mark.parametrize("size", [(640, 360), (360, 640)])
@pytest.mark.parametrize(("aside", "is_seen"), [(38, True), (52, False)])
def test_a_video_loses_the_gate_beyond_45_degrees_to_the_side(view, size, aside, is_seen):
    way = np.radians(aside)
    flight = posed((10 * np.sin(way), 4 - 10 * np.cos(way), 1.5), 90, 30)  # a level camera
    scene = scene_of(flight)
    frame = np.asarray(Frames(scene, "", view, size).draw(scene.moment(0))).astype(int)
    if view == "panels":  # the lowest panel on the right, where the sky begins for the last time
        sky = (frame == ImageColor.getrgb(style.SKY)).all(axis=2)
        right = np.flatnonzero(sky.any(axis=0))
        top = np.flatnonzero(sky[1:, right[-1]] & ~sky[:-1, right[-1]])[-1]
        frame = frame[top:, right[0] :]
    green = (frame[..., 1] > 140) & (frame[..., 0] < 90) & (frame[..., 2] < 150)
    assert green.any() == is_seen


@pytest.mark.parametrize(("yaw", "pitch", "roll"), [(-90, 0, 0), (10, -70, 30), (170, 40, -100)])
def test_first_person_finds_a_gate_that_the_onboard_camera_misses(yaw, pitch, roll):
    flight = posed((0, 1, 1.5), yaw, pitch, roll)
    assert np.abs(lit(picture("first-person", flight))).max() < SIZE[1] / 2 - 5


def test_first_person_turns_smoothly_from_one_gate_to_the_next():
    time = np.linspace(0, 1, 51)
    rows = np.array([(0, 2, 1.5)]) + time[:, None] * (0, 4, 0), np.tile((0, 4, 0), (51, 1))
    north = np.tile(Rotation.from_euler("z", 90, degrees=True).as_quat(), (51, 1))
    flight = Playback(0, time, *rows, north, None, (time > 0.5) * 1, np.zeros(51))
    scene = scene_of(flight)
    rotations = Rotation.from_matrix(
        [viewpoints.first_person(scene, scene.moment(t)).rotation for t in time]
    )
    assert np.degrees((rotations[0].inv() * rotations[-1]).magnitude()) > 50
    assert np.degrees((rotations[:-1].inv() * rotations[1:]).magnitude()).max() < 9


@pytest.mark.parametrize("roll", [-40, 0, 25])
def test_the_horizon_tilts_against_the_bank(roll):
    image = picture("onboard", posed((0, -3, 1.5), yaw=-90, roll=roll))
    x, y = where((image == ImageColor.getrgb(style.SKY)).all(axis=2))
    columns = np.arange(-45, 45) + 0.5
    slope = np.polyfit(columns, [y[x == column].min() for column in columns], 1)[0]
    seen_from_30_degrees_up = np.arctan(np.tan(np.radians(roll)) / np.cos(np.radians(30)))
    assert np.arctan(slope) == pytest.approx(seen_from_30_degrees_up, abs=np.radians(1))


@pytest.mark.parametrize("roll", [-40, 30])
def test_the_chase_view_shows_the_bank(roll):
    x, y = red(picture("chase", posed((0, -3, 1.5), yaw=-70, roll=roll)))
    _, axes = np.linalg.eigh(np.cov(x, y))
    assert np.degrees(np.arctan(axes[1, 1] / axes[0, 1])) == pytest.approx(-roll, abs=6)


@pytest.mark.parametrize("yaw", [0, 100, 225])
def test_the_red_rotors_lead_in_the_overview(yaw):
    flight = posed((4, 2, 3), yaw)
    scene = scene_of(flight)
    camera = viewpoints.overview(scene, SIZE[0] / SIZE[1])
    way = np.array([np.cos(np.radians(yaw)), np.sin(np.radians(yaw)), 0])
    front = flight.position[0] + 0.075 * scene.enlargement * way
    expected = (camera.pixels(camera.to_camera(front), SIZE) - np.divide(SIZE, 2)) * (1, -1)
    assert red(picture("overview", flight)).mean(axis=1) == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize("track", ["train", "eval", "uzh", "split-s"])
@pytest.mark.parametrize("size", [(400, 200), (200, 400)])
def test_the_overview_holds_the_whole_track(track, size):
    scene = track_playlist(track).scenes[0]
    camera = viewpoints.overview(scene, size[0] / size[1])
    pixels = camera.pixels(camera.to_camera(scene.points), size)
    assert (pixels > 0).all() and (pixels < size).all()
    assert (np.ptp(pixels, axis=0) / size).max() > 0.75


def test_near_things_hide_far_ones_and_nothing_behind_is_drawn():
    camera = Viewpoint(np.zeros(3), np.eye(3), 1.0)
    boxes = [(2, "#ff0000"), (-3, "#00ff00"), (5, "#0000ff")]
    things = [shapes.Shape.of(shapes.box((x, 0, 0), (0.5, 0.5, 0.5)), c) for x, c in boxes]
    assert paint(camera, SIZE, [], things).get_facecolor()[:, :3].argmax(axis=1).tolist() == [2, 0]


def test_attitude_between_steps_takes_the_short_way():
    flight = posed((0, 0, 1))
    flight.quaternion[1] = -Rotation.from_euler("z", 20, degrees=True).as_quat()
    halfway = Rotation.from_euler("z", 10, degrees=True).as_matrix()
    assert scene_of(flight).moment(0.05).rotation == pytest.approx(halfway)


def test_the_goal_is_true_under_observation_noise():
    env = flybots.make("hover", goal=(1, -2, 4), obs_noise=True, max_episode_steps=20)
    assert np.abs(flybots.rollout(env, "cascaded", 0).goal - (1, -2, 4)).max() < 1e-4


def test_a_spawn_in_mid_course_lights_the_gate_that_is_observed():
    env = flybots.make("race", spawn_mid_course_prob=1, obs_noise=False, max_episode_steps=3)
    lit_gates = set()
    for seed in range(8):
        flown = flybots.rollout(env, lambda _: np.zeros(4), seed)
        scene = make_playlist(env, flown).scenes[0]
        start = scene.moment(0)
        seen = start.position + start.rotation @ flown.observations[0, 15:27].reshape(4, 3).mean(0)
        assert scene.gates[start.next_gate].position == pytest.approx(seen, abs=1e-3)
        lit_gates.add(start.next_gate)
    assert len(lit_gates) > 1


def test_the_goal_is_true_under_a_delay_and_follows_set_goal():
    env = flybots.make("hover", observation_delay=0.1, history=2, max_episode_steps=10)
    seen = []

    def pilot(observation):
        seen.append(observation)
        if len(seen) == 6:
            env.sim.set_goal((1, 2, 4))
        return np.zeros(4)

    assert flybots.rollout(env, pilot, 0).goal.tolist() == [[0, 0, 3]] * 6 + [[1, 2, 4]] * 5


def test_a_users_whole_path_is_drawn_though_the_flight_is_short():
    time = np.linspace(0, 8, 17)
    angle = 2 * np.pi * time / 8
    rows = np.column_stack([time, 2 * np.cos(angle), 2 * np.sin(angle), np.full(17, 3)])
    env = flybots.make("trajectory", path=rows, max_episode_steps=2)
    scene = make_playlist(env, flybots.rollout(env, "cascaded", 0)).scenes[0]
    assert np.hypot(*scene.path.T[:2]) == pytest.approx(2, abs=2e-3)
    image = np.asarray(View(scene, "overview", SIZE, 1).draw(scene.moment(0))).astype(int)
    camera = viewpoints.overview(scene, SIZE[0] / SIZE[1])
    for x, y in camera.pixels(camera.to_camera(rows[2:-2, 1:]), SIZE).astype(int):
        around = image[y - 1 : y + 2, x - 1 : x + 2]
        assert (around[..., 1] - around[..., 0]).max() > 20  # green


@pytest.mark.parametrize(("height", "floor"), [(0.05, 0), (1.0, 1), (-3.0, -3)])
def test_the_floor_is_where_the_drone_would_hit_it(height, floor):
    env = flybots.make("hover", ground_height=height, max_episode_steps=2)
    assert make_playlist(env, flybots.rollout(env, "cascaded", 0)).scenes[0].floor == floor


@pytest.mark.parametrize(
    ("length", "gate", "lap"), [({"num_gates": 2}, "2/2", "1/1"), ({"laps": 2}, "5/5", "2/2")]
)
def test_a_finished_race_keeps_its_last_gate_lit(length, gate, lap):
    env = flybots.make("race", spawn_mid_course_prob=0, obs_noise=False, **length)
    scene = make_playlist(env, flybots.rollout(env, "race", 0)).scenes[0]
    end = scene.moment(scene.poses.duration)
    readouts = scene.readouts(end)
    assert (end.ending, readouts["gate"], readouts["lap"]) == ("finished", gate, lap)


def test_the_gate_counts_as_in_view_when_the_onboard_picture_has_it():
    options = {"max_episode_steps": 300, "obs_noise": False, "spawn_mid_course_prob": 0}
    env = flybots.make("race", **options)
    flown = [flybots.rollout(env, "race", Seeds.derive(0).final + n) for n in range(2)]
    scene = make_playlist(env, flown).scenes[0]
    in_picture = []
    for index, flight in enumerate(scene.flights):
        for moment in (scene.moment(time, index) for time in flight.time[1:]):
            camera = viewpoints.onboard(scene, moment)
            seen = camera.to_camera(np.array(scene.gates[moment.next_gate].position))
            in_picture.append(seen[0] > 0 and np.abs(camera.pixels(seen, (2, 2)) - 1).max() < 1)
    reported = flybots.evaluate("race", "race", 2, **options)["pct_gate_in_view"]
    assert 10 < reported == pytest.approx(100 * np.mean(in_picture), abs=0.5)
