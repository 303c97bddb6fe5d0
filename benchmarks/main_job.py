"""The main job on MSTAR, through the commands and with default settings.

    python benchmarks/main_job.py DATA/mstar

It leaves build/mstar.kaa and build/mstar.onnx for the other benchmarks.
"""

import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from common import WORK, hardware, markdown, measured, read_chips
from kaadar import Classifier, Subscriber
from kaadar.server.process import ServerProcess


def verdicts(decisions):
    return [(decision.nearest, decision.label) for decision in decisions]


def main(mstar):
    WORK.mkdir(exist_ok=True)
    checkpoint, model, quadratic = WORK / "mstar.kaa", WORK / "mstar.onnx", WORK / "quadratic.onnx"
    _, seconds, memory = measured("train", mstar / "train", "--size", 64, "-o", checkpoint)
    measured("export", checkpoint, "-o", model)
    measured("export", checkpoint, "-o", quadratic, "--form", "quadratic")
    summary = json.loads(measured("eval", model, mstar / "test", "--json")[0])

    chips = read_chips(mstar / "test", 64)[0]
    local = verdicts(Classifier(model).classify(chips))
    with ServerProcess(model) as server, Subscriber(server.decisions) as subscriber:
        measured("send", mstar / "test", "--to", server.frames)
        served = verdicts(islice(subscriber, len(chips)))
    lines = measured("predict", model, mstar / "test", "--json")[0].splitlines()
    predicted = [(each["nearest"], each["label"]) for each in map(json.loads, lines)]
    gained = [verdicts(Classifier(model).classify(chips * gain)) for gain in (0.01, 0.37, 100.0)]

    def agreeing(*others):
        same = np.sum([len(set(row)) == 1 for row in zip(local, *others, strict=True)])
        return f"{same:,} of {len(local):,}"

    rows = {
        "training": f"{seconds:.0f} s, {memory:.0f} MiB",
        "right by nearest class": f"{summary['accuracy']:.2%}",
        "accepted as known": f"{summary['accepted']:.2%}",
        "file, factored / quadratic": " / ".join(
            f"{path.stat().st_size / 1e6:.2f} MB" for path in (model, quadratic)
        ),
        "the same by socket, `Classifier` and `predict`": agreeing(served, predicted),
        "the same in both forms": agreeing(verdicts(Classifier(quadratic).classify(chips))),
        "the same at gains of 0.01, 0.37 and 100": agreeing(*gained),
    }
    print(f"{hardware()}\n\n{markdown(['', 'measured'], rows.items())}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
