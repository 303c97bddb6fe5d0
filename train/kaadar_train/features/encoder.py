"""The trained encoder in PyTorch, as the classes see it: NumPy in, NumPy out."""

from dataclasses import dataclass

import numpy as np
import torch

from kaadar.classes.examples import VALUES_AT_ONCE, Examples
from kaadar.classes.model import Encoded, Views
from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar_train.data.augmentation import Augmenter
from kaadar_train.features.centring import Centring
from kaadar_train.features.network import FeatureNetwork
from kaadar_train.features.preprocessing import Preprocessing
from kaadar_train.recipe import Recipe


@dataclass(frozen=True)
class NetworkEncoder:
    recipe: Recipe
    preprocessing: Preprocessing | Centring
    network: FeatureNetwork
    widest_range: tuple[float, float]  # of the first dense layer's inputs, for quantising
    peaks: tuple[float, ...] = ()  # likewise, of the outputs of each convolution but the last

    @property
    def intake(self) -> Intake:
        return self.preprocessing.intake

    def __call__(self, inputs: Array) -> Encoded:
        features, flatness = [], []
        for part in np.array_split(inputs, min(1 + inputs.size // VALUES_AT_ONCE, len(inputs))):
            maps, flat = self.preprocessing(torch.from_numpy(part.copy()))
            features.append(self.network(maps))
            flatness.append(flat)
        return Encoded(torch.cat(features).numpy(), torch.cat(flatness).numpy())

    def views(self, examples: Examples, seed: int) -> Views | None:
        settings = self.recipe.augmentation
        if not settings.views or isinstance(self.preprocessing, Centring):
            return None
        draw = Augmenter(examples, self.preprocessing, settings, seed).draw
        return Views(settings.views, lambda at: self.network(draw(torch.from_numpy(at))).numpy())
