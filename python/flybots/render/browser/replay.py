"""One HTML file that replays a show, with no server and no network."""

import html
import re
from collections.abc import Callable

from flybots.render.browser import panel
from flybots.render.browser.server import LocalServer
from flybots.render.browser.stage import FREE, Stage, aim, browser_view
from flybots.render.scene import Scene
from flybots.render.show import Show


def replay_page(
    show: Show, film_view: str, fps: float, times: Callable[[Scene], list[float]]
) -> str:
    """`times` gives the time of flight that each frame of a scene shows."""
    view = browser_view(film_view)
    server = LocalServer(port=0)  # viser records only through a server
    try:
        home = max(show.scenes, key=lambda scene: scene.size)
        aim(server.initial_camera, home, view)
        recording = server.get_scene_serializer()
        server.run_script(panel.shape_script(home.aspect if view == "onboard" else None))
        shown: dict[str, str] = {}
        for index, scene in enumerate(show.scenes):
            stage = Stage(server, scene, f"/world{index}", home)
            for time in times(scene):
                moment = scene.moment(time)
                stage.show(moment, view)
                parts = panel.changing_parts(scene, moment, show.episodes)
                server.run_script(panel.banner_script(dict(sorted(parts.items() - shown.items()))))
                shown = parts
                recording.insert_sleep(1 / fps)
            if scene is not show.scenes[-1]:
                stage.world.visible = False
        page = recording.as_html()
    finally:
        server.stop()

    title = f"<title>{html.escape(show.title)}</title>"
    page = re.sub("<title>.*?</title>", lambda _: title, page, count=1, flags=re.DOTALL)
    before, end, after = page.rpartition("</body>")
    return before + panel.banner(show, trails=view == FREE) + end + after
