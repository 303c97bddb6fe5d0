"""A model's classes, with all that it takes to judge by them and to add to them."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kaadar.classes.autoassociators import Autoassociator
from kaadar.classes.kernels import Kernel
from kaadar.classes.labelled import NO_CLASS
from kaadar.classes.settings import CALIBRATION, AutoassociatorSettings, CopySettings, FeatureSpace
from kaadar.classes.thresholds import ceiling, floor, set_thresholds
from kaadar.model.card import NO_OBJECT
from kaadar.model.confidence import USUAL_SHARPNESS, confidence
from kaadar.model.frames import Array
from kaadar.motion.settings import MOTION


@dataclass(frozen=True)
class LearntClass:
    name: str
    autoassociator: Autoassociator
    held_out_errors: Array  # of frames that nothing was fitted on, in no order
    flatness_limit: float
    features: Array  # of the first of those frames; for rest, then some that were fitted on
    is_gesture: bool = False  # and not a lasting state


class Outputs(NamedTuple):
    """The exported graph's outputs, in its order."""

    nearest: Array
    novelty: Array
    errors: Array
    features: Array
    confidence: Array
    rest: Array | None = None  # of a model with gestures: at most 1 where a window fits rest


@dataclass(frozen=True)
class Gallery:
    settings: AutoassociatorSettings
    copies: CopySettings | None  # the papers' recipes fit on the examples alone
    space: FeatureSpace
    kernel: Kernel  # its width stays fixed from training on, so that classes' errors compare
    noise: Array  # features of made-up maps that show no object; none for the papers' recipes
    decoys: Array  # features of made-up objects that are no class
    accept: float
    classes: dict[str, LearntClass] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)  # a larger error is unknown
    # The user's factors, which the thresholds include.
    sensitivities: dict[str, float] = field(default_factory=dict)
    # Fitted on the user's negatives. A frame that it reconstructs better than any class is unknown.
    no_class: LearntClass | None = None
    sharpness: float = USUAL_SHARPNESS

    @property
    def learnt(self) -> list[LearntClass]:
        """The classes and then, if there is one, what is no class."""
        return [*self.classes.values(), *filter(None, [self.no_class])]

    @property
    def gestures(self) -> tuple[str, ...]:
        return tuple(name for name, each in self.classes.items() if each.is_gesture)

    @property
    def rest_threshold(self) -> float | None:
        """Beside gestures, what is no class is rest, and has a threshold like a class."""
        if not (self.no_class and self.gestures):
            return None
        errors = self.no_class.held_out_errors
        return max(float(np.quantile(errors, CALIBRATION.accept)), CALIBRATION.int8_rounding)

    @property
    def rest_factors(self) -> Array:
        """For each class, how much of the error of what is no class it must stay under.

        Rest mostly decides for a gesture before its threshold does, so its sensitivity counts here.
        """
        factors = (self.sensitivities.get(name, 1) / MOTION.rest_margin for name in self.classes)
        return np.where([each.is_gesture for each in self.classes.values()], list(factors), 1)

    @property
    def flatness_limit(self) -> float:
        """A frame shows no object if it is flatter than any class allows."""
        return max(each.flatness_limit for each in self.classes.values())

    def stored_features(self, learnt: LearntClass) -> Array:
        """What a file keeps. It must hold no frames, and some recipes' features are just that."""
        return learnt.features[: 0 if self.space == "pixels" else None]

    def errors(self, features: Array) -> Array:
        """(N, D) features' errors, with a column for each of `learnt`."""
        return np.stack([e.autoassociator.reconstruction_error(features) for e in self.learnt], 1)

    def held_out(self, index: int) -> Array:
        """The same for the held-out examples of one of `learnt`, as far as they are kept.

        Its final fit has seen them, so their own errors come from one that had not.
        """
        learnt = self.learnt[index]
        features = learnt.features[: len(learnt.held_out_errors)]
        errors = self.errors(features)
        errors[:, index] = learnt.held_out_errors[: len(features)]
        return errors

    def decide(self, errors: Array) -> tuple[Array, Array]:
        """The nearest class, and the novelty."""
        own, no_class = np.split(errors, [len(self.classes)], axis=1)
        nearest = own.argmin(axis=1)
        thresholds = np.array(list(self.thresholds.values()))[nearest]
        no_class = no_class * self.rest_factors[nearest, None]
        return nearest, own.min(axis=1) / np.column_stack([thresholds, no_class]).min(axis=1)

    def judge(self, features: Array, flatness: Array) -> Outputs:
        errors = self.errors(features)
        nearest, novelty = self.decide(errors)
        novelty = np.where(flatness < self.flatness_limit, novelty, NO_OBJECT)
        rest = errors[:, -1] / self.rest_threshold if self.rest_threshold else None
        errors = errors[:, : len(self.classes)]
        return Outputs(nearest, novelty, errors, features, confidence(errors, self.sharpness), rest)

    def without(self, names: Collection[str]) -> "Gallery":
        return replace(
            self,
            classes={name: each for name, each in self.classes.items() if name not in names},
            thresholds={name: each for name, each in self.thresholds.items() if name not in names},
            sensitivities={n: each for n, each in self.sensitivities.items() if n not in names},
        )

    def with_classes(self, learnt: Iterable[LearntClass]) -> "Gallery":
        """Add or replace classes, and set their thresholds. The others only lend their errors."""
        new = {each.name: each for each in learnt}
        no_class = new.pop(NO_CLASS, self.no_class)
        classes = self.classes | new
        changed = replace(self.without(new), classes=classes, no_class=no_class)
        joining = new.keys() - self.classes.keys() if self.classes else set()
        ceilings = [
            changed._ceiling(index, name in joining) if name in new else math.inf
            for index, name in enumerate(classes)
        ]
        held_out = [each.held_out_errors for each in classes.values()]
        found = set_thresholds(held_out, ceilings, self.accept, self._rounding(classes.values()))
        thresholds = {
            name: max(threshold, MOTION.least_threshold * new[name].is_gesture)
            if name in new
            else self.thresholds[name]
            for name, threshold in zip(classes, found, strict=True)
        }
        return replace(changed, thresholds=thresholds)

    def with_sensitivities(self, wanted: dict[str, float]) -> "Gallery":
        """A sensitivity takes the place of the class's earlier one, so 1 undoes it."""
        moved = {
            name: self.thresholds[name] * factor / self.sensitivities.get(name, 1)
            for name, factor in wanted.items()
        }
        kept = {name: each for name, each in (self.sensitivities | wanted).items() if each != 1}
        return replace(self, thresholds=self.thresholds | moved, sensitivities=kept)

    def _ceiling(self, index: int, is_joining: bool) -> float:
        learnt, nearest = self.learnt[index], self.held_out(index)[:, : len(self.classes)].argmin(1)
        made_up = map(learnt.autoassociator.reconstruction_error, (self.noise, self.decoys))
        confused = np.count_nonzero(nearest != index) / max(len(nearest), 1)
        least = floor(learnt.held_out_errors, self.accept, confused, is_joining)
        return max(ceiling(*made_up), least)

    def _rounding(self, classes: Iterable[LearntClass]) -> float:
        if self.space == "unit":
            return CALIBRATION.int8_rounding
        energies = (
            np.square(each.autoassociator.prototypes).sum(axis=1).mean() for each in classes
        )
        return CALIBRATION.rounding * float(max(energies)) + 1e-30
