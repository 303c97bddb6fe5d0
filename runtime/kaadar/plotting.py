"""Drawing with Pillow alone, which a device has: values over time with real axes, and images."""

import io
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from kaadar.atomic import write_atomically
from kaadar.model.frames import Array
from kaadar.text import printable

WIDTH, HEIGHT = 900, 150  # of a panel's own area
LEFT, TOP, RIGHT, BOTTOM = 70, 24, 20, 34
INK, MARK = "#222222", "#ff5c5c"
MOST_DECIBELS = 60.0
_RAMP = Image.frombytes("L", (256, 1), bytes(range(256)))
PALETTE = ImageOps.colorize(_RAMP, "#10143a", "#fde725", mid="#21918c").tobytes()  # RGB, by shade


class Panel:
    """A heat map of (time, bins) magnitudes, in decibels, whose first bin lies at the bottom."""

    def __init__(
        self, title: str, values: Array, bins: Sequence[float], unit: str, span: tuple[float, float]
    ) -> None:
        self.image = Image.new("RGB", (LEFT + WIDTH + RIGHT, TOP + HEIGHT + BOTTOM), "white")
        self.image.paste(_heat(values), (LEFT, TOP))
        self.draw, self._span = ImageDraw.Draw(self.image), span
        self.write((LEFT, TOP - 4), title, "lb")
        self.write((4, TOP - 4), unit, "lb")
        # Each bin is as high as the next, even where a pulsed radar spaces them unevenly.
        heights = TOP + HEIGHT * (1 - (np.arange(len(bins)) + 0.5) / len(bins))
        for value in _ticks(bins[0], bins[-1], 4):
            y = float(np.interp(value, bins, heights))
            self.draw.line((LEFT - 4, y, LEFT, y), INK)
            self.write((LEFT - 7, y), f"{value:g}", "rm")

    def x(self, time: float) -> float:
        start, stop = self._span
        return LEFT + WIDTH * (time - start) / (stop - start)

    def mark(self, start: float, stop: float) -> None:
        """Put a frame around a stretch of time."""
        left, right = max(self.x(start), LEFT), min(self.x(stop), LEFT + WIDTH)
        if left < right:
            self.draw.rectangle((left, TOP + 1, right, TOP + HEIGHT - 2), outline=MARK, width=2)

    def with_time_axis(self, unit: str) -> "Panel":
        for value in _ticks(*self._span, 10):
            self.draw.line((self.x(value), TOP + HEIGHT, self.x(value), TOP + HEIGHT + 4), INK)
            self.write((self.x(value), TOP + HEIGHT + 6), f"{value:g}", "mt")
        self.write((LEFT + WIDTH, TOP + HEIGHT + 19), unit, "rt")
        return self

    def write(self, place: tuple[float, float], text: str, anchor: str, colour: str = INK) -> None:
        write_text(self.draw, place, text, anchor, colour)


def write_text(
    draw: ImageDraw.ImageDraw,
    place: tuple[float, float],
    text: str,
    anchor: str,
    colour: str = INK,
    outline: str | None = None,
) -> None:
    plain = printable(text).encode("ascii", "backslashreplace").decode()  # the font's limit
    draw.text(
        place, plain, colour, _font(), anchor, stroke_width=2 if outline else 0, stroke_fill=outline
    )


def grey_picture(magnitudes: Array) -> Image.Image:
    """With the faint parts brightened, and the brightest few pixels white."""
    levels = np.sqrt(np.nan_to_num(magnitudes, posinf=0).clip(min=0))
    least, most = np.quantile(levels.ravel()[:: 1 + levels.size // 2**20 * 2], [0.002, 0.998])
    levels = (levels - float(least)) * float(255 / (most - least or 1))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.vstack([np.asarray(each) for each in pictures]))


def as_png(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "PNG", compress_level=3)
    return content.getvalue()


def write_picture(picture: Image.Image, path: Path) -> None:
    write_atomically(path, as_png(picture))


def write_panels(panels: Sequence[Panel], path: Path) -> None:
    write_picture(stacked([panel.image for panel in panels]), path)


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)


def _heat(values: Array) -> Image.Image:
    decibels = 20 * np.log10(values.T[::-1].astype(float).clip(min=1e-30))
    most = np.nanmax(decibels)  # NaN is where a panel is left empty
    least = max(np.nanquantile(decibels, 0.1), most - MOST_DECIBELS)
    levels = np.nan_to_num((decibels - least) / (most - least or 1))
    grey = Image.fromarray((255 * levels.clip(0, 1)).astype(np.uint8))
    grey = grey.resize((WIDTH, HEIGHT), Image.Resampling.BOX)
    grey.putpalette(PALETTE)
    return grey.convert("RGB")


def _ticks(least: float, most: float, about: int) -> list[float]:
    """Round values between two limits."""
    if most <= least:
        return [float(f"{least:.3g}")]
    rough = (most - least) / about
    steps = (factor * 10.0 ** math.floor(math.log10(rough)) for factor in (1, 2, 5, 10))
    step = min(steps, key=lambda each: abs(math.log(each / rough)))
    return [number * step for number in range(math.ceil(least / step), math.floor(most / step) + 1)]
