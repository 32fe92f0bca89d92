"""The seam between a racing policy and a real drone's sensors."""

import numpy as np
from numpy.typing import ArrayLike

from flybots.rotations import rotation_matrix, unit_quaternions


def race_observation(
    position: ArrayLike,
    velocity: ArrayLike,
    quaternion: ArrayLike,
    gate_corners: ArrayLike,
    previous_action: ArrayLike,
    *,
    corners_in_body: bool = False,
) -> np.ndarray:
    """Builds the 31 numbers that `race` observes by default from an outside estimate.

    Every argument may have the same leading batch axes.

    Args:
        position, velocity: In the world frame of the track that the policy was trained on.
        quaternion: Body to world, as x, y, z, w.
        gate_corners: The next gate's opening, 4 x 3: top-right, top-left, bottom-left and
            bottom-right, as seen flying through. From a map they are in the world frame, as
            `Track.placed_gates()[i].corners` gives them.
        previous_action: The policy's last output, before smoothing; zeros at the start.
        corners_in_body: The corners come from a detector, relative to the drone in its own axes.
    """
    at = _checked("position", position, (3,))
    rotation = rotation_matrix(unit_quaternions(_checked("quaternion", quaternion, (4,))))
    corners = _checked("gate_corners", gate_corners, (4, 3))
    if not corners_in_body:
        corners = (corners - at[..., None, :]) @ rotation
    parts = [
        at,
        _checked("velocity", velocity, (3,)),
        rotation.reshape(*rotation.shape[:-2], 9),
        corners.reshape(*corners.shape[:-2], 12),
        np.clip(_checked("previous_action", previous_action, (4,)), -1, 1),
    ]
    batch = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    rows = [np.broadcast_to(part, (*batch, part.shape[-1])) for part in parts]
    return np.concatenate(rows, axis=-1, dtype=np.float32)


def _checked(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value, np.float64)
    if array.shape[-len(shape) :] != shape:
        raise ValueError(f"{name} must have a shape that ends in {shape}; got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array
