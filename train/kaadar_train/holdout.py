"""Choosing frames to keep away from fitting.

Neighbouring frames are near copies, so a random choice would flatter the model. Whole recordings
are held out or, where a class has too few of them, contiguous blocks.
"""

import numpy as np

from kaadar.errors import DataError
from kaadar.frames import Array
from kaadar.text import some

SHARE = 0.15
MOST_HELD = 2000  # of one class
BLOCKS = 3
FEWEST_RECORDINGS = 4
FEWEST_EXAMPLES = 3


def check_enough(by_class: dict[str, Array], fewest: int = FEWEST_EXAMPLES) -> None:
    if small := [f"{name} has {len(own)}" for name, own in by_class.items() if len(own) < fewest]:
        raise DataError(
            f"a class needs at least {fewest} frames or clips, to learn it and to set its "
            f"threshold, but {some(small)}"
        )


def hold_out(groups: Array) -> Array:
    """A mask over one class's examples, given the group that each belongs to."""
    units = _units(groups)
    count = int(units.max()) + 1
    held = max(round(count * min(SHARE, MOST_HELD / len(groups))), 1)
    blocks = np.array_split(np.arange(held), min(BLOCKS, held))
    gaps = (count - held) * (np.arange(len(blocks)) + 0.5) / len(blocks)
    chosen = np.concatenate([block + int(gap) for block, gap in zip(blocks, gaps, strict=True)])
    return np.isin(units, chosen)


def folds(groups: Array, most: int = 5) -> list[Array]:
    """Masks that hold out every one of a class's examples once."""
    units = _units(groups)
    parts = np.array_split(np.arange(units.max() + 1), min(most, units.max() + 1))
    return [np.isin(units, part) for part in parts]


def has_recordings(groups: Array) -> bool:
    """Whether there are groups of several examples, and enough of them to spare one."""
    sizes = np.unique(groups, return_counts=True)[1]
    return FEWEST_RECORDINGS <= len(sizes) < len(groups) and sizes.max() <= len(groups) / 2


def _units(groups: Array) -> Array:
    if has_recordings(groups):
        return np.unique(groups, return_inverse=True)[1]
    return np.arange(len(groups))
