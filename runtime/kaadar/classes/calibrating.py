"""Moving a model's thresholds: by frames from the site, by false alarms, or by hand."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kaadar.classes.account import Account
from kaadar.classes.examples import Examples
from kaadar.classes.false_events import Room
from kaadar.classes.fitting import encode, encode_held_out, keep_samples, usable, witnesses
from kaadar.classes.gallery import Gallery
from kaadar.classes.gathering import gather_for
from kaadar.classes.labelled import NO_CLASS, DataSet
from kaadar.classes.model import AnyEncoder, Model
from kaadar.classes.settings import CALIBRATION, HARM
from kaadar.classes.thresholds import check_share, flatness_limit
from kaadar.classes.trial import Trial
from kaadar.errors import DataError, SettingError
from kaadar.model.frames import Array
from kaadar.motion.settings import MOTION
from kaadar.text import some

log = logging.getLogger(__name__)

ON_SITE_REMEDY = (
    "Frames that differ this much from the model's classes need `kaadar enroll`, which learns "
    "them; give it each class's old frames too"
)
REMEDY = "Ask for less, or enroll the frames that are missed, together with their class's old ones"


@dataclass(frozen=True)
class Aims:
    """What the thresholds are to do. They are applied in this order."""

    accept: float | None = None
    false_alarms: float | None = None  # a share or, for a model with gestures, events an hour
    sensitivity: float | Mapping[str, float] | None = None  # of all classes, or by name


def recalibrate(
    model: Model[AnyEncoder], data: DataSet | None, negatives: DataSet | None, aims: Aims
) -> Model[AnyEncoder]:
    """Reset the thresholds of the classes in `data`, and then meet the other aims."""
    sensitivities = _check(aims, model.gallery, has_data=data is not None)
    model, on_site = (model, []) if data is None else _move_to_site(model, data)
    old = model.gallery
    empty = None if negatives is None else gather_for(negatives, model.intake)
    trial = Trial(old, None if empty is None else _encode_negatives(model, empty))
    gallery = replace(old, accept=aims.accept or old.accept)
    reset = on_site if aims.accept is None else model.names
    gallery = gallery.with_classes(old.classes[name] for name in reset)
    _explain_least_thresholds(gallery, reset)
    if aims.false_alarms is not None:
        is_quiet = (
            _few_events(model, empty, aims.false_alarms)
            if old.gestures
            else _few_alarms(trial, aims.false_alarms)
        )
        gallery = _bound_false_alarms(gallery, old, is_quiet, on_site)
    # Undoing a lowered sensitivity only gives back the model's own threshold.
    undone = old.with_sensitivities({name: max(x, 1) for name, x in old.sensitivities.items()})
    # With the user's own negatives, the account shows what a wider threshold lets in.
    rises = {n: gallery.thresholds[n] / undone.thresholds[n] for n in on_site if empty is None}
    gallery = gallery.with_sensitivities(sensitivities)
    if len(on_site) == len(model.names):
        gallery = replace(gallery, sharpness=trial.sharpness())
    account = Account(
        trial.result(),
        trial.result(gallery.thresholds),
        named=on_site or list(sensitivities),
        may_lose=model.names,
        most_false_alarms=max(HARM.false_alarms, 0 if old.gestures else aims.false_alarms or 0),
        most_new_decoys=HARM.decoys_on_site if on_site else HARM.decoys,
        baseline=trial.result(undone.thresholds),
        widened=[(name, rise) for name, rise in rises.items() if rise > HARM.widening],
        remedy=ON_SITE_REMEDY if on_site else REMEDY,
    )
    return replace(model, gallery=gallery, account=account)


def _check(aims: Aims, gallery: Gallery, has_data: bool) -> dict[str, float]:
    """Gives the sensitivities by name."""
    if not has_data and aims == Aims():
        raise SettingError("give frames from the site, --accept, --false-alarms or --sensitivity")
    if aims.accept is not None:
        check_share("accept", aims.accept)
    if aims.false_alarms is not None and not (
        gallery.gestures and 0 < aims.false_alarms < math.inf
    ):
        check_share("false alarms", aims.false_alarms)
    names = list(gallery.classes)
    wanted = {} if aims.sensitivity is None else aims.sensitivity
    wanted = dict(wanted) if isinstance(wanted, Mapping) else dict.fromkeys(names, wanted)
    if missing := [name for name in wanted if name not in names]:
        raise SettingError(f"there is no class {some(missing)}: the model has {some(names, 20)}")
    most = CALIBRATION.most_sensitivity
    if odd := [factor for factor in wanted.values() if not 1 / most <= factor <= most]:
        raise SettingError(
            f"a sensitivity is a factor from {1 / most:g} to {most:g} on the threshold, and more "
            f"than 1 accepts more; got {odd[0]:g}"
        )
    return wanted


def _explain_least_thresholds(gallery: Gallery, reset: list[str]) -> None:
    least = MOTION.least_threshold
    if held := [n for n in gallery.gestures if n in reset and gallery.thresholds[n] == least]:
        log.info(
            "%s: a gesture's threshold is never fitted below %g, to allow for another day; only "
            "--sensitivity and --false-alarms lower it further",
            *(some(held), least),
        )


def _move_to_site(model: Model[AnyEncoder], data: DataSet) -> tuple[Model[AnyEncoder], list[str]]:
    """Put the site's frames in place of the held-out ones. The thresholds stay for now."""
    classes = dict(model.gallery.classes)
    examples = gather_for(data, model.intake, {n: each.is_gesture for n, each in classes.items()})
    given = {name: own for name, own in examples.by_class().items() if name != NO_CLASS}
    by_class = {name: own for name, own in given.items() if name in classes}
    if not by_class:
        raise DataError(f"none of {some(given)} is a class of the model: {some(model.names, 20)}")
    if strangers := [name for name in given if name not in by_class]:
        log.warning("left out, since the model lacks them (see `enroll`): %s", some(strangers))
    by_class = usable(by_class, examples, model.encoder)
    for name, positions in by_class.items():
        features, flatness = encode_held_out(model.encoder, model.gallery, examples, positions)
        errors = classes[name].autoassociator.reconstruction_error(features)
        features, errors = witnesses(features, errors, model.gallery.settings.kept_features)
        limit = flatness_limit(flatness)
        classes[name] = replace(
            classes[name], held_out_errors=errors, flatness_limit=limit, features=features
        )
    moved = replace(
        model,
        gallery=replace(model.gallery, classes=classes),
        samples=keep_samples(examples, by_class) | model.samples,
        provenance={**model.provenance, "calibrated": sorted(by_class)},
    )
    return moved, list(by_class)


def _encode_negatives(model: Model[AnyEncoder], examples: Examples) -> Array:
    """Their features. One that shows no object at all gets NaN, which no threshold accepts."""
    features, flatness = encode(model.encoder, examples, np.arange(len(examples)))
    return np.where(flatness[:, None] < model.gallery.flatness_limit, features, np.nan)


def _few_alarms(trial: Trial, share: float) -> Callable[[Gallery], bool]:
    """Whether a new negative would pass with at most the probability `share`."""
    if (errors := trial.alarms.get("negatives")) is None:
        raise SettingError("a rate of false alarms needs --negatives, since the model keeps none")
    rank = math.floor(share * (len(errors) + 1))
    if rank < 1:
        raise DataError(
            f"{len(errors)} negatives cannot show a rate of {share:g}; give at least "
            f"{math.ceil(1 / share) - 1}, or ask for a higher rate"
        )
    return lambda gallery: bool(np.count_nonzero(gallery.decide(errors)[1] <= 1) < rank)


def _few_events(
    model: Model[AnyEncoder], empty: Examples | None, an_hour: float
) -> Callable[[Gallery], bool]:
    if empty is None:
        raise SettingError(
            "false events an hour need --negatives, a recording with no gesture in it"
        )
    room = Room(list(empty.recordings), model.encoder, model.gallery)
    events, minutes = room.events(model.gallery), 60 * room.hours
    log.info("before the change, there are %d false events in %.3g minutes", events, minutes)
    most = room.most_events(an_hour)
    return lambda gallery: room.events(gallery) <= most


def _bound_false_alarms(
    gallery: Gallery, old: Gallery, is_quiet: Callable[[Gallery], bool], on_site: list[str]
) -> Gallery:
    """Lower the sensitivities until the gallery is quiet enough.

    They never rise past 1, since negatives that are easy to reject say nothing of harder ones.
    """

    def is_safe(factors: dict[str, float]) -> bool:
        return is_quiet(gallery.with_sensitivities(factors))

    def scaled(factor: float) -> dict[str, float]:
        return now | {name: factor * now[name] for name in gallery.gestures or now}

    def drawn_back(factor: float) -> dict[str, float]:
        was = {name: old.thresholds[name] / gallery.thresholds[name] for name in on_site}
        return now | {name: min(max(factor, own), 1) for name, own in was.items()}

    now = {name: gallery.sensitivities.get(name, 1.0) for name in gallery.classes}
    # Thresholds that a site's frames have just raised give way first.
    now = drawn_back(_largest(lambda factor: is_safe(drawn_back(factor)), 1))
    now = scaled(_largest(lambda factor: is_safe(scaled(factor)), max(1 / max(now.values()), 1)))
    if not is_safe(now):
        raise DataError("no threshold keeps these negatives out; do they show one of the classes?")
    if min(now.values()) >= 1:
        log.info("no threshold needs to be lowered for these negatives")
    return gallery.with_sensitivities(now)


def _largest(holds: Callable[[float], bool], most: float) -> float:
    """The largest factor up to `most` for which something holds, to a thousandth, or the least."""
    low, high = most if holds(most) else 1 / CALIBRATION.most_sensitivity, most
    while high > 1.001 * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
