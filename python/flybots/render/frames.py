"""Lays out a frame of a film: its views, title, readouts and legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from flybots.render import style
from flybots.render.playback import Moment
from flybots.render.scene import Scene, episode_colour
from flybots.render.views import View, lettering


class Frames:
    """`view` is "panels", or the name of a `View` that fills the frame."""

    def __init__(
        self, scene: Scene, title: str, view: str, size: tuple[int, int], episodes: int = 1
    ) -> None:
        self._scene, self._episodes = scene, episodes
        width, height = size
        unit = self._unit = max(round(min(width / 58, height / 32)), 5)
        top, bottom = round(2.6 * unit), height - round(2.6 * unit)
        self._footer = bottom + round(0.7 * unit)
        boxes = _lay_out(view, width, top, bottom, unit)
        self._views = [
            (name, (x, y), View(scene, name, (far - x, low - y), unit))
            for name, (x, y, far, low) in boxes.items()
        ]

        self._blank = Image.new("RGB", size, style.PAPER)
        room = width - (22 if episodes > 1 else 12) * unit
        self._write(
            self._blank, _shorten(title, unit + 2, room), unit, 0.6 * unit, style.INK, 2, True
        )
        self._draw_legend()

    def draw(self, moments: Sequence[Moment]) -> Image.Image:
        """The readouts are those of the first drone."""
        image, unit, lead = self._blank.copy(), self._unit, moments[0]
        for name, (x, y), view in self._views:
            image.paste(view.draw(moments), (x, y))
            if len(self._views) > 1 and name != "overview":
                tag = lettering(name, unit - 2)  # on paper, so that no gate can hide it
                image.paste(style.PAPER, (x, y, x + tag.width + unit * 2 // 3, y + tag.height + 2))
                self._write(image, name, x + unit / 4, y, style.MUTED, -2)

        x = unit
        for label, value in self._scene.readouts(lead).items():
            start = self._write(image, label, x, self._footer, style.MUTED) + unit / 2
            self._write(image, value, start, self._footer, style.INK, bold=True)
            x = round(start + unit * (3.8 if label == "gate" else 6.2))

        notes = [(lead.ending, style.INK)]
        if self._episodes > 1:
            mark = f"{style.POINTER} " if self._scene.is_crowded else ""
            which = f"{mark}episode {lead.episode + 1} of {self._episodes}"
            notes.append((which, episode_colour(lead.episode)))
        x = image.width
        for text, colour in reversed(notes):
            x -= lettering(text, unit).width + unit
            self._write(image, text, x, 0.75 * unit, colour)
        return image

    def _write(
        self,
        image: Image.Image,
        text: str,
        x: float,
        y: float,
        colour: str,
        larger: int = 0,
        bold: bool = False,
    ) -> int:
        """Returns where the text ends."""
        stencil = lettering(text, self._unit + larger, bold)
        image.paste(colour, (round(x), round(y)), stencil)
        return round(x) + stencil.width

    def _draw_legend(self) -> None:
        image, unit = self._blank, self._unit
        fastest = f"{self._scene.top_speed:g} m/s"
        right = image.width - unit - lettering(fastest, unit).width
        self._write(image, fastest, right, self._footer, style.MUTED)
        length, y = 8 * unit, self._footer + round(0.35 * unit)
        left = right - unit // 2 - length
        self._write(image, "0", left - 1.1 * unit, self._footer, style.MUTED)
        pen = ImageDraw.Draw(image)
        colours = np.rint(255 * style.speed_colours(np.arange(length), length - 1)).astype(int)
        for x, colour in enumerate(colours.tolist(), left):
            pen.line([(x, y), (x, y + unit // 2)], tuple(colour[:3]))


def _lay_out(
    view: str, width: int, top: int, bottom: int, unit: int
) -> dict[str, tuple[int, int, int, int]]:
    """Left, top, right and bottom of each view. The onboard camera's is square, as its image is."""
    if view == "panels":
        side, gap = round(min(0.58 * (bottom - top), 0.32 * width)), unit // 2
        left, right = width - unit - side, width - unit
        return {
            "overview": (0, top, left - gap, bottom),
            "chase": (left, top, right, bottom - side - gap),
            "onboard": (left, bottom - side, right, bottom),
        }
    if view == "onboard":
        side = min(width, bottom - top)
        left, upper = (width - side) // 2, (top + bottom - side) // 2
        return {view: (left, upper, left + side, upper + side)}
    return {view: (0, top, width, bottom)}


def _shorten(text: str, pixels: int, room: int) -> str:
    shown = text[:200]
    while shown and style.font(pixels, True).getlength(shown) > room:
        shown = shown[:-1]
    return shown if shown == text else f"{shown}…"
