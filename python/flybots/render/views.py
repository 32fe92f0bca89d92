"""One camera's picture of a scene."""

import functools
import math
from typing import Any, cast

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.transforms import Affine2D
from PIL import Image, ImageColor, ImageDraw

from flybots.render import shapes, style, viewpoints
from flybots.render.painter import paint
from flybots.render.poses import Moment
from flybots.render.projection import Viewpoint
from flybots.render.scene import Scene
from flybots.render.shapes import Shape
from flybots.render.sight import mark_corners

OCCLUDED_OPACITY = 0.55


class View:
    """`name` is "overview" or one of `viewpoints.FOLLOWING`. `unit` is the font size in pixels."""

    def __init__(self, scene: Scene, name: str, size: tuple[int, int], unit: int) -> None:
        self._scene, self._name, self._size, self._unit = scene, name, size, unit
        # At 72 dots to the inch, a point is a pixel.
        self._renderer = cast(Any, RendererAgg)(*size, 72)
        self._pixels = np.asarray(self._renderer.buffer_rgba())
        self._upright = Affine2D().scale(1, -1).translate(0, size[1])
        self._drone, self._pointer = functools.cache(scene.drone), functools.cache(scene.pointer)
        self._course = functools.cache(self._build_course)
        self._goal, self._shadow = scene.goal(), scene.shadow()
        self._ground = scene.ground(near=name != "overview")
        widest = max((gate.frame_width or 0 for gate in scene.gates), default=0)
        self._has_occluders = scene.course.obstacles or widest > scene.span * scene.enlargement / 4
        self._fixed = None
        self._labels: dict[int, np.ndarray] = {}
        self._pixels[:] = ImageColor.getcolor(style.SKY, "RGBA")
        if name == "overview":
            self._fixed = viewpoints.overview(scene, size[0] / size[1])
            self._pixels[:] = ImageColor.getcolor(style.PAPER, "RGBA")
            self._paint(self._fixed, self._ground, [], [])
            self._ground = []
            places = viewpoints.label_pixels(scene, self._fixed, size, unit)
            self._labels = dict(zip(scene.course.uses, places, strict=True))
        eye = self._fixed.position if self._fixed else None
        self._fixtures = [*scene.course.fixtures(eye), *scene.reference_path()]
        self._fixtures += scene.directions() if self._fixed else []
        self._backdrop = self._pixels.copy()

    def draw(self, moment: Moment) -> Image.Image:
        scene = self._scene
        if self._name == "onboard" and moment.flight.sight:
            moment = moment.as_sensed()  # or a quick turn would part the corners from their gate
        camera = self._fixed or viewpoints.FOLLOWING[self._name](scene, moment)
        shadows, things = [], list(self._course(scene.lit_frame(moment)))
        drones, goals = viewpoints.visible_drones(self._name, moment)
        scale = scene.enlargement if self._fixed else 1.0
        for drone in drones:
            below = scene.on_floor(moment.positions[drone])
            shadows.append(self._shadow.placed(below, scale * np.eye(3)))
            things += self._body(moment, drone, scale)
        for goal in [] if moment.goals is None else moment.goals[goals]:
            if math.dist(goal, camera.position) > 0.4:  # from inside, its rings only block the view
                things += [shape.placed(goal, np.eye(3)) for shape in self._goal]
        if self._fixed:  # a trail would run into a camera that follows
            things += self._trails(moment)
        self._pixels[:] = self._backdrop
        ground = [*self._ground, *shapes.merge(shadows)]
        self._paint(camera, ground, things, self._overlay(moment) if self._fixed else [])
        image = Image.fromarray(self._pixels).convert("RGB")
        self._number_gates(image, camera, scene.lit_frame(moment))
        if self._name == "onboard":
            mark_corners(image, moment)
        return image

    def _build_course(self, lit: int | None) -> list[Shape]:
        frames = [self._scene.frame(index, index == lit) for index in self._scene.course.uses]
        return shapes.merge([*frames, *self._fixtures])

    def _body(self, moment: Moment, drone: int, scale: float) -> list[Shape]:
        position, rotation = moment.positions[drone], scale * moment.rotations[drone]
        model = self._drone(moment.poses.flights[drone].colour)
        return [shape.placed(position, rotation) for shape in model]

    def _trails(self, moment: Moment) -> list[Shape]:
        """With a plumb line under each drone."""
        scene, (pieces, speeds) = self._scene, moment.trails()
        colours = scene.trail_colours(speeds)
        widths = scene.size / 130 * np.linspace(0.25, 1, speeds.shape[1]) * np.ones_like(speeds)
        flown = moment.trail_numbers >= 0
        plumbs = np.stack([moment.positions, scene.on_floor(moment.positions)], axis=1)
        trails = Shape(pieces[flown], colours[flown], widths[flown])
        return [trails, Shape.of(plumbs, style.INK, 0.25)]

    def _overlay(self, moment: Moment) -> list[Shape]:
        """The drone that is followed shows faintly through whatever is in front of it."""
        scale, faint = self._scene.enlargement, (1, 1, 1, OCCLUDED_OPACITY)
        body = self._body(moment, moment.followed, scale) if self._has_occluders else []
        ghost = [shape._replace(colours=shape.colours * faint) for shape in body]
        pointer = self._pointer(moment.flight.colour) if moment.has_several else []
        return ghost + [shape.placed(moment.position, np.eye(3)) for shape in pointer]

    def _paint(self, camera: Viewpoint, *layers: list[Shape]) -> None:
        art = paint(camera, self._size, *layers)
        art.set_transform(self._upright)
        art.draw(self._renderer)

    def _number_gates(self, image: Image.Image, camera: Viewpoint, lit: int | None) -> None:
        """An overview has every number, and a near view that of the next gate."""
        course, labels = self._scene.course, self._labels
        if not self._fixed and lit is not None:
            seen = camera.to_camera(course.gate_points[lit])
            if seen[:, 0].min() < course.scale / 4:
                return
            xs, ys = camera.pixels(seen, self._size).T
            labels = {lit: np.array([(xs.min() + xs.max()) / 2, ys.min() - 0.6 * self._unit])}
        for index, place in labels.items():
            stamp = text_mask(course.name(course.uses[index]), self._unit, bold=True)
            x, y = place - np.divide(stamp.size, 2)
            image.paste(style.GOAL if index == lit else style.INK, (round(x), round(y)), stamp)


@functools.lru_cache(maxsize=1024)
def text_mask(text: str, pixels: int, bold: bool = False) -> Image.Image:
    """One line of text. Pasting through a cached mask is many times faster than drawing text."""
    font = style.font(pixels, bold)
    mask = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask
