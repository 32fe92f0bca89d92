"""Instanced meshes and trails: many moving things as a few of viser's nodes.

A replay page stores every message, so a frame must take only a few, however many drones fly.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import viser

from flybots._support.rotations import rotation_matrix
from flybots.render import shapes
from flybots.render.poses import Moment
from flybots.render.scene import Scene
from flybots.render.shapes import Shape

LEVEL = np.array([0.0, 0.0, 0.0, 1.0])
MESH_STYLE: dict[str, Any] = {
    "flat_shading": True,
    "side": "double",
    "cast_shadow": False,
    "receive_shadow": False,
}


class Transform:
    """viser leaves out a pose that has not changed too, but takes long to find that out."""

    def __init__(self, node: viser.FrameHandle) -> None:
        self._node, self._position, self._quaternion = node, np.zeros(3), LEVEL

    def place(self, position: np.ndarray, quaternion: np.ndarray) -> None:
        if (position != self._position).any():
            self._node.position = self._position = position
        if (quaternion != self._quaternion).any():
            self._node.wxyz, self._quaternion = np.roll(quaternion, 1), quaternion


class Instances:
    """One model for each drone. `models` differ only in their colours."""

    def __init__(self, api: viser.SceneApi, path: str, models: Sequence[list[Shape]]) -> None:
        self._frame = Transform(api.add_frame(path, show_axes=False))
        self._count, self._meshes = len(models), list[viser.BatchedMeshHandle]()
        for index, alike in enumerate(zip(*models, strict=True)):
            colours = np.stack([shape.colours for shape in alike], axis=1)
            looks, kinds = np.unique(colours, axis=0, return_inverse=True)
            for kind, look in enumerate(looks):
                part = Shape(*(array[kinds.ravel() == kind] for array in alike[0]))
                mesh = api.add_batched_meshes_simple(
                    f"{path}/{index}-{kind}",
                    *triangles(shapes.rods(part) if part.points.shape[1] == 2 else part.points),
                    np.tile(np.roll(LEVEL, 1), (self._count, 1)),
                    np.zeros((self._count, 3)),
                    batched_scales=np.zeros(self._count),
                    batched_colors=_linear_bytes(look),
                    opacity=None if look[0, 3] == 1 else float(look[0, 3]),
                    lod="off",
                    **MESH_STYLE,
                )
                self._meshes.append(mesh)
        self._sent: dict[str, np.ndarray] = {}

    def place(
        self,
        positions: np.ndarray,
        scales: np.ndarray,
        anchor: int | None,
        quaternions: np.ndarray | None = None,
    ) -> None:
        """A scale of 0 hides an instance.

        A browser moves a node at once, and its instances a little later. So the node goes with the
        `anchor`, which is then steady before a camera that follows it.
        """
        turns = np.tile(LEVEL, (self._count, 1)) if quaternions is None else quaternions
        origin, turn = (
            (np.zeros(3), LEVEL) if anchor is None else (positions[anchor], turns[anchor])
        )
        self._frame.place(origin, turn)
        x, y, z, w = turn
        inverse = np.array([[x, y, z, w], [w, z, -y, -x], [-z, w, x, -y], [y, -x, w, -z]])
        is_shown = scales[:, None] > 0
        wanted = {
            "batched_scales": scales,
            "batched_positions": is_shown * (positions - origin) @ rotation_matrix(turn),
            # The anchor's inverse times each, with w first. Rounded, so that the same is the same.
            "batched_wxyzs": np.where(is_shown, np.round(turns @ inverse.T, 6), np.roll(LEVEL, 1)),
        }
        for name, values in wanted.items():
            if name not in self._sent or not np.array_equal(values, self._sent[name]):
                self._sent[name] = values
                for mesh in self._meshes:
                    setattr(mesh, name, values)


class Trails:
    """A piece of trail keeps its slot for as long as it shows, and the slots are shared out among
    nodes. So from frame to frame, only the node with the newest pieces changes."""

    def __init__(self, api: viser.SceneApi, path: str, scene: Scene) -> None:
        self.frame = api.add_frame(path, show_axes=False)
        self._scene, poses, count = scene, scene.poses, len(scene.flights)
        self._sent = np.full((poses.trail_pieces, count, 2, 3), np.nan)
        self._groups = np.array_split(np.arange(poses.trail_pieces), min(count, poses.trail_pieces))
        self._firsts = [slots[0] for slots in self._groups]
        self._lines = [
            api.add_line_segments(
                f"{path}/{index}",
                np.zeros((1, 2, 3)),
                (0, 0, 0),
                thickness=3.5,
                thickness_units="screen",
            )
            for index in range(len(self._groups))
        ]

    def show(self, moment: Moment) -> None:
        pieces, speeds = moment.trails()
        count, drones = self._sent.shape[:2]
        in_slots = (
            np.arange(drones),
            (np.arange(count)[:, None] - moment.trail_numbers[:, 0]) % count,
        )
        pieces, speeds = pieces[in_slots], speeds[in_slots]
        is_stale = (pieces != self._sent).reshape(count, -1).any(axis=1)
        self._sent = pieces
        for index in np.flatnonzero(np.logical_or.reduceat(is_stale, self._firsts)):
            lines, slots = self._lines[index], self._groups[index]
            colours = self._scene.trail_colours(speeds[slots].T).swapaxes(0, 1)
            lines.points = pieces[slots].reshape(-1, 2, 3)
            lines.colors = np.repeat(_linear_bytes(colours).reshape(-1, 1, 3), 2, axis=1)


def triangles(pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of some convex polygons."""
    count, corners, _ = pieces.shape
    fan = np.array([[0, k, k + 1] for k in range(1, corners - 1)])
    return pieces.reshape(-1, 3), (corners * np.arange(count)[:, None, None] + fan).reshape(-1, 3)


def colour_bytes(colours: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(255 * colours[..., :3]), np.uint8)


def _linear_bytes(colours: np.ndarray) -> np.ndarray:
    """viser takes an array of colours as linear light, and only a single one as sRGB."""
    return colour_bytes(colours**2.2)
