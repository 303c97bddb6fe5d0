"""Streams through a real server: a hundred of gestures, and one of changing vehicles.

python benchmarks/streams.py DATA mstar.onnx
"""

import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from common import WORK, azimuths, hardware, markdown, measured, read_chips
from kaadar import Classifier, Client, Subscriber
from kaadar.server.process import ServerProcess


def events_of(server, frames):
    with Subscriber(server.decisions, events=True) as subscriber:
        with Client(server.frames) as client:
            for frame in frames:
                client.send(frame)
        events = list(iter(lambda: subscriber.receive(timeout=0.5), None))
        assert subscriber.missed == 0
    return [event for event in events if not event.silent]


def hundred_streams(model, frames, seconds=5, rounds=7):
    """The share of one core that 100 streams at 30 frames/s take, as the median of some rounds."""
    with ServerProcess(model) as server, ExitStack() as stack:
        process = psutil.Process(server.process.pid)
        clients = [stack.enter_context(Client(server.frames)) for _ in range(100)]
        began, shares = time.perf_counter(), []
        for tick in range(30 * seconds * rounds + 1):
            time.sleep(max(began + tick / 30 - time.perf_counter(), 0))
            if tick % (30 * seconds) == 0:
                shares.append(process.cpu_percent())  # since the last call; the first only starts
            for client in clients:
                client.send(frames[tick % len(frames)])
        elapsed = time.perf_counter() - began
        decided = sum(client.sync()["decided"] for client in clients)
        yield "100 streams at 30 Hz: frames/s decided", decided / elapsed
        yield "100 streams at 30 Hz: % of one core", np.median(shares[1:])


def changing_vehicles(mstar, model):
    """Test chips in runs of 50, each run one vehicle in order of azimuth."""
    chips, labels, paths = read_chips(mstar / "test", 64)
    order = np.argsort(azimuths(mstar, paths))
    own = {name: order[labels[order] == name] for name in np.unique(labels)}
    runs = [
        own[name][i : i + 50] for i in range(0, 300, 50) for name in own if len(own[name]) >= i + 50
    ]
    with ServerProcess(model) as server:
        events = events_of(server, chips[np.concatenate(runs)])
    right = [event for event in events if event.label == labels[runs[event.seq // 50][0]]]
    first = {event.seq // 50: event.seq % 50 + 1 for event in reversed(right)}
    yield "changes of vehicle", len(runs)
    yield "announced within 5 frames", sum(frames <= 5 for frames in first.values())
    yield "slowest announcement, frames", max(first.values())
    yield "wrong events, `unknown` included", len(events) - len(right)


def successive_looks(mstar, model):
    """Other vehicles of the trained types, each as passes of ten chips in their files' order."""
    for folder in ("other-serials", "other-builds"):
        chips, labels, _ = read_chips(mstar / folder, 64)
        classifier, single, announced = Classifier(model), [], []
        for start in range(0, len(chips) - 9, 10):
            if len(set(truth := labels[start : start + 10])) == 1:
                stream = classifier.stream()
                single += [(each.label, truth[0]) for each in stream.extend(chips[start:][:10])]
                announced.append((stream.label, truth[0]))
        for name, said in (("single looks", single), ("the label after ten", announced)):
            yield f"{folder}, {name}: right, %", 100 * np.mean([a == b for a, b in said])
            yield (
                f"{folder}, {name}: wrong, %",
                100 * np.mean([a not in (None, b) for a, b in said]),
            )


def main():
    data, figures = Path(sys.argv[1]), defaultdict(list)
    WORK.mkdir(exist_ok=True)
    frames = np.load(next((data / "gestures" / "streams").rglob("*.npz")))["frames"]
    listing, checkpoint = data / "gestures" / "train-streams.csv", WORK / "gestures.kaa"
    measured("train", listing, "--window", 24, "--rate", 30, "-o", checkpoint)
    measured("export", checkpoint, "-o", WORK / "gestures.onnx")
    sources = [
        hundred_streams(WORK / "gestures.onnx", frames),
        changing_vehicles(data / "mstar", sys.argv[2]),
        successive_looks(data / "mstar", sys.argv[2]),
    ]
    for source in sources:
        for name, value in source:
            figures[name].append(f"{round(value, 1):g}")
    rows = [(name, ", ".join(values)) for name, values in figures.items()]
    print(f"{hardware()}\n\n{markdown(['', 'measured'], rows)}")


if __name__ == "__main__":
    main()
