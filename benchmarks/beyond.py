"""Data that the settings for vehicles were not chosen on: aircraft, and range profiles.

python benchmarks/beyond.py DATA
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from baselines import standardised, train_cnn, two_at_a_time
from common import hardware, markdown, read_chips
from kaadar_train import train

SEEDS = (0, 1, 2)


def read_as_they_are(folder):
    paths = sorted(folder.glob("*/*"))
    chips = [np.array(Image.open(path).convert("L")) for path in paths]
    return chips, np.array([path.parent.name for path in paths])


def aircraft(data, seed):
    training, (chips, labels) = (read_as_they_are(data / "aircraft" / n) for n in ("train", "test"))
    began = time.process_time()
    model = train(*training, size=96, seed=seed)
    cnn = train_cnn(*training, seed, time.process_time() - began, side=96)["CNN, softmax"]
    nearest = np.array([model.names[model(chip[None]).nearest[0]] for chip in chips])
    speckle = np.random.default_rng(seed).rayleigh(size=(500, 96, 96))
    return {
        "aircraft, as training foretold": model.provenance["held_out_accuracy"],
        "aircraft": np.mean(nearest == labels),
        "aircraft, speckle accepted": np.mean(model(speckle).novelty <= 1),
        "aircraft, CNN": np.mean(cnn(chips)[0] == labels),
    }


def profiles(data, seed):
    """Each is a 64x64 chip summed across its range."""
    splits = (read_chips(data / "mstar" / split, 64)[:2] for split in ("train", "test"))
    (known, names), (new, labels) = ((chips.sum(axis=2), own) for chips, own in splits)
    model = train(known, names, seed=seed)
    neighbours = (standardised(new) @ standardised(known).T).argmax(axis=1)
    return {
        "range profiles": np.mean(np.array(model.names)[model(new).nearest] == labels),
        "range profiles, nearest neighbour": np.mean(names[neighbours] == labels),
    }


def main(data):
    figures = defaultdict(list)
    with two_at_a_time() as pool:
        jobs = [pool.submit(task, data, seed) for task in (aircraft, profiles) for seed in SEEDS]
        for job in jobs:
            for name, value in job.result().items():
                figures[name].append(100 * value)
            print(".", end="", flush=True)
    rows = [
        (name, f"{np.mean(own):.1f}", ", ".join(f"{value:.1f}" for value in own))
        for name, own in figures.items()
    ]
    print(f"\n{hardware()}\n\n{markdown(['percent', 'mean', 'seeds'], rows)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
