"""One HTML file that replays a show, with no server and no network."""

import html
import math
import re

from flybots.render.film import Film
from flybots.render.scene import Show
from flybots.render.shapes import Z
from flybots.viewer import panel
from flybots.viewer.server import LocalServer
from flybots.viewer.stage import FREE, Stage, aim, browser_view


def replay_page(show: Show, film: Film) -> str:
    view = browser_view(film.view)
    server = LocalServer(port=0)  # viser records only through a server
    try:
        aim(server.initial_camera, max(show.scenes, key=lambda scene: scene.size), view)
        recording = server.get_scene_serializer()
        # A page has no panel, so the readouts are a label: above the drone, or low in the picture.
        low = (1, 0, -0.9 * math.tan(server.initial_camera.fov / 2))
        label = server.scene.add_label("/readouts", "", position=low, anchor="bottom-center")
        for index, scene in enumerate(show.scenes):
            stage = Stage(server, scene, f"/world{index}")
            for time in film.times(scene):
                moments = scene.moments(time)
                stage.show(moments, view)
                readouts = moments[0].readouts(len(scene.gates))
                label.text = "   ".join(f"{name} {value}" for name, value in readouts.items())
                if view == FREE:
                    label.position = moments[0].position + scene.span * scene.enlargement * Z
                recording.insert_sleep(1 / film.fps)
            if scene is not show.scenes[-1]:
                stage.world.visible = False
        page = recording.as_html()
    finally:
        server.stop()

    title = f"<title>{html.escape(show.title)}</title>"
    page = re.sub("<title>.*?</title>", lambda _: title, page, count=1, flags=re.DOTALL)
    before, end, after = page.rpartition("</body>")
    return before + panel.overlay(show, trails=view == FREE) + end + after
