"""The models that kaadar is compared with. Those for chips give a class and a novelty score."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn import functional

from kaadar.classes.copies import viewer_for
from kaadar.classes.gathering import gather_for
from kaadar.classes.labelled import from_arrays
from kaadar.model.frames import centre_crop, prepare
from kaadar.motion.profiles import moving_bins
from kaadar.stream.decisions import Decision
from kaadar.stream.spotting import Spotter
from kaadar_train.data.augmentation import Augmenter
from kaadar_train.data.gathering import gather
from kaadar_train.features.entropy import one_cycle
from kaadar_train.features.preprocessing import Preprocessing
from kaadar_train.recipe import MOTION, parse_recipe

BATCH = 32


def two_at_a_time():
    """Workers that leave each other a core."""
    return ProcessPoolExecutor(2, get_context("spawn"), _one_thread)


def _one_thread():
    torch.set_num_threads(1)
    threadpool_limits(1)


def a_convnet(classes):
    """The layer plan of A-ConvNet (Chen et al., 2016), for 88x88 chips.

    Batch norms take the place of its dropout. They speed up training, and fold away afterwards.
    """
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 64, 6), nn.MaxPool2d(2), nn.BatchNorm2d(64), nn.ReLU()),
        *(nn.Conv2d(64, 128, 5), nn.BatchNorm2d(128), nn.ReLU()),
        *(nn.Conv2d(128, classes, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )


def train_cnn(chips, labels, seed, seconds, side=88):
    """Train for that long on kaadar's own views, decoys and empty maps. Gives three deciders."""
    torch.manual_seed(seed)
    examples = gather(from_arrays(chips, labels, 1), None, (side,), 1, "magnitude")
    names, targets = np.unique(examples.labels, return_inverse=True)
    plan, settings = Preprocessing(examples.intake), parse_recipe("", "chip").augmentation
    augmenter, targets = Augmenter(examples, plan, settings, seed), torch.from_numpy(targets)
    network = a_convnet(len(names) + 1).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    has_bfloat16, began = (
        torch.cpu.get_capabilities().get("avx512_bf16", False),
        time.process_time(),
    )
    while (done := (time.process_time() - began) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = 3e-3 * one_cycle(done)
        chosen, others = torch.randint(len(targets), (BATCH + 4,)).split(BATCH)
        maps = torch.cat([augmenter.draw(chosen), augmenter.decoys(others, targets[others])])
        maps = torch.cat(
            [maps + settings.noise * augmenter.noise(len(maps)), augmenter.empty_maps(2)]
        )
        wanted = functional.pad(targets[chosen], (0, len(maps) - BATCH), value=len(names))
        with torch.autocast("cpu", enabled=has_bfloat16):
            loss = functional.cross_entropy(network(maps), wanted, label_smoothing=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    network.eval().requires_grad_(False)
    seen = {}

    def run(chips):
        """The classes' probabilities, and the last hidden layer. Each set of chips is run once."""
        if id(chips) not in seen:
            inputs = np.concatenate([prepare(chip[None], examples.intake)[0] for chip in chips])
            maps = plan(torch.from_numpy(inputs)[:, None])[0]
            hidden = torch.cat([network[:-3](part) for part in maps.split(64)])
            odds = network[-3:](hidden).softmax(1)[:, :-1]
            seen[id(chips)] = chips, odds.numpy(), functional.normalize(hidden.flatten(1)).numpy()
        return seen[id(chips)][1:]

    def deciding_by(novelty):
        return lambda chips: (names[run(chips)[0].argmax(axis=1)], novelty(chips))

    scores = feature_scores(lambda chips: run(chips)[1], chips, labels)
    scores["softmax"] = lambda chips: 1 - run(chips)[0].max(axis=1)
    return {f"CNN, {name}": deciding_by(novelty) for name, novelty in scores.items()}


def train_gesture_cnn(data, card, seed, steps=1200):
    """Three Conv1d layers and a softmax, of 17,000 to 22,000 weights, on kaadar's own examples and
    views, with rest as a class. Gives a function from frames to events, by kaadar's `Spotter`."""
    torch.manual_seed(seed)
    examples = gather_for(data, card)
    names, targets, sizes = np.unique(examples.labels, return_inverse=True, return_counts=True)
    view = viewer_for(
        examples.surrounds, card, parse_recipe("", card.kind, MOTION).augmentation, seed
    )
    layers, width = [], card.row_shape[-1]
    for filters, stride in (
        ((32, 1), (32, 2), (32, 2)) if width > 64 else ((48, 1), (48, 2), (48, 2))
    ):
        layers += [nn.Conv1d(width, filters, 3, stride, 1), nn.BatchNorm1d(filters), nn.ReLU()]
        width = filters
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * card.window // 4, len(names)))

    def logits(windows):
        windows = torch.from_numpy(np.ascontiguousarray(windows))
        return network((windows - windows.mean(dim=(1, 2), keepdim=True)).transpose(1, 2))

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    odds = torch.from_numpy(np.where(targets == len(names) - 1, len(names) - 1, 1) / sizes[targets])
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 5e-3 * one_cycle((step + 0.5) / steps)
        chosen = torch.multinomial(odds, 128).numpy()
        loss = functional.cross_entropy(logits(view(chosen)), torch.from_numpy(targets[chosen]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    network.eval().requires_grad_(False)

    def spot(frames):
        profiles, spotter = prepare(frames, card)[0][:, 0, 0], Spotter(card, hold=0)
        windows = np.lib.stride_tricks.sliding_window_view(profiles, card.window, axis=0)
        sure, best = logits(windows.swapaxes(1, 2)).softmax(1).max(1)
        # The odds against the best class take the place of novelty.
        odds = np.pad(((1 - sure) / sure).numpy(), (card.window - 1, 0), constant_values=9)
        labels = np.where(odds < 1, names[np.pad(best, (card.window - 1, 0))], None).tolist()
        for seq, moving in enumerate(moving_bins(profiles, card.shape)):
            decision = Decision("", seq, 0.0, "known", labels[seq], None, odds[seq], "")
            spotter.follow(decision, moving, 1.0, None, False)
        return [(event.seq, event.label) for event in spotter.events]

    return spot


def feature_scores(encode, chips, labels):
    """The two usual scores of novelty on a network's unit features."""
    own = encode(chips).astype(float)
    names, targets = np.unique(labels, return_inverse=True)
    means = np.stack([own[labels == name].mean(axis=0) for name in names])
    whitening = np.linalg.cholesky(LedoitWolf().fit(own - means[targets]).precision_)

    def mahalanobis(chips):
        white = encode(chips) @ whitening
        return np.min([np.square(white - mean).sum(axis=1) for mean in means @ whitening], axis=0)

    return {
        "nearest neighbour": lambda chips: 1 - (encode(chips) @ own.T).max(axis=1),
        "Mahalanobis": mahalanobis,
    }


def standardised(frames):
    roots = np.sqrt(frames.astype(np.float32)).reshape(len(frames), -1)
    return (roots - roots.mean(1, keepdims=True)) / (roots.std(1, keepdims=True) + 1e-6)


def train_svm(chips, labels, seed):
    """80 principal components of 64x64 crops, then an RBF SVM. Novelty falls with its margin."""

    def vectors(chips):
        return standardised(centre_crop(chips, 64, 64))

    svm = make_pipeline(PCA(80, random_state=seed), SVC(C=10)).fit(vectors(chips), labels)

    def decide(chips):
        margins = svm.decision_function(vectors(chips))
        return svm.classes_[margins.argmax(axis=1)], np.exp(-margins.max(axis=1))

    return {"PCA + SVM": decide}
