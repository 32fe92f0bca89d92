"""One HTML file that replays a playlist, with no server and no network."""

import html
import json
import re
from collections.abc import Callable

from flybots.render.browser import panel
from flybots.render.browser.scene_graph import SceneGraph, aim, browser_view
from flybots.render.browser.server import LocalServer
from flybots.render.playlist import Playlist
from flybots.render.scene import Scene

TICK = 1e-4
"""The step of viser's timeline, in seconds. A replay starts again when it reaches its end, so the
end is put 0.3 of a step after a tick: the slider and a typed time round down to that tick."""


def replay_page(
    playlist: Playlist, video_view: str, fps: float, times: Callable[[Scene], list[float]]
) -> str:
    """`times` gives the time of flight that each frame of a scene shows."""
    view = browser_view(video_view)
    server = LocalServer(port=0)  # viser records only through a server
    try:
        home = max(playlist.scenes, key=lambda scene: scene.size)
        aim(server.initial_camera, home, view)
        recording = server.get_scene_serializer()
        server.run_script(panel.view_script(home, view))
        shown: dict[str, str] = {}
        clock, frames = 0.0, 0
        for index, scene in enumerate(playlist.scenes):
            graph = SceneGraph(server, scene, f"/world{index}", home)
            for time in times(scene):
                moment = scene.moment(time)
                graph.show(moment, view)
                parts = panel.changing_parts(scene, moment, playlist.episodes)
                for name, markup in sorted(parts.items() - shown.items()):
                    element = f'document.getElementById("{name}")'
                    server.run_script(f"{element}.innerHTML = {json.dumps(markup)}")
                shown = parts
                frames += 1
                # Each frame starts just before a tick, so that its own time, typed, selects it.
                start = (round(frames / fps / TICK) - 0.7) * TICK
                recording.insert_sleep(start - clock)
                clock = start
            if scene is not playlist.scenes[-1]:
                graph.world.visible = False
        page = recording.as_html()
    finally:
        server.stop()

    title = f"<title>{html.escape(playlist.title)}</title>"
    page = re.sub("<title>.*?</title>", lambda _: title, page, count=1, flags=re.DOTALL)
    before, end, after = page.rpartition("</body>")
    return before + panel.banner(playlist, view) + end + after
