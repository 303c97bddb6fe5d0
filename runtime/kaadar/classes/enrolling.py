"""Changing a model's classes or thresholds. The encoder stays frozen."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from kaadar.classes import holdout
from kaadar.classes.examples import Examples, counted, gather_for
from kaadar.classes.fitting import ClassFitter, encode, encode_held_out, keep_samples
from kaadar.classes.gallery import LearntClass
from kaadar.classes.labelled import DataSet
from kaadar.classes.model import AnyEncoder, Encoder, Model
from kaadar.classes.thresholds import check_accept, flatness_limit, shows_object
from kaadar.errors import DataError, SettingError
from kaadar.model.frames import Array
from kaadar.text import some

log = logging.getLogger(__name__)


def enroll_classes(
    model: Model[AnyEncoder],
    data: DataSet | None,
    remove: Collection[str],
    seed: int,
    track: Callable[[list[str]], Iterable[str]] = iter,
) -> Model[AnyEncoder]:
    """Remove classes, then add or replace those in `data`. `track` may show progress."""
    if missing := [name for name in remove if name not in model.names]:
        raise SettingError(f"cannot remove {some(missing)}: the model has {some(model.names, 20)}")
    gallery = model.gallery.without(remove)
    samples = {name: own for name, own in model.samples.items() if name not in remove}
    if data is None:
        if not remove or not gallery.classes:
            raise SettingError("give frames to enroll, or classes to remove with one left over")
        return replace(model, gallery=gallery, samples=samples)
    examples = gather_for(data, model.intake)
    by_class = _usable(examples.by_class(), examples, model.encoder)
    fitter = ClassFitter(model.encoder, gallery, examples, seed)
    gallery = gallery.with_classes(
        _cross_validate(name, by_class[name], examples, fitter, model.encoder)
        for name in track(list(by_class))
    )
    enrolled = gallery.classes.keys() & [*model.provenance.get("enrolled", []), *by_class]
    return replace(
        model,
        gallery=gallery,
        samples=samples | keep_samples(examples, by_class),
        provenance={**model.provenance, "enrolled": sorted(enrolled)},
    )


def _usable(by_class: dict[str, Array], examples: Examples, encoder: Encoder) -> dict[str, Array]:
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
    holdout.check_enough(kept)
    log.info("classes, with their examples: %s", counted(kept))
    return kept


def _cross_validate(
    name: str, positions: Array, examples: Examples, fitter: ClassFitter, encoder: Encoder
) -> LearntClass:
    """The encoder has seen none of these frames, so each fold can be held out in its turn."""
    rows, errors = fitter.rows(positions), []
    for fold in holdout.folds(examples.groups[positions]):
        features = encode_held_out(encoder, examples, positions[fold]).features
        errors.append(fitter.fit(rows, positions[fold]).reconstruction_error(features))
    return fitter.learn(name, rows, np.concatenate(errors))


def recalibrate(model: Model[AnyEncoder], data: DataSet, accept: float | None) -> Model[AnyEncoder]:
    """Reset the thresholds of the classes in `data`. Only a new `accept` changes the others'."""
    gallery = model.gallery if accept is None else replace(model.gallery, accept=accept)
    check_accept(gallery.accept)
    examples = gather_for(data, model.intake)
    given = examples.by_class()
    by_class = {name: own for name, own in given.items() if name in gallery.classes}
    if not by_class:
        raise DataError(f"none of {some(given)} is a class of the model: {some(model.names, 20)}")
    if strangers := [name for name in given if name not in by_class]:
        log.warning("left out, since the model lacks them (see `enroll`): %s", some(strangers))
    by_class = _usable(by_class, examples, model.encoder)
    changed = {} if gallery.accept == model.gallery.accept else dict(gallery.classes)
    for name, positions in by_class.items():
        features, flatness = encode_held_out(model.encoder, examples, positions)
        learnt = gallery.classes[name]
        errors = learnt.autoassociator.reconstruction_error(features)
        limit = flatness_limit(flatness)
        changed[name] = replace(learnt, held_out_errors=errors, flatness_limit=limit)
    return replace(
        model,
        gallery=gallery.with_classes(changed.values()),
        samples=keep_samples(examples, by_class) | model.samples,
        provenance={**model.provenance, "calibrated": sorted(by_class)},
    )
