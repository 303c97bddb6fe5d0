"""`enroll` and `calibrate` for frames that are already in memory."""

import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from kaadar.classes import calibrating, enrolling
from kaadar.classes.labelled import DataSet, Inputs, Labels, from_arrays, negatives_from_arrays
from kaadar.classes.model import Model
from kaadar.classes.motions import told
from kaadar.errors import DataError
from kaadar.model.card import Intake

Rest = ParamSpec("Rest")

FORCE = "With force=True the change is made all the same"


def enroll(
    model: Model[Any],
    frames: Inputs | None = None,
    labels: Labels | str | None = None,
    *,
    negatives: Inputs | None = None,
    remove: Collection[str] = (),
    extend: bool = False,
    groups: Labels | None = None,
    gestures: Collection[str] = (),
    states: Collection[str] = (),
    seed: int = 0,
    force: bool = False,
) -> Model[Any]:
    """A new model with classes added, replaced or removed. `labels` may be one name for all."""
    intake = model.intake
    names = [remove] if isinstance(remove, str) else [str(name) for name in remove]
    data = _data_set(frames, labels, intake, groups)
    empty, kinds = _negatives(negatives, intake), told(gestures, states)
    new = enrolling.enroll_classes(model, data, empty, names, seed, kinds, extend=extend)
    if not force:
        new.refuse_harm(FORCE)
    return new


def calibrate(
    model: Model[Any],
    frames: Inputs | None = None,
    labels: Labels | str | None = None,
    *,
    accept: float | None = None,
    negatives: Inputs | None = None,
    false_alarms: float | None = None,
    sensitivity: float | Mapping[str, float] | None = None,
    force: bool = False,
) -> Model[Any]:
    """A new model with other thresholds, as `kaadar calibrate` makes it."""
    intake, aims = model.intake, calibrating.Aims(accept, false_alarms, sensitivity)
    data = _data_set(frames, labels, intake)
    new = calibrating.recalibrate(model, data, _negatives(negatives, intake), aims)
    if not force:
        new.refuse_harm(FORCE)
    return new


def _data_set(
    frames: Inputs | None, labels: Labels | str | None, intake: Intake, groups: Labels | None = None
) -> DataSet | None:
    if frames is None:
        return None
    if labels is None:
        raise DataError("the frames need labels")
    labels = [labels] * len(frames) if isinstance(labels, str) else labels
    return from_arrays(frames, labels, intake.window, groups, intake.front_end)


def _negatives(frames: Inputs | None, intake: Intake) -> DataSet | None:
    return negatives_from_arrays(frames, intake.window, intake.front_end)


def accepting_paths(
    change: Callable[Concatenate[Model[Any], Rest], Model[Any]],
    load: Callable[[str | Path], Model[Any]],
) -> Callable[Concatenate[Model[Any] | str | Path, Rest], Model[Any]]:
    """Let one of the functions above take a file's path in place of a model."""

    @functools.wraps(change)
    def loading(
        model: Model[Any] | str | Path, *rest: Rest.args, **options: Rest.kwargs
    ) -> Model[Any]:
        return change(model if isinstance(model, Model) else load(model), *rest, **options)

    return loading  # type: ignore[return-value]
