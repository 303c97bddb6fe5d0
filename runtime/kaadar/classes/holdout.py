"""The one rule for keeping examples away from a fit, in training and in enrolling.

Neighbouring frames are much alike, so a random choice would flatter the model. A class is cut into
folds of whole recordings or, where it has too few of them, of contiguous blocks. Near copies stay
together, and windows that overlap a held-out one are not fitted on. Enrolling holds out each fold
in its turn. Training learns its features only once, and holds out the first.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kaadar.classes.examples import Examples
from kaadar.classes.kinship import frame_numbers, near_copies
from kaadar.classes.labelled import NO_CLASS
from kaadar.classes.settings import CALIBRATION
from kaadar.errors import DataError
from kaadar.model.frames import Array
from kaadar.text import some

log = logging.getLogger(__name__)

FEWEST_EXAMPLES = 3  # two to fit on, and one to hold out

Way = Literal["whole recordings", "contiguous blocks"]


@dataclass(frozen=True)
class Fold:
    """Positions of examples. Windows that overlap a held one are on neither side."""

    held: Array
    fitted: Array


@dataclass(frozen=True)
class HoldOut:
    """How one class is cut. Each example is held once, unless some of the class is enough."""

    folds: list[Fold]
    way: Way
    copies: int  # examples that were kept with a near copy of theirs
    leaks: bool  # the class is too uniform or too short for any fold to be clean

    @property
    def is_fresh(self) -> bool:
        """Whether the held examples differ from the rest as much as a new recording will."""
        return self.way == "whole recordings"


def check_enough(by_class: dict[str, Array], fewest: int = FEWEST_EXAMPLES) -> None:
    if small := [f"{name} has {len(own)}" for name, own in by_class.items() if len(own) < fewest]:
        raise DataError(
            f"a class needs at least {fewest} frames or clips, to learn it and to set its "
            f"threshold, but {some(small)}"
        )


def check_negatives(positions: Array) -> Array:
    check_enough({"--negatives": positions})
    log.info("%d negatives", len(positions))
    return positions


def warn_of_leaks(cuts: dict[str, HoldOut]) -> None:
    if leaking := [name for name, cut in cuts.items() if cut.leaks and name != NO_CLASS]:
        log.warning(
            "most examples of %s overlap or are near copies of each other, so their held-out "
            "figures and thresholds are too hopeful; record them again at another time",
            some(leaking),
        )


def hold_out(examples: Examples, positions: Array) -> HoldOut:
    """Cut the class whose examples lie at `positions`."""
    count, groups = len(positions), examples.groups[positions]
    frames = frame_numbers(examples, positions) if examples.intake.window > 1 else None
    recordings = _firsts(groups)
    if frames is not None:  # files that share frames are one recording
        owners = _firsts(frames.ravel()) // frames.shape[1]
        sharing = {(first, at // frames.shape[1]) for at, first in enumerate(owners.tolist())}
        recordings = _join(recordings, sharing, count)[0]
    sizes = np.unique(recordings, return_counts=True)[1]
    is_recorded = (
        (len(sizes) >= CALIBRATION.fewest_recordings or len(sizes) == count)
        and (len(sizes) < count or frames is not None)
        and sizes.max() <= count / 2
    )
    units = recordings if is_recorded else np.arange(count)
    are_overlapping = frames is not None and not is_recorded
    copies = [] if are_overlapping else near_copies(examples, positions)
    families, is_torn = _join(units, copies, count // 2)

    masks = _deal(families, 1 if are_overlapping else CALIBRATION.blocks)
    folds = [Fold(positions[held], positions[~held]) for held in masks]
    if frames is not None:
        apart = [positions[~held & ~np.isin(frames, frames[held]).any(axis=1)] for held in masks]
        clean = [Fold(fold.held, own) for fold, own in zip(folds, apart, strict=True) if len(own)]
        folds, is_torn = clean or folds, is_torn or not clean
    way: Way = "whole recordings" if is_recorded else "contiguous blocks"
    return HoldOut(folds, way, int(np.sum(families != units)), is_torn)


def _firsts(values: Array) -> Array:
    """For each value, the index at which it first occurs."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return firsts[inverse]


def _join(units: Array, pairs: Iterable[tuple[int, int]], most: int) -> tuple[Array, bool]:
    """Merge the units of each pair of examples, and say whether one would have passed `most`.

    A unit is named by the index of its first example.
    """
    parents, sizes, is_torn = units.tolist(), np.bincount(units).tolist(), False

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    for pair in pairs:
        first, second = sorted(map(root, pair))
        if first != second and sizes[first] + sizes[second] > most:
            is_torn = True
        elif first != second:
            parents[second], sizes[first] = first, sizes[first] + sizes[second]
    return np.array([root(at) for at in range(len(units))]), is_torn


def _deal(units: Array, blocks: int) -> list[Array]:
    """Masks over the examples, each of up to `blocks` runs of whole units."""
    units = np.unique(units, return_inverse=True)[1]
    count = int(units.max()) + 1
    parts = min(max(CALIBRATION.folds, math.ceil(len(units) / CALIBRATION.most_held)), count)
    blocks = min(blocks, count // parts)
    # The first fold lies in the middle, since a class's first and last frames are the least usual.
    numbers = (units * parts * blocks // count - parts // 2) % parts
    return [numbers == number for number in range(min(parts, CALIBRATION.folds))]
