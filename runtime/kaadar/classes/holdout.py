"""The one rule for keeping examples away from a fit, in training and in enrolling.

Neighbouring frames are near copies, so a random choice would flatter the model. A class is cut
into folds of whole recordings or, where it has too few of them, of contiguous blocks. Enrolling
holds out each fold in its turn. Training learns its features only once, and holds out the first.
"""

import math

import numpy as np

from kaadar.classes.settings import CALIBRATION
from kaadar.errors import DataError
from kaadar.model.frames import Array
from kaadar.text import some

FEWEST_EXAMPLES = 3  # two to fit on, and one to hold out


def check_enough(by_class: dict[str, Array], fewest: int = FEWEST_EXAMPLES) -> None:
    if small := [f"{name} has {len(own)}" for name, own in by_class.items() if len(own) < fewest]:
        raise DataError(
            f"a class needs at least {fewest} frames or clips, to learn it and to set its "
            f"threshold, but {some(small)}"
        )


def folds(groups: Array) -> list[Array]:
    """Masks over one class's examples, given the group that each belongs to.

    Each example is in exactly one, unless the class is so large that some of it is enough.
    """
    units = np.unique(groups, return_inverse=True)[1] if has_recordings(groups) else None
    units = np.arange(len(groups)) if units is None else units
    count = int(units.max()) + 1
    parts = min(max(CALIBRATION.folds, math.ceil(len(groups) / CALIBRATION.most_held)), count)
    blocks = min(CALIBRATION.blocks, count // parts)
    # The first fold lies in the middle, since a class's first and last frames are the least usual.
    numbers = (units * parts * blocks // count - parts // 2) % parts
    return [numbers == number for number in range(min(parts, CALIBRATION.folds))]


def has_recordings(groups: Array) -> bool:
    """Whether there are groups of several examples, and enough of them to spare one."""
    sizes = np.unique(groups, return_counts=True)[1]
    enough = CALIBRATION.fewest_recordings <= len(sizes) < len(groups)
    return enough and sizes.max() <= len(groups) / 2
