"""Asks a core for its drones' pictures and ranges."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import check_keys, number
from flybots.model.camera import Camera
from flybots.sim.state import unit_vectors

IMAGES = ("depth", "labels")
FAR = 50.0  # m


def take_ranges(core: Any, directions: ArrayLike, far: float = FAR) -> np.ndarray:
    rays = unit_vectors("directions", directions)
    return np.asarray(core.get_ranges(rays, number("far", far, 0, 1e6)))


def take_images(
    core: Any,
    options: Mapping[str, Any],
    camera: Camera | None = None,
    only: Sequence[str] = IMAGES,
) -> dict[str, np.ndarray]:
    lens = Camera.parse(options.get("camera", Camera()) if camera is None else camera)
    wanted = [only] if isinstance(only, str) else only
    check_keys("image", wanted, IMAGES)
    return dict(core.get_images(*vars(lens).values(), *(name in wanted for name in IMAGES)))
