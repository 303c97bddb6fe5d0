"""Training features for maximum information, with the Parzen estimate taken at the samples.

Fisher and Principe estimate the outputs' density on a grid (see `parzen_grid`), which cannot grow
past three outputs. This keeps their principle, and works with any number.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from kaadar_train.features import Architecture, FeatureNetwork
from kaadar_train.progress import track
from kaadar_train.recipe import Recipe
from kaadar_train.views import Views

BATCH = 256
JUNK = 24  # maps in each batch that show no object
FEWEST_STEPS, MOST_STEPS, STEPS_AN_EXAMPLE = 400, 3000, 3
MISSCALED_ONE_IN = 8
PARZEN_WIDTH = 0.1  # for each output
LABEL_WEIGHT = 2.0
WEIGHT_DECAY = 0.05
UNLABELLED = -100  # the target that cross_entropy ignores


def information(first: Tensor, second: Tensor) -> Tensor:
    """H(Y) - H(Y | frame) in nats, from the (N, D) features of two views of each of N frames."""
    # -|u - w|² less its |u|² term, which is the same along a row and so cancels.
    logits = (2 * first @ second.T - second.square().sum(dim=1)) / (PARZEN_WIDTH * first.shape[1])
    return math.log(len(first)) - functional.cross_entropy(logits, torch.arange(len(first)))


def maximise_information(
    architecture: Architecture,
    views: Views,
    positions: Tensor,
    targets: Tensor,
    recipe: Recipe,
    progress: bool,
) -> FeatureNetwork:
    """Train on the examples at `positions`. Their `targets` are class numbers, or UNLABELLED."""
    network = FeatureNetwork(architecture, normalised=True)
    junk_class = max(int(targets.max()), 0) + 1
    head = nn.Linear(network.outputs, junk_class + 1)  # lets labels help; dropped afterwards
    steps = recipe.steps or min(max(STEPS_AN_EXAMPLE * len(positions), FEWEST_STEPS), MOST_STEPS)
    optimiser = torch.optim.AdamW(
        [*network.parameters(), *head.parameters()], weight_decay=WEIGHT_DECAY, fused=True
    )
    odds = _sampling_odds(targets)
    count = min(BATCH, len(positions))
    for step in track(range(steps), "learning features", progress):
        optimiser.param_groups[0]["lr"] = recipe.rate * _one_cycle((step + 0.5) / steps)
        chosen = torch.multinomial(odds, count)
        maps = views.draw(positions[chosen], each=2, misscaled=count // MISSCALED_ONE_IN)
        maps.add_(views.noise(len(maps)), alpha=recipe.noise)
        # Junk gets no added noise, or the network would know it by its loudness alone.
        features = network.bounded(torch.cat([maps, views.junk(JUNK)]))
        wanted = torch.cat([targets[chosen].repeat(2), torch.full((JUNK,), junk_class)])
        loss = LABEL_WEIGHT * functional.cross_entropy(head(features), wanted)
        loss = loss - information(features[:count], features[count : 2 * count])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return network.freeze()


def _one_cycle(done: float, warm_up: float = 0.1) -> float:
    return min(done / warm_up, 1) * (1 + math.cos(math.pi * done)) / 2


def _sampling_odds(targets: Tensor) -> Tensor:
    """Favour small classes, so that five frames still count beside fifty thousand."""
    _, inverse, sizes = targets.unique(return_inverse=True, return_counts=True)
    return 1 / sizes[inverse].float()
