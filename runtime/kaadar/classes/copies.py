"""Filling up a class that has few examples, with no PyTorch.

Moved, stretched, turned and mirrored copies are the cheap part of training's views. Rows borrowed
from the other classes stand in for the aspects that no example shows.
"""

import math

import numpy as np

from kaadar.classes.autoassociators import Autoassociator
from kaadar.classes.examples import Examples
from kaadar.classes.kernels import squared_distances
from kaadar.classes.settings import CopySettings
from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar.motion.views import Viewer


class Copier:
    """Draws copies of one class's examples."""

    def __init__(
        self, examples: Examples, positions: Array, settings: CopySettings, seed: int
    ) -> None:
        self._examples, self._random = examples, np.random.default_rng(seed)
        window, (_, height, width) = examples.intake.window, examples.intake.shape
        later = min(settings.shift_time * window, examples.time_margin)
        self._axes = [  # each with its size, and the most that it is shifted and stretched
            (0, window, later, 0.0),
            (2, height, settings.shift_rows * height, settings.stretch_rows),
            (3, width, settings.shift_columns * width, settings.stretch_columns),
        ]
        self._turn = math.radians(settings.turn) * settings.scarcity(len(positions))
        self._mirrors = settings.mirror and is_symmetric(_coarse(examples.inputs(positions)))

    def __call__(self, positions: Array) -> Array:
        """A fresh copy of each example, as (N, time, channels, height, width)."""
        return np.stack([self._copy(self._examples.surrounds[at]) for at in positions])

    def _copy(self, values: Array) -> Array:
        if self._turn:
            values = _turned(values, self._random.normal(0, self._turn))
        for axis, size, shift, stretch in self._axes:
            moved, scaled = self._random.uniform(-1, 1, 2) * (shift, stretch)
            steps = (np.arange(size) - (size - 1) / 2) * (1 + scaled)
            nearest = np.floor(values.shape[axis] / 2 + moved + steps).astype(int)
            values = values.take(nearest, axis, mode="clip")
        return values[..., ::-1] if self._mirrors and self._random.random() < 0.5 else values


def viewer_for(surrounds: Array, intake: Intake, settings: CopySettings, seed: int) -> Viewer:
    """What takes a `Copier`'s place for windows of profiles."""
    shift = settings.shift_time, settings.shift_rows, settings.shift_columns
    stretch = settings.stretch_time, settings.stretch_rows, settings.stretch_columns
    return Viewer(surrounds.reshape(*surrounds.shape[:2], -1), intake, shift, stretch, seed)


def borrow_rows(rows: Array, lenders: list[Autoassociator], count: int, seed: int) -> Array:
    """Other classes' prototypes, moved to the centre of a class's (N, D) unit `rows`.

    Objects change with aspect in much the same way, and most so those that look alike.
    """
    random = np.random.default_rng(seed)
    nearest = np.argmin([each.reconstruction_error(rows) for each in lenders], axis=0)
    odds = np.bincount(nearest, minlength=len(lenders)) / len(rows)
    odds += CopySettings.lent_by_all / len(lenders)
    counts = random.multinomial(count, odds / odds.sum())
    moved = rows.mean(axis=0) + np.concatenate(
        [
            random.choice(each.prototypes, own) - each.prototypes.mean(axis=0)
            for each, own in zip(lenders, counts, strict=True)
        ]
    )
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)


def _turned(values: Array, angle: float) -> Array:
    """About the centre of the last two axes, each pixel taking its nearest neighbour."""
    last, cos, sin = np.array(values.shape[-2:]).reshape(2, 1, 1) - 1, np.cos(angle), np.sin(angle)
    offsets = np.indices(values.shape[-2:]) - last / 2
    sources = np.tensordot([[cos, -sin], [sin, cos]], offsets, 1) + last / 2
    rows, columns = sources.round().clip(0, last).astype(int)
    return values[..., rows, columns]


def is_symmetric(maps: Array) -> bool:
    """Whether mirror images lie as near to a class's other maps as these do to each other."""
    if len(maps) < 2:
        return False
    plain, own = maps.reshape(len(maps), -1), np.diag(np.full(len(maps), np.inf))
    usual, mirrored = (
        np.sqrt((squared_distances(probe.reshape(plain.shape), plain) + own).min(axis=1)).mean()
        for probe in (maps, maps[..., ::-1])
    )
    return bool(mirrored <= CopySettings.mirror_tolerance * usual)


def _coarse(inputs: Array) -> Array:
    """Pooled and standardised, so that neither speckle nor gain hides an asymmetry."""
    for axis in (3, 4):
        size = inputs.shape[axis]
        step = math.ceil(size / CopySettings.mirror_cells)
        cells = inputs.take(np.arange(size // step * step) + size % step // 2, axis)
        inputs = np.add.reduceat(cells, np.arange(0, cells.shape[axis], step), axis, np.float64)
    inputs = inputs - inputs.mean(axis=(3, 4), keepdims=True)
    return inputs / (inputs.std(axis=(3, 4), keepdims=True) + 1e-30)
