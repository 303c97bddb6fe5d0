"""Choosing a new model's front end: which radar its files come from, and which ranges matter."""

import bisect
import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from kaadar.errors import DataError, SettingError
from kaadar.files.captures import Capture
from kaadar.files.layout import Layout, open_frames
from kaadar.files.listing import DataFile, find_files
from kaadar.model.frames import Array
from kaadar.radar.description import FrontEnd, Radar, differences
from kaadar.radar.maps import form_maps
from kaadar.radar.settings_files import read_radar

log = logging.getLogger(__name__)

SAMPLED_FILES, SAMPLED_FRAMES = 64, 48  # of each file: enough to meet every kind of motion
# A range matters if it varies this many times as much as noise does, and this share of the most.
ABOVE_NOISE, OF_THE_MOST = 3.0, 0.05
ROOM = 1.5  # times the furthest such range, for whoever stands further back
FEWEST_BINS = 16


def radar_of(path: Path) -> Radar:
    """From a settings file, or from a recording that describes itself."""
    if not (path.is_dir() or path.suffix.lower() in (".h5", ".hdf5", ".npy", ".npz")):
        return read_radar(path)
    if (capture := _first_capture(find_files([path])[0].path, Layout())) is None:
        raise DataError(f"{path} holds neither a radar's settings nor a recording that has them")
    return capture.radar


def _first_capture(path: Path, layout: Layout) -> Capture | None:
    with open_frames(path, layout) as parts:
        return parts[0].capture


def plan_from_files(
    files: list[DataFile], layout: Layout, max_range: float | None
) -> FrontEnd | None:
    """None unless the first file holds raw frames."""
    if (first := _first_capture(files[0].path, layout)) is None:
        if max_range is not None:
            raise SettingError("--max-range is for a radar's raw frames, and these are not")
        return None
    # One capture that bears out the stated order of I and Q outweighs any with a distant target.
    files = files[:: math.ceil(len(files) / SAMPLED_FILES)]
    captures = (_first_capture(file.path, layout) for file in files)
    alike = (each for each in captures if each and not any(differences(each.radar, first.radar)))
    radar = max(alike, key=lambda each: (each.lead > 0, abs(each.lead))).radar
    layout = replace(layout, front_end=FrontEnd(radar, len(radar.ranges)))

    def sampled() -> Iterable[Array]:
        for file in files:
            with open_frames(file.path, layout) as parts:
                for part in parts:
                    rows = range(0, part.rows, math.ceil(part.rows / SAMPLED_FRAMES))
                    yield from (part.arrays[0].read(row, row + 1) for row in rows)

    return plan_front_end(radar, sampled(), max_range)


def plan_front_end(radar: Radar, sample: Iterable[Array], max_range: float | None) -> FrontEnd:
    """Keep the ranges up to `max_range` or, without it, those in which the frames differ."""
    ranges = radar.ranges
    if max_range is not None:
        bins = bisect.bisect_right(ranges, max_range)
        if bins < min(2, len(ranges)):
            raise SettingError(f"--max-range {max_range:g} keeps under two of the radar's ranges")
    elif radar.points or len(ranges) <= FEWEST_BINS:  # a pulsed radar's are the user's own choice
        bins = len(ranges)
    else:
        bins = _bins_that_vary(FrontEnd(radar, len(ranges)), sample)
    kept = f"the nearest {bins} of {len(ranges)} ranges" if bins < len(ranges) else "all ranges"
    log.info("forming maps from %s, and keeping %s, up to %.2f m", radar, kept, ranges[bins - 1])
    return FrontEnd(radar, bins)


def _bins_that_vary(whole: FrontEnd, sample: Iterable[Array]) -> int:
    sums, count = np.zeros((2, *whole.map_shape[1:])), 0
    for frames in sample:
        maps = np.nan_to_num(form_maps(frames, whole)[:, 0], posinf=0).astype(float)
        sums += maps.sum(axis=0), np.square(maps).sum(axis=0)
        count += len(maps)
    mean, square = sums / max(count, 1)
    variation = np.sqrt((square - mean**2).clip(min=0)).max(axis=1)
    least = max(ABOVE_NOISE * np.median(variation), OF_THE_MOST * variation.max())
    furthest = max(np.flatnonzero(variation > least), default=whole.bins)
    return int(np.clip(math.ceil(ROOM * (furthest + 1)), FEWEST_BINS, whole.bins))
