"""Training features for maximum information, with the Parzen estimate taken at the samples.

Fisher and Principe estimate the outputs' density on a grid (`papers.parzen_grid`), which cannot
grow past three outputs. This keeps their principle, and works with any number.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from kaadar_train.data.augmentation import Augmenter
from kaadar_train.features.network import Architecture, FeatureNetwork
from kaadar_train.progress import track
from kaadar_train.settings import FeatureSettings

UNLABELLED = -100  # the target that cross_entropy ignores


def information(first: Tensor, second: Tensor) -> Tensor:
    """H(Y) - H(Y | frame) in nats, from the (N, D) features of two views of each of N frames."""
    # -|u - w|² less its |u|² term, which is the same along a row and so cancels.
    width = FeatureSettings.parzen_width * first.shape[1]
    logits = (2 * first @ second.T - second.square().sum(dim=1)) / width
    return math.log(len(first)) - functional.cross_entropy(logits, torch.arange(len(first)))


def maximise_information(
    architecture: Architecture,
    augmenter: Augmenter,
    positions: Tensor,
    targets: Tensor,
    settings: FeatureSettings,
    progress: bool,
) -> FeatureNetwork:
    """Train on the examples at `positions`. Their `targets` are class numbers, or UNLABELLED."""
    network = FeatureNetwork(architecture, normalised=True)
    no_class = max(int(targets.max()), 0) + 1
    head = nn.Linear(network.outputs, no_class + 1)  # lets labels help; dropped afterwards
    needed = max(settings.steps_an_example * len(positions), settings.fewest_steps)
    steps = settings.steps or min(needed, settings.most_steps)
    optimiser = torch.optim.AdamW(
        [*network.parameters(), *head.parameters()], weight_decay=settings.weight_decay, fused=True
    )
    odds, count = _sampling_odds(targets), min(settings.batch, len(positions))
    negatives = augmenter.settings.negatives_a_batch
    misscaled = count // augmenter.settings.misscaled_one_in
    for step in track(range(steps), "learning features", progress):
        optimiser.param_groups[0]["lr"] = settings.rate * _one_cycle((step + 0.5) / steps)
        chosen = torch.multinomial(odds, count)
        maps = augmenter.draw(positions[chosen], each=2, misscaled=misscaled)
        maps.add_(augmenter.noise(len(maps)), alpha=augmenter.settings.noise)
        # Negatives get no added noise, or the network would know them by their loudness alone.
        features = network.bounded(torch.cat([maps, augmenter.negatives(negatives)]))
        wanted = torch.cat([targets[chosen].repeat(2), torch.full((negatives,), no_class)])
        loss = settings.label_weight * functional.cross_entropy(head(features), wanted)
        loss = loss - information(features[:count], features[count : 2 * count])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return network.freeze()


def _one_cycle(done: float) -> float:
    return min(done / FeatureSettings.warm_up, 1) * (1 + math.cos(math.pi * done)) / 2


def _sampling_odds(targets: Tensor) -> Tensor:
    """Favour small classes, so that five frames still count beside fifty thousand."""
    _, inverse, sizes = targets.unique(return_inverse=True, return_counts=True)
    return 1 / sizes[inverse].float()
