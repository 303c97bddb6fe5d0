"""Motion, raw frames and scenes through each interface, on a small input and on ten times that.

    python benchmarks/interfaces.py DATA mstar.onnx gestures.onnx acconeer.onnx [OLDER.onnx]

The models are trained on those data sets. OLDER is a model of `gestures` from an earlier release.
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from PIL import Image

from common import hardware, markdown, measured
from gestures import read_frames
from graphs import BATCH, microseconds
from kaadar import Classifier, Client, aio
from kaadar.model.frames import prepare
from kaadar.server.process import ServerProcess

FRAMES, SIDE = 2000, 1280  # the small inputs


def seconds(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


async def stream_async(endpoint, frames):
    async with aio.Client(endpoint) as client:
        async for _ in client.stream(frames):
            pass


def frames_through_each(model, frames, path):
    np.save(path, frames)
    classifier, few = Classifier(model), frames[:FRAMES]
    with ServerProcess(model) as server, Client(server.frames) as client:
        whole = {
            "`Classifier.classify`": seconds(lambda: classifier.classify(frames)),
            "`kaadar predict --events`": measured("predict", model, path, "--events")[1],
            "`Client.stream`": seconds(lambda: list(client.stream(frames))),
            "`aio.Client.stream`": seconds(
                lambda: asyncio.run(stream_async(server.frames, frames))
            ),
            "`kaadar send`": measured("send", path, "--to", server.frames)[1],
        }
        alone = {
            "`Stream.push`": seconds(lambda: list(map(classifier.stream().push, few))),
            "`Client.classify`": seconds(lambda: list(map(client.classify, few))),
        }
    each = {name: own / len(frames) for name, own in whole.items()}
    each |= {name: own / len(few) for name, own in alone.items()}
    return {name: f"{1e6 * own:.0f}" for name, own in each.items()}


def scene_through_each(model, scene, path):
    np.save(path, scene)
    classifier = Classifier(model)
    with ServerProcess(model) as server:
        times = {
            "`Classifier.scan`": seconds(lambda: classifier.scan(scene)),
            "`kaadar scan`": measured("scan", model, path)[1],
            "`kaadar send --scan`": measured("send", "--scan", path, "--to", server.frames)[1],
        }
    return {name: f"{scene.size / 1e6 / own:.1f}" for name, own in times.items()}


def share_of_a_frame(model, frames):
    """What a streamed frame costs the model: preparing it, and the graph on the window it ends."""
    classifier = Classifier(model)
    card = classifier.card
    rows = prepare(frames[: 8 * BATCH + card.window], card)[0]
    windows = np.stack([rows[at : at + card.window] for at in range(8 * BATCH)])
    windows, frames = windows.reshape(-1, *card.input_shape), frames.astype(np.float32)
    for batch in (1, BATCH):
        yield microseconds(classifier.score, windows, batch)
        yield microseconds(lambda own: prepare(own, card), frames, batch)


def side_by_side(title, columns):
    first = next(iter(columns.values()))
    return markdown([title, *columns], [[n, *(own[n] for own in columns.values())] for n in first])


def main(data, mstar, gestures, acconeer, older=None):
    maps = read_frames(Path(data, "gestures/streams/swing_left"))
    raw = read_frames(Path(data, "raw/acconeer/test"))[:, 0].astype(np.complex64)
    tile = np.array(Image.open(min(Path(data, "mstar/clutter/test").iterdir())).convert("L"))
    print(hardware(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.npy")
        columns = {
            f"{count:,} {kind}": frames_through_each(
                model, np.resize(frames, (count, *frames.shape[1:])), path
            )
            for kind, model, frames in (("maps", gestures, maps), ("raw frames", acconeer, raw))
            for count in (FRAMES, 10 * FRAMES)
        }
        print(side_by_side("µs a frame", columns))
        columns = {
            f"{side:,} × {side:,}": scene_through_each(
                mstar, np.pad(tile, (0, side), "symmetric")[:side, :side], path
            )
            for side in (SIDE, round(SIDE * 10**0.5))
        }
        print(side_by_side("megapixels a second", columns))
    heading = ["µs a frame", "alone: graph", "preparing", "in batches: graph", "preparing"]
    rows = [
        [model, *(f"{own:.1f}" for own in share_of_a_frame(model, maps))]
        for model in filter(None, (gestures, older))
    ]
    print(markdown(heading, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
