"""Builds a scene in viser, and moves it.

A view that follows the drone keeps the browser's camera still, and moves the world instead. The
drone and the view then change in one message, so they never tremble against each other, and a
replay page can follow the drone too.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import viser
from viser.transforms import SO3

from flybots.render import cameras
from flybots.render.lens import Camera
from flybots.render.playback import Moment
from flybots.render.scene import Scene
from flybots.render.shapes import Shape, Z, facing

FREE = "free"
LAYER = 0.003
"""Flat things lie this share of a grid cell apart, so that they do not flicker."""
LAND_DEPTH = 0.1
"""Of the scene's size. A browser gets the depth of so vast a face wrong by centimetres, and any
nearer to the floor it would swallow what lies there."""


def browser_view(film_view: str) -> str:
    """A browser has one picture, and its free camera stands in for the overview."""
    return film_view if film_view in cameras.FOLLOWING else FREE


def resting_camera(scene: Scene, view: str) -> tuple[Camera, np.ndarray]:
    """Where the browser's camera is put for a view, and the point that it orbits."""
    if view == FREE:
        camera = cameras.overview(scene, 1.0)
        distance = camera.see(scene.points)[:, 0].mean()
    else:
        fov = cameras.CHASE_FOV if view == "chase" else cameras.ONBOARD_FOV
        camera, distance = Camera(np.zeros(3), np.eye(3), fov), 2 * scene.span
    return camera, camera.position + distance * camera.rotation[:, 0]


def aim(camera: Any, scene: Scene, view: str) -> None:
    """`camera` is a client's, or the server's `initial_camera`."""
    rest, target = resting_camera(scene, view)
    camera.position, camera.look_at, camera.fov = rest.position, target, rest.fov
    # The nearer the near plane, the coarser are depths far away.
    camera.near = scene.size / 100 if view == FREE else scene.span / 10
    camera.far = 200 * scene.size


class Stage:
    """If the free camera was aimed at another scene, `home`, this one is moved in front of it."""

    def __init__(
        self,
        server: viser.ViserServer,
        scene: Scene,
        name: str = "/world",
        home: Scene | None = None,
    ) -> None:
        self._api, self.scene, self._name = server.scene, scene, name
        self._unfollowed = _shift(scene, home or scene)
        api = self._api
        api.configure_default_lights(cast_shadow=False)
        self.world = api.add_frame(name, show_axes=False)
        api.add_light_ambient(f"{name}/daylight", intensity=0.5)

        self._add("land", [scene.land()], -LAND_DEPTH * scene.size * Z)
        for index, layer in enumerate(ground := scene.markings(near=True)):
            self._add(f"ground{index}", [layer], Z * (index - len(ground)) * LAYER * scene.cell)
        course = scene.course
        self._add("fixtures", [*course.fixtures(), *scene.guide()])
        self._route = self._add("route", scene.directions())
        self.frames = {
            index: [
                self._add(f"gate{index}-{lit}", [scene.frame(index, lit)], visible=not lit)
                for lit in (False, True)
            ]
            for index in course.uses
        }
        self._numbers = api.add_frame(f"{name}/numbers", show_axes=False)
        for (index, uses), place in zip(course.uses.items(), scene.labels, strict=True):
            path = f"{name}/numbers/{index + 1}"
            api.add_label(path, course.name(uses), position=place, anchor="center-center")

        episodes = [flight.episode for flight in scene.flights]
        larger = scene.enlargement * np.eye(3)
        self.drones = {n: self._add(f"drone{n}", scene.drone(n)) for n in episodes}
        self._enlarged = {
            n: self._add(f"enlarged{n}", [one.placed(0, larger) for one in scene.drone(n)])
            for n in episodes
        }
        self._shadows = {n: self._add(f"shadow{n}", [scene.shadow()]) for n in episodes}
        self._goals = {n: self._add(f"goal{n}", scene.goal(), visible=False) for n in episodes}
        self._pointers = {
            n: self._add(f"pointer{n}", scene.pointer(n), visible=False) for n in episodes
        }
        self._trails = {
            n: api.add_line_segments(
                f"{name}/trail{n}",
                np.zeros((1, 2, 3)),
                (0, 0, 0),
                thickness=3.5,
                thickness_units="screen",
            )
            for n in episodes
        }

    def show(self, moments: Sequence[Moment], view: str) -> None:
        """The first drone is the one followed. Only the free view has the others."""
        scene, lead = self.scene, moments[0]
        camera = self._unfollowed if view == FREE else cameras.FOLLOWING[view](scene, lead)
        _place(self.world, camera.see(np.zeros(3)), camera.rotation.T)
        self._numbers.visible = view == FREE  # labels lag a frame behind a moving world
        self._route.visible = view == FREE
        for index, (plain, lit) in self.frames.items():
            lit.visible = index == scene.lit_frame(lead)
            plain.visible = not lit.visible

        for moment in moments:
            n, free = moment.episode, view == FREE
            present = free or moment is lead
            self.drones[n].visible = present and view == "chase"
            self._enlarged[n].visible = self._trails[n].visible = free
            self._shadows[n].visible = present
            self._goals[n].visible = present and moment.goal is not None
            self._pointers[n].visible = free and moment is lead
            if not present:
                continue
            _place((self._enlarged if free else self.drones)[n], moment.position, moment.rotation)
            self._shadows[n].position = scene.on_floor(moment.position)
            if moment.goal is not None:
                self._goals[n].position = moment.goal
            if free and moment is lead:
                self._pointers[n].position = moment.position
            if free:
                trail = scene.trail(moment.trail, moment.trail_speeds, 0)
                self._trails[n].points = trail.points.astype(np.float32)
                self._trails[n].colors = _line_colours(trail.colours)

    def _add(
        self, name: str, shapes: Iterable[Shape], position: Any = (0, 0, 0), visible: bool = True
    ) -> viser.FrameHandle:
        path = f"{self._name}/{name}"
        group = self._api.add_frame(path, show_axes=False, position=position, visible=visible)
        for index, shape in enumerate(shapes):
            # In viser, each mesh has one colour and each set of lines one width.
            looks, kinds = np.unique(
                np.c_[shape.colours, shape.widths], axis=0, return_inverse=True
            )
            for kind, look in enumerate(looks):
                self._add_pieces(f"{path}/{index}-{kind}", shape.points[kinds == kind], look)
        return group

    def _add_pieces(self, path: str, pieces: np.ndarray, look: np.ndarray) -> None:
        count, corners, _ = pieces.shape
        opacity, width = look[3:].tolist()
        if corners == 2:
            colour = opacity * look[:3] + 1 - opacity  # viser's lines are never clear
            lines = functools.partial(self._api.add_line_segments, path, pieces)
            # A line as wide as metres vanishes if it reaches behind the camera.
            if "/ground" in path or not width:
                lines(_bytes(0.85 * colour), thickness=1.2, thickness_units="screen")
            else:
                lines(_bytes(colour), thickness=width)
            return
        fan = np.array([[0, k, k + 1] for k in range(1, corners - 1)])
        self._api.add_mesh_simple(
            path,
            pieces.reshape(-1, 3),
            (corners * np.arange(count)[:, None, None] + fan).reshape(-1, 3),
            color=_bytes(look),
            opacity=None if opacity == 1 else opacity,
            flat_shading=True,
            side="double",
            cast_shadow=False,
            receive_shadow=False,
        )


def _shift(scene: Scene, home: Scene) -> Camera:
    """The frame in which `scene` stands before the free camera as `home` does, still upright."""
    (own, middle), (other, target) = resting_camera(scene, FREE), resting_camera(home, FREE)
    left, other_left = own.rotation[:, 1], other.rotation[:, 1]
    turn = facing(np.arctan2(np.cross(other_left, left)[2], other_left @ left), 0)
    return Camera(middle - turn @ target, turn, 0)


def _place(node: viser.FrameHandle, position: np.ndarray, rotation: np.ndarray) -> None:
    node.position, node.wxyz = position, SO3.from_matrix(rotation).wxyz


def _bytes(colours: Any) -> np.ndarray:
    return np.asarray(np.rint(255 * np.asarray(colours)[..., :3]), np.uint8)


def _line_colours(colours: np.ndarray) -> np.ndarray:
    """For both ends of each line. viser takes these as linear light, not as sRGB."""
    return np.repeat(_bytes(colours**2.2)[:, None], 2, axis=1)
