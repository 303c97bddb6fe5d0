"""`train`, `enroll` and `calibrate` for frames that are already in memory."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kaadar.card import Kind, Scale
from kaadar.errors import DataError
from kaadar.files.layout import label_name
from kaadar.files.sources import class_name
from kaadar.frames import Array, as_numbers, frame_shape
from kaadar.text import dimensions
from kaadar_train.checkpoint import as_model
from kaadar_train.enrolment import enroll_classes, recalibrate
from kaadar_train.examples import NO_LABEL, Take
from kaadar_train.model import Model
from kaadar_train.training import Options, train_model

Inputs = Array | Sequence[ArrayLike]  # frames; for a model with a window, clips of any length
Labels = Array | Sequence[Any]

TAKE_FRAMES = 256


def train(
    frames: Inputs,
    labels: Labels,
    *,
    size: int | tuple[int, int] | None = None,
    kind: Kind | None = None,
    window: int = Options.window,
    scale: Scale | None = None,
    val: tuple[Inputs, Labels] | None = None,
    accept: float = Options.accept,
    seed: int = Options.seed,
    recipe: str = Options.recipe,
    unlabelled: Inputs | None = None,
    groups: Labels | None = None,
    progress: bool = False,
) -> Model:
    """Do what `kaadar train` does. `groups` names the recording that each frame came from."""
    sides = None if size is None else tuple(np.atleast_1d(size).tolist())
    options = Options(sides, kind, window, scale, accept, seed, recipe, progress)
    takes = _takes(frames, labels, window, groups)
    if unlabelled is not None:
        takes = chain(takes, _takes(unlabelled, None, window))
    return train_model(takes, None if val is None else _takes(*val, window), options)


def enroll(
    model: Model | str | Path,
    frames: Inputs | None = None,
    labels: Labels | str | None = None,
    *,
    remove: Collection[str] = (),
    groups: Labels | None = None,
    seed: int = 0,
) -> Model:
    """A new model with classes added, replaced or removed. `labels` may be one name for all."""
    model, takes = as_model(model), None
    if frames is not None:
        if labels is None:
            raise DataError("the frames to enroll need labels")
        labels = [labels] * len(frames) if isinstance(labels, str) else labels
        takes = _takes(frames, labels, model.intake.window, groups)
    names = [remove] if isinstance(remove, str) else [str(name) for name in remove]
    return enroll_classes(model, takes, names, seed, progress=False)


def calibrate(
    model: Model | str | Path, frames: Inputs, labels: Labels, *, accept: float | None = None
) -> Model:
    """A new model whose thresholds accept the stated share of frames like these."""
    model = as_model(model)
    return recalibrate(model, _takes(frames, labels, model.intake.window), accept)


def _takes(
    frames: Inputs, labels: Labels | None, window: int, groups: Labels | None = None
) -> Iterator[Take]:
    for name, values in (("labels", labels), ("groups", groups)):
        if values is not None and len(values) != len(frames):
            raise DataError(f"there are {len(frames)} frames or clips, but {len(values)} {name}")
    names = [NO_LABEL] * len(frames)
    if labels is not None:
        names = [class_name(label_name(label)) for label in np.asarray(labels).ravel().tolist()]
        if NO_LABEL in names:
            raise DataError(f"label {names.index(NO_LABEL)} is empty")
    items = [as_numbers(item) for item in frames]
    owners = [None] * len(items) if groups is None else np.asarray(groups).tolist()
    if window > 1:
        for index, (clip, owner) in enumerate(zip(items, owners, strict=True)):
            if clip.ndim < 2:
                raise DataError(f"a clip is (time, height, width); got {dimensions(clip.shape)}")
            group = ("clip", index) if owner is None else owner
            yield Take(f"clip {index}", 0, _with_channels(clip), [names[index]] * len(clip), group)
        return
    alike = groupby(range(len(items)), lambda i: (owners[i], items[i].shape, i // TAKE_FRAMES))
    for (owner, _, _), run in alike:
        first, *rest = run
        part = slice(first, first + 1 + len(rest))
        yield Take("the frames", first, _with_channels(np.stack(items[part])), names[part], owner)


def _with_channels(frames: Array) -> Array:
    return frames.reshape(len(frames), *frame_shape(frames.shape[1:]))
