"""Writes frames to a GIF or an MP4 as they come, so a long video takes no more memory."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, ImageColor

from flybots._support.checks import import_extra
from flybots.render import style

_UNCHANGED = 255
"""The transparent entry of the palette."""
_FITTED_COLOURS = 160
# FFmpeg's codes. Without these tags a player guesses what the colours mean.
_BT709, _SRGB_CURVE, _LIMITED_RANGE = 1, 13, 1


def write_gif(
    file: BinaryIO, frames: Iterable[Image.Image], fps: float, samples: Iterable[Image.Image]
) -> None:
    """All frames share the palette of `samples`, and each stores only the pixels that changed.

    Pillow's own `save_all` would keep every frame until the end, and compare them more slowly.
    """
    palette = _palette_for(samples)
    shown = None
    for count, frame in enumerate(frames):
        indexed = frame.quantize(palette=palette, dither=Image.Dither.NONE)
        pixels = np.asarray(indexed)
        if shown is None:
            file.writelines(GifImagePlugin.getheader(indexed, info={"loop": 0})[0])
        else:
            indexed = Image.fromarray(np.where(pixels == shown, np.uint8(_UNCHANGED), pixels))
        shown = pixels
        # A GIF counts in hundredths of a second. Rounding the clock keeps the video on time.
        delay = 10 * (round(100 * (count + 1) / fps) - round(100 * count / fps))
        file.writelines(
            GifImagePlugin.getdata(indexed, duration=delay, transparency=_UNCHANGED, disposal=1)
        )
    file.write(b";")


def load_av() -> Any:
    return import_extra("av", "video", "writing an MP4")


def write_mp4(
    file: BinaryIO, frames: Iterable[Image.Image], fps: float, size: tuple[int, int]
) -> None:
    """H.264 in yuv420p, which browsers and slide programs play."""
    av = load_av()
    with av.open(file, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("h264", rate, {"crf": "18", "preset": "veryfast"})
        stream.width, stream.height = size
        stream.pix_fmt = "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = _BT709
        codec.color_trc, codec.color_range = _SRGB_CURVE, _LIMITED_RANGE
        for frame in frames:
            rgb = av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")
            container.mux(stream.encode(rgb.reformat(format="yuv420p", dst_colorspace="ITU709")))
        container.mux(stream.encode())


def _palette_for(samples: Iterable[Image.Image]) -> Image.Image:
    """Rare colours, such as a small drone's, are weighted up so that they get entries too."""
    found = [one for image in samples for one in image.getcolors(image.width * image.height) or []]
    counts, colours = zip(*found, strict=True)
    weighted = np.repeat(np.array(colours, np.uint8), np.ceil(np.sqrt(counts)).astype(int), axis=0)
    palette = Image.fromarray(weighted[None]).quantize(_FITTED_COLOURS, Image.Quantize.MEDIANCUT)
    # Pillow matches to six bits a channel, so white paper must be the only entry near white.
    entries = np.reshape(palette.getpalette() or [], (-1, 3))
    speeds = 255 * style.speed_colours(np.linspace(0, 1, 48), 1)[:, :3]
    marks = [ImageColor.getrgb(colour) for colour in (*style.SERIES, style.DETECTION, style.PAPER)]
    entries = np.vstack([entries[entries.min(axis=1) < 245], speeds, marks])
    palette.putpalette(np.resize(entries, (_UNCHANGED, 3)).astype(np.uint8).tobytes())
    return palette
