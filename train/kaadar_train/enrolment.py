"""Changing a trained model's classes or thresholds. The encoder stays frozen."""

import logging
import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from kaadar.errors import DataError, SettingError
from kaadar.frames import Array
from kaadar.text import some
from kaadar_train import holdout
from kaadar_train.calibration import check_accept, flatness_limit
from kaadar_train.classes import ClassFitter, encode, with_thresholds
from kaadar_train.examples import Examples, Takes, collect_for
from kaadar_train.model import LearntClass, Model
from kaadar_train.progress import track
from kaadar_train.views import Views, evenly

log = logging.getLogger("kaadar.train")


def enroll_classes(
    model: Model, takes: Takes | None, remove: Collection[str], seed: int, progress: bool
) -> Model:
    if missing := [name for name in remove if name not in model.names]:
        raise SettingError(f"cannot remove {some(missing)}: the model has {some(model.names, 20)}")
    classes = {each.name: each for each in model.classes if each.name not in remove}
    if takes is None:
        if not remove or not classes:
            raise SettingError("give frames to enroll, or classes to remove with one left over")
        return replace(model, classes=tuple(classes.values()))
    examples = collect_for(takes, model.intake)
    by_class = examples.by_class()
    holdout.check_enough(by_class)
    views = Views(examples, model.encoder.preprocessing, model.recipe, seed)
    fitter = ClassFitter(model.encoder, examples, views, model.recipe, seed)
    for name, positions in track(by_class.items(), "fitting classes", progress):
        classes[name] = _enroll_one(name, positions, examples, fitter, model)
    enrolled = [*model.provenance.get("enrolled", []), *by_class]
    return replace(
        model,
        classes=with_thresholds(list(classes.values()), model.encoder, model.accept),
        provenance={**model.provenance, "enrolled": sorted(classes.keys() & enrolled)},
    )


def _enroll_one(
    name: str, positions: Array, examples: Examples, fitter: ClassFitter, model: Model
) -> LearntClass:
    """The encoder has seen none of these frames, so each can be held out in its turn."""
    rows, origins = fitter.rows(positions)
    errors = []
    for held in holdout.folds(examples.groups[positions]):
        trial = fitter.fit(rows[torch.from_numpy(~np.isin(origins, positions[held]))], model.kernel)
        checked = evenly(positions[held], holdout.MOST_HELD)
        features = encode(model.encoder, examples, checked, as_streamed=True)[0]
        errors.append(trial.reconstruction_error(features))
    return fitter.make_class(name, positions, fitter.fit(rows, model.kernel), torch.cat(errors))


def recalibrate(model: Model, takes: Takes, accept: float | None) -> Model:
    """Reset the thresholds of the classes in `takes`. The other classes keep theirs."""
    accept = model.accept if accept is None else accept
    check_accept(accept)
    examples = collect_for(takes, model.intake)
    by_class = examples.by_class()
    if not by_class.keys() & model.names:
        raise DataError(
            f"none of {some(by_class)} is a class of the model: {some(model.names, 20)}"
        )
    if strangers := [name for name in by_class if name not in model.names]:
        log.warning("left out, since the model lacks them (see `enroll`): %s", some(strangers))
    holdout.check_enough({name: own for name, own in by_class.items() if name not in strangers})
    classes = []
    for each in model.classes:
        if each.name in by_class:
            positions = evenly(by_class[each.name], holdout.MOST_HELD)
            features, flatness = encode(model.encoder, examples, positions, as_streamed=True)
            each = replace(
                each,
                held_out_errors=each.autoassociator.reconstruction_error(features),
                flatness_limit=flatness_limit(flatness),
            )
        if each.name in by_class or accept != model.accept:
            each = replace(each, threshold=math.nan)
        classes.append(each)
    return replace(
        model,
        classes=with_thresholds(classes, model.encoder, accept),
        accept=accept,
        provenance={**model.provenance, "calibrated": sorted(by_class.keys() & model.names)},
    )
