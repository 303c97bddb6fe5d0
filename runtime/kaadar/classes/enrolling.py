"""Adding and removing classes, and teaching what is no class. The encoder stays frozen."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from kaadar.classes import holdout
from kaadar.classes.account import Account
from kaadar.classes.examples import Examples, gather_for
from kaadar.classes.fitting import ClassFitter, encode_held_out, keep_samples, usable, witnesses
from kaadar.classes.gallery import LearntClass
from kaadar.classes.labelled import NO_CLASS, DataSet
from kaadar.classes.model import AnyEncoder, Encoder, Model
from kaadar.classes.settings import AutoassociatorSettings, CopySettings
from kaadar.classes.trial import Trial
from kaadar.errors import SettingError
from kaadar.model.frames import Array
from kaadar.text import some

log = logging.getLogger(__name__)

NEGATIVES = "negatives"  # removes those that were learnt, unless a class has this name


def enroll_classes(
    model: Model[AnyEncoder],
    data: DataSet | None,
    negatives: DataSet | None,
    remove: Collection[str],
    seed: int,
    track: Callable[[list[str]], Iterable[str]] = iter,
) -> Model[AnyEncoder]:
    """Remove classes, then add or replace those in `data`. `track` may show progress."""
    forgets = bool(model.gallery.no_class) and NEGATIVES in set(remove) - set(model.names)
    removable = [*model.names, *[NEGATIVES] * forgets]
    if missing := [name for name in remove if name not in removable]:
        raise SettingError(f"cannot remove {some(missing)}: the model has {some(model.names, 20)}")
    kept = model.gallery.without(remove)
    kept = replace(kept, no_class=None) if forgets else kept
    if data is None and not (kept.classes and (remove or negatives)):
        raise SettingError(
            "give frames to enroll, negatives, or classes to remove with one left over"
        )
    samples = {name: own for name, own in model.samples.items() if name not in remove}
    learnt, added = [], dict[str, Array]()
    if data is not None:
        examples = gather_for(data, model.intake)
        added = usable(examples.by_class(), examples, model.encoder)
        fitter = ClassFitter(model.encoder, kept, examples, seed)
        learnt += [
            _cross_validate(name, added[name], examples, fitter, model.encoder)
            for name in track(list(added))
        ]
        if few := [name for name, own in added.items() if len(own) < CopySettings.few_examples]:
            log.info(
                "so few examples of %s must come from all aspects, or the figures below flatter",
                some(few),
            )
        samples |= keep_samples(examples, added)
    if negatives is not None:
        examples = gather_for(negatives, model.intake)
        fitter = ClassFitter(model.encoder, kept, examples, seed)
        positions = holdout.check_negatives(np.arange(len(examples)))
        learnt.append(_cross_validate(NO_CLASS, positions, examples, fitter, model.encoder))

    trial = Trial(kept.with_classes(learnt))
    gallery = replace(trial.gallery, sharpness=trial.sharpness())
    # The old model and the new are tried on the same negatives: the new ones, if there are any.
    new_negatives = None if negatives is None else learnt[-1].features
    if negatives is not None and kept.no_class:
        gallery = replace(gallery, no_class=_with_witnesses_of(learnt[-1], kept.no_class))
    before = Trial(kept, new_negatives).result() if kept.classes else None
    account = Account(before, trial.result(), named=list(added), may_lose=list(added))
    enrolled = gallery.classes.keys() & [*model.provenance.get("enrolled", []), *added]
    return replace(
        model,
        gallery=gallery,
        samples=samples,
        provenance={**model.provenance, "enrolled": sorted(enrolled)}
        if added
        else model.provenance,
        account=replace(account, remedy=_remedy(account, has_negatives=negatives is not None)),
    )


def _remedy(account: Account, has_negatives: bool) -> str:
    if any(account.harms_to_classes()):
        if has_negatives:
            return "The negatives seem to show a class, or something very like it; take those out"
        return (
            "If the model has this object already, enroll it under its old name. If not, give "
            "more examples, or train again with both"
        )
    if account.after.false_alarms.get("negatives", 0) > account.most_false_alarms:
        return f"If the object was learnt as a negative before, add --remove {NEGATIVES}"
    return "More examples, from more aspects, make a tighter class; so do --negatives"


def _with_witnesses_of(new: LearntClass, earlier: LearntClass) -> LearntClass:
    features = np.vstack([new.features, earlier.features])
    errors = np.concatenate([each.held_out_errors[: len(each.features)] for each in (new, earlier)])
    features, errors = witnesses(features, errors, AutoassociatorSettings.kept_negatives)
    return replace(new, features=features, held_out_errors=errors)


def _cross_validate(
    name: str, positions: Array, examples: Examples, fitter: ClassFitter, encoder: Encoder
) -> LearntClass:
    """The encoder has seen none of these frames, so each fold can be held out in its turn."""
    rows, cut = fitter.rows(name, positions), holdout.hold_out(examples, positions)
    holdout.warn_of_leaks({name: cut})
    features = [encode_held_out(encoder, examples, fold.held).features for fold in cut.folds]
    errors = [
        fitter.fit(rows, fold.fitted).reconstruction_error(own)
        for fold, own in zip(cut.folds, features, strict=True)
    ]
    return fitter.learn(rows, np.concatenate(features), np.concatenate(errors), cut.is_fresh)
