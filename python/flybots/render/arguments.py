"""Checks the arguments of a picture. Commands import this without loading anything that draws."""

import base64
import html
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from flybots._support.checks import items, number
from flybots._support.files import StrPath, check_writable

VIEWS = ("panels", "overview", "chase", "first-person", "onboard")
FIGURE_FORMATS = (".png", ".pdf", ".svg")

_EMBEDS = {
    ".gif": '<img src="data:image/gif;base64,{}">',
    ".mp4": '<video controls loop style="max-width:100%" src="data:video/mp4;base64,{}"></video>',
}


class Picture(type(Path())):  # type: ignore[misc]  # Path itself takes subclasses from Python 3.12
    """The path of a picture, which a notebook shows."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if not self.is_file():
            return {}
        kind = self.suffix.lower()
        if kind == ".svg":
            return {"image/svg+xml": self.read_text("utf-8")}
        if kind == ".html":
            page = html.escape(self.read_text("utf-8"))
            return {"text/html": f'<iframe width="100%" height="500" srcdoc="{page}"></iframe>'}
        data = base64.b64encode(self.read_bytes()).decode()
        if kind in _EMBEDS:
            return {"text/html": _EMBEDS[kind].format(data)}
        return {".png": {"image/png": data}, ".pdf": {"application/pdf": data}}.get(kind, {})


class Angle(NamedTuple):
    """Where the overview's camera stands, in degrees."""

    azimuth: float
    """From world x towards y."""
    elevation: float


def check_angle(angle: Sequence[float] | None) -> Angle | None:
    if angle is None:
        return None
    azimuth, elevation = items("angle", angle, 2, "numbers of degrees: azimuth and elevation")
    return Angle(
        number("the angle's azimuth", azimuth, -360, 360),
        number("the angle's elevation", elevation, 0, 90),
    )


def time_limit(seconds: float | None) -> float:
    """How much of the start of each flight to show."""
    return math.inf if seconds is None else number("seconds", seconds, 0.01)


def check_output(path: StrPath, endings: Collection[str] = FIGURE_FORMATS) -> Path:
    target: Path = Picture(path)
    check_writable(target)
    if target.suffix.lower() not in endings:
        raise ValueError(f"cannot write {target}: the name must end in {' or '.join(endings)}")
    return target
