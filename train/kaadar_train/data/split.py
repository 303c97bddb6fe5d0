"""Which examples train the features, and which are held out to set the thresholds."""

from dataclasses import dataclass

import numpy as np

from kaadar.classes import holdout
from kaadar.classes.examples import Examples
from kaadar.classes.labelled import NO_CLASS, NO_LABEL
from kaadar.errors import DataError
from kaadar.model.frames import Array
from kaadar.text import some


@dataclass(frozen=True)
class Part:
    """The positions of one class's examples. The held ones lie in `held_from`."""

    whole: Array
    fitted: Array
    held: Array
    held_from: Examples
    is_fresh: bool


@dataclass(frozen=True)
class Split:
    examples: Examples
    classes: dict[str, Part]
    negatives: Part | None
    unlabelled: Array
    way: str  # what was held out, in words

    @property
    def parts(self) -> dict[str, Part]:
        return self.classes | ({NO_CLASS: self.negatives} if self.negatives else {})

    @property
    def held_count(self) -> int:
        return sum(len(part.held) for part in self.classes.values())


def split_examples(examples: Examples, validation: Examples | None) -> Split:
    classes = examples.by_class()
    unlabelled, negatives = classes.pop(NO_LABEL, np.empty(0, int)), None
    if (own := classes.pop(NO_CLASS, None)) is not None:
        own = own if examples.gestures else holdout.check_negatives(own)  # or else they are rest
        negatives = _part(examples, own, holdout.hold_out(examples, own)) if len(own) > 1 else None
    if not classes:
        raise DataError("there are no labelled frames")
    holdout.check_enough(classes, holdout.FEWEST_EXAMPLES - (validation is not None))
    if validation is None:
        cuts = {name: holdout.hold_out(examples, own) for name, own in classes.items()}
        holdout.warn_of_leaks(cuts)
        parts = {name: _part(examples, own, cuts[name]) for name, own in classes.items()}
        way = " and ".join(sorted({cut.way for cut in cuts.values()}))
        if copies := sum(cut.copies for cut in cuts.values()):
            way += f", keeping {copies} near copies with their originals"
        return Split(examples, parts, negatives, unlabelled, way)
    held = {name: own for name, own in validation.by_class().items() if name != NO_CLASS}
    if odd := sorted(classes.keys() ^ held.keys()):
        raise DataError(f"training and validation data must have the same classes: {some(odd)}")
    parts = {name: Part(own, own, held[name], validation, True) for name, own in classes.items()}
    return Split(examples, parts, negatives, unlabelled, "the validation data")


def _part(examples: Examples, positions: Array, cut: holdout.HoldOut) -> Part:
    return Part(positions, cut.folds[0].fitted, cut.folds[0].held, examples, cut.is_fresh)
