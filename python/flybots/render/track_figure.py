"""A track from above and in 3-D."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from flybots._support.files import StrPath
from flybots.render import style, viewpoints
from flybots.render.arguments import check_output
from flybots.render.figures import HALO, figure_file
from flybots.render.painter import paint
from flybots.render.playlist import track_playlist
from flybots.render.scene import Scene
from flybots.render.top_view import draw_top_view
from flybots.track import Track

_POINTS = (500, 350)
"""The size of the 3-D panel. A line's width is in points, so they are its pixels too."""


def render_track(
    track: Track | StrPath,
    path: StrPath,
    title: str | None = None,
    *,
    angle: Sequence[float] | None = None,
) -> Path:
    """Draws a track, its name or its TOML file to a `.png`, `.pdf` or `.svg`.

    `angle` is the azimuth and elevation of the 3-D view, in degrees; the clearest if not given.
    """
    target = check_output(path)
    heading, (scene,) = track_playlist(track, title, angle)
    with figure_file(target, heading, (12, 5.4)) as figure:
        above, perspective = figure.subplots(1, 2, width_ratios=(1, 1.45))
        draw_top_view(above, scene)
        _draw_in_perspective(perspective, scene)
    return target


def _draw_in_perspective(axes: Axes, scene: Scene) -> None:
    width, height = _POINTS
    camera = viewpoints.overview(scene, width / height)
    course = scene.course
    things = [*map(course.frame, course.uses), *course.fixtures(camera.position)]
    things += scene.directions()
    axes.add_collection(paint(camera, _POINTS, scene.ground(), things), autolim=False)
    places = viewpoints.label_pixels(scene, camera, _POINTS, 11)
    for name, (x, y) in zip(map(course.name, course.uses.values()), places, strict=True):
        axes.text(x, y, name, weight="bold", ha="center", va="center", path_effects=HALO)
    if scene.track:
        x, y = camera.project(scene.on_floor(np.array(scene.track.start)), _POINTS)
        axes.text(x, y + 10, "start", color=style.MUTED, ha="center", va="top", path_effects=HALO)
    side = "azimuth {:g}°, elevation {:g}°".format(*scene.angle)
    axes.set(title=f"From {side}, on a {scene.cell:g} m grid", xlim=(0, width), ylim=(height, 0))
    axes.set_aspect("equal", anchor="N")
    axes.set_axis_off()
