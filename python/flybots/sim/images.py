"""Asks a core for its drones' pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flybots._support.checks import check_keys
from flybots.model.camera import Camera

IMAGES = ("depth", "labels")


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
