"""Turns episodes into a GIF, an MP4 or a replay page."""

import functools
import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from flybots._support.checks import items, number, unknown, whole_number
from flybots._support.files import StrPath, write_atomically
from flybots.episodes.trajectory import Trajectory
from flybots.render import encoders
from flybots.render.arguments import VIEWS, check_output, time_limit
from flybots.render.playlist import EnvOrSim, Playlist, make_playlist
from flybots.render.scene import Scene

FORMATS = {
    ".gif": ((800, 450), 25, 50),  # browsers slow down a GIF of over 50 frames a second
    ".mp4": ((1280, 720), 30, 240),
    ".html": ((800, 450), 30, 240),
}
"""The default size, the default frame rate and the highest."""
FINAL_PAUSE = 0.6
"""Seconds for which the ending of a scene stays in view."""
PALETTE_FRAMES = 6
"""A GIF's colours are fitted to so many."""


class Video:
    """The settings of one file, checked before anything is flown or drawn."""

    def __init__(
        self,
        path: StrPath,
        view: str = "panels",
        size: Sequence[int] | None = None,
        fps: float | None = None,
        speed: float = 1.0,
        seconds: float | None = None,
    ) -> None:
        self.path, self.view = check_output(path, FORMATS), view
        kind = self.path.suffix.lower()
        default_size, default_fps, max_fps = FORMATS[kind]
        if view not in VIEWS:
            raise unknown("view", view, VIEWS)
        sides = items("size", default_size if size is None else size, 2, "numbers of pixels")
        width, height = (whole_number("each side of size", side, 120, 4096) for side in sides)
        if kind == ".mp4":
            encoders.load_av()
            if width % 2 or height % 2:
                raise ValueError(f"an MP4 needs an even width and height; got {width} x {height}")
        if kind == ".html":
            importlib.import_module("flybots.render.browser")
        self.size = width, height
        self.fps = number("fps", default_fps if fps is None else fps, 1, max_fps)
        self.speed, self.seconds = number("speed", speed, 0.001, 1000), time_limit(seconds)

    def times(self, scene: Scene) -> list[float]:
        """The time of flight that each frame shows."""
        end = min(scene.poses.duration, self.seconds)
        times: list[float] = np.arange(0, end - 1e-9, self.speed / self.fps).tolist()
        if any(flight.duration > end or not flight.ending for flight in scene.flights):
            return times
        return times + [end] * max(round(FINAL_PAUSE * self.fps), 1)

    def write(self, playlist: Playlist) -> Path:
        kind = self.path.suffix.lower()
        with write_atomically(self.path) as file:
            if kind == ".html":
                from flybots.render.browser.replay import replay_page

                file.write(replay_page(playlist, self.view, self.fps, self.times).encode())
                return self.path
            draw = self._painter(playlist)
            instants = [(scene, time) for scene in playlist.scenes for time in self.times(scene)]
            if kind == ".mp4":
                encoders.write_mp4(file, map(draw, instants), self.fps, self.size)
            else:
                samples = {
                    s: draw(s) for s in instants[:: math.ceil(len(instants) / PALETTE_FRAMES)]
                }
                frames = (samples.get(instant) or draw(instant) for instant in instants)
                encoders.write_gif(file, frames, self.fps, samples.values())
        return self.path

    def _painter(self, playlist: Playlist) -> Callable[[tuple[Scene, float]], Image.Image]:
        """From a scene and a time to a frame. It keeps only the last scene's canvases."""
        from flybots.render.frames import Frames  # loads Matplotlib, which a page does not need

        @functools.lru_cache(maxsize=1)
        def frames_of(scene: Scene) -> Frames:
            return Frames(scene, playlist.title, self.view, self.size, playlist.episodes)

        @functools.lru_cache(maxsize=1)  # for the final pause
        def draw(instant: tuple[Scene, float]) -> Image.Image:
            scene, time = instant
            return frames_of(scene).draw(scene.moment(time))

        return draw


def render_episode(
    env: EnvOrSim,
    trajectories: Trajectory | Iterable[Trajectory],
    path: StrPath,
    title: str | None = None,
    *,
    view: str = "panels",
    size: Sequence[int] | None = None,
    fps: float | None = None,
    speed: float = 1.0,
    seconds: float | None = None,
    angle: Sequence[float] | None = None,
    pilots: Sequence[str] = (),
) -> Path:
    """Renders episodes from `flybots.rollout` or `flybots.record`. Single-drone episodes on the
    same course are shown at the same time.

    Args:
        env: The env or the simulator in which they were flown.
        path: Ends in `.gif`, `.mp4` (with the video extra) or `.html` (with the viewer extra).
        view: "overview", "chase", "onboard", "panels" for those three at once, or "first-person".
        size: Width and height; 800 x 450 for a GIF and 1280 x 720 for an MP4.
        fps: Frames in a second of video; 25 for a GIF, and otherwise 30.
        speed: 1 is real time, and 0.25 slow motion.
        seconds: Shows only so much of the start of each flight.
        angle: The overview's azimuth and elevation, in degrees; the clearest if not given.
        pilots: With several drones, a name for each seat in the standings.
    """
    video = Video(path, view, size, fps, speed, seconds)
    return video.write(make_playlist(env, trajectories, title, angle, pilots))
