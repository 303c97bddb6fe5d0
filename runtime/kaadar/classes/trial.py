"""Trying a gallery on features that none of its autoassociators was fitted on."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from kaadar.classes.gallery import Gallery
from kaadar.classes.settings import CALIBRATION
from kaadar.model.confidence import USUAL_SHARPNESS, class_odds
from kaadar.model.frames import Array

Alarm = Literal["noise", "decoys", "negatives", "rest"]


class Verdicts(NamedTuple):
    """What became of one class's examples."""

    examples: int
    right: int  # known, and correct
    wrong: Counter[str]  # known, but as these other classes


@dataclass(frozen=True)
class Result:
    classes: dict[str, Verdicts]
    false_alarms: dict[Alarm, float]  # the share of each that is taken for a class


class Trial:
    """Holds the errors, so that other thresholds cost next to nothing to try.

    `negatives` are the features of the user's, in place of those that the gallery keeps.
    """

    def __init__(self, gallery: Gallery, negatives: Array | None = None) -> None:
        self.gallery = gallery
        self._classes = {
            name: errors
            for index, name in enumerate(gallery.classes)
            if len(errors := gallery.held_out(index))
        }
        alarms: dict[Alarm, Array] = {
            "noise": gallery.errors(gallery.noise),
            "decoys": gallery.errors(gallery.decoys),
        }
        kind: Alarm = "rest" if gallery.gestures else "negatives"
        if negatives is not None:
            alarms[kind] = gallery.errors(negatives)
        elif gallery.no_class:
            alarms[kind] = gallery.held_out(len(gallery.classes))
        self.alarms = {kind: errors for kind, errors in alarms.items() if len(errors)}

    def result(self, thresholds: dict[str, float] | None = None) -> Result:
        gallery = replace(self.gallery, thresholds=thresholds or self.gallery.thresholds)
        names, classes = np.array(list(gallery.classes), object), {}
        for name, errors in self._classes.items():
            nearest, novelty = gallery.decide(errors)
            said = Counter(names[nearest[novelty <= 1]])
            classes[name] = Verdicts(len(errors), said.pop(name, 0), said)
        shares = {k: float(np.mean(gallery.decide(e)[1] <= 1)) for k, e in self.alarms.items()}
        return Result(classes, shares)

    def sharpness(self) -> float:
        """The likeliest for these examples, drawn toward the usual one where few are in doubt."""
        count = len(self.gallery.classes)
        if len(self._classes) < max(count, 2):
            return self.gallery.sharpness
        errors = np.concatenate([each[:, :count] for each in self._classes.values()])
        truth = np.repeat(np.arange(count), [len(each) for each in self._classes.values()])

        def surprise(step: float) -> float:
            odds = class_odds(errors, USUAL_SHARPNESS * np.exp(step))
            # A wrong label or two must not flatten the confidence of every frame.
            own = odds[np.arange(len(truth)), truth] / odds.sum(axis=1)
            own += CALIBRATION.mislabelled / count
            return float((step / CALIBRATION.sharpness_spread) ** 2 / 2 - np.log(own).sum())

        return float(USUAL_SHARPNESS * np.exp(min(np.linspace(-2, 2, 41), key=surprise)))
