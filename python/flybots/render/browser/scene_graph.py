"""Builds a scene in viser, and moves it.

A view that follows the drone keeps the browser's camera still, and moves the world instead. The
drone and the view then change in one message, so they never tremble against each other, and a
replay page can follow the drone too.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from viser import FrameHandle, ViserServer
from viser.transforms import SO3

from flybots.render import viewpoints
from flybots.render.browser.instancing import (
    MESH_STYLE,
    Instances,
    Trails,
    Transform,
    colour_bytes,
    triangles,
)
from flybots.render.poses import Moment
from flybots.render.projection import Viewpoint
from flybots.render.scene import Scene
from flybots.render.shapes import Shape, Z, facing

FREE = "free"
LAYER = 0.003
"""Flat things lie this share of a grid cell apart, so that they do not flicker."""
LAND_DEPTH = 0.1
"""Of the scene's size. A browser gets the depth of so vast a face wrong by centimetres, and any
nearer to the floor it would swallow what lies there."""


def browser_view(video_view: str) -> str:
    """A browser has one picture, and its free camera stands in for the overview."""
    return video_view if video_view in viewpoints.FOLLOWING else FREE


def default_camera(scene: Scene, view: str) -> tuple[Viewpoint, np.ndarray]:
    """Where the browser's camera is put for a view, and the point that it orbits."""
    if view == FREE:
        camera = viewpoints.overview(scene, 1.0)
        distance = camera.to_camera(scene.points)[:, 0].mean()
    else:
        fov = viewpoints.CHASE_FOV if view == "chase" else viewpoints.onboard_fov(scene)
        camera, distance = Viewpoint(np.zeros(3), np.eye(3), fov), 2 * scene.span
    return camera, camera.position + distance * camera.rotation[:, 0]


def aim(camera: Any, scene: Scene, view: str) -> None:
    """`camera` is a client's, or the server's `initial_camera`."""
    rest, target = default_camera(scene, view)
    camera.position, camera.look_at, camera.fov = rest.position, target, rest.fov
    # The nearer the near plane, the coarser are depths far away.
    camera.near = scene.size / 100 if view == FREE else scene.span / 10
    camera.far = 200 * scene.size


class SceneGraph:
    """If the free camera was aimed at another scene, `home`, this one is moved in front of it."""

    def __init__(
        self, server: ViserServer, scene: Scene, name: str = "/world", home: Scene | None = None
    ) -> None:
        self._api, self.scene, self._name = server.scene, scene, name
        self._unfollowed = _shift(scene, home or scene)
        api = self._api
        api.configure_default_lights(cast_shadow=False)
        self.world = api.add_frame(name, show_axes=False)
        self._world = Transform(self.world)
        api.add_light_ambient(f"{name}/daylight", intensity=0.5)

        self._add("land", [scene.land()], -LAND_DEPTH * scene.size * Z)
        for index, layer in enumerate(ground := scene.markings(near=True)):
            self._add(f"ground{index}", [layer], Z * (index - len(ground)) * LAYER * scene.cell)
        course = scene.course
        self._add("fixtures", [*course.fixtures(), *scene.reference_path()])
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

        if scene.flights:
            count, model = len(scene.flights), functools.cache(scene.drone)
            self._drones = Instances(
                api, f"{name}/drones", [model(f.colour) for f in scene.flights]
            )
            self._shadows = Instances(api, f"{name}/shadows", [[scene.shadow()]] * count)
            self._goals = Instances(api, f"{name}/goals", [scene.goal()] * count)
            self._trails = Trails(api, f"{name}/trails", scene)
            colours = dict.fromkeys(flight.colour for flight in scene.flights if count > 1)
            self._pointers = {
                colour: self._add(f"pointer{n}", scene.pointer(colour), visible=False)
                for n, colour in enumerate(colours)
            }

    def show(self, moment: Moment, view: str) -> None:
        scene, is_free = self.scene, view == FREE
        camera = self._unfollowed if is_free else viewpoints.FOLLOWING[view](scene, moment)
        self._world.place(
            camera.to_camera(np.zeros(3)), SO3.from_matrix(camera.rotation.T).as_quaternion_xyzw()
        )
        self._numbers.visible = is_free  # labels lag a frame behind a moving world
        self._route.visible = self._trails.frame.visible = is_free
        for index, (plain, lit) in self.frames.items():
            lit.visible = index == scene.lit_frame(moment)
            plain.visible = not lit.visible
        for colour, pointer in self._pointers.items():
            pointer.visible = is_free and colour == moment.flight.colour
            if pointer.visible:
                pointer.position = moment.position
        if is_free:
            self._trails.show(moment)

        drones, goals = np.zeros((2, len(scene.flights)))
        with_drones, with_goals = viewpoints.visible_drones(view, moment)
        drones[with_drones] = goals[with_goals] = 1
        anchor = None if is_free and moment.has_several else moment.followed
        scale = scene.enlargement if is_free else 1.0
        self._drones.place(moment.positions, scale * drones, anchor, moment.quaternions)
        self._shadows.place(scene.on_floor(moment.positions), drones, anchor)
        if moment.goals is not None:
            self._goals.place(moment.goals, goals, anchor)

    def _add(
        self, name: str, shapes: Iterable[Shape], position: Any = (0, 0, 0), visible: bool = True
    ) -> FrameHandle:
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
        opacity, width = look[3:].tolist()
        if pieces.shape[1] == 2:
            colour = opacity * look[:3] + 1 - opacity  # viser's lines are never clear
            lines = functools.partial(self._api.add_line_segments, path, pieces)
            # A line as wide as metres vanishes if it reaches behind the camera.
            if "/ground" in path or not width:
                lines(colour_bytes(0.85 * colour), thickness=1.2, thickness_units="screen")
            else:
                lines(colour_bytes(colour), thickness=width)
            return
        self._api.add_mesh_simple(
            path,
            *triangles(pieces),
            color=colour_bytes(look),
            opacity=None if opacity == 1 else opacity,
            **MESH_STYLE,
        )


def _shift(scene: Scene, home: Scene) -> Viewpoint:
    """The frame in which `scene` stands before the free camera as `home` does, still upright."""
    (own, middle), (other, target) = default_camera(scene, FREE), default_camera(home, FREE)
    left, other_left = own.rotation[:, 1], other.rotation[:, 1]
    rotation = facing(np.arctan2(np.cross(other_left, left)[2], other_left @ left), 0)
    return Viewpoint(middle - rotation @ target, rotation, 0)
