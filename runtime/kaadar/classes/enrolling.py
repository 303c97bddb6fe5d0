"""Adding and removing classes, and teaching what is no class. The encoder stays frozen."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from kaadar.classes import holdout
from kaadar.classes.account import Account
from kaadar.classes.examples import Examples, evenly
from kaadar.classes.fitting import ClassFitter, keep_samples, usable, witnesses
from kaadar.classes.gallery import Gallery, LearntClass
from kaadar.classes.gathering import gather_for
from kaadar.classes.labelled import NO_CLASS, DataSet
from kaadar.classes.model import AnyEncoder, Model
from kaadar.classes.motions import check_told, describe_motions
from kaadar.classes.settings import HARM, AutoassociatorSettings, CopySettings
from kaadar.classes.trial import Trial
from kaadar.errors import SettingError
from kaadar.model.frames import Array
from kaadar.motion.settings import MOTION
from kaadar.text import some

log = logging.getLogger(__name__)

NEGATIVES = "negatives"  # removes those that were learnt, unless a class has this name


def enroll_classes(
    model: Model[AnyEncoder],
    data: DataSet | None,
    negatives: DataSet | None,
    remove: Collection[str],
    seed: int,
    told: Mapping[str, bool],
    track: Callable[[list[str]], Iterable[str]] = iter,
    extend: bool = False,
) -> Model[AnyEncoder]:
    """Remove classes, then add or replace those in `data`.

    `told` says of some of those whether they are gestures, and `track` may show progress. With
    `extend`, a class that the model has gains the new examples and is not replaced.
    """
    has_negatives = model.gallery.no_class and not model.gallery.gestures  # whose rest must stay
    forgets = bool(has_negatives) and NEGATIVES in set(remove) - set(model.names)
    removable = [*model.names, NEGATIVES] if forgets else model.names
    if missing := [name for name in remove if name not in removable]:
        raise SettingError(f"cannot remove {some(missing)}: the model has {some(model.names, 20)}")
    kept = model.gallery.without(remove)
    kept = replace(kept, no_class=None) if forgets else kept
    if data is None and not (kept.classes and (remove or negatives)):
        raise SettingError(
            "give frames to enroll, negatives, or classes to remove with one left over"
        )
    samples = {name: own for name, own in model.samples.items() if name not in remove}
    learnt, added, recordings = [], dict[str, Array](), model.recordings[:0]
    if data is not None or negatives is not None:
        # A class that is replaced stays what it was.
        kinds = {name: each.is_gesture for name, each in kept.classes.items()} | dict(told)
        examples = gather_for(chain(data or (), negatives or ()), model.intake, kinds)
        check_told(told, examples)
        describe_motions(examples)
        by_class, recordings = examples.by_class(), examples.recordings
        no_class = by_class.pop(NO_CLASS, None)
        added = usable(by_class, examples, model.encoder) if data is not None else {}
        fitter = ClassFitter(model.encoder, kept, examples, seed, extend)
        learnt += [_cross_validate(n, added[n], examples, fitter) for n in track(list(added))]
        learnt = [_with_witnesses_of(each, fitter.earlier.get(each.name)) for each in learnt]
        few = [name for name, own in added.items() if len(own) < CopySettings.few_examples]
        few = [name for name in few if name not in fitter.earlier]
        if few and model.intake.window == 1:
            log.info(
                "so few examples of %s must come from all aspects, or the figures below flatter",
                some(few),
            )
        samples |= keep_samples(examples, added)
        if no_class is not None and (negatives or len(no_class) >= holdout.FEWEST_EXAMPLES):
            no_class = holdout.check_negatives(no_class) if negatives else no_class
            learnt.append(_cross_validate(NO_CLASS, no_class, examples, fitter))

    trial = Trial(kept.with_classes(learnt))
    gallery = replace(trial.gallery, sharpness=trial.sharpness())
    # The old model and the new are tried on the same negatives: the new ones, if there are any.
    new_negatives = _held(learnt[-1])[0] if learnt and learnt[-1].name == NO_CLASS else None
    if new_negatives is not None and kept.no_class:
        gallery = replace(gallery, no_class=_with_witnesses_of(learnt[-1], kept.no_class))
    before = Trial(kept, new_negatives).result() if kept.classes else None
    twins = list(_twins(kept, learnt))
    account = Account(before, trial.result(), list(added), list(added), twins=twins)
    enrolled = gallery.classes.keys() & [*model.provenance.get("enrolled", []), *added]
    return replace(
        model,
        gallery=gallery,
        samples=samples,
        recordings=recordings,
        provenance={**model.provenance, "enrolled": sorted(enrolled)}
        if added
        else model.provenance,
        account=replace(
            account, remedy=_remedy(account, negatives is not None, bool(gallery.gestures))
        ),
    )


def _twins(old: Gallery, learnt: list[LearntClass]) -> Iterator[tuple[str, str]]:
    """The kept examples of the old gesture may not show this, being from another day."""
    for each in learnt:
        if each.is_gesture and old.gestures:
            nearest, novelty = old.decide(old.errors(each.features))
            counts = np.bincount(nearest[novelty <= HARM.twin], minlength=1)
            other = list(old.classes)[counts.argmax()]
            if other != each.name and 2 * counts.max() > len(nearest):
                yield each.name, other


def _remedy(account: Account, has_negatives: bool, is_motion: bool) -> str:
    if is_motion and not any(account.harms_to_classes()):
        return "It is too like a pause, or part of another gesture; make it more distinct"
    if any(account.harms_to_classes()):
        if has_negatives:
            return "The negatives seem to show a class, or something very like it; take those out"
        return (
            "If the model has this class already, enroll it under its old name with --extend. If "
            "not, give more examples, or train again with both"
        )
    if account.after.false_alarms.get("negatives", 0) > account.most_false_alarms:
        return f"If the object was learnt as a negative before, add --remove {NEGATIVES}"
    return "More examples, from more aspects, make a tighter class; so do --negatives"


def _with_witnesses_of(new: LearntClass, earlier: LearntClass | None) -> LearntClass:
    if earlier is None:
        return new
    features, errors, fitted = map(np.concatenate, zip(_held(new), _held(earlier), strict=True))
    features, errors = witnesses(features, errors, AutoassociatorSettings.kept_negatives)
    errors = errors[: len(features)]
    features = np.vstack([features, evenly(fitted, MOTION.kept_rest)])
    limit = max(new.flatness_limit, earlier.flatness_limit)
    return replace(new, features=features, held_out_errors=errors, flatness_limit=limit)


def _held(learnt: LearntClass) -> tuple[Array, Array, Array]:
    """The features that were held out, their errors, and any features that were fitted on."""
    count = min(len(learnt.features), len(learnt.held_out_errors))
    return learnt.features[:count], learnt.held_out_errors[:count], learnt.features[count:]


def _cross_validate(
    name: str, positions: Array, examples: Examples, fitter: ClassFitter
) -> LearntClass:
    """The encoder has seen none of these frames, so each fold can be held out in its turn."""
    rows, cut = fitter.rows(name, positions), holdout.hold_out(examples, positions)
    holdout.warn_of_leaks({name: cut})
    features = [fitter.held_out(examples, fold.held) for fold in cut.folds]
    errors = [
        fitter.fit(rows, fold.fitted).reconstruction_error(own)
        for fold, own in zip(cut.folds, features, strict=True)
    ]
    return fitter.learn(rows, np.concatenate(features), np.concatenate(errors), cut.is_fresh)
