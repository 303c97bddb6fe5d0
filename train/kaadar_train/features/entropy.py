"""Training features for maximum information, with the Parzen estimate taken at the samples.

Fisher and Principe estimate the outputs' density on a grid (`papers.parzen_grid`), which cannot
grow past three outputs. This keeps their principle, and works with any number.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from kaadar_train.data.batches import NONE_OF_THEM, Batches
from kaadar_train.features.muon import Muon
from kaadar_train.features.network import Architecture, FeatureNetwork
from kaadar_train.progress import track
from kaadar_train.settings import FeatureSettings
from kaadar_train.threads import drawn_ahead


def information(first: Tensor, second: Tensor) -> Tensor:
    """H(Y) - H(Y | frame) in nats, from the (N, D) features of two views of each of N frames."""
    # -|u - w|² less its |u|² term, which is the same along a row and so cancels.
    width = FeatureSettings.parzen_width * first.shape[1]
    logits = (2 * first @ second.T - second.square().sum(dim=1)) / width
    return math.log(len(first)) - functional.cross_entropy(logits, torch.arange(len(first)))


@contextmanager
def _rough_products() -> Iterator[None]:
    """Let a processor that has bfloat16 multiply in it. Views are far noisier than that."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@_rough_products()
def maximise_information(
    architecture: Architecture,
    augmenter: Batches,
    positions: Tensor,
    targets: Tensor,
    settings: FeatureSettings,
    progress: bool,
) -> FeatureNetwork:
    """Train on the examples at `positions`. Their `targets` count the classes from 1."""
    network = FeatureNetwork(architecture, normalised=True)
    classes, is_motion = int(targets.max()) + 1, bool(architecture.temporal)
    # The head lets labels help, and is dropped afterwards.
    head = nn.Linear(network.outputs, classes + augmenter.extra_classes)
    needed = max(settings.steps_an_example * len(positions), settings.fewest_steps)
    steps = settings.steps or min(
        needed, settings.motion_steps if is_motion else settings.most_steps
    )
    matrices = [weights for weights in network.linears.parameters() if weights.ndim == 2]
    rest = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    muon = Muon(matrices, settings.weight_decay)
    adam = torch.optim.AdamW(
        [*rest, *head.parameters()], weight_decay=settings.weight_decay, fused=True
    )
    odds, count = _sampling_odds(targets), settings.motion_batch if is_motion else settings.batch
    if is_motion:  # rest is every window that a gesture must be told from, so it gets half
        odds[targets == NONE_OF_THEM] *= max(classes - 1, 1)

    def draw() -> tuple[Tensor, Tensor]:
        chosen = torch.multinomial(odds, min(count, len(positions)))
        return augmenter.batch(positions[chosen], targets[chosen], classes)

    batches = track(drawn_ahead(draw, steps), "learning features", progress, steps)
    for step, (maps, paired) in enumerate(batches):
        adam.param_groups[0]["lr"] = rate = settings.rate * one_cycle((step + 0.5) / steps)
        features, pairs = network.bounded(maps), len(paired)
        wanted = functional.pad(paired.repeat(2), (0, len(maps) - 2 * pairs), value=NONE_OF_THEM)
        loss = settings.label_weight * functional.cross_entropy(head(features), wanted)
        loss = loss - information(features[:pairs], features[pairs : 2 * pairs])
        network.zero_grad()
        head.zero_grad()
        loss.backward()
        adam.step()
        muon.step(settings.muon_rate * rate)
    return network.freeze()


def one_cycle(done: float) -> float:
    return min(done / FeatureSettings.warm_up, 1) * (1 + math.cos(math.pi * done)) / 2


def _sampling_odds(targets: Tensor) -> Tensor:
    """Favour small classes, so that five frames still count beside fifty thousand."""
    _, inverse, sizes = targets.unique(return_inverse=True, return_counts=True)
    return 1 / sizes[inverse].float()
