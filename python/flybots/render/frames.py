"""Lays out and draws a frame of a video: its views, standings, title, readouts and legend."""

import functools
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from flybots.render import style
from flybots.render.poses import Moment
from flybots.render.scene import Scene
from flybots.render.sight import draw_sight, sight_caption
from flybots.render.standings import drone_name, standings
from flybots.render.views import View, text_mask

STANDINGS, SIGHT = "standings", "sight"
"""The parts that are no view."""
STANDINGS_UNITS = 12
"""Their width, in font sizes."""


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return max(self.right - self.left, 1), max(self.bottom - self.top, 1)

    def fitted(self, aspect: float) -> "Box":
        """The largest box of this shape in its middle."""
        width, height = self.size
        wide, tall = round(min(width, height * aspect)), round(min(height, width / aspect))
        left, top = self.left + (width - wide) // 2, self.top + (height - tall) // 2
        return Box(left, top, left + wide, top + tall)


def lay_out(
    view: str, area: Box, unit: int, aspect: float, has_sight: bool, has_standings: bool
) -> dict[str, Box]:
    """`unit` is the font size. The onboard view and the sight have the camera's `aspect`.

    Each small panel has a line free above it, for its name.
    """
    boxes, gap, caption = {}, unit // 2, round(1.3 * unit)
    if has_standings:
        boxes[STANDINGS] = area._replace(left=unit, right=(STANDINGS_UNITS + 1) * unit)
        area = area._replace(left=boxes[STANDINGS].right)
    (width, height), right = area.size, area.right - unit

    if view == "panels":
        names = ["onboard", SIGHT] if has_sight else ["onboard"]
        wide = round(min(0.55 * height * aspect, (0.22 if has_sight else 0.32) * width))
        left, top = right + gap - len(names) * (wide + gap), area.bottom - round(wide / aspect)
        for index, name in enumerate(names):
            start = left + index * (wide + gap)
            boxes[name] = Box(start, top, start + wide, area.bottom)
        chase = Box(left, area.top + caption, right, top - caption - gap // 2)
        return boxes | {"overview": area._replace(right=left - gap), "chase": chase}

    if has_sight:
        left = right - round((0.48 if view == "onboard" else 0.28) * (right - area.left - gap))
        boxes[SIGHT] = Box(left, area.top + caption, right, area.bottom).fitted(aspect)
        area = area._replace(right=left - gap)
        if view == "onboard":  # the same size, to compare
            area = Box(2 * left - right - gap, area.top + caption, area.right, area.bottom)
    return boxes | {view: area.fitted(aspect) if view == "onboard" else area}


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
        parts = bool(scene.sight_parts), scene.has_rivals
        boxes = lay_out(view, Box(0, top, width, bottom), unit, scene.aspect, *parts)
        self._standings, self._sight = boxes.pop(STANDINGS, None), boxes.pop(SIGHT, None)
        self._views = [(box, View(scene, name, box.size, unit)) for name, box in boxes.items()]

        self._blank = Image.new("RGB", size, style.PAPER)
        max_width = width - (12 + 10 * (episodes > 1) + 6 * scene.has_rivals) * unit
        heading = _shorten(title, unit + 2, max_width, True)
        self._write(self._blank, heading, unit, 0.6 * unit, style.INK, 2, True)
        captions = {name: boxes[name] for name in ("chase", "onboard") if view == "panels"}
        captions |= {sight_caption(scene): self._sight} if self._sight else {}
        for name, box in captions.items():
            caption = _shorten(name, unit - 2, box.size[0])
            self._write(self._blank, caption, box.left, box.top - 1.15 * unit, style.MUTED, -2)
        if not scene.has_rivals:
            self._draw_legend()

    def draw(self, moment: Moment) -> Image.Image:
        image, unit = self._blank.copy(), self._unit
        for box, view in self._views:
            image.paste(view.draw(moment), box[:2])
        if self._sight:
            image.paste(draw_sight(self._scene, moment, self._sight.size), self._sight[:2])
        if self._standings:
            self._draw_standings(image, moment, self._standings)

        x = unit
        for label, value in self._scene.readouts(moment).items():
            start = self._write(image, label, x, self._footer, style.MUTED) + unit / 2
            self._write(image, value, start, self._footer, style.INK, bold=True)
            x = round(start + unit * (3.8 if label == "gate" else 6.2))

        flight = moment.flight
        who = [] if flight.seat is None else [drone_name(flight.seat)]
        who += [f"episode {flight.episode + 1} of {self._episodes}"] * (self._episodes > 1)
        mark = f"{style.POINTER} " if moment.has_several else ""
        x = image.width
        for text, colour in ((mark + ", ".join(who), flight.colour), (moment.ending, style.INK)):
            x -= text_mask(text, unit).width + unit * bool(text)
            self._write(image, text, x, 0.75 * unit, colour)
        return image

    def _draw_standings(self, image: Image.Image, moment: Moment, box: Box) -> None:
        """A bar in each drone's colour, beside its name, its pilot's and how it fares."""
        rows, (width, height) = standings(self._scene, moment), box.size
        lines = 3 if any(row.pilot for row in rows) else 2
        line = min(1.2 * self._unit, height / len(rows) / (lines + 0.4))
        larger = round(line / 1.2) - self._unit
        x = box.left + 0.8 * self._unit
        for index, row in enumerate(rows):
            y = box.top + index * (lines + 0.4) * line
            bar = box.left, y, box.left + 0.4 * self._unit, y + lines * line
            image.paste(row.colour, tuple(map(round, bar)))  # type: ignore[arg-type]
            name = f"{row.place}  {row.name}".strip()
            end = self._write(image, name, x, y, style.INK, larger, bold=True)
            if row.is_followed:
                self._write(image, f" {style.POINTER}", end, y, row.colour, larger)
            for below, text in enumerate([row.pilot, row.status][3 - lines :], 1):
                text = _shorten(text, self._unit + larger - 2, width - self._unit)
                self._write(image, text, x, y + below * line, style.MUTED, larger - 2)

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
        mask = text_mask(text, self._unit + larger, bold)
        image.paste(colour, (round(x), round(y)), mask)
        return round(x) + mask.width

    def _draw_legend(self) -> None:
        image, unit = self._blank, self._unit
        fastest = f"{self._scene.top_speed:g} m/s"
        right = image.width - unit - text_mask(fastest, unit).width
        self._write(image, fastest, right, self._footer, style.MUTED)
        length, y = 8 * unit, self._footer + round(0.35 * unit)
        left = right - unit // 2 - length
        self._write(image, "0", left - 1.1 * unit, self._footer, style.MUTED)
        pen = ImageDraw.Draw(image)
        colours = np.rint(255 * style.speed_colours(np.arange(length), length - 1)).astype(int)
        for x, colour in enumerate(colours.tolist(), left):
            pen.line([(x, y), (x, y + unit // 2)], tuple(colour[:3]))


@functools.lru_cache(maxsize=256)
def _shorten(text: str, pixels: int, max_width: int, bold: bool = False) -> str:
    shown = text[:200]
    while shown and style.font(pixels, bold).getlength(shown) > max_width:
        shown = shown[:-1]
    return shown if shown == text else f"{shown}…"
