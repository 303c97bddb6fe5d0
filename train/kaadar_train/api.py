"""`train`, `enroll` and `calibrate` for frames that are already in memory."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from kaadar.classes import api
from kaadar.classes.labelled import Inputs, Labels, from_arrays, negatives_from_arrays
from kaadar.classes.model import Model
from kaadar.classes.motions import told
from kaadar.files.front_ends import plan_front_end, radar_of
from kaadar.model.card import Kind, Scale
from kaadar.model.frames import Array, as_numbers
from kaadar_train.checkpoint.file import load
from kaadar_train.features.encoder import NetworkEncoder
from kaadar_train.training import Options, train_model, window_frames

SAMPLE_STEP = 4  # of a clip's frames, when looking for the ranges that matter

enroll = api.accepting_paths(api.enroll, load)
calibrate = api.accepting_paths(api.calibrate, load)


def train(
    frames: Inputs,
    labels: Labels,
    *,
    size: int | tuple[int, int] | None = None,
    kind: Kind | None = None,
    window: int | str = Options.window,
    rate: float | None = None,
    gestures: Collection[str] = (),
    states: Collection[str] = (),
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
    spacing: tuple[float, float] | None = None,
    progress: bool = False,
) -> Model[NetworkEncoder]:
    """Do what `kaadar train` does. `groups` names the recording that each frame came from.

    With `radar`, which is a settings file or a recording with the same settings, frames are raw.
    """
    sides = None if size is None else tuple(np.atleast_1d(size).tolist())
    described = None if radar is None else radar_of(Path(radar))
    rate = rate or (described.frame_rate if described else None)
    window = window_frames(window, rate)
    front_end = plan_front_end(described, _sample(frames, window), max_range) if described else None
    options = Options(
        sides,
        kind,
        window,
        scale,
        accept,
        seed,
        recipe,
        progress,
        front_end,
        rate,
        spacing,
        told(gestures, states),
    )
    read = partial(from_arrays, window=window, front_end=front_end)
    data = read(frames, labels, groups=groups)
    if unlabelled is not None:
        data = chain(data, read(unlabelled, None))
    validation = None if val is None else read(*val)
    return train_model(
        data, validation, negatives_from_arrays(negatives, window, front_end), options
    )


def _sample(frames: Inputs, window: int) -> Iterator[Array]:
    return (each[::SAMPLE_STEP] if window > 1 else each[None] for each in map(as_numbers, frames))
