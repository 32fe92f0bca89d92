"""One camera's picture of a scene."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from PIL import Image, ImageColor, ImageDraw

from flybots.render import cameras, shapes, style
from flybots.render.cameras import Camera
from flybots.render.painter import paint
from flybots.render.playback import Moment
from flybots.render.scene import Scene
from flybots.render.shapes import Shape


class View:
    """`name` is "overview" or one of `cameras.FOLLOWING`. `unit` is the size of type, in pixels."""

    def __init__(self, scene: Scene, name: str, size: tuple[int, int], unit: int) -> None:
        self._scene, self._name, self._size, self._unit = scene, name, size, unit
        # At 72 dots to the inch, a point is a pixel.
        self._renderer = cast(Any, RendererAgg)(*size, 72)
        self._figure = Figure(dpi=72)
        self._pixels = np.asarray(self._renderer.buffer_rgba())
        self._upright = Affine2D().scale(1, -1).translate(0, size[1])
        self._drone, self._pointer = functools.cache(scene.drone), functools.cache(scene.pointer)
        self._course = functools.cache(self._build_course)
        self._goal, self._shadow = scene.goal(), scene.shadow()
        self._ground = scene.ground(near=name != "overview")
        self._fixed = None
        self._pixels[:] = ImageColor.getcolor(style.SKY, "RGBA")
        if name == "overview":
            self._fixed = cameras.overview(scene, size[0] / size[1])
            self._pixels[:] = ImageColor.getcolor(style.PAPER, "RGBA")
            self._paint(self._fixed, self._ground, [])
            self._ground = []
        self._backdrop = self._pixels.copy()

    def draw(self, moments: Sequence[Moment]) -> Image.Image:
        """The first drone is the one followed. Only the overview has the others."""
        scene, lead = self._scene, moments[0]
        camera = self._fixed or cameras.FOLLOWING[self._name](scene, lead)
        ground, things = list(self._ground), list(self._course(lead.next_gate))
        for moment in moments if self._fixed else moments[:1]:
            # From inside, the goal's rings would only block the view.
            if moment.goal is not None and np.linalg.norm(moment.goal - camera.position) > 0.4:
                things += [shape.placed(moment.goal, np.eye(3)) for shape in self._goal]
            if self._name in ("overview", "chase"):
                scale = scene.enlargement if self._fixed else 1.0
                below = scene.on_floor(moment.position)
                ground.append(self._shadow.placed(below, scale * np.eye(3)))
                things += self._flying(moment, scale)
        if self._fixed:
            things += [s.placed(lead.position, np.eye(3)) for s in self._pointer(lead.episode)]
        self._pixels[:] = self._backdrop
        self._paint(camera, ground, things)
        image = Image.fromarray(self._pixels).convert("RGB")
        self._number_gates(image, camera, lead.next_gate)
        return image

    def _build_course(self, next_gate: int | None) -> list[Shape]:
        gates = [self._scene.gate(i, i == next_gate) for i in range(len(self._scene.gates))]
        return shapes.merge([*gates, *self._scene.legs(), *self._scene.guide()])

    def _flying(self, moment: Moment, scale: float) -> list[Shape]:
        scene = self._scene
        body = [
            s.placed(moment.position, scale * moment.rotation) for s in self._drone(moment.episode)
        ]
        if not self._fixed:  # the trail would run into a camera that follows
            return body
        trail = scene.trail(moment.trail, moment.trail_speeds, scene.size / 130)
        trail.widths[:] *= np.linspace(1, 0.25, len(trail.widths))[::-1]
        plumb = Shape.of([[moment.position, scene.on_floor(moment.position)]], style.INK, 0.25)
        return [*body, trail, plumb]

    def _paint(self, camera: Camera, ground: list[Shape], things: list[Shape]) -> None:
        art = paint(camera, self._size, ground, things)
        art.set_figure(self._figure)
        art.set_transform(self._upright)
        art.draw(self._renderer)

    def _number_gates(self, image: Image.Image, camera: Camera, next_gate: int | None) -> None:
        seen = camera.see(self._scene.labels)
        for index in np.flatnonzero(seen[:, 0] > 0.5).tolist():
            if self._fixed or index == next_gate:
                stamp = lettering(str(index + 1), self._unit, bold=True)
                x, y = camera.pixels(seen[index], self._size) - np.divide(stamp.size, 2)
                colour = style.GOAL if index == next_gate else style.INK
                image.paste(colour, (round(x), round(y) - self._unit // 6), stamp)


@functools.lru_cache(maxsize=1024)
def lettering(text: str, pixels: int, bold: bool = False) -> Image.Image:
    """A stencil of one line. Pasting through one is many times faster than setting the type."""
    font = style.font(pixels, bold)
    stencil = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(stencil).text((0, 0), text, 255, font)
    return stencil
