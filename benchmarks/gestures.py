"""Gestures from uncut recordings to events, beside a small CNN with the same event logic.

    python benchmarks/gestures.py DATA [--alone] [--held-out]

Settings are chosen with --held-out, which reads the training splits alone and keeps the last three
tenths of each back for testing.
"""

import argparse
import csv
import os
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from baselines import train_gesture_cnn, two_at_a_time
from common import WORK, hardware, markdown
from kaadar import Classifier
from kaadar.classes.enrolling import enroll_classes
from kaadar.classes.labelled import LabelledFrames
from kaadar.files.datasets import read_chunks
from kaadar.files.front_ends import radar_of
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files
from kaadar.radar.description import FrontEnd
from kaadar.radar.maps import form_maps
from kaadar_export import export, load
from kaadar_train.training import Options, train_model

KEPT = 0.7


class Take(NamedTuple):
    """A recording of one label, with its true spans."""

    label: str
    frames: np.ndarray
    spans: list


class Set(NamedTuple):
    training: list
    test: list
    rest: list
    window: int
    rate: float
    front_end: FrontEnd | None


def read_frames(path):
    return np.concatenate([chunk.frames for chunk in read_chunks(find_files([path]), Layout())])


def read_takes(listing):
    rows = defaultdict(list)
    for row in csv.DictReader(listing.read_text().splitlines()):
        spans = rows[row["path"], row["label"]]
        spans += [(int(row["start"]), int(row["stop"]))] if row["start"] else []
    return [Take(label, read_frames(listing.parent / p), own) for (p, label), own in rows.items()]


def part(take, first, stop):
    """Some of a recording's repetitions, cut in the pauses."""
    spans = take.spans
    cuts = [0, *((a[1] + b[0]) // 2 for a, b in zip(spans, spans[1:], strict=False)), None]  # noqa: RUF007
    own = [(start - cuts[first], end - cuts[first]) for start, end in spans[first:stop]]
    return Take(take.label, take.frames[cuts[first] : cuts[stop]], own)


def read_set(data, name, held_out):
    if name == "acconeer":
        folder = data / "raw" / "acconeer"
        radar, training = radar_of(folder / "train"), read_takes(folder / "train.csv")
        if held_out:
            cuts = [(take, round(KEPT * len(take.spans))) for take in training]
            training = [part(take, 0, cut) for take, cut in cuts]
            test = [part(take, cut, len(take.spans)) for take, cut in cuts]
        else:
            test = read_takes(folder / "test.csv")
        rest = [] if held_out else [Take("", read_frames(folder / "still-hand.h5"), [])]
        return Set(training, test, rest, 64, radar.frame_rate, FrontEnd(radar, radar.samples))
    training = read_takes(data / "gestures" / "train-streams.csv")
    if held_out:
        is_kept = [int(number % 80 < 80 * KEPT) for number in range(len(training))]
        test, training = (
            [t for t, k in zip(training, is_kept, strict=True) if k == s] for s in (0, 1)
        )
    else:
        test = read_takes(data / "gestures" / "streams.csv")
    return Set(
        training, [t for t in test if t.spans], [t for t in test if not t.spans], 24, 30, None
    )


def labelled(takes, data, by_spans):
    for number, take in enumerate(takes):
        frames = form_maps(take.frames, data.front_end) if data.front_end else take.frames
        labels = [None if by_spans and take.spans else take.label] * len(frames)
        for start, stop in take.spans if by_spans else ():
            labels[start:stop] = [take.label] * (stop - start)
        yield LabelledFrames(take.label, 0, frames, labels[: len(frames)], number)


def spotter(path):
    """Gives a function from frames to the (frame, label) of each gesture announced."""
    classifier = Classifier(path)

    def spot(frames, seqs=None, rate=None):
        stream, events = classifier.stream(), []
        if seqs is None:
            stream.extend(frames)
            events = stream.events
        for frame, seq in zip(frames, () if seqs is None else seqs, strict=False):
            stream.push(frame, int(seq), seq / rate)
            events += stream.events
        return [(event.seq, event.label) for event in events if event.start is not None]

    return spot


def score(events, spans, window):
    """The delay of each hit by its label, and the number of false events."""
    left, delays = list(events), defaultdict(list)
    for label, start, stop in spans:
        if hit := next((e for e in left if e[1] == label and start <= e[0] < stop + window), None):
            left.remove(hit)
            delays[label].append(hit[0] - stop)
    return delays, len(left)


def as_one(takes, seed=0):
    takes = [takes[at] for at in np.random.default_rng(seed).permutation(len(takes))]
    starts = np.cumsum([0, *(len(take.frames) for take in takes)])
    spans = [
        (t.label, a + at, b + at) for t, at in zip(takes, starts, strict=False) for a, b in t.spans
    ]
    return np.concatenate([take.frames for take in takes]), spans


def hits(spot, takes, data):
    frames, spans = as_one(takes)
    delays, false = score(spot(frames), spans, data.window)
    delays = [delay for own in delays.values() for delay in own]
    gestures = max(len(spans), 1)
    return 100 * len(delays) / gestures, 100 * false / gestures, np.median(delays or 0) / data.rate


def at_pace(take, pace):
    places = np.arange(0, len(take.frames) - 1, pace).round().astype(int)
    spans = [(int(start / pace), int(stop / pace)) for start, stop in take.spans]
    return Take(take.label, take.frames[places], spans)


def waving(data, hertz, seconds=12):
    """An echo that swings through the Acconeer's ranges without a pause, over a still stretch."""
    radar, count = data.front_end.radar, round(seconds * data.rate)
    quiet = data.training[0].frames[: data.training[0].spans[0][0] - 10]
    times = np.arange(count)[:, None, None] / data.rate + np.arange(radar.chirps)[:, None] / 1000
    metres = 0.12 + 0.05 * np.cos(2 * np.pi * hertz * times + 0.5 * np.sin(times))
    echo = 700 * np.exp(
        -(((metres - radar.points) / 0.03) ** 2) + 4j * np.pi * metres / radar.wavelength
    )
    return np.concatenate([quiet, np.resize(quiet, (count, *quiet.shape[1:])) + echo[:, None]])


def exactly_right(takes, events_of):
    return 100 * np.mean(
        [[label for _, label in events_of(take)] == [take.label] for take in takes]
    )


def main_figures(spot, data, is_ours):
    yield from zip(
        ("hits", "false for each 100", "delay, s"),
        hits(spot, data.test + data.rest * (not data.front_end), data),
        strict=True,
    )
    for name, pace in (("a fifth slower", 0.8), ("a quarter faster", 1.25)):
        yield f"{name}: hits", hits(spot, [at_pace(take, pace) for take in data.test], data)[0]
    yield "events at rest", sum(len(spot(take.frames)) for take in data.rest)
    if data.front_end:
        yield "events in 48 s of waving", sum(len(spot(waving(data, f))) for f in (0.5, 1, 2, 4))
        return

    def twice(take):
        ((start, stop),), frames = take.spans, take.frames
        pause = np.pad(frames, [(0, 10), (0, 0), (0, 0), (0, 0)], "reflect")[stop : stop + 10]
        return [label for _, label in spot(np.concatenate([frames[:stop], pause, frames[start:]]))]

    def lossy(take):
        kept = np.flatnonzero(random.random(len(take.frames)) >= 0.05)
        return spot(take.frames[kept], kept, data.rate)

    random = np.random.default_rng(0)
    yield "twice: both announced", 100 * np.mean([twice(t) == [t.label] * 2 for t in data.test])
    yield "each recording exactly right", exactly_right(data.test, lambda t: spot(t.frames))
    shifted = [
        exactly_right(data.test, lambda t, by=by: spot(np.roll(t.frames, by, 2))) for by in (-4, 4)
    ]
    yield "range shifted by 4 bins", np.mean(shifted)
    if is_ours:
        halved = exactly_right(data.test, lambda t: spot(t.frames[::2], range(99), data.rate / 2))
        yield "half the frame rate", halved
        yield "one frame in twenty lost", exactly_right(data.test, lossy)


def left_out_figures(spot, data, name):
    frames, spans = as_one([take for take in data.test if take.label == name])
    fired = [seq for seq, _ in spot(frames)]
    share = np.mean([any(a <= seq < b + data.window for seq in fired) for _, a, b in spans])
    yield "left out: fires another", 100 * share
    yield f"left out: {name} fires another", 100 * share


def enrolled_figures(path, data, name):
    own = [take for take in data.training if take.label == name]
    ten = [part(own[0], 0, 10)] if data.front_end else own[:10]
    model = enroll_classes(load(path), labelled(ten, data, by_spans=False), None, (), 0, {})
    export(model, more := path.with_suffix(".more.onnx"))
    new, old = ([take for take in data.test if (take.label == name) == side] for side in (1, 0))
    before, after = (hits(spotter(each), old + data.rest, data) for each in (path, more))
    yield "enrolled from ten: refused without force", 100 * bool(model.account.harms)
    yield "enrolled from ten: its hits", (found := hits(spotter(more), new, data)[0])
    yield f"enrolled from ten: hits of {name}", found
    yield "enrolled from ten: the others' loss", before[0] - after[0]
    yield "enrolled from ten: more false for each 100", after[1] - before[1]


def run(options, which, left_out, seed):
    data, path = read_set(options.data, which, options.held_out), WORK / f"spot{os.getpid()}.onnx"
    takes = [take for take in data.training if take.label != left_out]
    training = list(labelled(takes, data, by_spans=not data.front_end))
    settings = {"window": data.window, "front_end": data.front_end, "rate": data.rate}
    began = time.process_time()
    model = train_model(training, None, None, Options(seed=seed, recipe=options.recipe, **settings))
    figures = [("training, s of processor time", "kaadar", time.process_time() - began)]
    export(model, path)
    methods = {"kaadar": spotter(path)}
    if not options.alone:
        methods["CNN"] = train_gesture_cnn(training, model.card, seed)
    for method, spot in methods.items():
        if left_out:
            rows = [*left_out_figures(spot, data, left_out)]
            rows += enrolled_figures(path, data, left_out) if method == "kaadar" else []
        else:
            rows = [*main_figures(spot, data, method == "kaadar")]
        figures += [(row, method, value) for row, value in rows]
    print(".", end="", flush=True)
    return [(f"{which}: {row}", method, float(value)) for row, method, value in figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", default=["acconeer", "gestures"])
    parser.add_argument("--tasks", nargs="+", default=["all", "left-out"])
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--alone", action="store_true", help="leave out the CNN")
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()

    WORK.mkdir(exist_ok=True)
    jobs, figures = [], defaultdict(lambda: defaultdict(list))
    for which in options.sets:
        names = sorted({take.label for take in read_set(options.data, which, True).test})
        names = [None] * ("all" in options.tasks) + names * ("left-out" in options.tasks)
        jobs += [(which, name, seed) for name in names for seed in options.seeds]
    with two_at_a_time() as pool:
        for found in pool.map(partial(run, options), *zip(*jobs, strict=True)):
            for row, method, value in found:
                figures[row][method].append(value)
    rows = [
        [row, f"{min(by['kaadar']):.3g} to {max(by['kaadar']):.3g}"]
        + [f"{np.mean(by[method]):.3g}" if by[method] else "" for method in ("kaadar", "CNN")]
        for row, by in figures.items()
    ]
    heading = ["percent, unless said", "kaadar's range", "kaadar", "CNN"]
    print(f"\n{hardware()}\n\n{markdown(heading, rows)}")


if __name__ == "__main__":
    main()
