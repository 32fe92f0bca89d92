"""Images, against MuJoCo's `mj_ray` on the same solids."""

import itertools
import pickle

import numpy as np
import pytest

from flybots import Camera, Gate, Obstacle, Track, VecSim, backends
from support.courses import JITTER, MIXED
from support.flight import generic_state
from support.mujoco_scene import DRONE, GROUND, NEXT_GATE, NOTHING, OBSTACLE, OTHER_GATE, Scene
from support.poses import looking, visit_everything
from support.racing import cross, gate_axes, race_sim

MILLIMETRE = 1e-3
NUDGES = 0.002 * np.array(list(itertools.product((-1, 0, 1), repeat=2)))
"""Pixels. A pixel is on an edge if so small a move of its ray changes what MuJoCo finds."""


def compare(sim, camera):
    """Asserts that every pixel agrees, and counts those of each label."""
    images, counts, on_edges = sim.get_images(camera), np.zeros(6, int), 0
    pixels = np.indices((camera.height, camera.width))[::-1].reshape(2, -1).T + 0.5
    for drone in range(sim.num_envs):
        scene = Scene(sim, drone)
        depth, labels = scene.look(camera, pixels)
        ours, named = images["depth"][drone].ravel(), images["labels"][drone].ravel()
        for i in np.flatnonzero(~(abs(ours - depth) < MILLIMETRE) | (named != labels)):
            depths, nearby = scene.look(camera, pixels[i] + NUDGES)
            where = f"drone {drone}, pixel {pixels[i]}"
            assert named[i] in nearby, where
            assert depths.min() - MILLIMETRE < ours[i] < depths.max() + MILLIMETRE, where
            on_edges += 1
        counts += np.bincount(labels, minlength=6)
    assert on_edges <= 0.001 * counts.sum()
    return counts


@pytest.mark.parametrize(
    ("camera", "least", "most"),
    [
        (Camera(), 0.5, 6),
        (Camera(37, 23, fov_deg=170, tilt_deg=-20), 0.002, 0.1),
        (Camera(19, 41, fov_deg=120, tilt_deg=0, far=4), 0.05, 1),
        (Camera(33, 17, fov_deg=12, tilt_deg=75), 2, 8),
    ],
    ids=["usual", "wide and touching", "tall and near", "narrow"],
)
def test_every_shape_with_jitter(camera, least, most):
    sim = VecSim("race", 7 if camera == Camera() else 21, track=MIXED, **JITTER)
    visit_everything(sim, camera, least, most)
    assert compare(sim, camera)[[NOTHING, GROUND, OBSTACLE, NEXT_GATE, OTHER_GATE]].min() > 20


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("track", ["lsy", "random"])
def test_other_tracks_on_every_backend(track, backend):
    vehicle = "crazyflie-brushless" if track == "lsy" else "racer"
    sim = VecSim("race", 9, track=track, vehicle=vehicle, backend=backend)
    camera = Camera(25, 18, fov_deg=100)
    visit_everything(sim, camera, 0.1, 2)
    assert compare(sim, camera)[[GROUND, NEXT_GATE, OTHER_GATE]].min() > 5


@pytest.mark.parametrize("task", ["free", "hover", "race"])
def test_rivals_are_spheres_and_the_ground_is_the_tasks(task):
    sim, camera, random = VecSim(task, 2, drones=5), Camera(30, 21), np.random.default_rng(0)
    position = generic_state(10)["position"] * 0.4 + (0, 0, 1.5)
    ways = position.reshape(2, 5, 3)[:, [1, 2, 3, 4, 0]].reshape(-1, 3) - position
    sim.set_state(position=position, quaternion=looking(ways, camera, random))
    counts = compare(sim, camera)
    assert counts[DRONE] > 200
    assert (counts[GROUND] > 0) == (task != "free")


@pytest.mark.parametrize(
    "camera", [Camera(1, 1), Camera(1, 9, 1), Camera(70, 1), Camera(2, 65, 170)]
)
def test_the_smallest_images(camera):
    sim = VecSim("race", 5)
    visit_everything(sim, camera, 0.2, 2)
    assert compare(sim, camera).sum() == 5 * camera.width * camera.height


def test_a_thin_pole_and_a_long_wall_that_reaches_behind_the_camera():
    obstacles = [
        Obstacle("cylinder", (3, 3, 5), radius=0.02, height=10),
        Obstacle("box", (-1.5, 0, 2), size=(0.05, 40, 4), yaw_deg=3),
    ]
    track = Track((0, 0, 2), [Gate((1, 6, 2), 0), Gate((6, 0, 2), 180)], obstacles=obstacles)
    sim, camera = VecSim("race", 12, track=track), Camera(45, 27, fov_deg=140)
    state = generic_state(12)
    sim.set_state(position=state["position"] / 2 + (1, 1, 2), quaternion=state["quaternion"])
    assert compare(sim, camera)[OBSTACLE] > 1000


def test_inside_a_solid_it_fills_the_image_at_no_distance():
    gate = MIXED.gates[0]
    in_bar = gate.position + gate_axes(gate)[0] * 1.0
    places = [in_bar, *(obstacle.position for obstacle in MIXED.obstacles)]
    sim = race_sim(4, track=MIXED)
    sim.set_state(position=places, quaternion=generic_state(4)["quaternion"])
    images = sim.get_images(Camera(21, 13, fov_deg=150))
    assert not images["depth"].any()
    assert (images["labels"].T == [NEXT_GATE, OBSTACLE, OBSTACLE, OBSTACLE]).all()


def test_the_image_is_the_right_way_up_and_the_next_gate_moves_on():
    gates = [Gate((4, 1.5, 3), -90), Gate((4, -1.5, 1), -90)]
    sim, camera = race_sim(track=Track((0, 0, 2), gates)), Camera(tilt_deg=0)

    def middle_of(label):
        sim.set_state(position=(0, 0, 2), quaternion=(0, 0, 0, 1))
        return np.argwhere(sim.get_images(camera)["labels"][0] == label).mean(axis=0) + 0.5

    up_left, down_right = 32 + 32 / 4 * np.array([(-1, -1.5), (1, 1.5)])
    np.testing.assert_allclose([middle_of(4), middle_of(5)], [up_left, down_right], atol=1)
    cross(sim, 0)
    np.testing.assert_allclose([middle_of(5), middle_of(4)], [up_left, down_right], atol=1)


def test_an_image_is_the_same_in_any_batch_alone_or_from_a_copy():
    options = {"track": MIXED, "camera": "27x19,fov_deg=110", **JITTER}
    many = VecSim("race", 37, threads=3, **options)
    images = many.get_images()
    assert (images["depth"].dtype, images["labels"].dtype) == (np.float32, np.uint8)
    assert images["depth"].shape == images["labels"].shape == (37, 19, 27)
    few, copy = VecSim("race", 3, seed=30, threads=1, **options), pickle.loads(pickle.dumps(many))
    for name, whole in images.items():
        (alone,) = few.get_images(only=(name,)).values()
        assert np.array_equal(alone, whole[30:33])
        assert np.array_equal(copy.get_images()[name], whole)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Camera(fov_deg=0.9), "fov_deg must be from 1 to 170"),
        (lambda: Camera(fov_deg=171), "fov_deg must be from 1 to 170"),
        (lambda: Camera(fov_deg=np.nan), "fov_deg must be a finite"),
        (lambda: Camera(width=0), "width"),
        (lambda: Camera(height=2.5), "height"),
        (lambda: Camera(far=0), "far"),
        (lambda: Camera(10**6, 10**6), "width"),
        (lambda: VecSim("race", 5000).get_images(Camera(16_000, 16_000)), "this machine has"),
        (lambda: VecSim("race", 10**6, sensing="pixels", camera="640x360"), "this machine has"),
        (lambda: VecSim("race", sensing="pixels", camera="2000x2000"), "at most 1048576"),
        (lambda: VecSim("race", sensing="pixels", mask_pooling=5), "mask_pooling"),
        (lambda: VecSim("race", camera="wide"), "camera"),
        (lambda: VecSim("race", camera="64x48,fov=9"), "fov_deg"),
        (lambda: VecSim("race", sensing="pixel"), "pixels"),
        (lambda: VecSim("race", detection_dropout=1.1), "detection_dropout"),
        (lambda: VecSim("race").get_images(only=("colour",)), "depth, labels"),
        (lambda: VecSim("hover", gyro_bias=-1), "gyro_bias"),
    ],
)
def test_bad_input_is_refused_at_once(call, message):
    with pytest.raises(ValueError, match=message):
        call()
