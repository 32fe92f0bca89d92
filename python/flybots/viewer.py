"""The live viewer: its clock, its controls and its keys. It needs the viewer extra."""

import contextlib
import functools
import os
import queue
import sys
import time
import webbrowser
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from flybots._support.checks import number, unknown
from flybots.episodes.trajectory import Trajectory
from flybots.render import viewpoints
from flybots.render.arguments import time_limit
from flybots.render.browser import panel
from flybots.render.browser.scene_graph import FREE, SceneGraph, aim
from flybots.render.browser.server import LocalServer
from flybots.render.playlist import EnvOrSim, Playlist, make_playlist

VIEWS = (FREE, *viewpoints.FOLLOWING)
FRAME_SECONDS = 1 / 40
FINAL_PAUSE = 1.0
ZOOM = 0.85


class Viewer:
    """Serves a playlist on loopback, at `url`. It plays while `run` or `tick` is being called.

    Each episode is followed in turn, with the others of its scene flying beside it. In a world of
    several drones it is one `seat` that is followed. All browsers share the time and the view, and
    each has its own camera.
    """

    def __init__(
        self,
        playlist: Playlist,
        port: int = 8080,
        speed: float = 1.0,
        view: str = FREE,
        seconds: float | None = None,
    ) -> None:
        if view not in VIEWS:
            raise unknown("view", view, VIEWS)
        self.view, self.speed = view, number("speed", speed, 0.001, 1000)
        self._seconds = time_limit(seconds)
        self.time, self.playing, self.episode, self.seat = 0.0, True, 0, 0
        self._episodes = [
            (scene, index)
            for scene in playlist.scenes
            for index, flight in enumerate(scene.flights)
            if not flight.seat
        ]
        """Each by its scene, and its first flight there."""
        # viser calls back on threads of its own. The commands queue up, and `tick` runs them.
        self._commands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._shown: object = None
        self._keys = dict(panel.CAMERA_KEYS)

        self.server = LocalServer(port)
        self.url = self.server.url
        self.graph = SceneGraph(self.server, playlist.scenes[0])
        self.set_view(view)
        gui = self.server.gui
        gui.add_html(panel.heading(playlist.title))
        if self._episodes:
            self._add_flight_controls()
        self._bind("zoom in", "Z", lambda event: self._zoom(event.client.camera, ZOOM))
        self._bind("zoom out", "X", lambda event: self._zoom(event.client.camera, 1 / ZOOM))
        with gui.add_folder("Keys"):
            gui.add_html(panel.table(self._keys))
        self.tick(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server.stop()

    @property
    def duration(self) -> float:
        """Of what is shown of the episode that is followed."""
        scene, index = self._episodes[self.episode]
        followed = scene.poses if scene.has_rivals else scene.flights[index]
        return min(followed.duration, self._seconds)

    def run(self, browser: bool = True) -> None:
        """Plays until Ctrl-C."""
        # With no desktop, `webbrowser` would start a text browser in the terminal.
        desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if browser and desktop:
            webbrowser.open(self.url)
        with contextlib.suppress(KeyboardInterrupt):
            last = time.monotonic()
            while True:
                time.sleep(max(last + FRAME_SECONDS - time.monotonic(), 0.002))
                now = time.monotonic()
                self.tick(now - last if self.server.get_clients() else 0)
                last = now

    def tick(self, seconds: float) -> None:
        """Runs the queued commands, and advances playback by so many seconds of real time."""
        while not self._commands.empty():
            self._commands.get()()
        if not self._episodes:
            return
        if self.playing:
            self.time += seconds * self.speed
            if self.time > self.duration + FINAL_PAUSE * self.speed:
                self.follow(self.episode + 1)
        if self._shown != (state := (self.time, self.view, self.episode, self.seat, self.playing)):
            self._shown = state
            self._draw()

    def follow(self, episode: int) -> None:
        self.episode, self.time = episode % len(self._episodes), 0.0
        scene, last = self._episodes[self.episode][0], self.graph.scene
        if scene is not last:
            self.graph.world.remove()
            self.graph = SceneGraph(self.server, scene)
        if scene.track != last.track:  # jitter is no reason to take a camera from its user
            self.set_view(self.view)

    def set_view(self, view: str) -> None:
        self.view = view
        self.server.run_script(panel.view_script(self.graph.scene, view))
        aim(self.server.initial_camera, self.graph.scene, view)
        for client in self.server.get_clients().values():
            with client.atomic():
                aim(client.camera, self.graph.scene, view)

    def _draw(self) -> None:
        scene, first = self._episodes[self.episode]
        now = min(self.time, self.duration)
        moment = scene.moment(now, min(first + self.seat, len(scene.flights) - 1))
        parts = panel.changing_parts(scene, moment, len(self._episodes), view=self.view)
        with self.server.atomic():
            self.graph.show(moment, self.view)
            self._readouts.content = parts["readouts"] + panel.speed_legend(scene)
            self._sight.content, self._standings.content = parts["sight"], parts["standings"]
            self._slider.max, self._slider.value = round(self.duration, 2), round(now, 2)
            self._play.label, self._play.icon = panel.PLAY_BUTTON[self.playing]

    def _add_flight_controls(self) -> None:
        gui = self.server.gui
        self._readouts = gui.add_html("")
        self._play = gui.add_button("Pause")
        self._slider: Any = gui.add_slider("Time (s)", 0.0, 1.0, 0.01, 0.0, marks=())
        # Buttons, because a drop-down list would keep the focus and swallow the keys.
        steps = {"previous": -1, "next": 1}
        episodes = gui.add_button_group("Episode", list(steps), visible=len(self._episodes) > 1)
        views = gui.add_button_group("View", VIEWS)
        first = self.graph.scene
        numbers = [str(seat) for seat in range(len(first.flights) if first.has_rivals else 1)]
        seats = gui.add_button_group("Drone", numbers, visible=first.has_rivals)
        self._sight, self._standings = gui.add_html(""), gui.add_html("")

        self._play.on_click(self._queued(self._toggle_play))
        self._slider.on_update(self._queued(self._scrub))
        episodes.on_click(self._queued(lambda name: self.follow(self.episode + steps[name])))
        views.on_click(self._queued(self.set_view))
        seats.on_click(self._queued(self._follow_seat))
        self._bind("play or pause", "space", self._queued(self._toggle_play))
        for view, key in (("first-person", "V"), ("chase", "C"), ("onboard", "O")):
            toggle = functools.partial(self._toggle_view, view)
            self._bind(f"{view} or free view", key, self._queued(toggle))

    def _bind(self, label: str, key: Any, callback: Callable[[Any], Any]) -> None:
        self._keys[key.title()] = label
        self.server.gui.add_command(label.capitalize(), hotkey=key).on_trigger(callback)

    def _queued(self, action: Callable[[Any], None]) -> Callable[[Any], Any]:
        """A callback that queues the action, with the control's value."""

        async def callback(event: Any) -> None:  # async, so that it runs at once and in order
            if event.client is not None:  # from a user, and not the echo of `_draw`
                self._commands.put(functools.partial(action, getattr(event.target, "value", None)))

        return callback

    def _follow_seat(self, number: str) -> None:
        self.seat = int(number)

    def _toggle_play(self, _: object) -> None:
        self.playing = not self.playing

    def _toggle_view(self, view: str, _: object) -> None:
        self.set_view(FREE if self.view == view else view)

    def _scrub(self, seconds: float) -> None:
        if self.playing:  # older times are on their way to the browser, so `_draw` must send this
            self._slider.value = seconds + 0.01
        # The slider's end is rounded, and stands for the true end.
        self.time = self.duration if seconds >= round(self.duration, 2) else max(seconds, 0)
        self.playing, self._shown = False, None

    def _zoom(self, camera: Any, factor: float) -> None:
        if self.view not in viewpoints.ON_BODY:
            target, offset = camera.look_at.copy(), camera.position - camera.look_at
            with camera.client.atomic():
                camera.position, camera.look_at = target + factor * offset, target


def view_episode(
    env: EnvOrSim,
    trajectories: Trajectory | Iterable[Trajectory],
    title: str | None = None,
    *,
    port: int = 8080,
    speed: float = 1.0,
    seconds: float | None = None,
    angle: Sequence[float] | None = None,
    pilots: Sequence[str] = (),
) -> None:
    """Opens episodes in the browser, and plays them until Ctrl-C. The arguments are those of
    `flybots.render.render_episode`."""
    playlist = make_playlist(env, trajectories, title, angle, pilots)
    with Viewer(playlist, port, speed, FREE, seconds) as viewer:
        print(f"Watch at {viewer.url} (Ctrl-C stops)", flush=True)
        viewer.run()
