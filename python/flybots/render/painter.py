"""Draws shapes through a camera by the painter's algorithm, far to near. It needs no GPU."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.collections import Collection
from matplotlib.path import Path

from flybots.render.projection import NEAR, Viewpoint
from flybots.render.shapes import Shape, merge

LIGHT_DIRECTION = np.array([-0.35, -0.5, 0.79])
MIN_WIDTH, MAX_WIDTH = 0.7, 0.03
"""Lines are at least so many pixels wide, and at most this share of the picture's height."""
OUTLINE = 0.6
"""Pixels. It closes the hairline gaps that smoothing leaves between neighbouring faces."""

Pieces = tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def paint(
    camera: Viewpoint,
    size: tuple[int, int],
    ground: Iterable[Shape],
    things: Iterable[Shape],
    overlay: Iterable[Shape] = (),
) -> Collection:
    """`ground` is drawn first and in its order, and `overlay` last.

    Units are pixels, down from the top left.
    """
    flat = [_project(shape, camera, size) for shape in ground]
    parts = flat + [_project(shape, camera, size) for shape in merge(things)]
    behind = sum(len(part[0]) for part in parts)
    parts += [_project(shape, camera, size) for shape in merge(overlay)]
    outlines = [outline for part in parts for outline in part[0]]
    depths, faces, edges, widths = (np.concatenate([p[i] for p in parts]) for i in range(1, 5))
    depths[: sum(len(part[0]) for part in flat)] = np.inf
    order = np.lexsort([-depths, np.arange(len(depths)) >= behind])
    look: dict[str, Any] = {"facecolors": faces[order], "edgecolors": edges[order]}
    look["antialiaseds"] = [True, True]  # with only one, a lone piece would ask for its figure
    art = Collection(**look, linewidths=widths[order].tolist(), capstyle="round", joinstyle="round")
    art.set_snap(False)
    art.set_paths([Path(outlines[i]) for i in order.tolist()])
    return art


def _project(shape: Shape, camera: Viewpoint, size: tuple[int, int]) -> Pieces:
    """For each piece in view: its outline, depth, fill, line colour and line width."""
    seen = camera.to_camera(shape.points)
    corners = seen.shape[1]
    focal = camera.focal_length(size)
    ahead, reach = seen[..., :1], np.divide(size, 2 * focal) * 1.1
    beyond = np.concatenate([np.abs(seen[..., 1:]) > ahead * reach, ahead < NEAR], axis=2)
    one_side = np.abs(np.sign(seen[..., 1:]).sum(axis=1)) == corners
    gone = np.asarray(beyond.all(axis=1))
    keep = ~(gone[:, 2] | (gone[:, :2] & one_side).any(axis=1))

    colours = shape.colours
    if corners == 4:
        normals = np.cross(seen[:, 2] - seen[:, 0], seen[:, 3] - seen[:, 1])
        keep &= (normals * seen[:, 0]).sum(axis=1) < 0
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        light = normals @ (LIGHT_DIRECTION @ camera.rotation)
        colours = colours.copy()
        colours[:, :3] = np.minimum(colours[:, :3] * (0.9 + 0.28 * light[:, None]), 1)
    seen, colours = seen[keep], colours[keep]

    in_front = np.maximum(seen, (NEAR, -np.inf, -np.inf))
    outlines = list(camera.pixels(in_front, size))
    cut = np.flatnonzero((seen[..., 0] < NEAR).any(axis=1))
    if len(cut):
        points, real = _clip(seen[cut])
        for index, outline, used in zip(cut, camera.pixels(points, size), real, strict=True):
            outlines[index] = outline[used]
    depths = in_front[..., 0].mean(axis=1)
    if corners > 2:
        edges = colours * (1, 1, 1, 1 if corners == 4 else 1.8)  # a rim sets off a clear disc
        return outlines, depths, colours, np.minimum(edges, 1), np.full(len(seen), OUTLINE)
    widths = np.clip(shape.widths[keep] * focal / depths, MIN_WIDTH, MAX_WIDTH * size[1])
    return outlines, depths, np.zeros_like(colours), colours, widths


def _clip(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner, then where its edge meets the near plane; and which of those outline a piece."""
    following = np.roll(seen, -1, axis=1)
    here, there = seen[..., 0] - NEAR, following[..., 0] - NEAR
    crosses = (here < 0) != (there < 0)
    share = np.divide(here, here - there, out=np.zeros_like(here), where=crosses)
    points = np.stack([seen, seen + share[..., None] * (following - seen)], axis=2)
    points[..., 0] = np.maximum(points[..., 0], NEAR)
    if seen.shape[1] == 2:  # a line does not come back
        crosses[:, 1] = False
    real = np.stack([here >= 0, crosses], axis=2)
    return points.reshape(len(seen), -1, 3), real.reshape(len(seen), -1)
