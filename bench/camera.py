"""The cost of an image of `train` on one core, in `race` steps and beside PyBullet's renderer.

The poses are spread over laps of the shipped racer.
"""

import argparse
from typing import Any

import numpy as np
from contenders import flybots_step
from peers import python_for, run_job
from scipy.spatial.transform import Rotation
from timing import calls_per_second, use_cores

import flybots

POSES = 64
STEPS_APART = 7
CAMERAS = (flybots.Camera(64, 64), flybots.Camera(640, 360))
OUTPUTS = (("labels",), ("depth",), ("depth", "labels"))


def along_laps() -> flybots.VecSim:
    """Drone i has flown i x STEPS_APART steps from the line."""
    sim = flybots.VecSim("race", POSES, obs_noise=False, spawn_mid_course_prob=0)
    policy, observation = flybots.pretrained("race"), sim.reset()
    for start in reversed(range(POSES)):
        for _ in range(STEPS_APART):
            observation = sim.step(policy.act(observation))[0]
        observation = sim.reset(mask=np.arange(POSES) == start)
    return sim


def as_boxes(sim: flybots.VecSim) -> list[list[Any]]:
    """Each bar's centre, half sizes and quaternion."""
    scenery, boxes = sim.get_scenery(), []
    for gate in scenery.gates:
        (x, _, z), bar, y = gate.half_opening, gate.frame_width, scenery.frame_depth / 2
        turn = Rotation.from_matrix(gate.axes.T).as_quat().tolist()
        for side in (-1, 1):
            for middle, half in (
                ((side * (x + bar / 2), 0, 0), (bar / 2, y, z)),
                ((0, 0, side * (z + bar / 2)), (x + bar, y, bar / 2)),
            ):
                boxes.append([(gate.position + np.array(middle) @ gate.axes).tolist(), half, turn])
    return boxes


def pybullet(sim: flybots.VecSim, camera: flybots.Camera, python: str) -> tuple[float, float]:
    """Images in a second, and its pixels on gates over ours, which shows that the scene is one."""
    state = sim.get_state()
    optics = Rotation.from_quat(state["quaternion"]) * Rotation.from_euler(
        "y", -camera.tilt_deg, True
    )
    eyes = state["position"]
    poses = np.stack([eyes, eyes + optics.apply((1, 0, 0)), optics.apply((0, 0, 1))], axis=1)
    job = {"boxes": as_boxes(sim), "poses": poses.tolist(), "camera": camera.to_dict()}
    result = run_job(python, "pybullet_camera.py", job)
    return result["speed"], result["gate_pixels"] / (sim.get_images(camera)["labels"] >= 4).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave PyBullet out")
    python = None if parser.parse_args().no_peer else python_for("pybullet")
    use_cores(1)
    sim = along_laps()
    steps = 1024 * calls_per_second(flybots_step(1024, "race", obs_noise=False))
    print(f"A race step of one drone takes {1e9 / steps:.1f} ns ({sim.backend}).\n")
    print("| image | output | us | race steps | x PyBullet |\n|---|---|--:|--:|--:|")
    for camera in CAMERAS:
        size = f"{camera.width} x {camera.height}"
        theirs, agreement = pybullet(sim, camera, python) if python else (np.nan, np.nan)
        for only in OUTPUTS:
            ours = POSES * calls_per_second(lambda _, c=camera, o=only: sim.get_images(c, o), 2)
            figures = f"{1e6 / ours:,.2f} | {steps / ours:,.0f} | {ours / theirs:,.0f}"
            print(f"| {size} | {' and '.join(only)} | {figures} |")
        if python:
            label = f"PyBullet, with {agreement:.3f} times our gate pixels"
            print(f"| {size} | {label} | {1e6 / theirs:,.0f} | {steps / theirs:,.0f} | 1 |")


if __name__ == "__main__":
    main()
