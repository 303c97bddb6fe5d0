"""A trained model: preprocessing, then features, then one autoassociator for each class."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kaadar.card import NO_OBJECT, Intake, Kind
from kaadar.frames import as_numbers, prepare
from kaadar_train.autoassociators import Autoassociator
from kaadar_train.features import FeatureNetwork
from kaadar_train.kernels import Kernel
from kaadar_train.preprocessing import Preprocessing
from kaadar_train.recipe import Recipe

BATCH_VALUES = 2**21


@dataclass(frozen=True)
class Encoder:
    """The part that all classes share, and that enrolling leaves as it is."""

    preprocessing: Preprocessing
    network: FeatureNetwork
    widest_range: tuple[float, float]  # of the first dense layer's inputs, for quantising
    junk: Tensor  # features of noise and clutter; none for the papers' recipes

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Features and flatness of (N, time, channels, height, width) inputs."""
        parts = map(self.preprocessing, inputs.split(batch_size(inputs)))
        features, flatness = zip(*((self.network(maps), flat) for maps, flat in parts), strict=True)
        return torch.cat(features), torch.cat(flatness)


@dataclass(frozen=True)
class LearntClass:
    name: str
    autoassociator: Autoassociator
    held_out_errors: Tensor  # of frames that nothing was fitted on
    threshold: float  # a larger reconstruction error is unknown
    flatness_limit: float
    samples: Tensor  # a few real inputs, on which each export is checked


class Outputs(NamedTuple):
    nearest: Tensor
    novelty: Tensor
    errors: Tensor
    features: Tensor


@dataclass(frozen=True)
class Model:
    kind: Kind
    recipe: Recipe
    encoder: Encoder
    kernel: Kernel
    classes: tuple[LearntClass, ...]
    accept: float
    provenance: dict[str, Any]

    @property
    def intake(self) -> Intake:
        return self.encoder.preprocessing.intake

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.classes]

    @property
    def flatness_limit(self) -> float:
        """A frame shows no object if it is flatter than any class allows."""
        return max(each.flatness_limit for each in self.classes)

    def __call__(self, frames: ArrayLike) -> Outputs:
        """What the exported graph gives for (N, ...) frames, or windows of frames."""
        frames = as_numbers(frames)
        if self.intake.window > 1:
            frames = frames.reshape(-1, *frames.shape[2:])
        ready = torch.tensor(prepare(frames, self.intake)[0])
        return self.judge(*self.encoder(ready.view(-1, self.intake.window, *self.intake.shape)))

    def judge(self, features: Tensor, flatness: Tensor) -> Outputs:
        errors = torch.stack(
            [each.autoassociator.reconstruction_error(features) for each in self.classes], dim=1
        )
        least, nearest = errors.min(dim=1)
        thresholds = torch.tensor([each.threshold for each in self.classes])
        novelty = torch.where(
            flatness < self.flatness_limit, least / thresholds[nearest], NO_OBJECT
        )
        return Outputs(nearest, novelty, errors, features)


def batch_size(inputs: Tensor) -> int:
    return max(BATCH_VALUES // inputs.shape[1:].numel(), 1)
