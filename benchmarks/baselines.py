"""The models that kaadar is compared with on chips. Each gives a class and a novelty score."""

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from torch import nn
from torch.nn import functional

from kaadar.model.frames import centre_crop


def a_convnet(classes):
    """The layer plan of A-ConvNet (Chen et al., 2016), for 88x88 chips."""
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(32, 64, 6), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(64, 128, 5), nn.ReLU(), nn.Dropout()),
        *(nn.Conv2d(128, classes, 3), nn.Flatten()),
    )


def standardised(chips):
    roots = np.sqrt(chips.astype(np.float32))
    return (roots - roots.mean((1, 2), keepdims=True)) / (roots.std((1, 2), keepdims=True) + 1e-6)


def train_cnn(chips, labels, seed):
    """Trained on crops shifted by up to 5 pixels. Its novelty is minus its softmax confidence."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    names, targets = np.unique(labels, return_inverse=True)
    network = a_convnet(len(names)).to(memory_format=torch.channels_last)
    steps, surrounds = max(25 * len(chips) // 32, 800), centre_crop(chips, 98, 98)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps)
    for _ in range(steps):
        chosen, corners = random.choice(len(chips), 32), random.integers(0, 11, (32, 2))
        crops = [
            surrounds[i, y : y + 88, x : x + 88] for i, (y, x) in zip(chosen, corners, strict=True)
        ]
        logits = network(torch.from_numpy(standardised(np.stack(crops)))[:, None])
        optimiser.zero_grad()
        functional.cross_entropy(
            logits, torch.from_numpy(targets[chosen]), label_smoothing=0.1
        ).backward()
        optimiser.step()
        schedule.step()
    network.eval().requires_grad_(False)

    def decide(chips):
        inputs = torch.from_numpy(standardised(centre_crop(chips, 88, 88)))[:, None]
        largest, nearest = torch.cat([network(part).softmax(1) for part in inputs.split(64)]).max(
            dim=1
        )
        return names[nearest.numpy()], -largest.numpy()

    return decide


def train_svm(chips, labels, seed):
    """80 principal components of 64x64 crops, then an RBF SVM. Its novelty is minus the margin."""

    def vectors(chips):
        return standardised(centre_crop(chips, 64, 64)).reshape(len(chips), -1)

    svm = make_pipeline(PCA(80, random_state=seed), SVC(C=10)).fit(vectors(chips), labels)
    return lambda chips: (
        svm.predict(vectors(chips)),
        -svm.decision_function(vectors(chips)).max(1),
    )
