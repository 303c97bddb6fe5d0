"""Fitting and calibrating single classes on a frozen encoder, for training and enrolling alike."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from kaadar.frames import Array
from kaadar_train.autoassociators import Autoassociator, fit_autoassociator
from kaadar_train.calibration import allow_for_drift, flatness_limit, set_thresholds
from kaadar_train.examples import Examples
from kaadar_train.kernels import Kernel
from kaadar_train.model import Encoder, LearntClass, batch_size
from kaadar_train.recipe import Recipe
from kaadar_train.views import Views, evenly

FEWEST_ROWS = 600  # of frames and views that a class is fitted on
MOST_FRAMES = 2500  # with a reduced set of prototypes, more add nothing
SAMPLES, SAMPLE_VALUES = 8, 2**17  # kept of each class
JUNK_ERROR, ROWS_A_JUNK_ROW = 0.2, 100
# Thresholds stay well clear of what rounding adds to a perfect fit, against the features' energy.
ROUNDING, INT8_ROUNDING = 1e-5, 4e-3


class ClassFitter:
    def __init__(
        self, encoder: Encoder, examples: Examples, views: Views, recipe: Recipe, seed: int
    ) -> None:
        self._encoder, self._examples, self._views = encoder, examples, views
        self._recipe, self._seed = recipe, seed

    def rows(self, positions: Array) -> tuple[Tensor, Array]:
        """Features to fit on, of frames and views of them, and the example each came from."""
        if self._recipe.prototypes != "all":
            positions = evenly(positions, MOST_FRAMES)
        features = [encode(self._encoder, self._examples, positions)[0]]
        each = self._recipe.views
        if each and self._recipe.prototypes != "all":
            each = max(each, math.ceil(FEWEST_ROWS / len(positions)) - 1)
        origins = torch.from_numpy(positions).repeat(1 + each)
        for part in origins[len(positions) :].split(512) if each else ():
            features.append(self._encoder.network(self._views.draw(part)))
        return torch.cat(features), origins.numpy()

    def fit(self, rows: Tensor, kernel: Kernel) -> Autoassociator:
        """Fit a class. One so faint that it would reconstruct noise is then taught not to."""
        fitted, junk = (
            fit_autoassociator(rows, kernel, self._recipe, self._seed),
            self._encoder.junk,
        )
        mistaken = junk[fitted.reconstruction_error(junk) < JUNK_ERROR] if len(junk) else junk
        if len(mistaken) == 0:
            return fitted
        mistaken = mistaken[: math.ceil(len(rows) / ROWS_A_JUNK_ROW)]
        return fit_autoassociator(rows, kernel, self._recipe, self._seed, rejected=mistaken)

    def make_class(
        self,
        name: str,
        positions: Array,
        autoassociator: Autoassociator,
        held_out_errors: Tensor,
        is_fresh: bool = False,
    ) -> LearntClass:
        """A class that still lacks its threshold. `is_fresh` errors come from separate data."""
        flatness = encode(self._encoder, self._examples, evenly(positions, MOST_FRAMES))[1]
        if not (is_fresh or self._examples.has_recordings(positions)):
            held_out_errors = allow_for_drift(held_out_errors)
        kept = min(max(SAMPLE_VALUES // math.prod(self._examples.intake.input_shape), 2), SAMPLES)
        return LearntClass(
            name,
            autoassociator,
            held_out_errors,
            threshold=math.nan,
            flatness_limit=flatness_limit(flatness),
            samples=self._examples.inputs(evenly(positions, kept)),
        )


def encode(
    encoder: Encoder, examples: Examples, positions: Array, as_streamed: bool = False
) -> tuple[Tensor, Tensor]:
    """Features and flatness of examples; `as_streamed` also gives early and late windows."""
    reach = examples.time_margin // 2 if as_streamed else 0
    step = batch_size(examples.surrounds)
    parts = [
        encoder(examples.inputs(positions[start : start + step], later))
        for later in sorted({-reach, 0, reach})
        for start in range(0, len(positions), step)
    ]
    return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])


def with_thresholds(
    classes: Sequence[LearntClass], encoder: Encoder, accept: float
) -> tuple[LearntClass, ...]:
    """Give a threshold to each class that lacks one. The others lend their errors' shape."""
    junk = encoder.junk if len(encoder.junk) else None
    junk_errors = [
        each.autoassociator.reconstruction_error(junk)
        if junk is not None and math.isnan(each.threshold)
        else None
        for each in classes
    ]
    energy = max(float(each.autoassociator.prototypes.square().sum(1).mean()) for each in classes)
    least = INT8_ROUNDING if encoder.network.architecture.unit_length else ROUNDING * energy + 1e-30
    held_out = [each.held_out_errors for each in classes]
    thresholds = set_thresholds(held_out, junk_errors, accept, least)
    return tuple(
        replace(each, threshold=threshold) if math.isnan(each.threshold) else each
        for each, threshold in zip(classes, thresholds, strict=True)
    )
