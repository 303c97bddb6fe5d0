"""Which examples train the features, and which are held out to set the thresholds."""

from dataclasses import dataclass

import numpy as np

from kaadar.classes import holdout
from kaadar.classes.examples import Examples
from kaadar.classes.labelled import NO_LABEL
from kaadar.errors import DataError
from kaadar.model.frames import Array
from kaadar.text import some


@dataclass(frozen=True)
class Split:
    """Positions, by class. The held-out ones lie in `validation` where that is given."""

    examples: Examples
    validation: Examples | None
    classes: dict[str, Array]
    fitted: dict[str, Array]
    held: dict[str, Array]
    unlabelled: Array

    @property
    def held_count(self) -> int:
        return sum(map(len, self.held.values()))

    @property
    def way(self) -> str:
        """What was held out, in words."""
        if self.validation:
            return "the validation data"
        recorded = {self.examples.has_recordings(own) for own in self.classes.values()}
        return " and ".join(
            "whole recordings" if r else "contiguous blocks" for r in sorted(recorded)
        )


def split_examples(examples: Examples, validation: Examples | None) -> Split:
    classes = examples.by_class()
    unlabelled = classes.pop(NO_LABEL, np.empty(0, int))
    if not classes:
        raise DataError("there are no labelled frames")
    holdout.check_enough(classes, holdout.FEWEST_EXAMPLES - (validation is not None))
    if validation is None:
        masks = {name: holdout.folds(examples.groups[own])[0] for name, own in classes.items()}
        fitted = {name: own[~masks[name]] for name, own in classes.items()}
        held = {name: own[masks[name]] for name, own in classes.items()}
        return Split(examples, None, classes, fitted, held, unlabelled)
    held = validation.by_class()
    if odd := sorted(classes.keys() ^ held.keys()):
        raise DataError(f"training and validation data must have the same classes: {some(odd)}")
    return Split(examples, validation, classes, classes, held, unlabelled)
