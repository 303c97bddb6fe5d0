"""Telling an object and its shadow from the ground, so that views can stand on other ground.

Each class is usually recorded on its own patch of ground, and a network would learn the patch.
"""

import math

import torch
from torch import Tensor

from kaadar_train.features.preprocessing import TINY, Preprocessing
from kaadar_train.settings import GROUND, AugmentationSettings

# A cell's reach is 0 on the object, rises to 1 at the shadow's far end, and is this on the ground.
ON_GROUND = 2.0
MAD_TO_DEVIATION = 1.48


def find_reach(planes: Tensor, side: int) -> Tensor:
    """The reach of each cell of (N, 1, rows, columns) planes, whose frames are `side` across.

    It is 0 throughout where no object stands out, or where the rest is more than speckle.
    """
    radius = max(round(GROUND.smoothing * side), 1)
    smooth = _mean_around(planes, radius)
    level, spread = _level_and_spread(smooth)
    deviations = (smooth - level) / spread
    bright = _mean_around((deviations > GROUND.bright).float(), radius) > GROUND.majority
    dark = _mean_around((deviations < -GROUND.dark).float(), radius + 1) > GROUND.majority
    target, shadow = (_mean_around(each.float(), radius) > 0 for each in (bright, dark))
    shadow &= ~target

    # The shadow falls along range, to whichever side of the target most of it lies.
    rows = torch.arange(planes.shape[2]).view(-1, 1)
    falls_down = _mean_of(rows, shadow) > _mean_of(rows, target)
    ahead, length = shadow.cumsum(dim=2), shadow.sum(dim=2, keepdim=True).clamp(min=1)
    along = torch.where(falls_down, ahead, length + 1 - ahead) / length
    reach = torch.where(shadow, along, ON_GROUND * ~target)
    # The target's rim is part ground and part faint returns, so views keep more or less of it.
    rim = target & ~(_mean_around(bright.float(), radius // 2) > 0)
    reach = torch.where(rim & ~(_mean_around(dark.float(), radius) > 0), GROUND.rim_reach, reach)

    covered = (reach < ON_GROUND).float().mean(dim=(1, 2, 3), keepdim=True)
    is_speckle = spread < GROUND.most_structure * _level_and_spread(planes)[1]
    stands_out = bright.sum(dim=(1, 2, 3), keepdim=True) > (2 * radius + 1) ** 2
    return reach * (is_speckle & stands_out & (covered < GROUND.most_covered))


class Grounds:
    """Patches of ground to draw from, cut from the examples themselves."""

    def __init__(self, sources: Tensor, plan: Preprocessing, random: torch.Generator) -> None:
        """`sources` is (N, planes + 1, rows, columns), with each cell's reach as the last plane."""
        levels, spreads = [], []
        for part in sources.split(GROUND.at_once):
            planes, is_ground = part[:, :-1].float(), part[:, -1:] == ON_GROUND
            levels.append(level := _mean_of(planes, is_ground))
            spreads.append(_mean_of((planes - level).square(), is_ground).sqrt())
        self._levels, self._spreads, self._random = torch.cat(levels), torch.cat(spreads), random

        has_ground = (sources[:, -1].amax(dim=(1, 2)) == ON_GROUND).float()
        (_, rows, columns), (_, down, across) = plan.map_shape, plan.pool
        count, patches = GROUND.patch_values // math.prod(plan.map_shape), []
        for donors in has_ground.multinomial(count, True, generator=random).split(GROUND.at_once):
            standard = (sources[donors, :-1] - self._levels[donors]) / (
                self._spreads[donors] + TINY
            )
            filled = _filled(standard, sources[donors, -1:] == ON_GROUND)
            shifts = torch.randint(max(filled.shape[2:]), (2,), generator=random).tolist()
            patches.append(
                filled.roll(shifts, (2, 3))[..., ::down, ::across][..., :rows, :columns].clone()
            )
        self._patches = torch.cat(patches)

    def put_under(self, maps: Tensor, positions: Tensor, settings: AugmentationSettings) -> Tensor:
        """Views of the examples at `positions`, with their reach last, on some other ground.

        The ground has the level and spread of their own.
        """
        level, planes, reach = self._levels[positions], maps[:, :-1], maps[:, -1:]
        chosen = torch.randint(len(self._patches), positions.shape, generator=self._random)
        ground = self._patches.index_select(0, chosen).mul_(self._spreads[positions])
        draws = torch.rand(2, len(maps), 1, 1, 1, generator=self._random)
        furthest = 1 - settings.shorten_shadow * draws[0]
        is_kept = reach <= furthest.masked_fill_(draws[1] < GROUND.own_ground, math.inf)
        return torch.where(is_kept, planes, ground.add_(level).relu_())


def _filled(standard: Tensor, is_ground: Tensor) -> Tensor:
    """Fill the hole that an object leaves with ground from further out."""
    rows, columns = standard.shape[2:]
    standard = standard * is_ground
    for shift in ((rows // 2, columns // 2), (0, columns // 2), (rows // 4, columns // 3)):
        standard = torch.where(is_ground, standard, standard.roll(shift, (2, 3)))
        is_ground = is_ground | is_ground.roll(shift, (2, 3))
    return standard


def _mean_around(planes: Tensor, radius: int) -> Tensor:
    """A box filter, as a product with a banded matrix on each side, which is much the fastest."""
    down, across = (torch.ones(n, n).triu(-radius).tril(radius) for n in planes.shape[2:])
    return (down / down.sum(dim=1, keepdim=True)) @ planes @ (across / across.sum(dim=0))


def _level_and_spread(planes: Tensor) -> tuple[Tensor, Tensor]:
    """The median and a robust deviation, which the object does not move."""
    values = planes.flatten(1)
    level = values.median(dim=1, keepdim=True).values
    spread = MAD_TO_DEVIATION * (values - level).abs().median(dim=1).values
    return level.view(-1, 1, 1, 1), spread.view(-1, 1, 1, 1) + TINY


def _mean_of(values: Tensor, mask: Tensor) -> Tensor:
    count = mask.sum(dim=(2, 3), keepdim=True).clamp(min=1)
    return (values * mask).sum(dim=(2, 3), keepdim=True) / count
