"""The colours and font that all pictures share. It loads no plotting library."""

import functools
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

INK = "#1f2933"
MUTED = "#66727f"
RULE = "#d9dee4"
PAPER = "#ffffff"
SKY = "#e4f0fc"
LAND = "#dce0e8"
FLOOR = "#f0f4f8"
GRID = "#cbd2da"
GATE = "#55708f"
NEXT_GATE = "#14c46b"
OBSTACLE = "#b98a4e"
BOUNDS = "#8f9fd4"
FOOTPRINT = "#c3c9d0"
GOAL = "#0a9e55"
FRONT = "#ee3b2f"
DETECTION = "#ff3dc8"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#7f7f7f")
"""After Okabe and Ito: told apart with any kind of colour vision."""
SPEED = ("#2a1a9e", "#7e03a8", "#b52f8c", "#de5f65", "#f89441", "#fdc328")
"""Slow to fast. It grows lighter all the way, so it reads in greyscale too."""
POINTER = "▼"
"""In text, the mark that hangs over the drone which the readouts describe."""


@functools.cache
def rgba(colour: str, opacity: float = 1.0) -> tuple[float, ...]:
    return (*(channel / 255 for channel in bytes.fromhex(colour[1:])), opacity)


def speed_colours(speeds: ArrayLike, top_speed: float) -> np.ndarray:
    """RGBA from 0 to 1, on a new last axis."""
    stops = np.linspace(0, top_speed, len(SPEED))
    channels = zip(*map(rgba, SPEED), strict=True)
    return np.stack([np.interp(np.asarray(speeds), stops, one) for one in channels], axis=-1)


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20, ... at any power of ten that is at least this."""
    power = 10.0 ** np.floor(np.log10(least))
    return next(float(n * power) for n in (1, 2, 5, 10) if n * power >= least * (1 - 1e-9))


def one_line(text: object) -> str:
    """Users' text with its line breaks and control characters made spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


@functools.cache
def font(pixels: int, bold: bool = False) -> "FreeTypeFont":
    from PIL import ImageFont

    # Matplotlib's own font, found without the third of a second that it takes to load.
    matplotlib = importlib.util.find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    name = f"mpl-data/fonts/ttf/DejaVuSans{'-Bold' if bold else ''}.ttf"
    path = Path(matplotlib.origin).parent / name
    return ImageFont.truetype(path, max(pixels, 1), layout_engine=ImageFont.Layout.BASIC)
