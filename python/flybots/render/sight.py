"""What a policy got from its camera: the corners that were detected, or the mask."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from flybots.render import solids, style, viewpoints
from flybots.render.poses import Moment
from flybots.render.projection import NEAR
from flybots.render.scene import Scene

_SUPERSAMPLING = 2
"""Pillow draws hard edges, so marks are drawn so many times larger and then reduced."""


def sight_caption(scene: Scene) -> str:
    return "policy's mask" if "mask" in scene.sight_parts else "policy's detections"


def draw_sight(scene: Scene, moment: Moment, size: tuple[int, int]) -> Image.Image:
    """The camera's whole image. Behind the corners, the true opening shows faintly."""
    sight = moment.sight
    if "mask" in sight:
        mask = Image.fromarray(sight["mask"]).resize(size, Image.Resampling.BOX)
        return ImageOps.colorize(mask, style.INK, style.PAPER)
    image = Image.new("RGB", size, style.INK)
    if sight:
        image.paste(style.MUTED, mask=_true_opening(scene, moment.as_sensed(), size))
        mark_corners(image, moment)
    else:  # a rival with a policy of its own
        middle, font = (size[0] / 2, size[1] / 2), style.font(max(size[0] // 12, 5))
        ImageDraw.Draw(image).text(middle, "not recorded", style.RULE, font, "mm")
    return image


def mark_corners(image: Image.Image, moment: Moment) -> None:
    """On a picture that is the camera's image: a dot for each corner that was seen, a line between
    such neighbours, and a ring for one that was filled in."""
    sight = moment.sight
    if "corners" not in sight:
        return
    stencil, pen = _stencil(image.size)
    places = np.divide(stencil.size, 2) + stencil.width / 2 * sight["corners"]
    seen, radius = sight["corners_seen"], _SUPERSAMPLING * max(image.width / 60, 1.5)
    for corner in np.flatnonzero(seen | sight["corners"].any(axis=1)):
        around = [*places[corner] - radius, *places[corner] + radius]
        pen.ellipse(around, 255 if seen[corner] else None, 255, _SUPERSAMPLING)
        if seen[corner] and seen[corner - 1]:
            pen.line([*places[corner - 1], *places[corner]], 255, _SUPERSAMPLING)
    image.paste(style.DETECTION, mask=stencil.reduce(_SUPERSAMPLING))


def _true_opening(scene: Scene, moment: Moment, size: tuple[int, int]) -> Image.Image:
    stencil, pen = _stencil(size)
    gate = scene.gates[moment.next_gate or 0]
    if not gate.radius:
        camera = viewpoints.onboard(scene, moment)
        ring = camera.to_camera(solids.outline(gate))
        # In short pieces, so that one which reaches behind the camera can be left out.
        for side in np.linspace(ring[:-1], ring[1:], 16, axis=1):
            pixels = camera.pixels(side[side[:, 0] > NEAR], stencil.size)
            pen.line(pixels.ravel().tolist(), 255, 2 * _SUPERSAMPLING)
    return stencil.reduce(_SUPERSAMPLING)


def _stencil(size: tuple[int, int]) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    stencil = Image.new("L", (_SUPERSAMPLING * size[0], _SUPERSAMPLING * size[1]))
    return stencil, ImageDraw.Draw(stencil)
