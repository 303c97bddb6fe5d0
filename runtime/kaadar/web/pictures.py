"""Maps and Doppler over time as shades from 0 to 255, which the page colours."""

import msgspec
import numpy as np
from PIL import Image

from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar.motion.profiles import profiles_of
from kaadar.motion.settings import MOTION, profile_bins
from kaadar.plotting import PALETTE, as_png
from kaadar.web.settings import PAGE

LEAST_DEPTH = 3.0  # nepers that a radar's map spans, so that noise alone stays dark


class Shades(msgspec.Struct):
    width: int
    height: int
    values: bytes  # row by row


def as_shades(levels: Array) -> Shades:
    """From (height, width) levels between 0 and 1."""
    values = (255 * np.nan_to_num(levels).clip(0, 1)).astype(np.uint8)
    return Shades(values.shape[1], values.shape[0], values.tobytes())


def map_levels(frame: Array, intake: Intake, is_doppler: bool) -> Array:
    """A (channels, height, width) frame's first channel. A Doppler map has its range upward."""
    steps = [-(-side // PAGE.most_cells) for side in frame.shape[1:]]
    plane = frame[0, :: steps[0], :: steps[1]]
    if intake.scale in ("magnitude", "power"):
        plane = np.abs(plane) ** (0.5 if intake.scale == "power" else 1)
        if is_doppler:
            plane = np.log(plane + max(1e-3 * plane.max(), 1e-30))
            floor = np.median(plane)
            return (plane[::-1] - floor) / max(plane.max() - floor, LEAST_DEPTH)
        plane = np.sqrt(plane)
    least, most = np.quantile(plane, [0.05, 0.999])
    return (plane[:: -1 if is_doppler else 1] - least) / (most - least or 1)


def doppler_of(rows: Array, intake: Intake) -> Array:
    """The first channel's Doppler profile, for each of some prepared frames."""
    profiles = rows[:, 0, 0] if intake.profiled else profiles_of(rows[:, :1], intake.scale)
    return profiles[:, : profile_bins(intake.shape)[0]]


def doppler_levels(profiles: Array, among: Array) -> Array:
    """Time runs to the right, and what recedes is on top. Each bin is dark at its usual level."""
    usual = np.sort(among, axis=0)[int(MOTION.bin_quantile * len(among))]
    return (profiles - usual).T[::-1] / PAGE.strip_depth


def thumbnail(rows: Array, intake: Intake, is_doppler: bool) -> bytes:
    """An example as PNG: Doppler over time if it is motion, and otherwise its last frame."""
    if is_doppler and len(rows) > 1:
        profiles = doppler_of(rows, intake)
        shades = as_shades(doppler_levels(profiles, profiles))
    else:
        shades = as_shades(map_levels(rows[-1], intake, is_doppler))
    image = Image.frombytes("P", (shades.width, shades.height), shades.values)
    image.putpalette(PALETTE)
    return as_png(image)
