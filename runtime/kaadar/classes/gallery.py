"""A model's classes, with all that it takes to judge by them and to add to them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kaadar.classes.autoassociators import Autoassociator
from kaadar.classes.kernels import Kernel
from kaadar.classes.settings import CALIBRATION, AutoassociatorSettings, CopySettings, FeatureSpace
from kaadar.classes.thresholds import set_thresholds
from kaadar.model.card import NO_OBJECT
from kaadar.model.frames import Array


@dataclass(frozen=True)
class LearntClass:
    name: str
    autoassociator: Autoassociator
    held_out_errors: Array  # of frames that nothing was fitted on
    flatness_limit: float
    features: Array  # of some of its examples; none where the features would be the frames


class Outputs(NamedTuple):
    """The exported graph's outputs, in its order."""

    nearest: Array
    novelty: Array
    errors: Array
    features: Array


@dataclass(frozen=True)
class Gallery:
    settings: AutoassociatorSettings
    copies: CopySettings | None  # the papers' recipes fit on the examples alone
    space: FeatureSpace
    kernel: Kernel  # its width stays fixed from training on, so that classes' errors compare
    negatives: Array  # features of what is no class; none for the papers' recipes
    accept: float
    classes: dict[str, LearntClass] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)  # a larger error is unknown

    @property
    def flatness_limit(self) -> float:
        """A frame shows no object if it is flatter than any class allows."""
        return max(each.flatness_limit for each in self.classes.values())

    def judge(self, features: Array, flatness: Array) -> Outputs:
        autoassociators = [each.autoassociator for each in self.classes.values()]
        errors = np.stack([each.reconstruction_error(features) for each in autoassociators], axis=1)
        nearest = errors.argmin(axis=1)
        novelty = errors.min(axis=1) / np.array(list(self.thresholds.values()))[nearest]
        shows_object = flatness < self.flatness_limit
        return Outputs(nearest, np.where(shows_object, novelty, NO_OBJECT), errors, features)

    def without(self, names: Collection[str]) -> "Gallery":
        kept = [name for name in self.classes if name not in names]
        return replace(
            self,
            classes={name: self.classes[name] for name in kept},
            thresholds={name: self.thresholds[name] for name in kept},
        )

    def with_classes(self, learnt: Iterable[LearntClass]) -> "Gallery":
        """Add or replace classes, and set their thresholds. The others only lend their errors."""
        new = {each.name: each for each in learnt}
        classes = self.classes | new
        negatives = [
            each.autoassociator.reconstruction_error(self.negatives)
            if name in new and len(self.negatives)
            else None
            for name, each in classes.items()
        ]
        held_out = [each.held_out_errors for each in classes.values()]
        found = set_thresholds(held_out, negatives, self.accept, self._rounding(classes.values()))
        thresholds = {
            name: threshold if name in new else self.thresholds[name]
            for name, threshold in zip(classes, found, strict=True)
        }
        return replace(self, classes=classes, thresholds=thresholds)

    def _rounding(self, classes: Iterable[LearntClass]) -> float:
        if self.space == "unit":
            return CALIBRATION.int8_rounding
        energies = (
            np.square(each.autoassociator.prototypes).sum(axis=1).mean() for each in classes
        )
        return CALIBRATION.rounding * float(max(energies)) + 1e-30
