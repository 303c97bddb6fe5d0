"""`train`, `enroll` and `calibrate` for frames that are already in memory."""

from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from kaadar.classes import api
from kaadar.classes.labelled import Inputs, Labels, from_arrays, negatives_from_arrays
from kaadar.classes.model import Model
from kaadar.files.front_ends import plan_front_end, radar_of
from kaadar.model.card import Kind, Scale
from kaadar.model.frames import as_numbers
from kaadar.radar.description import FrontEnd
from kaadar_train.checkpoint.file import load
from kaadar_train.features.encoder import NetworkEncoder
from kaadar_train.training import Options, train_model

SAMPLE_STEP = 4  # of a clip's frames, when looking for the ranges that matter

enroll = api.accepting_paths(api.enroll, load)
calibrate = api.accepting_paths(api.calibrate, load)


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
    negatives: Inputs | None = None,
    groups: Labels | None = None,
    radar: str | Path | None = None,
    max_range: float | None = None,
    progress: bool = False,
) -> Model[NetworkEncoder]:
    """Do what `kaadar train` does. `groups` names the recording that each frame came from.

    With `radar`, which is a settings file or a recording with the same settings, frames are raw.
    """
    sides = None if size is None else tuple(np.atleast_1d(size).tolist())
    front_end = None if radar is None else _front_end(radar, frames, window, max_range)
    options = Options(sides, kind, window, scale, accept, seed, recipe, progress, front_end)
    read = partial(from_arrays, window=window, front_end=front_end)
    data = read(frames, labels, groups=groups)
    if unlabelled is not None:
        data = chain(data, read(unlabelled, None))
    validation = None if val is None else read(*val)
    return train_model(
        data, validation, negatives_from_arrays(negatives, window, front_end), options
    )


def _front_end(path: str | Path, frames: Inputs, window: int, max_range: float | None) -> FrontEnd:
    items = map(as_numbers, frames)
    sample = (clip[::SAMPLE_STEP] if window > 1 else clip[None] for clip in items)
    return plan_front_end(radar_of(Path(path)), sample, max_range)
