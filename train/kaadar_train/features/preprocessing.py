"""Frames to standardised maps. `kaadar_export.encoder.preprocessing` is the same, as a graph."""

import functools
import math

import msgspec
import torch
from torch import Tensor
from torch.nn import functional

from kaadar.model.card import Intake
from kaadar_train.settings import FeatureSettings

TINY = 1e-30  # added to a variance; any more and gain would matter
LEAST_VARIATION = 1e-5  # against the input's size: less is rounding
# With this, the limit on flatness lies about one unit of skew above that of chips in decibels.
SKEW_WEIGHT = 1.5
SQUARE_ROOTS = {"magnitude": 1, "power": 2, "db": 0, "linear": 0}


class Preprocessing(msgspec.Struct, frozen=True):
    """Compress, pool, remove what is static, standardise. The frame's gain cancels out."""

    intake: Intake
    pool: tuple[int, int, int] = (1, 1, 1)  # over time, rows and columns
    gains: tuple[float, ...] = ()  # per channel, so that a loud one does not drown the others
    raw: bool = False  # pass the pixels on as they are
    guards_skew: bool = False  # for decibels, which magnitudes differ from by their long tail
    skipped: int = 0  # the oldest frames of a window, which pooling has left over

    @property
    def square_roots(self) -> int:
        return 0 if self.raw else SQUARE_ROOTS[self.intake.scale]

    @property
    def pooled_shape(self) -> tuple[int, int, int, int]:
        """Time, channels, rows, columns."""
        (channels, height, width), (time, rows, columns) = self.intake.shape, self.pool
        return self.intake.window // time, channels, height // rows, width // columns

    @property
    def map_shape(self) -> tuple[int, int, int]:
        """Planes, rows, columns: what the feature network sees."""
        time, channels, rows, columns = self.pooled_shape
        return time * channels, rows, columns

    @property
    def pools_all(self) -> bool:
        """Whether the cells tile the input with nothing left over."""
        return math.prod(self.map_shape) * math.prod(self.pool) == math.prod(
            self.intake.input_shape
        )

    @property
    def needs_variation(self) -> bool:
        """Whether flatness cannot show a constant input, or a window in which nothing moves."""
        return self.square_roots == 0 or self.intake.window > 1

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The maps of (N, time, channels, height, width) inputs, and how flat each input is.

        Flatness is the square of the mean root over the mean. It nears 1 as contrast fades, as it
        does in decibels, and passes 1 only if much of the input is negative. For a model of
        decibels it rises with the skew instead, which is what marks magnitudes.
        """
        compressed = self.compress(inputs)
        pooled = self.smooth(compressed[:, self.skipped :], self.pool)
        flatness = torch.zeros(len(inputs))
        if self.square_roots:
            level, mean = (each.flatten(1).mean(dim=1) for each in (compressed, inputs.float()))
            flatness = torch.where(mean > 0, level ** (2**self.square_roots) / mean, math.inf)
        if self.guards_skew:
            standard = functional.layer_norm(compressed, compressed.shape[1:], eps=TINY)
            skew = standard.pow(3).flatten(1).mean(dim=1)
            flatness = (SKEW_WEIGHT * skew.asinh()).sigmoid()
        if self.needs_variation:
            varying, whole = (
                each.flatten(1).norm(dim=1) for each in (self._varying(pooled), pooled)
            )
            flatness[varying <= LEAST_VARIATION * whole] = math.inf
        return self.standardise(pooled), flatness

    def compress(self, inputs: Tensor) -> Tensor:
        values = inputs.float()
        for _ in range(self.square_roots):
            values = values.relu().sqrt_()
        return values

    def smooth(self, values: Tensor, strides: tuple[int, int, int]) -> Tensor:
        """The mean over each cell, with cells `strides` apart."""
        for axis, size, stride in zip((1, 3, 4), self.pool, strides, strict=True):
            if size > 1:
                values = (
                    functools.reduce(torch.add, values.unfold(axis, size, stride).unbind(-1)) / size
                )
        return values

    def standardise(self, pooled: Tensor) -> Tensor:
        if self.raw:
            return pooled.flatten(1, 2)
        varying = self._varying(pooled)
        if self.gains:
            varying = varying * torch.tensor(self.gains).view(-1, 1, 1)
        return functional.layer_norm(varying, varying.shape[1:], eps=TINY).flatten(1, 2)

    def _varying(self, pooled: Tensor) -> Tensor:
        """Less each channel's mean or, in a window, each cell's: that is the static clutter."""
        return pooled - pooled.mean(dim=1 if self.intake.window > 1 else (3, 4), keepdim=True)


def plan_preprocessing(intake: Intake, sample: Tensor, settings: FeatureSettings) -> Preprocessing:
    pool = _pool_sizes(intake, settings) if settings.objective == "information" else (1, 1, 1)
    raw = settings.objective == "none"
    guards_skew, skipped = intake.scale == "db" and not raw, intake.window % pool[0]
    plan = Preprocessing(intake, pool, raw=raw, guards_skew=guards_skew, skipped=skipped)
    if plan.raw or intake.shape[0] == 1:
        return plan
    maps = plan(sample)[0].unflatten(1, plan.pooled_shape[:2])
    loudness = maps.square().mean(dim=(0, 1, 3, 4)).sqrt()
    gains = torch.where(loudness > 1e-6, loudness.max() / loudness, 1)
    return msgspec.structs.replace(plan, gains=tuple(gains.tolist()))


def _pool_sizes(intake: Intake, settings: FeatureSettings) -> tuple[int, int, int]:
    """The gentlest pooling that leaves a map small enough for a fast network."""
    channels, height, width = intake.shape
    time = math.ceil(intake.window / settings.time_cells)
    planes = channels * (intake.window // time)
    most = settings.most_values if intake.window == 1 else settings.most_window_values
    cells = max(min(settings.most_cells, most // planes), 16)
    favour = 1 if intake.window == 1 else 2  # motion shows along Doppler, the last axis
    rows = columns = 1
    while (height // rows) * (width // columns) > cells:
        if favour * (height // rows) >= width // columns and height // rows > 1:
            rows += 1
        else:
            columns += 1
    if intake.window == 1 and height == width:
        rows = columns = max(rows, columns)
    return time, rows, columns
