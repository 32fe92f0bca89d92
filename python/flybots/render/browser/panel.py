"""The HTML beside the 3-D view. Users' text is escaped here, and never read as Markdown."""

import html
import json
from collections.abc import Mapping

from viser import Icon

from flybots.render import style
from flybots.render.playback import Moment
from flybots.render.scene import Scene, episode_colour
from flybots.render.show import Show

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
_BANNER_STYLE = f"""
body {{ display: flex; flex-direction: column }}
#root {{ flex: 1; min-height: 0 }}
#banner {{
  order: -1; display: flex; flex-wrap: wrap; align-items: center; justify-content: space-between;
  color: {style.INK}; font: 15px system-ui, sans-serif; --table: auto auto / auto-flow 5.4em;
}}
#banner span {{ white-space: nowrap }}
#readouts {{ width: 30em; max-width: 100% }}
"""


def heading(title: str) -> str:
    return _block(f"<b>{html.escape(title)}</b>", "font-size:1.05em;overflow-wrap:anywhere")


def readouts(scene: Scene, lead: Moment, episodes: int, **more: str) -> str:
    colour = episode_colour(lead.episode)
    mark = f'<span style="color:{colour}">{style.POINTER}</span> ' if scene.is_crowded else ""
    values = scene.readouts(lead)
    values |= {"episode": f"{lead.episode + 1}/{episodes}, {lead.ending or 'flying'}", **more}
    rows = {name: f"<b>{html.escape(value)}</b>" for name, value in values.items()}
    return _table(rows | {"episode": mark + rows["episode"]})


def keys(actions: Mapping[str, str]) -> str:
    return _table(actions)


def speed_legend(top_speed: float) -> str:
    gradient = f"linear-gradient(to right,{','.join(style.SPEED)})"
    bar = f'<span style="flex:1;min-width:6em;height:.6em;background:{gradient}"></span>'
    return _block(f"0 {bar} {top_speed:g} m/s", "display:flex;align-items:center;gap:.5em")


def banner(show: Show, trails: bool) -> str:
    """For a replay page, which has no panel. It stands above the picture, and covers none of it."""
    legend = speed_legend(show.scenes[0].top_speed) if trails else ""
    parts = f'{heading(show.title)}<div id="readouts"></div>{legend}{keys(CAMERA_KEYS)}'
    return f'<style>{_BANNER_STYLE}</style><div id="banner">{parts}</div>'


def banner_script(markup: str) -> str:
    """It writes readouts into the `banner`."""
    return f'document.getElementById("readouts").innerHTML = {json.dumps(markup)}'


def _table(rows: Mapping[str, str]) -> str:
    cells = "".join(
        f'<span style="color:{style.MUTED}">{html.escape(name)}</span><span>{markup}</span>'
        for name, markup in rows.items()
    )
    flow = "grid:var(--table, auto-flow / 5.5em 1fr)"
    return _block(cells, f"display:grid;{flow};font-variant:tabular-nums")


def _block(markup: str, look: str) -> str:
    return f'<div style="padding:.3em .8em;font-size:.82em;{look}">{markup}</div>'
