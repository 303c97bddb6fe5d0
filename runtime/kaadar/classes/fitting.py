"""Fitting single classes on a frozen encoder, for training and enrolling alike."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaadar.classes.autoassociators import Autoassociator, fit_autoassociator
from kaadar.classes.copies import Copier
from kaadar.classes.examples import Examples, evenly
from kaadar.classes.gallery import Gallery, LearntClass
from kaadar.classes.model import Encoded, Encoder
from kaadar.classes.settings import CALIBRATION
from kaadar.classes.thresholds import allow_for_drift, flatness_limit
from kaadar.model.frames import Array

SAMPLES, SAMPLE_VALUES = 8, 2**17  # the most that is kept of each class for the export check


@dataclass(frozen=True)
class Rows:
    """What one class is fitted on: its examples' own features, then those of their copies."""

    positions: Array  # of the examples
    own: Encoded
    features: Array
    origins: Array  # for each row, the example that it came from


class ClassFitter:
    def __init__(self, encoder: Encoder, gallery: Gallery, examples: Examples, seed: int) -> None:
        self._encoder, self._gallery, self._examples, self._seed = encoder, gallery, examples, seed
        self._views = encoder.views(examples, seed)

    def rows(self, positions: Array) -> Rows:
        settings = self._gallery.settings
        if settings.prototypes != "all":
            positions = evenly(positions, settings.most_frames)
        own = encode(self._encoder, self._examples, positions)
        origins, copies = self._viewed(positions) if self._views else self._copied(positions)
        features = np.concatenate([own.features, *copies])
        return Rows(positions, own, features, np.concatenate([positions, origins]))

    def fit(self, rows: Rows, held: Array | None = None) -> Autoassociator:
        """Fit to the rows, less all that came from the examples at `held`.

        A class so faint that it would reconstruct noise is then taught not to.
        """
        features = rows.features if held is None else rows.features[~np.isin(rows.origins, held)]
        kernel, settings = self._gallery.kernel, self._gallery.settings
        fitted = fit_autoassociator(features, kernel, settings, self._seed)
        negatives = self._gallery.negatives
        mistaken = negatives[fitted.reconstruction_error(negatives) < settings.mistaken_error]
        if len(mistaken) == 0:
            return fitted
        mistaken = mistaken[: math.ceil(len(features) / settings.rows_a_negative)]
        return fit_autoassociator(features, kernel, settings, self._seed, rejected=mistaken)

    def learn(self, name: str, rows: Rows, errors: Array, is_fresh: bool = False) -> LearntClass:
        """Fit to all the rows. `errors` are held out from them or, if fresh, from other data."""
        if not (is_fresh or self._examples.has_recordings(rows.positions)):
            errors = allow_for_drift(errors)
        gallery = self._gallery
        kept = 0 if gallery.space == "pixels" else gallery.settings.kept_features
        limit, features = flatness_limit(rows.own.flatness), evenly(rows.own.features, kept)
        return LearntClass(name, self.fit(rows), errors, limit, features)

    def _viewed(self, positions: Array) -> tuple[Array, list[Array]]:
        assert self._views is not None
        settings, each = self._gallery.settings, self._views.each
        if settings.prototypes != "all":
            each = max(each, math.ceil(settings.fewest_rows_with_views / len(positions)) - 1)
        origins = np.tile(positions, each)
        return origins, [self._views.features(part) for part in self._examples.batches(origins)]

    def _copied(self, positions: Array) -> tuple[Array, list[Array]]:
        settings = self._gallery.copies
        if settings is None or len(positions) >= settings.fewest_rows:
            return positions[:0], []
        draw = Copier(self._examples, positions, settings, self._seed)
        origins = np.resize(positions, settings.fewest_rows - len(positions))
        parts = self._examples.batches(origins)
        return origins, [self._encoder(draw(part)).features for part in parts]


def encode(encoder: Encoder, examples: Examples, positions: Array, later: int = 0) -> Encoded:
    return _joined(encoder(examples.inputs(part, later)) for part in examples.batches(positions))


def encode_held_out(encoder: Encoder, examples: Examples, positions: Array) -> Encoded:
    """Examples as a stream will show them, which includes early and late windows."""
    positions, reach = evenly(positions, CALIBRATION.most_held), examples.time_margin // 2
    moments = sorted({-reach, 0, reach})
    return _joined(encode(encoder, examples, positions, later) for later in moments)


def keep_samples(examples: Examples, by_class: dict[str, Array]) -> dict[str, Array]:
    count = min(max(SAMPLE_VALUES // math.prod(examples.intake.input_shape), 2), SAMPLES)
    return {name: examples.inputs(evenly(own, count)) for name, own in by_class.items()}


def _joined(parts: Iterable[Encoded]) -> Encoded:
    return Encoded(*map(np.concatenate, zip(*parts, strict=True)))
