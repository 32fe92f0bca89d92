"""The HTML beside the 3-D view. Users' text is escaped here, and never read as Markdown."""

import base64
import html
import io
import json
import math
from collections.abc import Mapping

from viser import Icon

from flybots.render import style, viewpoints
from flybots.render.playlist import Playlist
from flybots.render.poses import Moment
from flybots.render.scene import Scene
from flybots.render.sight import draw_sight, sight_caption
from flybots.render.standings import standings

CAMERA_KEYS = {"← →": "orbit", "↑ ↓": "tilt", "W A S D": "pan", "Q E": "down, up"}
"""viser's own, which it gives no way to change."""
PLAY_BUTTON = {True: ("Pause", Icon.PLAYER_PAUSE), False: ("Play", Icon.PLAYER_PLAY)}
"""By whether it is playing. `page.js` knows it by its icon."""
SIGHT_PIXELS = 192
"""The longer side of the picture of what the policy sees."""
_BANNER_STYLE = f"""
body {{ display: grid; grid: "banner banner" auto "root side" 1fr / 1fr auto }}
#root {{ grid-area: root; min-height: 0; min-width: 0 }}
#banner, #side {{ color: {style.INK}; font: 15px system-ui, sans-serif }}
#banner {{
  grid-area: banner; display: flex; flex-wrap: wrap; align-items: center;
  justify-content: space-between; --table: auto auto / auto-flow 5.4em;
}}
#side {{ grid-area: side; min-height: 0; overflow-y: auto }}
#side > :not(:empty) {{ width: min(16em, 45vw) }}
#banner span {{ white-space: nowrap }}
#readouts {{ width: 30em; max-width: 100% }}
@media (max-width: 36em) {{
  body {{ grid: "banner" auto "root" 1fr "side" auto / 100% }}
  #side {{ display: flex; justify-content: center }}
  #side:has(img, .standing) {{ height: 27vh }}
  #side > :not(:empty) {{ flex: 1 }}
  #keys {{ display: none }}
  #banner {{ --table: auto-flow / repeat(3, 4.8em) 1fr }}
}}
"""


def heading(title: str) -> str:
    return _block(f"<b>{html.escape(title)}</b>", "font-size:1.05em;overflow-wrap:anywhere")


def changing_parts(scene: Scene, moment: Moment, episodes: int, **more: str) -> dict[str, str]:
    """By the id of each in a replay page. One that this scene lacks is empty."""
    return {
        "readouts": _readouts(scene, moment, episodes, more),
        "sight": _sight(scene, moment) if scene.sight_parts else "",
        "standings": _standings(scene, moment) if scene.has_rivals else "",
    }


def speed_legend(scene: Scene) -> str:
    if scene.has_rivals:  # their trails have the drones' colours
        return ""
    gradient = f"linear-gradient(to right,{','.join(style.SPEED)})"
    bar = f'<span style="flex:1;min-width:6em;height:.6em;background:{gradient}"></span>'
    return _block(f"0 {bar} {scene.top_speed:g} m/s", "display:flex;align-items:center;gap:.5em")


def banner(playlist: Playlist, view: str) -> str:
    """For a replay page, which has no panel. It stands around the picture, and covers none."""
    legend = "" if view in viewpoints.FOLLOWING else speed_legend(playlist.scenes[0])
    camera_keys = "" if view in viewpoints.ON_BODY else f'<div id="keys">{table(CAMERA_KEYS)}</div>'
    parts = f'{heading(playlist.title)}<div id="readouts"></div>{legend}{camera_keys}'
    side = '<div id="side"><div id="sight"></div><div id="standings"></div></div>'
    return f'<style>{_BANNER_STYLE}</style><div id="banner">{parts}</div>{side}'


def view_script(scene: Scene, view: str) -> str:
    """It gives the onboard view its camera's shape, and locks a camera that is fixed to the drone.
    See `page.js`."""
    shape = f"--widest: calc(100cqh * {scene.aspect}); --tallest: calc(100cqw / {scene.aspect})"
    return f"""
        document.body.style.cssText = {json.dumps(shape if view == "onboard" else "")};
        document.body.classList.toggle("camera-locked", {json.dumps(view in viewpoints.ON_BODY)});
        window.dispatchEvent(new Event("blur")); // viser lets go of the keys that are held
    """


def _readouts(scene: Scene, moment: Moment, episodes: int, more: Mapping[str, str]) -> str:
    flight = moment.flight
    mark = _pointer(flight.colour) if moment.has_several else ""
    values = scene.readouts(moment)
    values |= {"episode": f"{flight.episode + 1}/{episodes}, {moment.ending or 'flying'}", **more}
    rows = {name: f"<b>{html.escape(value)}</b>" for name, value in values.items()}
    return table(rows | {"episode": mark + rows["episode"]})


def _sight(scene: Scene, moment: Moment) -> str:
    sides = SIGHT_PIXELS * min(scene.aspect, 1), SIGHT_PIXELS / max(scene.aspect, 1)
    file = io.BytesIO()
    draw_sight(scene, moment, (math.ceil(sides[0]), math.ceil(sides[1]))).save(file, "png")
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    caption = sight_caption(scene)
    image = f'<img alt="{caption}" decoding="sync" style="display:block;max-width:100%"'
    return _block(f'{caption}{image} src="{source}">', f"color:{style.MUTED}")


def _standings(scene: Scene, moment: Moment) -> str:
    rows = []
    for row in standings(scene, moment):
        mark = _pointer(row.colour) if row.is_followed else ""
        look = f"border-left:.4em solid {row.colour};padding-left:.5em;margin:.3em 0"
        rows.append(
            f'<div class="standing" style="{look}"><b>{row.place} {row.name}</b> {mark}'
            f'{html.escape(row.pilot)}<br><span style="color:{style.MUTED}">'
            f"{html.escape(row.status)}</span></div>"
        )
    return _block("".join(rows), "overflow-wrap:anywhere;font-variant:tabular-nums")


def _pointer(colour: str) -> str:
    return f'<span style="color:{colour}">{style.POINTER}</span> '


def table(rows: Mapping[str, str]) -> str:
    cells = "".join(
        f'<span style="color:{style.MUTED}">{html.escape(name)}</span><span>{markup}</span>'
        for name, markup in rows.items()
    )
    flow = "grid:var(--table, auto-flow / 5.5em 1fr)"
    return _block(cells, f"display:grid;{flow};font-variant:tabular-nums")


def _block(markup: str, look: str) -> str:
    return f'<div style="padding:.3em .8em;font-size:.82em;{look}">{markup}</div>'
