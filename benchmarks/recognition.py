"""Recognition on MSTAR in field conditions, beside a CNN and PCA + SVM trained on the same chips.

    python benchmarks/recognition.py DATA/mstar [--alone] [--held-out]

Settings are chosen with --held-out, which reads the training split alone and keeps a quarter of
its azimuths back for testing. The CNN gets as much processor time as kaadar took.
"""

import argparse
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import conditions
from baselines import feature_scores, train_cnn, train_svm, two_at_a_time
from common import WORK, hardware, markdown, read_chips
from kaadar import Classifier
from kaadar.evaluation.accuracy import auroc
from kaadar_export import enroll, export, load
from kaadar_train import train

# Each seed leaves out another three, so that no one choice decides the mean.
UNSEEN = (("BTR60", "T62", "ZIL131"), ("2S1", "BRDM_2", "D7"), ("BMP2", "BTR70", "T72"))
TASKS = ("all", "unseen", "few")


def read_data(mstar, held_out, random):
    *training, azimuths = conditions.read_masked(mstar, "train")
    if held_out:
        held = conditions.is_held_out(azimuths)
        training, test = ([each[side] for each in training] for side in (~held, held))
        others = {"foreshortened": (conditions.foreshortened(test[0]), test[1])}
        negatives = {"clutter": conditions.read_clutter(mstar / "clutter" / "train")}
    else:
        test = conditions.read_masked(mstar, "test")[:3]
        others = {n: read_chips(mstar / n, conditions.SIDE)[:2] for n in conditions.CONDITIONS}
        negatives = {
            "clutter": conditions.read_clutter(mstar / "clutter" / "test"),
            "the confuser": conditions.read_confuser(mstar / "confuser"),
        }
    return SimpleNamespace(
        training=training[:2],
        test=test[:2],
        moved=conditions.on_new_ground(*test, training, random),
        others=others,
        negatives=negatives,
        spoiled={
            "up to 4 px off centre": conditions.off_centre(test[0], random),
            "10% of pixels replaced by noise": conditions.with_noise(test[0], random),
        },
    )


def exported(model, path):
    """Decides with the exported file, as a device would."""
    export(model, path)
    classifier = Classifier(path)

    def decide(chips):
        decisions = classifier.classify(chips)
        return np.array([d.nearest for d in decisions]), np.array([d.novelty for d in decisions])

    return decide


def all_classes(decide, threshold, data):
    labels = data.test[1]
    for name, (own, truth) in {
        "test": data.test,
        "new ground": (data.moved, labels),
        **data.others,
    }.items():
        nearest, novelty = decide(own)
        yield f"{name}: nearest class", np.mean(nearest == truth)
        yield f"{name}: right", np.mean((nearest == truth) & (novelty <= threshold))
        yield f"{name}: wrong", np.mean((nearest != truth) & (novelty <= threshold))
    for name, own in data.spoiled.items():
        yield f"{name}: nearest class", np.mean(decide(own)[0] == labels)
    for name, own in data.negatives.items():
        yield f"{name} accepted", np.mean(decide(own)[1] <= threshold)


def wrong_scale(decide, chips, labels):
    rates = []
    for offset in (-48, -36, -24, -12, 0, 40):
        nearest, novelty = decide(conditions.in_decibels(chips) + offset)
        rates.append(np.mean((nearest != labels) & (novelty <= 1)))
    yield "in decibels: wrong, at the worst offset", max(rates)


def three_unseen(decide, threshold, data, is_unseen):
    for name, chips in (("own ground", data.test[0]), ("new ground", data.moved)):
        novelty = decide(chips)[1]
        yield f"three unseen, {name}: AUROC", auroc(novelty[~is_unseen], novelty[is_unseen])
        yield f"three unseen, {name}: accepted", np.mean(novelty[is_unseen] <= threshold)


def enrolled(path, data, unseen, random):
    model, (chips, labels), truth = load(path), data.training, data.test[1]
    new, path = np.isin(labels, unseen), path.with_suffix(".enrolled.onnx")
    more = enroll(model, chips[new], labels[new], force=True)
    nearest, novelty = exported(more, path)(data.moved)
    yield "those three enrolled: refused without force", bool(more.account.harms)
    yield "those three enrolled, new ground: nearest class", np.mean(nearest == truth)
    yield "those three enrolled, new ground: right", np.mean((nearest == truth) & (novelty <= 1))
    for count in (5, 20):
        for name in unseen * 3:
            few = chips[np.sort(random.choice(np.flatnonzero(labels == name), count, False))]
            more = enroll(model, few, name, force=True)
            decide, row = exported(more, path), f"one enrolled from {count} chips"
            nearest, novelty = decide(data.test[0][truth == name])
            yield f"{row}: right", np.mean((nearest == name) & (novelty <= 1))
            yield f"{row}: clutter accepted", np.mean(decide(data.negatives["clutter"])[1] <= 1)
            yield f"{row}: refused without force", bool(more.account.harms)


def run(options, task, seed):
    """Gives (row, method, value) for each figure."""
    random, unseen = np.random.default_rng(seed), UNSEEN[seed % len(UNSEEN)]
    data, path = read_data(options.mstar, options.held_out, random), WORK / f"{task}{seed}.onnx"
    chips, labels = data.training
    chosen = np.flatnonzero(~np.isin(labels, unseen if task == "unseen" else ()))
    if task == "few":
        own = (np.flatnonzero(labels == name) for name in np.unique(labels))
        chosen = np.sort(np.concatenate([random.choice(each, 20, False) for each in own]))
    chips, labels, began = chips[chosen], labels[chosen], time.process_time()
    model = train(chips, labels, size=64, seed=seed, recipe=options.recipe)
    seconds, ours = time.process_time() - began, exported(model, path)
    methods = {}
    if task == "unseen":
        for name, score in feature_scores(lambda x: model(x).features, chips, labels).items():
            methods[f"its features, {name}"] = lambda x, score=score: (None, score(x))
    if not options.alone:
        methods |= train_cnn(chips, labels, seed, seconds) | train_svm(chips, labels, seed)

    # Only kaadar sets its own thresholds. The others get the one that accepts as many test chips.
    is_known, figures = np.isin(data.test[1], labels), []
    accepted = np.mean(ours(data.test[0])[1][is_known] <= 1)
    for method, decide in {"kaadar": ours, **methods}.items():
        nearest, novelty = decide(data.test[0])
        threshold = 1 if decide is ours else np.quantile(novelty[is_known], accepted)
        if task == "all":
            rows = [*all_classes(decide, threshold, data)]
            rows += wrong_scale(decide, *data.test) if decide is ours else []
        elif task == "unseen":
            rows = [*three_unseen(decide, threshold, data, ~is_known)]
            rows += enrolled(path, data, unseen, random) if decide is ours else []
        else:
            rows = [("20 chips a class: nearest class", np.mean(nearest == data.test[1]))]
        figures += [(row, method, float(value)) for row, value in rows]
    print(f"{task}, seed {seed}: kaadar trained in {seconds:.0f} s", flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mstar", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--alone", action="store_true", help="leave out the CNN and the SVM")
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()

    WORK.mkdir(exist_ok=True)
    jobs = [(task, seed) for task in options.tasks for seed in options.seeds]
    figures = defaultdict(lambda: defaultdict(list))
    with two_at_a_time() as pool:
        for found in pool.map(partial(run, options), *zip(*jobs, strict=True)):
            for row, method, value in found:
                figures[row][method].append(100 * value)
    methods = list(dict.fromkeys(method for by in figures.values() for method in by))
    rows = [
        [
            row,
            f"{min(by['kaadar']):.2f} to {max(by['kaadar']):.2f}",
            *(f"{np.mean(by[method]):.2f}" if by[method] else "" for method in methods),
        ]
        for row, by in figures.items()
    ]
    heading = ["percent", "kaadar's range", *methods]
    print(f"\n{hardware()}\n\n{markdown(heading, rows)}")


if __name__ == "__main__":
    main()
