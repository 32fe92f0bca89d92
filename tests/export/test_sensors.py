"""A drone's own software, written from nothing but what an export states, fills the input."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from flybots import VecSim
from flybots.export import export_policy
from support.headers import Compiled, random_policy
from support.masks import shrunk

CAMERA = "48x36,fov_deg=110,tilt_deg=12"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def corners_in_image(facts, sim):
    camera, state = facts["camera"], sim.get_state()
    optics = Rotation.from_quat(state["quaternion"][0]) * Rotation.from_euler(
        "y", -camera["tilt_deg"], degrees=True
    )
    corners = facts["gates"][sim.get_task_state()["next_gate"][0]]
    ahead, left, up = optics.inv().apply(corners - state["position"][0]).T
    focal = float(re.search(r"focal length is ([\d.]+) pixels", facts["text"])[1])
    u, v = camera["width"] / 2 - focal * left / ahead, camera["height"] / 2 - focal * up / ahead
    seen = (ahead > 0) & (u > 0) & (u < camera["width"]) & (v > 0) & (v < camera["height"])
    assert "((u - 24) / 24, (v - 18) / 24)" in facts["text"]
    return {"corners": (np.array([u - 24, v - 18]) / 24 * seen).T, "corners_seen": seen}


def pooled_mask(facts, sim):
    mask = shrunk(sim.get_images()["labels"][0] >= 4, facts["mask_pooling"])
    assert list(mask.shape) == facts["mask_shape"]
    return {"mask": mask}


def as_simulated(facts, sim):
    """The state's own parts are checked elsewhere."""
    return {name: sim.observe()[0, at] for name, at in sim.observation_slices.items()}


@pytest.mark.parametrize(
    ("options", "sense"),
    [
        ({"sensing": "detections", "gyro_bias": 0.03}, corners_in_image),
        ({"sensing": "pixels", "mask_pooling": 3}, pooled_mask),
        ({"drones": 3, "rivals_observed": 2}, as_simulated),
    ],
)
def test_both_exports_act_as_the_policy_on_an_input_filled_as_described(options, sense):
    runtime = pytest.importorskip("onnxruntime")
    sim = VecSim(
        "race", camera=CAMERA, history=3, history_span=9, spawn_mid_course_prob=0, **options
    )
    policy = random_policy(sim.observation_size, "race", sim.options, hidden_sizes=[9])
    header = Compiled(policy)
    export_policy(policy, "pilot.onnx")
    session = runtime.InferenceSession("pilot.onnx")
    meta = session.get_modelmeta()
    facts = {key: json.loads(value) for key, value in meta.custom_metadata_map.items()}
    facts["text"] = meta.description or meta.graph_description
    assert facts["ages"] == [0, 2, 9]
    assert "the mean of 1 to 2, the mean of 3 to 9" in facts["text"]
    assert ("gyro_bias 0.03 rad/s" in facts["text"]) == ("gyro_bias" in options)
    macro = "#define PILOT_CAMERA_FOV_DEG 110.0f"
    assert (macro in Path("pilot.h").read_text()) == ("sensing" in options)

    header.library.reset()
    frames, outputs = [], [np.zeros(4)] * 9
    for step in range(14):
        readings = {name: rows[0] for name, rows in sim.get_imu().items()}
        readings |= {"previous_action": outputs[-1], **sense(facts, sim)}
        newest = [part for part in facts["observation"] if part["start"] < facts["frame_size"]]
        frames.append(np.concatenate([np.ravel(readings[part["name"]]) for part in newest]))
        assert frames[-1][:-10].any()
        past = np.array([[*outputs[-age], *frames[max(step - age, 0)]] for age in range(1, 10)])
        earlier = past[:2].mean(axis=0), past[2:].mean(axis=0)
        stacked = np.concatenate([frames[-1], *earlier], dtype=np.float32)
        outputs.append(policy.act(sim.observe()[0]))
        assert_allclose(
            session.run(None, {"observation": stacked[None]})[0][0], outputs[-1], atol=2e-5
        )
        assert_allclose(header.call("step", frames[-1]), outputs[-1], atol=2e-5)
        sim.step(np.tile(outputs[-1], (sim.num_envs, 1)))


def library_for(sim, calls):
    return Compiled(random_policy(sim.observation_size, "race", sim.options), calls).library


@pytest.mark.parametrize("pooling", [1, 3, 4])
def test_the_header_shrinks_an_image_as_the_simulator_does(pooling):
    sim = VecSim("race", 40, sensing="pixels", camera=CAMERA, mask_pooling=pooling)
    library = library_for(
        sim, "void see(unsigned char *in, float *out) { pilot_see_mask(in, out); }"
    )
    images, masks = (
        sim.get_images()["labels"] >= 4,
        sim.observe()[:, sim.observation_slices["mask"]],
    )
    for image, expected in [*zip(images, masks, strict=True), (images[0] | True, masks[0] * 0 + 1)]:
        mask = np.full_like(expected, 7)
        library.see((image * np.uint8(255)).ctypes, mask.ctypes)
        assert_allclose(mask, expected, atol=1e-6)


@pytest.mark.parametrize("fills", [False, True])
def test_the_header_turns_pixels_into_corners_as_the_simulator_does(fills):
    options = {"camera": CAMERA, "detection_dropout": 0.3, "pixel_noise": 2, "fill_corners": fills}
    sim = VecSim("race", 99, sensing="detections", **options)
    calls = "void see(float *at, int *seen, float *out) { pilot_see_corners(at, seen, out); }"
    library, frames = library_for(sim, calls), sim.observe()[:, :12]
    assert set(frames[:, 8:].sum(axis=1)) == {0, 1, 2, 3, 4}
    for frame in frames:
        seen, built = frame[8:].astype(np.intc), np.full(12, 7, np.float32)
        pixels = np.where(seen[:, None], frame[:8].reshape(4, 2) * 24 + np.array([24, 18]), np.nan)
        library.see(pixels.astype(np.float32).ctypes, seen.ctypes, built.ctypes)
        assert_allclose(built, frame, atol=1e-6)
