"""Fitting single classes on a frozen encoder, for training and enrolling alike."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaadar.classes.autoassociators import Autoassociator, fit_autoassociator
from kaadar.classes.copies import Copier, borrow_rows, viewer_for
from kaadar.classes.examples import Examples, counted, evenly
from kaadar.classes.gallery import Gallery, LearntClass
from kaadar.classes.holdout import check_enough
from kaadar.classes.labelled import NO_CLASS
from kaadar.classes.model import Encoded, Encoder
from kaadar.classes.settings import CALIBRATION
from kaadar.classes.thresholds import allow_for_drift, flatness_limit, shows_object
from kaadar.model.frames import Array
from kaadar.motion.settings import MOTION
from kaadar.text import some

log = logging.getLogger(__name__)

SAMPLES, SAMPLE_VALUES = 8, 2**17  # the most that is kept of each class for the export check


@dataclass(frozen=True)
class Rows:
    """What one class is fitted on: its examples' own features, then those of their copies."""

    name: str
    own: Encoded
    features: Array
    origins: Array  # for each row, the position of the example that it came from


class ClassFitter:
    """What is no class keeps what it has learnt before, and with `extend` so does every class."""

    def __init__(
        self,
        encoder: Encoder,
        gallery: Gallery,
        examples: Examples,
        seed: int,
        extend: bool = False,
    ) -> None:
        self._encoder, self._gallery, self._examples, self._seed = encoder, gallery, examples, seed
        self.earlier = {e.name: e for e in gallery.learnt if extend or e.name == NO_CLASS}
        self._views = encoder.views(examples, seed)
        self._motions: dict[str, Array] = {}  # the rows of each gesture, and of rest
        if examples.intake.profiled:
            kept = (each for each in gallery.learnt if each.is_gesture or each.name == NO_CLASS)
            self._motions = {each.name: each.features for each in kept}
            for name, positions in examples.by_class().items():
                if name in examples.gestures or name == NO_CLASS:
                    earlier = [self.earlier[name].features] if name in self.earlier else []
                    self._motions[name] = np.vstack([self.rows(name, positions).features, *earlier])

    def rows(self, name: str, positions: Array) -> Rows:
        settings = self._gallery.settings
        if settings.prototypes != "all":
            positions = evenly(positions, settings.most_frames)
        own = encode(self._encoder, self._examples, positions)
        origins, copies = self._viewed(positions) if self._views else self._copied(positions)
        features = np.concatenate([own.features, *copies])
        return Rows(name, own, features, np.concatenate([positions, origins]))

    def fit(self, rows: Rows, fitted: Array | None = None) -> Autoassociator:
        """Fit to the rows, or to those that came from the examples at `fitted`.

        A class so faint that it would reconstruct noise is then taught not to. So are a gesture and
        rest taught not to reconstruct each other.
        """
        features = rows.features if fitted is None else rows.features[np.isin(rows.origins, fitted)]
        kernel, settings, noise = self._gallery.kernel, self._gallery.settings, self._gallery.noise
        if rows.name == NO_CLASS and self._gallery.classes and not self._examples.intake.profiled:
            features = np.vstack([features, *[self._hardest(features)] * settings.hard_repeats])
        if earlier := self.earlier.get(rows.name):
            known = np.vstack([earlier.features, earlier.autoassociator.prototypes])
            # The few rows that a class has kept stand for all that it was trained on.
            times = 1 if rows.name == NO_CLASS else math.ceil(len(features) / len(known))
            features = np.vstack([features, *[known] * times])
        elif rows.name != NO_CLASS:
            features = np.vstack([features, *self._borrowed(rows, features)])
        first = fit_autoassociator(features, kernel, settings, self._seed)
        if len(rivals := self._rivals(rows.name, first, len(features))):
            return fit_autoassociator(features, kernel, settings, self._seed, rejected=rivals)
        errors = first.reconstruction_error(noise)
        mistaken = noise[np.argsort(errors)[: np.count_nonzero(errors < settings.mistaken_error)]]
        if len(mistaken) == 0 or rows.name == NO_CLASS:
            return first
        mistaken = mistaken[: math.ceil(len(features) / settings.rows_a_negative)]
        return fit_autoassociator(features, kernel, settings, self._seed, rejected=mistaken)

    def learn(self, rows: Rows, features: Array, errors: Array, is_fresh: bool) -> LearntClass:
        """Fit to all the rows, given the features and errors of examples that were held out."""
        settings = self._gallery.settings
        most = settings.kept_negatives if rows.name == NO_CLASS else settings.kept_features
        features, errors = witnesses(
            features, errors if is_fresh else allow_for_drift(errors), most
        )
        if rows.name == NO_CLASS and self._examples.intake.profiled:
            # A gesture that is enrolled later must be told from all of rest, and not a seventh.
            more = evenly(rows.own.features, MOTION.kept_rest)
            features, errors = np.vstack([features, more]), errors[: len(features)]
        limit = flatness_limit(rows.own.flatness)
        is_gesture = rows.name in self._examples.gestures
        return LearntClass(rows.name, self.fit(rows), errors, limit, features, is_gesture)

    def held_out(self, examples: Examples, positions: Array) -> Array:
        return encode_held_out(self._encoder, self._gallery, examples, positions).features

    def _rivals(self, name: str, first: Autoassociator, rows: int) -> Array:
        """The rows of rest that a gesture's first fit comes nearest to, or the reverse."""
        others = [own for n, own in self._motions.items() if n != name and NO_CLASS in (n, name)]
        if name not in self._motions or not others:
            return np.empty(0)
        count = math.ceil(MOTION.rivals * rows / len(others))
        nearest = (own[np.argsort(first.reconstruction_error(own))] for own in others)
        return np.vstack([evenly(own[: MOTION.rivals_among * count], count) for own in nearest])

    def _hardest(self, negatives: Array) -> Array:
        """The few that come near to a class would otherwise get no prototype."""
        novelties = self._gallery.decide(self._gallery.errors(negatives))[1]
        return negatives[np.argsort(novelties)[: self._gallery.settings.hard_negatives]]

    def _borrowed(self, rows: Rows, features: Array) -> list[Array]:
        copies, others = self._gallery.copies, self._gallery.without([rows.name])
        count = round(copies.borrowed * copies.scarcity(len(rows.own.features))) if copies else 0
        if not (count and others.classes):
            return []
        lenders = [each.autoassociator for each in others.classes.values()]
        borrowed = borrow_rows(features, lenders, count, self._seed)
        # A row that has hardly left its lender would take that class's frames.
        return [borrowed[others.decide(others.errors(borrowed))[1] > 1]]

    def _viewed(self, positions: Array) -> tuple[Array, list[Array]]:
        assert self._views is not None
        settings, each = self._gallery.settings, self._views.each
        if settings.prototypes != "all":
            each = max(each, math.ceil(settings.fewest_rows_with_views / len(positions)) - 1)
        origins = np.tile(positions, each)
        return origins, [self._views.features(part) for part in self._examples.batches(origins)]

    def _copied(self, positions: Array) -> tuple[Array, list[Array]]:
        settings = self._gallery.copies
        if settings and self._examples.intake.profiled:
            view = viewer_for(self._examples.surrounds, self._examples.intake, settings, self._seed)
            origins = np.resize(positions, max(MOTION.fitted_views, len(positions)))
            return origins, [
                self._encoder(view(p)).features for p in self._examples.batches(origins)
            ]
        if settings is None or len(positions) >= settings.fewest_rows:
            return positions[:0], []
        draw = Copier(self._examples, positions, settings, self._seed)
        origins = np.resize(positions, settings.fewest_rows - len(positions))
        parts = self._examples.batches(origins)
        return origins, [self._encoder(draw(part)).features for part in parts]


def witnesses(features: Array, errors: Array, most: int) -> tuple[Array, Array]:
    """A fair sample of held-out features, and all the errors with the sample's first."""
    order = np.random.default_rng(0).permutation(len(errors))
    return features[order[:most]], errors[order]


def usable(by_class: dict[str, Array], examples: Examples, encoder: Encoder) -> dict[str, Array]:
    """The examples that show an object, of which each class must have enough.

    Failed captures are recorded as unknown like any new object, and would widen its class.
    """
    kept = {
        name: own[shows_object(encode(encoder, examples, own).flatness)]
        for name, own in by_class.items()
    }
    left_out = {name: len(own) - len(kept[name]) for name, own in by_class.items()}
    if counts := [f"{count} of {name}" for name, count in left_out.items() if count]:
        log.warning("left out, since they are blank or in another scale: %s", some(counts))
    check_enough(kept)
    log.info("classes, with their examples: %s", counted(kept))
    return kept


def encode(encoder: Encoder, examples: Examples, positions: Array, later: int = 0) -> Encoded:
    return _joined(encoder(examples.inputs(part, later)) for part in examples.batches(positions))


def encode_held_out(
    encoder: Encoder, gallery: Gallery, examples: Examples, positions: Array
) -> Encoded:
    """Examples as a stream will show them: early and late, and for motion as on another day."""
    positions, reach = evenly(positions, CALIBRATION.most_held), examples.time_margin // 2
    if examples.intake.profiled and gallery.copies:
        view = viewer_for(examples.surrounds, examples.intake, gallery.copies, seed=1)
        parts = examples.batches(np.tile(positions, MOTION.held_views))
        return _joined([encode(encoder, examples, positions), *map(encoder, map(view, parts))])
    moments = sorted({-reach, 0, reach})
    return _joined(encode(encoder, examples, positions, later) for later in moments)


def keep_samples(examples: Examples, by_class: dict[str, Array]) -> dict[str, Array]:
    count = min(max(SAMPLE_VALUES // math.prod(examples.intake.input_shape), 2), SAMPLES)
    return {name: examples.inputs(evenly(own, count)) for name, own in by_class.items()}


def _joined(parts: Iterable[Encoded]) -> Encoded:
    return Encoded(*map(np.concatenate, zip(*parts, strict=True)))
