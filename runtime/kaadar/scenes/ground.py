"""Plain ground, for where a chip has no pixels of its own."""

from functools import lru_cache

import numpy as np

from kaadar.model.frames import Array

RIM = 1 / 8  # of a chip's side, which its object seldom reaches


def ground_like(chip: Array, draw: int = 0) -> Array:
    """As many pixels as (..., height, width) has, drawn by chance from those along its rim.

    Speckle like this looks like nothing to a model, where one constant value would stand out.
    """
    rim, chances = _plan(*chip.shape[-2:], draw)
    pixels = chip.reshape(-1, rim.size)
    is_valid = np.isfinite(pixels).all(axis=0)
    sources = np.flatnonzero(is_valid & rim if (is_valid & rim).any() else is_valid)
    if not len(sources):
        return np.zeros_like(chip)
    return pixels.take(sources.take((chances * len(sources)).astype(int)), 1).reshape(chip.shape)


@lru_cache(maxsize=16)
def _plan(height: int, width: int, draw: int) -> tuple[Array, Array]:
    rim, rows, columns = np.ones((height, width), bool), int(RIM * height), int(RIM * width)
    rim[rows : height - rows, columns : width - columns] = False
    return rim.ravel(), np.random.default_rng(draw).random(height * width)
