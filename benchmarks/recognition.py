"""Recognition on MSTAR in field conditions, beside a CNN and PCA + SVM trained on the same chips.

    python benchmarks/recognition.py DATA/mstar [--methods kaadar] [--held-out]

Settings are chosen with --held-out, which reads the training split alone and keeps a quarter of
its azimuths back for testing.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from baselines import train_cnn, train_svm
from common import azimuths, hardware, markdown, read_chips
from kaadar import Classifier
from kaadar.evaluation.accuracy import auroc
from kaadar.model.frames import centre_crop
from kaadar_export import enroll, export, load
from kaadar_train import train

UNSEEN = (("2S1", "D7", "ZIL131"), ("BRDM_2", "BTR60", "T62"), ("BMP2", "BTR70", "T72"))
CONDITIONS = ("other-serials", "other-builds", "steeper-look")
TASKS = ("all", "unseen0", "unseen1", "unseen2", "few")


class Kaadar:
    """Decides with the exported file, as a device would."""

    def __init__(self, model):
        self.model = model
        with tempfile.TemporaryDirectory() as folder:
            export(model, Path(folder, "model.onnx"))
            self._classifier = Classifier(Path(folder, "model.onnx"))
            self.exported = load(Path(folder, "model.onnx"))

    def __call__(self, chips):
        decisions = self._classifier.classify(chips)
        return np.array([d.nearest for d in decisions]), np.array([d.novelty for d in decisions])


def off_centre(chips, random):
    shifts = random.integers(-4, 5, (len(chips), 2))
    return np.stack([np.roll(chip, by, (0, 1)) for chip, by in zip(chips, shifts, strict=True)])


def with_noise(chips, random):
    return np.where(random.random(chips.shape) < 0.1, random.integers(0, 256, chips.shape), chips)


def corner_mosaics(chips):
    """Clutter alone: the four 32x32 corners, tiled so that every method's crop is covered."""
    corners = np.roll(chips, (32, 32), (1, 2))[:, :64, :64]
    return np.pad(corners, [(0, 0), (32, 32), (32, 32)], "wrap")


def foreshortened(chips):
    """A stand-in for a steeper look, for --held-out: a shorter target and half the shadow."""
    rows = np.arange(128) - 64
    sources = np.where(rows > -4, rows / 0.92, -4.3 + 1.9 * (rows + 4)) + 64
    return chips[:, sources.round().clip(0, 127).astype(int)]


def accuracy(decide, chips, labels):
    return np.mean(decide(chips)[0] == labels)


def all_classes(fit, training, test, conditions, random):
    decide, (chips, labels) = fit(*training), test
    nearest, novelty = decide(chips)
    # Only kaadar sets its own threshold. The others get the one that accepts 99% of these chips.
    threshold = 1 if isinstance(decide, Kaadar) else np.quantile(novelty, 0.99)
    yield "test", np.mean(nearest == labels)
    yield "test chips accepted as known", np.mean(novelty <= threshold)
    yield "up to 4 px off centre", accuracy(decide, off_centre(chips, random), labels)
    yield "10% of pixels replaced by noise", accuracy(decide, with_noise(chips, random), labels)
    for name, condition in conditions.items():
        yield name, accuracy(decide, *condition)
    yield "clutter called unknown", np.mean(decide(corner_mosaics(chips))[1] > threshold)
    if isinstance(decide, Kaadar):
        decibels, rates = 20 * np.log10(centre_crop(chips, 64, 64) + 1.0), []
        for offset in (-48, -36, -24, -12, 0, 40):
            nearest, novelty = decide(decibels + offset)
            rates.append(np.mean((nearest == labels) | (novelty > 1)))
        yield "in decibels, right or unknown (worst offset)", min(rates)


def three_unseen(fit, training, test, unseen):
    (chips, labels), new = training, np.isin(training[1], unseen)
    decide = fit(chips[~new], labels[~new])
    novelty, is_unseen = decide(test[0])[1], np.isin(test[1], unseen)
    known, others = novelty[~is_unseen], novelty[is_unseen]
    yield "three classes unseen: AUROC", auroc(known, others)
    yield "rejected at 95% known accepted", np.mean(others > np.quantile(known, 0.95))
    if isinstance(decide, Kaadar):
        yield "rejected at the default threshold", np.mean(others > 1)
        for way, model in (("checkpoint", decide.model), ("ONNX file", decide.exported)):
            nearest, novelty = Kaadar(enroll(model, chips[new], labels[new]))(test[0])
            yield f"those three enrolled in the {way}, all ten tested", np.mean(nearest == test[1])
            yield f"enrolled in the {way}, and accepted", np.mean(novelty[is_unseen] <= 1)


def twenty_a_class(fit, training, test, random):
    chips, labels = training
    chosen = [
        random.choice(np.flatnonzero(labels == name), 20, False) for name in np.unique(labels)
    ]
    chosen = np.sort(np.concatenate(chosen))
    yield "20 labelled chips a class", accuracy(fit(chips[chosen], labels[chosen]), *test)


def run_task(task, fit, training, test, conditions, seed):
    random = np.random.default_rng(seed)
    if task == "all":
        return all_classes(fit, training, test, conditions, random)
    if task == "few":
        return twenty_a_class(fit, training, test, random)
    return three_unseen(fit, training, test, UNSEEN[int(task[-1])])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mstar", type=Path)
    parser.add_argument("--methods", nargs="+", default=["kaadar", "cnn", "svm"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()

    chips, labels, paths = read_chips(options.mstar / "train", 128)
    if options.held_out:
        held = azimuths(options.mstar, paths) // 6 % 4 == 0
        training, test = (chips[~held], labels[~held]), (chips[held], labels[held])
        conditions = {"foreshortened": (foreshortened(test[0]), test[1])}
    else:
        training, test = (chips, labels), read_chips(options.mstar / "test", 128)[:2]
        conditions = {name: read_chips(options.mstar / name, 128)[:2] for name in CONDITIONS}

    def train_kaadar(chips, labels, seed):
        return Kaadar(train(chips, labels, size=64, seed=seed, recipe=options.recipe))

    trainers = {"kaadar": train_kaadar, "cnn": train_cnn, "svm": train_svm}
    figures = defaultdict(lambda: defaultdict(list))
    for method in options.methods:
        for seed in options.seeds:
            for task in options.tasks:

                def fit(chips, labels, method=method, seed=seed):
                    return trainers[method](chips, labels, seed)

                for name, value in run_task(task, fit, training, test, conditions, seed):
                    figures[name][method].append(value)
                    print(f"{method}, seed {seed}, {task}: {name} {value:.4f}", flush=True)
    rows = [
        [name, *(f"{100 * np.mean(by[m]):.2f}" if by[m] else "" for m in options.methods)]
        for name, by in figures.items()
    ]
    print(f"\n{hardware()}\n\n{markdown(['percent', *options.methods], rows)}")


if __name__ == "__main__":
    main()
