"""Times PyBullet's software renderer on the scene that camera.py hands it, in its own environment.

It always gives colour, depth and labels together. Shadows are off.
"""

import itertools
import json
import math
import sys
from typing import Any

import pybullet
from timing import calls_per_second, use_cores

NEAR = 0.02  # m


def add_box(centre: Any, half_sizes: Any, quaternion: Any) -> int:
    shape = pybullet.createVisualShape(pybullet.GEOM_BOX, halfExtents=half_sizes)
    return pybullet.createMultiBody(0, -1, shape, centre, quaternion)


def main(boxes: list[Any], poses: list[Any], camera: dict[str, Any]) -> None:
    use_cores(1)
    pybullet.connect(pybullet.DIRECT)
    width, height, far = camera["width"], camera["height"], camera["far"]
    ground = add_box((0, 0, -0.5), (2 * far, 2 * far, 0.5), (0, 0, 0, 1))
    for box in boxes:
        add_box(*box)
    half_height = math.tan(math.radians(camera["fov_deg"]) / 2) * height / width
    upright_fov = math.degrees(2 * math.atan(half_height))
    lens = pybullet.computeProjectionMatrixFOV(upright_fov, width / height, NEAR, far)
    views = [pybullet.computeViewMatrix(*pose) for pose in poses]

    def labels(view: Any) -> Any:
        how = {"renderer": pybullet.ER_TINY_RENDERER, "shadow": 0}
        return pybullet.getCameraImage(width, height, view, lens, **how)[4]

    gate_pixels = sum(int((labels(view) > ground).sum()) for view in views)
    following = itertools.cycle(views)
    speed = calls_per_second(lambda _: labels(next(following)), warm_up=0)
    print("\n" + json.dumps({"speed": speed, "gate_pixels": gate_pixels}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
