"""`enroll` and `calibrate` for frames that are already in memory."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from kaadar.classes.enrolling import enroll_classes, recalibrate
from kaadar.classes.labelled import Inputs, Labels, from_arrays
from kaadar.classes.model import Model
from kaadar.errors import DataError

Rest = ParamSpec("Rest")


def enroll(
    model: Model[Any],
    frames: Inputs | None = None,
    labels: Labels | str | None = None,
    *,
    remove: Collection[str] = (),
    groups: Labels | None = None,
    seed: int = 0,
) -> Model[Any]:
    """A new model with classes added, replaced or removed. `labels` may be one name for all."""
    data = None
    if frames is not None:
        if labels is None:
            raise DataError("the frames to enroll need labels")
        labels = [labels] * len(frames) if isinstance(labels, str) else labels
        data = from_arrays(frames, labels, model.intake.window, groups)
    names = [remove] if isinstance(remove, str) else [str(name) for name in remove]
    return enroll_classes(model, data, names, seed)


def calibrate(
    model: Model[Any], frames: Inputs, labels: Labels | str, *, accept: float | None = None
) -> Model[Any]:
    """A new model whose thresholds accept the stated share of frames like these."""
    labels = [labels] * len(frames) if isinstance(labels, str) else labels
    return recalibrate(model, from_arrays(frames, labels, model.intake.window), accept)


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
