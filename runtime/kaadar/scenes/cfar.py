"""Two-parameter CFAR: bright spots against the mean and the spread of the ground around them."""

from typing import NamedTuple

import numpy as np

from kaadar.model.card import Scale
from kaadar.model.frames import Array
from kaadar.scenes.settings import SCAN

# How far from a cell anything is looked at that could make it a candidate.
REACH = SCAN.ground + max(SCAN.extent, SCAN.peak) + 1


class Candidates(NamedTuple):
    cells: Array  # (N, 2): the row and the column of each one's brightest cell
    centres: Array  # (N, 2), in cells from the corner
    prominences: Array  # how many times as far each rises as the brightest of its ground


def as_cells(pixels: Array, cell: tuple[int, int], scale: Scale) -> Array:
    """The mean magnitude in each cell of (channels, height, width) pixels. NaN is no data."""
    channels, height, width = pixels.shape
    # Adding slices is several times as fast as a mean over two short axes.
    rows = pixels.reshape(channels, height // cell[0], cell[0], width).sum((0, 2), np.float32)
    cells = sum(rows[:, start :: cell[1]] for start in range(cell[1])) / (
        channels * cell[0] * cell[1]
    )
    with np.errstate(over="ignore"):
        if scale == "db":
            return 10 ** (cells / 20)
    return np.sqrt(np.abs(cells)) if scale == "power" else np.abs(cells)


def find_candidates(cells: Array) -> Candidates:
    is_valid = np.isfinite(cells) & (cells > 0)  # the border of a swath is often plain zeros
    if not is_valid.any():
        return Candidates(np.empty((0, 2), int), np.empty((0, 2)), np.empty(0))
    cells = np.where(is_valid, cells, 0).astype(float)
    core = _near(np.add, cells, SCAN.core) / (2 * SCAN.core + 1) ** 2
    peaks = np.argwhere((core == _near(np.maximum, core, SCAN.peak)) & (core > 0))
    count, total, squares = (_ring_sums(each, peaks) for each in (is_valid, cells, cells**2))
    mean, own = total / count.clip(min=1), core[tuple(peaks.T)]
    spread = np.sqrt((squares / count.clip(min=1) - mean**2).clip(min=0))
    deviations = (own - mean) / np.maximum(spread, 1e-3 * own)
    is_bright = (own > SCAN.least_contrast * mean) & (deviations > SCAN.least_deviations)
    peaks, levels = peaks[is_bright], ((own + mean) / 2)[is_bright]
    centres = peaks + 0.5
    for _ in range(SCAN.centring_rounds):
        centres = _centres(cells, centres.astype(int), levels)
        centres = centres.clip(peaks - SCAN.extent, peaks + SCAN.extent)
    return Candidates(peaks, centres, _prominences(cells, centres.astype(int), own[is_bright]))


def _prominences(cells: Array, centres: Array, cores: Array) -> Array:
    """By order statistics, which an object's own shadow does not disturb as it does a spread."""
    steps = np.indices((2 * SCAN.ground + 1,) * 2).reshape(2, -1)
    ring = steps[:, np.abs(steps - SCAN.ground).max(axis=0) > SCAN.guard]
    grounds = np.sort(np.pad(cells, SCAN.ground)[tuple(centres.T[..., None] + ring[:, None])])
    missing, last = np.count_nonzero(grounds == 0, axis=1), ring.shape[1] - 1
    usual, bright = (
        grounds[
            np.arange(len(cores)), (missing + share * (last - missing)).astype(int).clip(0, last)
        ]
        for share in (0.5, SCAN.brightest_ground)
    )
    return np.where(usual > 0, (cores - usual) / np.maximum(bright - usual, 1e-3 * cores), 0)


def _near(combine: np.ufunc, values: Array, reach: int) -> Array:
    """The sum or the maximum of the square about each cell."""
    for _ in range(2):
        whole = values.copy()
        for step in range(1, reach + 1):
            combine(whole[step:], values[:-step], out=whole[step:])
            combine(whole[:-step], values[step:], out=whole[:-step])
        values = whole.T
    return values


def _ring_sums(values: Array, peaks: Array) -> Array:
    table = np.zeros(np.add(values.shape, 1))
    table[1:, 1:] = values.cumsum(axis=1, dtype=float).cumsum(axis=0)

    def box(reach: int) -> Array:
        top, left = np.maximum(peaks - reach, 0).T
        bottom, right = np.minimum(peaks + reach + 1, values.shape).T
        return table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]

    return box(SCAN.ground) - box(SCAN.guard)


def _centres(cells: Array, peaks: Array, levels: Array) -> Array:
    """The middle of what is brighter than each level. A glint counts no more than the rest."""
    steps = np.arange(-SCAN.extent, SCAN.extent + 1)
    rows, columns = (peaks.T[..., None] + steps).clip(0, np.array(cells.shape)[:, None, None] - 1)
    shares = cells[rows[:, :, None], columns[:, None]] / levels[:, None, None]
    weights = (shares - SCAN.least_share).clip(1e-9, SCAN.most_share - SCAN.least_share)
    moments = (weights.sum(axis=2) * rows).sum(axis=1), (weights.sum(axis=1) * columns).sum(axis=1)
    return np.stack(moments, axis=1) / weights.sum(axis=(1, 2))[:, None] + 0.5
