"""Learning the encoder, by whichever objective the recipe names."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from kaadar.classes.examples import evenly
from kaadar.model.frames import Array
from kaadar_train.data.augmentation import Augmenter
from kaadar_train.data.batches import NONE_OF_THEM, UNLABELLED
from kaadar_train.data.motions import MotionAugmenter
from kaadar_train.data.split import Split
from kaadar_train.features.centring import Centring, plan_centring
from kaadar_train.features.encoder import NetworkEncoder
from kaadar_train.features.entropy import maximise_information
from kaadar_train.features.network import Architecture, FeatureNetwork, plan_architecture
from kaadar_train.features.preprocessing import Preprocessing, plan_preprocessing
from kaadar_train.papers.parzen_grid import descend
from kaadar_train.progress import track
from kaadar_train.recipe import Recipe
from kaadar_train.settings import FeatureSettings

SAMPLE = 256  # examples: enough to show a channel's loudness or a layer's range


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeat exactly, and leave the caller's random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def learn_encoder(
    split: Split, recipe: Recipe, seed: int, progress: bool
) -> tuple[NetworkEncoder, Array, Array]:
    """The encoder, and its features of made-up maps: some that are empty, and some decoys."""
    examples, settings = split.examples, recipe.features
    groups = {number: part.fitted for number, part in enumerate(split.classes.values(), 1)}
    groups[UNLABELLED] = split.unlabelled
    if split.negatives and settings.objective == "information":
        groups[NONE_OF_THEM] = split.negatives.fitted
    positions = np.concatenate(list(groups.values()))
    targets = np.repeat(list(groups), [len(own) for own in groups.values()])

    def inputs(among: Array, most: int) -> Tensor:
        return torch.from_numpy(examples.inputs(evenly(among, most)))

    preprocessing: Centring | Preprocessing
    augmenter: MotionAugmenter | Augmenter
    if examples.intake.profiled:
        preprocessing = plan_centring(examples.intake)
        augmenter = MotionAugmenter(examples, preprocessing, recipe.augmentation, seed)
    else:
        sample = inputs(np.arange(len(examples)), SAMPLE)
        preprocessing = plan_preprocessing(examples.intake, sample, settings)
        augmenter = Augmenter(examples, preprocessing, recipe.augmentation, seed)
    architecture = plan_architecture(preprocessing.map_shape, settings, examples.intake.profiled)
    with seeded(seed):
        if settings.objective == "information":
            labelled = torch.from_numpy(positions), torch.from_numpy(targets)
            network = maximise_information(architecture, augmenter, *labelled, settings, progress)
        elif settings.objective == "grid":
            maps = preprocessing(inputs(positions, settings.most_grid_frames))[0]
            network = _spread_over_grid(architecture, maps, settings, progress)
        else:
            network = FeatureNetwork(architecture).freeze()

    views = augmenter.draw(torch.from_numpy(evenly(positions, 2 * SAMPLE)))
    maps = torch.cat([preprocessing(inputs(positions, 2 * SAMPLE))[0], views])
    peaks = [float((maps := layer(maps).relu_()).max()) for layer in network.convolutions]
    widest_range = min(float(maps.min()), 0), float(maps.max())
    encoder = NetworkEncoder(recipe, preprocessing, network, widest_range, tuple(peaks[:-1]))
    # Only a network that was trained against made-up maps gives them features of their own.
    noise = decoys = np.empty((0, network.outputs), np.float32)
    if settings.objective == "information":
        noise = network(augmenter.empty_maps(recipe.augmentation.kept_made_up)).numpy()
    if len(noise) and recipe.augmentation.decoys and isinstance(augmenter, Augmenter):
        chosen = np.random.default_rng(seed).choice(np.flatnonzero(targets > 0), len(noise))
        sources = (torch.from_numpy(each[chosen]) for each in (positions, targets))
        decoys = network(augmenter.decoys(*sources)).numpy()
    return encoder, noise, decoys


def _spread_over_grid(
    architecture: Architecture, maps: Tensor, settings: FeatureSettings, progress: bool
) -> FeatureNetwork:
    network = FeatureNetwork(architecture)
    iterations = islice(descend(network, maps, settings), settings.steps or settings.grid_steps)
    for _ in track(iterations, "learning features", progress):
        pass
    return network.freeze()
