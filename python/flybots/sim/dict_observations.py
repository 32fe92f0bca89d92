"""An observation with pictures in it, as convolutional networks take it and as a flat row.

The dict has `image`, bytes as frame x row x column with the newest frame first, and `vector`, all
other parts in their order.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots.sim.vecsim import VecSim

SMALLEST_SIDE = 36
"""Of what stable-baselines3's CNN can take. A smaller picture has each pixel repeated."""


def dict_shapes(sim: VecSim) -> dict[str, tuple[int, ...]]:
    """For one drone. Empty if it sees no pictures."""
    if not (frames := len(sim.observation_shapes)):
        return {}
    rows, columns = next(iter(sim.observation_shapes.values()))
    # stable-baselines3 takes the shortest axis for the channels.
    repeats = math.ceil(max(SMALLEST_SIDE, frames) / min(rows, columns))
    others = sim.observation_size - frames * rows * columns
    image: dict[str, tuple[int, ...]] = {"image": (frames, rows * repeats, columns * repeats)}
    return image | {"vector": (others,)} if others else image


def as_dict(sim: VecSim, observations: np.ndarray) -> dict[str, np.ndarray]:
    """From one of the simulator's observations, or from rows of them."""
    shapes, batch = sim.observation_shapes, observations.shape[:-1]
    parts = {name: observations[..., at] for name, at in sim.observation_slices.items()}
    image = np.empty((*batch, *dict_shapes(sim)["image"]), np.uint8)
    for frame, (name, shape) in enumerate(shapes.items()):
        pixels = np.rint(255 * parts.pop(name)).astype(np.uint8).reshape(*batch, *shape)
        repeats = image.shape[-1] // shape[-1]
        if repeats > 1:
            pixels = pixels.repeat(repeats, -1).repeat(repeats, -2)
        image[..., frame, :, :] = pixels
    vector = {"vector": np.concatenate(list(parts.values()), axis=-1)} if parts else {}
    return {"image": image, **vector}


def as_rows(observation: Mapping[str, ArrayLike], sizes: Mapping[str, int]) -> np.ndarray:
    """The other way. `sizes` has each part of the flat observation, in order."""
    masks = [name for name in sizes if re.fullmatch(r"mask(_\d+)?", name)]
    if not masks:
        raise ValueError(
            "a dict of observations needs a policy that was trained with sensing='pixels'; "
            "for any other, make the env with flat_observation=True"
        )
    image = np.asarray(observation.get("image", ()))
    vector = np.asarray(observation.get("vector", np.empty((*image.shape[:-3], 0))))
    area, batch = sizes[masks[0]], image.shape[:-3]
    repeats = math.isqrt(math.prod(image.shape[-2:]) // area)
    others = sum(sizes.values()) - len(masks) * area
    if (
        image.dtype != np.uint8
        or image.shape[-3:-2] != (len(masks),)
        or math.prod(image.shape[-2:]) != area * max(repeats, 1) ** 2
        or vector.shape != (*batch, others)
    ):
        given = {name: np.shape(part) for name, part in observation.items()}
        raise ValueError(
            f"the policy takes an 'image' of {len(masks)} x {area} pixels in bytes, and a 'vector' "
            f"of {others}; got {given}. Make the env with `**policy.options`"
        )
    frames = image[..., ::repeats, ::repeats].reshape(*batch, len(masks), area) / np.float32(255)
    parts: list[np.ndarray] = []
    used = 0
    for name, size in sizes.items():
        if name in masks:
            parts.append(frames[..., masks.index(name), :])
        else:
            parts.append(vector[..., used : used + size])
            used += size
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def sizes_of(sim: VecSim) -> dict[str, int]:
    return {name: at.stop - at.start for name, at in sim.observation_slices.items()}


def rows_of(batch: np.ndarray | Mapping[str, Any]) -> list[Any]:
    """Each drone's row of an array, or its dict from a dict of columns."""
    if isinstance(batch, np.ndarray):
        return list(batch)
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
