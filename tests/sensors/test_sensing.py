"""What a racer without a state observes: corners or a mask, the IMU, and their history."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from flybots import Camera, Gate, Obstacle, Track, VecSim, backends
from support.courses import JITTER, MIXED, as_drawn
from support.flight import EVERY_EFFECT, random_actions, record
from support.masks import shrunk
from support.mujoco_scene import DRONE, OBSTACLE, OTHER_GATE, Scene, camera_axes, focal_length
from support.poses import clear_place, looking, visit_everything
from support.racing import gate_corners, race_sim

FLAWS = {
    "gyro_noise_density": 0.01,
    "accelerometer_noise_density": 0.05,
    "gyro_bias": 0.02,
    "accelerometer_bias": 0.2,
}
OWN_OPTIONS = {
    "detections": FLAWS | {"pixel_noise": 1, "detection_dropout": 0.1},
    "pixels": FLAWS | {"mask_pooling": 2},
}
AHEAD = [Gate((4, 0, 2), -90), Gate((0, 6, 2), 90)]


def parts(sim, observation=None):
    observation = sim.observe() if observation is None else observation
    return {name: observation[..., at] for name, at in sim.observation_slices.items()}


def facing_a_gate(count, obstacles=(), **options):
    track = Track((0, 0, 2), AHEAD, obstacles=list(obstacles))
    options = {"sensing": "detections", "camera": Camera(80, 60, tilt_deg=0)} | options
    sim = race_sim(count, track=track, **options)
    sim.set_state(position=(0, 0, 2), velocity=(0, 0, 0), quaternion=(0, 0, 0, 1))
    sim.set_state(body_rates=(0, 0, 0))
    return sim


def behind(point, seen_from, distance):
    way = np.subtract(point, seen_from)
    return point + way * distance / np.linalg.norm(way)


def detect(sim, drone, camera):
    """Each corner's place in half-widths, and why it is unseen: a label, a word or nothing."""
    scene = Scene(sim, drone)
    gate = as_drawn(sim, drone)[0][sim.get_task_state()["next_gate"][drone]]
    if gate.radius:
        return np.zeros((4, 2)), ["waypoint"] * 4
    ways = gate_corners(gate) - scene.origin
    right, down, depth = camera_axes(camera, scene.quaternion) @ ways.T
    pixels = focal_length(camera) * np.column_stack([right, down]) / depth[:, None]
    outside = (abs(pixels) > np.array([camera.width, camera.height]) / 2).any(axis=1) | (depth < 0)
    reach, labels = scene.cast(ways, scene.next_body)
    causes = [
        "outside" if outside[i] else "far" if depth[i] > camera.far else (reach[i] < 1) * labels[i]
        for i in range(4)
    ]
    return pixels / (camera.width / 2), causes


@pytest.mark.parametrize("drones", [1, 4])
def test_detections_are_the_true_corners_projected_unless_they_are_hidden(drones):
    camera, random = Camera(96, 54, fov_deg=80, tilt_deg=15, far=8), np.random.default_rng(1)
    options = {"sensing": "detections", "camera": camera, "drones": drones, **JITTER}
    sim = VecSim("race", 48 if drones == 1 else 4, track=MIXED, **options)
    places, ways = [], []
    for drone, index in enumerate(sim.get_task_state()["next_gate"]):
        gates, obstacles = as_drawn(sim, drone)
        aim = np.array(gates[index].position)
        corner = gate_corners(gates[index])[drone % 4] if not gates[index].radius else aim
        if drone % drones:
            places.append(behind(places[-1], corner, 0.7) + random.normal(0, 0.05, 3))
        elif drone % 2 or drones > 1:
            places.append(clear_place(sim, drone, aim, 0.3, 6, random))
        else:
            in_bar = gates[0].position + 1.1 * (gate_corners(gates[0])[0] - gates[0].position)
            screen = [in_bar, *(one.position for one in obstacles)][drone // 2 % 4]
            places.append(behind(screen, corner, 1.3))
        places[-1][2] = max(places[-1][2], 0.1)
        ways.append(aim - places[-1])
    sim.set_state(position=places, quaternion=looking(np.array(ways), camera, random))

    seen, found = parts(sim), set()
    for drone in range(sim.num_envs):
        corners, causes = detect(sim, drone, camera)
        visible = np.array([cause == 0 for cause in causes])
        assert_array_equal(seen["corners_seen"][drone], visible, f"drone {drone}: {causes}")
        assert_allclose(seen["corners"][drone], (corners * visible[:, None]).ravel(), atol=2e-5)
        found |= set(causes)
    assert (
        found >= ({0, "outside", "far", "waypoint", OBSTACLE, OTHER_GATE}, {0, DRONE})[drones > 1]
    )


def test_the_corners_of_a_gate_straight_ahead_and_a_pole_before_two_of_them():
    x = 0.6 / 4  # half the opening over the distance, as the field is 90 degrees
    assert_allclose(parts(facing_a_gate(1))["corners"][0], [x, -x, -x, -x, -x, x, x, x], 1e-5)
    pole = Obstacle("cylinder", (2, 0.3, 2), radius=0.02, height=4)
    assert parts(facing_a_gate(1, [pole]))["corners_seen"].tolist() == [[1, 0, 0, 1]]


def test_corners_have_the_stated_noise_and_dropouts_anew_in_each_step():
    exact, flawed = facing_a_gate(1), facing_a_gate(2000, pixel_noise=1.5, detection_dropout=0.2)
    errors, flags = [], []
    for _ in range(2):
        truth, seen = (
            parts(sim, sim.step(np.zeros((sim.num_envs, 4)))[0]) for sim in (exact, flawed)
        )
        assert_array_equal(parts(flawed)["corners"], seen["corners"])
        is_seen = seen["corners_seen"].repeat(2, axis=1)
        assert not seen["corners"][is_seen == 0].any()
        errors.append((seen["corners"] - truth["corners"]) * is_seen * 40)
        flags.append(seen["corners_seen"])
    errors, flags = np.hstack(errors), np.hstack(flags)
    assert_allclose(flags.mean(axis=0), 0.8, atol=0.03)
    assert_allclose(errors.std(axis=0), 1.5 * np.sqrt(0.8), rtol=0.07)
    assert_allclose(np.corrcoef(np.hstack([errors, flags]).T), np.eye(24), atol=0.09)


def test_filled_corners_complete_a_parallelogram_or_are_the_mean_of_those_seen():
    plain, filled = (
        parts(facing_a_gate(200, detection_dropout=0.5, pixel_noise=3, fill_corners=fills))
        for fills in (False, True)
    )
    assert_array_equal(filled["corners_seen"], plain["corners_seen"])
    assert set(plain["corners_seen"].sum(axis=1)) == {0, 1, 2, 3, 4}
    for row, seen in enumerate(plain["corners_seen"] == 1):
        found, corners = (one["corners"][row].reshape(4, 2) for one in (plain, filled))
        assert_array_equal(corners[seen], found[seen])
        if seen.sum() == 3:
            assert_allclose(corners[0] - corners[1], corners[3] - corners[2], atol=1e-6)
        else:
            mean = found[seen].mean(axis=0) if seen.any() else 0
            assert_allclose(corners[~seen] - mean, 0, atol=1e-6)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize(("size", "pooling"), [("21x13", 1), ("64x64", 4), ("45x27", 3)])
def test_the_mask_is_the_shrunk_image_of_the_gates(size, pooling, backend):
    options = {"sensing": "pixels", "camera": f"{size},fov_deg=120", "mask_pooling": pooling}
    sim = VecSim("race", 7, track=MIXED, drones=3, backend=backend, **options | JITTER)
    visit_everything(sim, sim.options["camera"], 0.01, 2)
    expected = shrunk(sim.get_images()["labels"] >= 4, pooling)
    assert 0.01 < expected.mean() < 0.5
    assert sim.observation_shapes["mask"] == expected.shape[1:]
    assert_allclose(parts(sim)["mask"], expected.reshape(21, -1), atol=1e-6)


@pytest.mark.parametrize(
    ("sensing", "own"), [("detections", ["corners", "corners_seen"]), ("pixels", ["mask"])]
)
def test_nothing_is_observed_that_a_camera_and_an_imu_could_not_give(sensing, own):
    options = {"gates_ahead": 3, "observe_obstacles": True, "observe_body_rates": True}
    sim = VecSim("race", 9, sensing=sensing, camera="16x16", **OWN_OPTIONS[sensing] | options)
    action = random_actions(1, 9)[0]
    seen = parts(sim, sim.step(action)[0])
    assert list(seen) == [*own, "gyro", "accelerometer", "previous_action"]
    assert_array_equal(seen["previous_action"], action)
    for name, reading in sim.get_imu().items():
        assert_allclose(seen[name], reading, atol=1e-5)


@pytest.mark.parametrize(
    ("history", "span", "ages"),
    [(4, 18, [2, 8, 18]), (5, 6, [1, 2, 3, 6]), (2, 7, [7]), (3, 0, [1, 2])],
)
def test_a_spanned_history_holds_the_mean_frames_and_outputs_between_its_ages(history, span, ages):
    options = {"sensing": "detections", "max_episode_steps": 25, **OWN_OPTIONS["detections"]}
    plain = VecSim("race", 5, **options)
    spanned = VecSim("race", 5, history=history, history_span=span, **options)
    assert [f"action_{age}" for age in ages] == [
        n for n in parts(spanned) if n.startswith("action")
    ]
    frames, outputs = [[frame] for frame in plain.observe()], [[] for _ in range(5)]
    for actions in random_actions(30, 5, limit=0.2):
        now, _, terminated, truncated, _ = plain.step(actions)
        for drone, stacked in enumerate(spanned.step(actions)[0]):
            outputs[drone].append(actions[drone])
            if terminated[drone] or truncated[drone]:
                frames[drone], outputs[drone] = [], []
            frames[drone].append(now[drone])
            step, expected = len(outputs[drone]), [now[drone]]
            past = [
                np.r_[outputs[drone][step - age], frames[drone][step - age]]
                if age <= step
                else np.r_[np.zeros(4), frames[drone][0]]
                for age in range(1, ages[-1] + 1)
            ]
            expected += [part.mean(axis=0) for part in np.split(np.array(past), ages[:-1])]
            assert_allclose(stacked, np.concatenate(expected), atol=1e-5)


@pytest.mark.parametrize("sensing", ["detections", "pixels"])
def test_the_same_bits_in_any_batch_and_through_a_snapshot(sensing):
    options = {"sensing": sensing, "camera": "18x12", "track": MIXED}
    options |= {"history": 3, "history_span": 8, "observation_delay": 0.02}
    options |= OWN_OPTIONS[sensing] | EVERY_EFFECT | JITTER
    actions, many = random_actions(45, 21, limit=0.3), VecSim("race", 21, threads=3, **options)
    early, saved, late = record(many, actions[:13]), many.snapshot(), record(many, actions[13:])
    few = record(VecSim("race", 3, seed=17, threads=1, **options), actions[:, 17:20])
    assert_array_equal(few, np.concatenate([early, late])[:, 17:20])
    other = VecSim("race", 21, seed=99, **options)
    other.restore(saved)
    assert_array_equal(record(other, actions[13:]), late)
