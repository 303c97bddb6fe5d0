"""Distorted views of examples: the same object, as the sensor might have seen it another time.

Views are drawn at the pooled resolution, which makes fresh ones at every step affordable. Warping
a map that was pooled with stride 1 comes to the same as pooling a warped frame.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kaadar.classes.copies import is_symmetric
from kaadar.classes.examples import Examples, evenly
from kaadar.classes.labelled import NO_CLASS
from kaadar_train.data.ground import Grounds, find_reach
from kaadar_train.features.preprocessing import TINY, Preprocessing
from kaadar_train.settings import GROUND, AugmentationSettings

BANK_VALUES = 2**21  # of noise drawn in advance, since fresh noise costs as much as the warp


class Augmenter:
    extra_classes = 0

    def __init__(
        self,
        examples: Examples,
        preprocessing: Preprocessing,
        settings: AugmentationSettings,
        seed: int,
    ) -> None:
        self._preprocessing, self.settings = preprocessing, settings
        self._random = torch.Generator().manual_seed(seed)
        self._sources, self._floors, self._spans = _smoothed(examples, preprocessing)
        self._grounds: Grounds | None = None
        if settings.new_ground and examples.intake.window == 1:
            self._part_from_ground(examples)
        self._basis = _warp_basis(preprocessing)
        self.noise = Bank(preprocessing.map_shape, None, self._random)
        self._gain_fields = Bank(
            (1, *preprocessing.map_shape[1:]), settings.gain_cells, self._random
        )
        self._blotches = Bank(preprocessing.map_shape, settings.clutter_cells, self._random)
        self._mirrored = torch.zeros(len(examples), dtype=torch.bool)
        if settings.mirror:
            for positions in examples.by_class().values():
                inputs = examples.inputs(evenly(positions, settings.mirror_sample))
                maps = preprocessing(torch.from_numpy(inputs))[0]
                self._mirrored[positions] = is_symmetric(maps.numpy())

    def batch(self, positions: Tensor, targets: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """Two noisy views of each example, then decoys, and then empty maps."""
        count, settings = len(positions), self.settings
        maps = self.draw(positions, each=2, misscaled=count // settings.misscaled_one_in)
        if decoys := math.ceil(settings.decoys * count):
            sources = torch.randperm(count)[:decoys]
            maps = torch.cat([maps, self.decoys(positions[sources], targets[sources])])
        maps.add_(self.noise(len(maps)), alpha=settings.noise)
        # Empty maps get no added noise, or the network would know them by their loudness alone.
        return torch.cat([maps, self.empty_maps(settings.empty_a_batch)]), targets

    def draw(self, positions: Tensor, each: int = 1, misscaled: int = 0) -> Tensor:
        """Maps of `each` views of every example, as (each * N, planes, rows, columns).

        The first few are `misscaled`: decibels taken for magnitudes, or the reverse.
        """
        # An example's views are mirrored together: a mirror image is another frame of its class.
        mirrored = self._mirrored[positions] & (self._uniform(len(positions)) > 0)
        positions = positions.repeat(each)
        warped = self._warp(positions, self._grid(mirrored.repeat(each)))
        return self._finish(warped, positions, misscaled)

    def decoys(self, positions: Tensor, targets: Tensor) -> Tensor:
        """Maps of objects that are no class, one for each example; `targets` are their classes.

        Most are half that example and half one of another class. The rest are at another size.
        """
        count, settings = len(positions), self.settings
        others = torch.randperm(count, generator=self._random)
        is_chimera = (targets != targets[others]) & (self._uniform(count).abs() > settings.resized)
        least, most = map(math.log, settings.decoy_sizes)
        zoom = (least + (most - least) * self._uniform(count).abs()) * self._uniform(count).sign()
        grid = self._grid(torch.zeros(count), (zoom * ~is_chimera).exp())
        angle = math.pi * self._uniform(count)
        side = torch.stack([angle.cos(), angle.sin()], dim=1) @ self._basis[:2] > 0
        side = (side & is_chimera[:, None]).view(count, 1, *grid.shape[1:3])
        warped = torch.where(side, self._warp(positions[others], grid), self._warp(positions, grid))
        return self._finish(warped, positions)

    def empty_maps(self, count: int) -> Tensor:
        """Maps that show no object: noise, blotchy clutter, and a few stray returns."""
        mixture = torch.rand(3, count, 1, 1, 1, generator=self._random)
        maps = self.noise(count) + self.settings.clutter * mixture[0] ** 2 * self._blotches(count)
        maps += mixture[1] ** 2 * self._gain_fields(count)
        maps = torch.where(mixture[2] < 0.2, (maps - 15 * mixture[2]).relu(), maps)
        pooled = maps.unflatten(1, self._preprocessing.pooled_shape[:2])
        return self._preprocessing.standardise(pooled)

    def _part_from_ground(self, examples: Examples) -> None:
        """Give the sources their reach as one more plane, if any shows an object on ground."""
        side, planes = min(examples.intake.shape[1:]), self._sources[:, 0]
        if side < GROUND.least_side:
            return
        parts = (part.float().mean(dim=1, keepdim=True) for part in planes.split(GROUND.at_once))
        reach = torch.cat([find_reach(part, side).half() for part in parts])
        reach[examples.labels == NO_CLASS] = 0  # their ground may be just what they are to teach
        if reach.any():
            self._sources = torch.cat([planes, reach], dim=1)[:, None]
            self._grounds = Grounds(self._sources[:, 0], self._preprocessing, self._random)

    def _warp(self, positions: Tensor, grid: Tensor) -> Tensor:
        if self._sources.shape[1] == 1 and min(self._preprocessing.pool[1:]) > 1:
            return _nearest(self._sources[:, 0], positions, grid)
        sources = self._in_time(positions).float()
        return functional.grid_sample(sources, grid, padding_mode="reflection", align_corners=False)

    def _finish(self, maps: Tensor, positions: Tensor, misscaled: int = 0) -> Tensor:
        """Put warped maps on other ground, change their brightness, and standardise them."""
        count, settings = len(maps), self.settings
        if self._grounds:
            maps = self._grounds.put_under(maps, positions, settings)
        maps[:misscaled] = self._in_the_wrong_scale(maps[:misscaled])
        gamma = (settings.gamma * self._normal(count)).exp().view(-1, 1, 1, 1)
        maps.add_(1e-4).log_().mul_(gamma).add_(self._gain_fields(count), alpha=settings.gain)
        maps.exp_()
        if settings.strays:
            strays = (self._gain_fields(count) - settings.stray_level).relu_()
            maps.add_(strays, alpha=settings.strays)
        pooled = maps.unflatten(1, self._preprocessing.pooled_shape[:2])
        if self._floors is not None:
            pooled = torch.addcmul(self._floors[positions], pooled, self._spans[positions])
        return self._preprocessing.standardise(pooled)

    def _in_the_wrong_scale(self, maps: Tensor) -> Tensor:
        """Maps run from 0 to 1, over a dynamic range of some 20 to 70 decibels."""
        nepers = 2.5 + 1.5 * self._uniform(len(maps), 1, 1, 1)
        if self._preprocessing.square_roots:
            return (1 + maps.clamp(min=1e-4).log() / nepers).relu().sqrt()
        is_decibels = self._preprocessing.intake.scale == "db"
        return (2 * nepers * (maps - 1)).exp() if is_decibels else maps

    def _in_time(self, positions: Tensor) -> Tensor:
        """Pick each view's moments, moved and at another speed, as planes."""
        available, settings = self._sources.shape[1], self.settings
        if available == 1:
            return self._sources.index_select(0, positions)[:, 0]
        window, step = self._preprocessing.intake.window, self._preprocessing.pool[0]
        cells = torch.arange(window // step) * step - (window - step) / 2
        cells += self._preprocessing.skipped
        speed = 1 + settings.stretch_time * self._uniform(len(positions), 1)
        centre = (available - 1) / 2 + settings.shift_time * window * self._uniform(
            len(positions), 1
        )
        moments = (centre + speed * cells).round().clamp(0, available - 1).long()
        return self._sources[positions[:, None], moments].flatten(1, 2)

    def _grid(self, mirrored: Tensor, zoom: Tensor | float = 1.0) -> Tensor:
        """Where each cell of each view lies in its source, in grid_sample's coordinates."""
        settings, count, source_size = self.settings, len(mirrored), self._sources.shape[-2:]
        _, height, width = self._preprocessing.intake.shape
        angle = math.radians(settings.rotation) * self._normal(count) * (min(height, width) >= 8)
        draws = self._uniform(5, count)
        across = zoom * (1 + settings.stretch_columns * draws[0]) * (1 - 2 * mirrored.float())
        along = zoom * (1 + settings.stretch_rows * draws[1])
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros(count)
        columns = [cos * across, -sin * along, settings.shift_columns * width * draws[2], zero]
        rows = [sin * across, cos * along, settings.shift_rows * height * draws[3]]
        rows.append(settings.bend_rows * draws[4])
        weights = torch.stack(
            [
                torch.stack(columns, 1) * 2 / source_size[1],
                torch.stack(rows, 1) * 2 / source_size[0],
            ],
            1,
        )
        grid = weights.flatten(0, 1) @ self._basis
        return grid.view(count, 2, *self._preprocessing.map_shape[1:]).permute(0, 2, 3, 1)

    def _uniform(self, *shape: int) -> Tensor:
        return 2 * torch.rand(shape, generator=self._random) - 1

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random)


class Bank:
    """Gaussian fields to draw from: white, or smooth with `cells` values along each side."""

    def __init__(self, shape: tuple[int, ...], cells: int | None, random: torch.Generator) -> None:
        count = max(BANK_VALUES // math.prod(shape), 64)
        coarse = shape[1:] if cells is None else [min(cells, side) for side in shape[1:]]
        fields = torch.randn(count, shape[0], *coarse, generator=random)
        self._fields = functional.interpolate(fields, shape[1:], mode="bilinear")
        self._random = random

    def __call__(self, count: int) -> Tensor:
        chosen = torch.randint(len(self._fields), (count,), generator=self._random)
        return self._fields.index_select(0, chosen)


def _nearest(sources: Tensor, positions: Tensor, grid: Tensor) -> Tensor:
    """`grid_sample` for sources that are finer than the maps, at a third of its cost."""
    (_, planes, rows, columns), cells = sources.shape, []
    for along, size in zip(grid.unbind(-1), (columns, rows), strict=True):
        # Reflect at both edges, and then count cells from the first.
        inside = (along + 1).abs_().sub_(2).abs_().mul_(-size / 2).add_(size)
        cells.append(inside.clamp_(0, size - 1).int())
    at = cells[0].add_(cells[1], alpha=columns).long().view(len(grid), 1, -1)
    chosen = sources.flatten(2).index_select(0, positions)
    return chosen.gather(2, at.expand(-1, planes, -1)).float().unflatten(2, grid.shape[1:3])


def _smoothed(
    examples: Examples, preprocessing: Preprocessing
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Surrounds pooled with stride 1 and brought to 0..1, and what undoes that if it matters."""
    sources, floors, spans = torch.empty(0), [], []
    for positions in examples.batches(np.arange(len(examples))):
        part = preprocessing.compress(torch.from_numpy(examples.surrounds[positions]))
        part = preprocessing.smooth(part, strides=(1, 1, 1))
        floor = part.amin(dim=(1, 3, 4), keepdim=True) * (preprocessing.square_roots == 0)
        span = (part - floor).amax(dim=(1, 3, 4), keepdim=True) + TINY
        if positions[0] == 0:
            sources = torch.empty(len(examples), *part.shape[1:], dtype=torch.float16)
        sources[positions] = ((part - floor) / span).half()
        floors.append(floor)
        spans.append(span)
    matters = preprocessing.raw or preprocessing.intake.shape[0] > 1
    return sources, torch.cat(floors) if matters else None, torch.cat(spans)


def _warp_basis(preprocessing: Preprocessing) -> Tensor:
    """For each cell: its column and row from the frame's centre, 1, and the row's magnitude."""
    axes = [
        torch.arange(size // step) * step - (size - step) / 2
        for size, step in zip(preprocessing.intake.shape[1:], preprocessing.pool[1:], strict=True)
    ]
    rows, columns = (axis.flatten() for axis in torch.meshgrid(*axes, indexing="ij"))
    return torch.stack([columns, rows, torch.ones_like(rows), rows.abs()])
