"""The HTML beside the 3-D view. Users' text is escaped here, and never read as Markdown."""

import html
import json
from collections.abc import Mapping

from viser import Icon

from flybots.render import style
from flybots.render.playback import Moment
from flybots.render.scene import Scene, Show, episode_colour

CAMERA_KEYS = {"← →": "orbit", "↑ ↓": "tilt", "W A S D": "pan", "Q E": "down, up"}
"""viser's own, which it gives no way to change."""
ZOOM_KEYS = {"Z X": "zoom in, out"}
FLIGHT_KEYS = {
    "V": "first-person or free",
    "C": "chase or free",
    "O": "onboard or free",
    "Space": "play or pause",
}
PLAY_BUTTON = {True: ("Pause", Icon.PLAYER_PAUSE), False: ("Play", Icon.PLAYER_PLAY)}
"""By whether it is playing. `page.js` knows it by its icon."""


def heading(title: str) -> str:
    return _block(f"<b>{html.escape(title)}</b>", "font-size:1.05em;overflow-wrap:anywhere")


def readouts(scene: Scene, lead: Moment, episodes: int, **more: str) -> str:
    colour = episode_colour(lead.episode)
    mark = f'<span style="color:{colour}">{style.POINTER}</span> ' if scene.is_crowded else ""
    values = scene.readouts(lead)
    values |= {"episode": f"{lead.episode + 1}/{episodes}, {lead.ending or 'flying'}", **more}
    rows = {name: f"<b>{html.escape(value)}</b>" for name, value in values.items()}
    return _table(rows | {"episode": mark + rows["episode"]})


def overlay_script(markup: str) -> str:
    """It writes readouts into the `overlay`."""
    return f'document.getElementById("readouts").innerHTML = {json.dumps(markup)}'


def keys(actions: Mapping[str, str]) -> str:
    return _table(actions)


def speed_legend(top_speed: float) -> str:
    gradient = f"linear-gradient(to right,{','.join(style.SPEED)})"
    bar = f'<span style="flex:1;height:.6em;background:{gradient}"></span>'
    return _block(f"0 {bar} {top_speed:g} m/s", "display:flex;align-items:center;gap:.5em")


def overlay(show: Show, trails: bool) -> str:
    """For a replay page."""
    legend = speed_legend(show.scenes[0].top_speed) if trails else ""
    look = (
        "position:fixed;top:1em;left:1em;z-index:5;width:15em;padding:.4em 0;border-radius:6px;"
        f"background:#fffd;color:{style.INK};font:15px system-ui,sans-serif;pointer-events:none"
    )
    parts = f'{heading(show.title)}<div id="readouts"></div>{legend}{keys(CAMERA_KEYS)}'
    return f'<div style="{look}">{parts}</div>'


def _table(rows: Mapping[str, str]) -> str:
    cells = "".join(
        f'<span style="color:{style.MUTED}">{html.escape(name)}</span><span>{markup}</span>'
        for name, markup in rows.items()
    )
    return _block(cells, "display:grid;grid-template-columns:5.5em 1fr;font-variant:tabular-nums")


def _block(markup: str, look: str) -> str:
    return f'<div style="padding:.3em .8em;font-size:.82em;{look}">{markup}</div>'
