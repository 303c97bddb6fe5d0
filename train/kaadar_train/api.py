"""`train`, `enroll` and `calibrate` for frames that are already in memory."""

from itertools import chain

import numpy as np

from kaadar.classes import api
from kaadar.classes.labelled import Inputs, Labels, from_arrays, negatives_from_arrays
from kaadar.classes.model import Model
from kaadar.model.card import Kind, Scale
from kaadar_train.checkpoint.file import load
from kaadar_train.features.encoder import NetworkEncoder
from kaadar_train.training import Options, train_model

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
    progress: bool = False,
) -> Model[NetworkEncoder]:
    """Do what `kaadar train` does. `groups` names the recording that each frame came from."""
    sides = None if size is None else tuple(np.atleast_1d(size).tolist())
    options = Options(sides, kind, window, scale, accept, seed, recipe, progress)
    data = from_arrays(frames, labels, window, groups)
    if unlabelled is not None:
        data = chain(data, from_arrays(unlabelled, None, window))
    validation = None if val is None else from_arrays(*val, window)
    return train_model(data, validation, negatives_from_arrays(negatives, window), options)
