"""From a scene to its objects, a tile at a time. It sees the model only as a `Judge`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kaadar.errors import FrameError, SettingError
from kaadar.model.card import Intake
from kaadar.model.frames import LEAST_DECIBELS, Array, Frames, as_float32, floor_silence, in_scale
from kaadar.scenes import cfar
from kaadar.scenes.ground import ground_like
from kaadar.scenes.settings import SCAN

GRID = np.array(list(product((-1, 0, 1), repeat=2)))
CANDIDATES_AT_ONCE = 64
MOST_NEGATIVE = 0.1  # of a band's pixels; resampling leaves magnitudes with a few ripples
SMALLEST_SIDE = 8  # of a model's frames

Judge = Callable[[Frames], Array]  # the novelty of each of (N, channels, height, width) chips


class Scene(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def rows(self, start: int, stop: int, /) -> Array:
        """(channels, rows, width) pixels. They are asked for from the top down, with overlaps."""


@dataclass(frozen=True)
class SceneInMemory:
    pixels: Array  # (channels, height, width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]

    def rows(self, start: int, stop: int) -> Array:
        return self.pixels[:, start:stop]


class Find(NamedTuple):
    row: int
    column: int
    chip: Frames  # the look at it that decides
    rank: float  # the lower, the surer: its novelty if it is known, and otherwise above 1


class SceneObject(msgspec.Struct):
    """Something in a scene. `row` and `column` are its centre, counted from 0."""

    row: int
    column: int
    label: str | None  # None if it stands out but fits no class
    nearest: str
    novelty: float
    confidence: float


class Scanner:
    def __init__(self, intake: Intake, judge: Judge) -> None:
        if intake.window > 1 or intake.front_end or min(intake.shape[1:]) < SMALLEST_SIDE:
            raise SettingError(
                f"scanning needs a model of single images, at least {SMALLEST_SIDE} pixels each "
                "way; this one takes motion, raw frames or profiles"
            )
        self._intake, self._judge, self._size = intake, judge, np.array(intake.shape[1:])
        self._cell = _cell(intake)
        self._wide, self._close = (
            GRID * np.maximum(np.round(step * self._size / SCAN.cells), 1).astype(int)
            for step in (SCAN.wide_step, SCAN.close_step)
        )
        self._slack = self._wide[-1] + self._close[-1]  # how far a look may lie from a candidate
        looked_at = self._cell * (SCAN.extent + 1) + self._size // 2 + self._slack
        self._margin = self._whole_cells(np.maximum(looked_at, self._cell * cfar.REACH))
        self._tile = self._whole_cells(np.array([SCAN.tile_rows, SCAN.tile_columns]))

    def scan(
        self, scene: Scene, track: Callable[[range], Iterable[int]] = iter
    ) -> Iterator[list[Find]]:
        """The objects, from the top down and a band of the scene at a time.

        `track` may show the progress through the bands.
        """
        (height, width), (rows, columns), waiting = scene.shape, self._tile, list[Find]()
        apart = SCAN.apart * self._size / SCAN.cells
        for top in track(range(0, height, rows)):
            first = max(top - self._margin[0], 0)
            band = scene.rows(first, min(top + rows + self._margin[0], height))
            _check_band(band, self._intake)
            for left in range(0, width, columns):
                start = max(left - self._margin[1], 0)
                tile = band[..., start : left + columns + self._margin[1]]
                waiting += self._in_tile(tile, np.array([first, start]), np.array([top, left]))
            # A find near the band's lower edge waits, since the next may have a better one of it.
            edge = top + rows - self._margin[0] - apart[0] if top + rows < height else np.inf
            kept = sorted(_the_surest(waiting, apart), key=lambda find: find[:2])
            waiting = [find for find in kept if find.row >= edge]
            yield [find for find in kept if find.row < edge]

    def _in_tile(self, pixels: Array, origin: Array, corner: Array) -> Iterator[Find]:
        """The tile's own cells begin at `corner`, and with its margins it begins at `origin`."""
        pixels, limits = self._as_the_model_takes(pixels), np.array(pixels.shape[1:])
        found = _candidates(pixels, self._intake)
        places = origin + found.cells * self._cell - corner
        own = np.flatnonzero(((places >= 0) & (places < self._tile)).all(axis=1))
        centres = np.round(found.centres * self._cell).astype(int)
        for start in range(0, len(own), CANDIDATES_AT_ONCE):
            part = own[start : start + CANDIDATES_AT_ONCE]
            surrounds = np.stack([self._surround(pixels, centre) for centre in centres[part]])
            if self._intake.scale == "magnitude":
                _unclip(surrounds)
            for at, offset, chip, rank in self._settle(surrounds, found.prominences[part]):
                row, column = origin + (centres[part[at]] + offset).clip(0, limits - 1)
                yield Find(int(row), int(column), chip, rank)

    def _settle(
        self, surrounds: Frames, prominences: Array
    ) -> Iterator[tuple[int, Array, Frames, float]]:
        """Which candidates are objects; each with its offset, its deciding chip and its rank."""
        looks = sliding_window_view(surrounds, tuple(self._size), axis=(2, 3))

        def chips(which: Array, offsets: Array) -> Frames:
            rows, columns = np.moveaxis(offsets + self._slack, -1, 0)
            return looks[which[:, None], :, rows, columns].reshape(-1, *self._intake.shape)

        every = np.arange(len(surrounds))
        wide = self._judge(chips(every, self._wide)).reshape(len(every), -1)
        which = np.flatnonzero(
            (wide.min(axis=1) < SCAN.promising) | (prominences > SCAN.stands_out)
        )
        if not len(which):
            return
        offsets = self._wide[wide[which].argmin(axis=1), None] + self._close
        close = chips(which, offsets)
        novelties = self._judge(close).reshape(len(which), -1)
        for number, (at, own) in enumerate(zip(which.tolist(), novelties, strict=True)):
            look = np.argsort(own)[SCAN.deciding_look]
            chip = close[number * len(GRID) + look].copy()
            # What hardly stands out from its ground must fit all the better.
            if own[look] <= min(prominences[at] / SCAN.stands_out, 1):
                # Every look within a cell or so fits, so the middle of the good ones is the centre.
                weights = 1 / (np.concatenate([wide[at], own]) + 1e-3) ** 2
                middle = weights @ np.vstack([self._wide, offsets[number]]) / weights.sum()
                yield at, np.round(middle).astype(int), chip, float(own[look])
            elif prominences[at] > SCAN.stands_out:
                yield at, np.zeros(2, int), chip, 1 + 1 / prominences[at]

    def _surround(self, pixels: Array, centre: Array) -> Frames:
        """All that may be looked at about a candidate, with ground for what the scene lacks."""
        sides = self._size + 2 * self._slack
        (top, left), (bottom, right) = (
            (first := centre - sides // 2).tolist(),
            (first + sides).tolist(),
        )
        own = as_float32(pixels[:, max(top, 0) : bottom, max(left, 0) : right])
        if own.size == len(own) * sides.prod() and (
            pixels.dtype.kind != "f" or np.isfinite(own).all()
        ):
            return own
        whole, down, across = np.full((len(own), *sides), np.nan, "f"), max(-top, 0), max(-left, 0)
        whole[:, down : down + own.shape[1], across : across + own.shape[2]] = own
        return np.where(np.isfinite(whole), whole, ground_like(whole))

    def _as_the_model_takes(self, pixels: Array) -> Array:
        if pixels.dtype.kind == "c":
            return in_scale(pixels, self._intake.scale)
        if self._intake.scale == "db" and pixels.dtype.kind == "f" and np.isneginf(pixels).any():
            return floor_silence(np.where(np.isnan(pixels), np.inf, pixels)[None])[0]
        return pixels

    def _whole_cells(self, pixels: Array) -> Array:
        return -(-pixels // self._cell) * self._cell


def bright_spots(pixels: Array, intake: Intake) -> Array:
    """The chips about a scene's candidates, which scanning must reject if it is empty."""
    size = np.array(intake.shape[1:])
    corners = np.round(_candidates(pixels, intake).centres * _cell(intake)).astype(int) - size // 2
    rows, columns = corners[((corners >= 0) & (corners + size <= pixels.shape[1:])).all(axis=1)].T
    return sliding_window_view(pixels, tuple(size), (1, 2))[:, rows, columns].swapaxes(0, 1)


def _cell(intake: Intake) -> Array:
    return np.maximum(np.round(np.divide(intake.shape[1:], SCAN.cells)), 1).astype(int)


def _candidates(pixels: Array, intake: Intake) -> cfar.Candidates:
    cell = _cell(intake)
    height, width = pixels.shape[1:] // cell * cell
    own = pixels[:, :height, :width]
    own = in_scale(own, intake.scale) if own.dtype.kind == "c" else own
    return cfar.find_candidates(cfar.as_cells(own, tuple(cell), intake.scale))


def _check_band(band: Array, intake: Intake) -> None:
    if len(band) != intake.shape[0]:
        raise FrameError(
            f"the scene has {len(band)} channels, but the model takes {intake.shape[0]}. Channels "
            "come before the rows; for a file of I and Q, say --axes HWQ"
        )
    if intake.scale in ("magnitude", "power") and band.dtype.kind in "if":
        sample = band[:, ::8, ::8]
        if np.mean((sample < 0) & (sample > LEAST_DECIBELS)) > MOST_NEGATIVE:
            raise FrameError(
                f"the scene has many negative values, but the model takes a {intake.scale}. If "
                "they are decibels, convert them"
            )


def _unclip(surrounds: Frames) -> None:
    pixels = surrounds.reshape(len(surrounds), -1)
    tops, sample = SCAN.near_the_top * pixels.max(axis=1), np.sort(pixels[:, ::7])
    is_clipped = sample[:, -1 - int(SCAN.clipped_share * sample.shape[1])] >= tops
    wanted = SCAN.unclipped_contrast * sample[:, sample.shape[1] // 2]
    for at in np.flatnonzero(is_clipped & (wanted > tops) & (tops > 0)):
        pixels[at, pixels[at] >= tops[at]] *= min(wanted[at] / tops[at], SCAN.most_unclipping)


def _the_surest(finds: list[Find], apart: Array) -> Iterator[Find]:
    """Each find that has no surer one near it."""
    kept: dict[tuple[int, int], list[Find]] = {}
    rows, columns = apart.tolist()
    for find in sorted(finds, key=lambda each: (each.rank, each.row, each.column)):
        down, across = int(find.row // rows), int(find.column // columns)
        near = (kept.get((down + i, across + j), ()) for i, j in GRID.tolist())
        if all(
            ((find.row - other.row) / rows) ** 2 + ((find.column - other.column) / columns) ** 2
            >= 1
            for own in near
            for other in own
        ):
            kept.setdefault((down, across), []).append(find)
            yield find
