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
from flybots.render.lens import Camera
from flybots.render.painter import paint
from flybots.render.playback import Moment
from flybots.render.scene import Scene
from flybots.render.shapes import Shape

GHOST = 0.55
"""The opacity of a drone that is behind something."""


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
        widest = max((gate.frame_width or 0 for gate in scene.gates), default=0)
        self._has_cover = scene.course.obstacles or widest > scene.span * scene.enlargement / 4
        self._fixed = None
        self._labels: dict[int, np.ndarray] = {}
        self._pixels[:] = ImageColor.getcolor(style.SKY, "RGBA")
        if name == "overview":
            self._fixed = cameras.overview(scene, size[0] / size[1])
            self._pixels[:] = ImageColor.getcolor(style.PAPER, "RGBA")
            self._paint(self._fixed, self._ground, [], [])
            self._ground = []
            places = cameras.label_pixels(scene, self._fixed, size, unit)
            self._labels = dict(zip(scene.course.uses, places, strict=True))
        eye = self._fixed.position if self._fixed else None
        self._fixtures = [*scene.course.fixtures(eye), *scene.guide()]
        self._fixtures += scene.directions() if self._fixed else []
        self._backdrop = self._pixels.copy()

    def draw(self, moments: Sequence[Moment]) -> Image.Image:
        """The first drone is the one followed. Only the overview has the others."""
        scene, lead = self._scene, moments[0]
        camera = self._fixed or cameras.FOLLOWING[self._name](scene, lead)
        ground, things = list(self._ground), list(self._course(scene.lit_frame(lead)))
        for moment in moments if self._fixed else moments[:1]:
            # From inside, the goal's rings would only block the view.
            if moment.goal is not None and np.linalg.norm(moment.goal - camera.position) > 0.4:
                things += [shape.placed(moment.goal, np.eye(3)) for shape in self._goal]
            if self._name in ("overview", "chase"):
                scale = scene.enlargement if self._fixed else 1.0
                below = scene.on_floor(moment.position)
                ground.append(self._shadow.placed(below, scale * np.eye(3)))
                things += self._flying(moment, scale)
        self._pixels[:] = self._backdrop
        self._paint(camera, ground, things, self._unhidden(lead) if self._fixed else [])
        image = Image.fromarray(self._pixels).convert("RGB")
        self._number_gates(image, camera, scene.lit_frame(lead))
        return image

    def _build_course(self, lit: int | None) -> list[Shape]:
        frames = [self._scene.frame(index, index == lit) for index in self._scene.course.uses]
        return shapes.merge([*frames, *self._fixtures])

    def _body(self, moment: Moment, scale: float) -> list[Shape]:
        turn = scale * moment.rotation
        return [shape.placed(moment.position, turn) for shape in self._drone(moment.episode)]

    def _flying(self, moment: Moment, scale: float) -> list[Shape]:
        scene, body = self._scene, self._body(moment, scale)
        if not self._fixed:  # the trail would run into a camera that follows
            return body
        trail = scene.trail(moment.trail, moment.trail_speeds, scene.size / 130)
        trail.widths[:] *= np.linspace(1, 0.25, len(trail.widths))[::-1]
        plumb = Shape.of([[moment.position, scene.on_floor(moment.position)]], style.INK, 0.25)
        return [*body, trail, plumb]

    def _unhidden(self, lead: Moment) -> list[Shape]:
        """The drone that is followed shows faintly through whatever is in front of it."""
        body = self._body(lead, self._scene.enlargement) if self._has_cover else []
        ghost = [shape._replace(colours=shape.colours * (1, 1, 1, GHOST)) for shape in body]
        return ghost + [s.placed(lead.position, np.eye(3)) for s in self._pointer(lead.episode)]

    def _paint(self, camera: Camera, *layers: list[Shape]) -> None:
        art = paint(camera, self._size, *layers)
        art.set_figure(self._figure)
        art.set_transform(self._upright)
        art.draw(self._renderer)

    def _number_gates(self, image: Image.Image, camera: Camera, lit: int | None) -> None:
        """An overview has every number, and a near view that of the next gate."""
        course, labels = self._scene.course, self._labels
        if not self._fixed and lit is not None:
            seen = camera.see(course.gate_points[lit])
            if seen[:, 0].min() < course.scale / 4:
                return
            xs, ys = camera.pixels(seen, self._size).T
            labels = {lit: np.array([(xs.min() + xs.max()) / 2, ys.min() - 0.6 * self._unit])}
        for index, place in labels.items():
            stamp = lettering(course.name(course.uses[index]), self._unit, bold=True)
            x, y = place - np.divide(stamp.size, 2)
            image.paste(style.GOAL if index == lit else style.INK, (round(x), round(y)), stamp)


@functools.lru_cache(maxsize=1024)
def lettering(text: str, pixels: int, bold: bool = False) -> Image.Image:
    """A stencil of one line. Pasting through one is many times faster than setting the type."""
    font = style.font(pixels, bold)
    stencil = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(stencil).text((0, 0), text, 255, font)
    return stencil
