"""From frames to standardised maps. `kaadar_export.preprocessing` is the same, as a graph."""

import math

import msgspec
import torch
from torch import Tensor
from torch.nn import functional

from kaadar.card import Intake

MOST_CELLS = 2000  # of one pooled plane
MOST_VALUES = 4096  # of all planes
MOST_WINDOW_VALUES = 2048
TIME_CELLS = 8
TINY = 1e-20
LEAST_LEVEL = 1e-13  # far above TINY, so that a frame of zeros counts as flat
LEAST_MEAN = 0.9
NO_MAGNITUDES = 1e7  # the flatness given to a frame that cannot be one of magnitudes
SQUARE_ROOTS = {"magnitude": 1, "power": 2, "db": 0, "linear": 0}


class Preprocessing(msgspec.Struct, frozen=True):
    """Compress, pool, remove what is static, standardise. The frame's gain cancels out."""

    intake: Intake
    pool: tuple[int, int, int] = (1, 1, 1)  # over time, rows and columns
    gains: tuple[float, ...] = ()  # per channel, so that a loud one does not drown the others
    raw: bool = False  # pass the pixels on as they are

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

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The maps of (N, time, channels, height, width) inputs, and how flat each input is."""
        pooled = self.compress(inputs, stride=self.pool)
        level = pooled.flatten(1).mean(dim=1)
        maps, spread = self.standardise(pooled)
        flatness = (level.abs() + LEAST_LEVEL) / spread
        if self.square_roots:
            # A mean is at least the square of the mean root, unless much of the frame is negative.
            least_mean = LEAST_MEAN * level ** (2**self.square_roots)
            flatness[inputs.float().flatten(1).mean(dim=1) < least_mean] = NO_MAGNITUDES
        return maps, flatness

    def compress(self, inputs: Tensor, stride: tuple[int, int, int]) -> Tensor:
        pooled = inputs.float()
        for _ in range(self.square_roots):
            pooled = pooled.relu().sqrt()
        if self.pool != (1, 1, 1):
            pooled = functional.avg_pool3d(pooled.transpose(1, 2), self.pool, stride).transpose(
                1, 2
            )
        return pooled

    def standardise(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The maps, and the spread that each was divided by."""
        varying = pooled - self.baseline(pooled)
        if self.gains:
            varying = varying * torch.tensor(self.gains).view(-1, 1, 1)
        spread = torch.linalg.vector_norm(varying, dim=(1, 2, 3, 4), keepdim=True)
        spread = spread / math.sqrt(math.prod(self.map_shape)) + TINY
        maps = pooled if self.raw else varying / spread
        return maps.flatten(1, 2), spread.flatten()

    def baseline(self, pooled: Tensor) -> Tensor:
        """Each channel's mean or, in a window, each cell's: that is the static clutter."""
        return pooled.mean(dim=1 if self.intake.window > 1 else (3, 4), keepdim=True)


def plan_preprocessing(intake: Intake, sample: Tensor, pooled: bool, raw: bool) -> Preprocessing:
    plan = Preprocessing(intake, _pool_sizes(intake) if pooled else (1, 1, 1), raw=raw)
    if raw or intake.shape[0] == 1:
        return plan
    maps = plan(sample)[0].unflatten(1, plan.pooled_shape[:2])
    loudness = maps.square().mean(dim=(0, 1, 3, 4)).sqrt()
    gains = torch.where(loudness > 1e-6, loudness.max() / loudness, 1)
    return msgspec.structs.replace(plan, gains=tuple(gains.tolist()))


def _pool_sizes(intake: Intake) -> tuple[int, int, int]:
    """The gentlest pooling that leaves a map small enough for a fast network."""
    channels, height, width = intake.shape
    time = math.ceil(intake.window / TIME_CELLS)
    planes = channels * (intake.window // time)
    most = MOST_VALUES if intake.window == 1 else MOST_WINDOW_VALUES
    cells = max(min(MOST_CELLS, most // planes), 16)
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
