"""What each private shortcut is worth, and how this checkout serves beside another one.

    python benchmarks/shortcuts.py model.onnx FOLDER_OF_CHIPS [OTHER_CHECKOUT]

Each variant gets a fresh server and client in every round, and the variants take turns.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import msgpack
import numpy as np
import zmq

from kaadar import Classifier, Client

ROUNDS, SECONDS, IN_FLIGHT = 21, 0.25, 64
WITHOUT = {
    "without `keep_freed_memory`": "shortcuts.keep_freed_memory = lambda: None",
}


def rate(step):
    """Frames a second, where `step` handles some and says how many."""
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        count += step()
    return count / (time.perf_counter() - began)


def bare_rate(endpoint, frames, in_flight):
    header = {"v": 1, "stream": f"bare-{in_flight}", "dtype": "uint8", "shape": frames.shape[1:]}
    requests = cycle(
        [msgpack.packb({**header, "seq": n, "data": f.tobytes()}) for n, f in enumerate(frames)]
    )
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.connect(endpoint)
        for request in islice(requests, in_flight):
            socket.send(request)

        def exchange():
            for request in islice(requests, in_flight):
                socket.recv()
                socket.send(request)
            return in_flight

        return rate(exchange)


def measure(model, chips, patch):
    """One round of one variant. This uses only what every checkout has."""
    frames, classifier = np.load(chips), Classifier(model)
    start = [sys.executable, "-c", f"{patch}\nfrom kaadar.cli import main; main()", "serve", model]
    ports = ["--frames", "tcp://127.0.0.1:*", "--decisions", "tcp://127.0.0.1:*"]
    with subprocess.Popen([*start, *ports], stderr=subprocess.PIPE, text=True) as server:
        endpoint = next(filter(None, (re.search("frames on (.+),", s) for s in server.stderr)))[1]
        with Client(endpoint) as client:
            figures = {
                "64 in flight": bare_rate(endpoint, frames, IN_FLIGHT),
                "1 in flight": bare_rate(endpoint, frames, 1),
                "`Client.classify`": rate(lambda: bool(client.classify(frames[0]))),
                "`stream`, array": rate(lambda: len(list(client.stream(frames)))),
                "`stream`, generator": rate(lambda: len(list(client.stream(iter(frames))))),
                "`Classifier`, alone": rate(lambda: len(classifier.classify(frames[:1]))),
            }
        server.terminate()
    print(json.dumps(figures))


def wrapper_cost(model, chips):
    """Too small to show between processes, so the two ways take turns within this one."""
    from kaadar.model.session import read_model

    classifier, session = Classifier(model), read_model(model)[1]
    ways, times = (classifier._run, session.run), []
    for classifier._run in ways * 100:
        times.append(timeit.timeit(lambda: classifier.classify(chips[:1]), number=200))
    return np.median(times[1::2]) / np.median(times[::2]) - 1


def main(model, folder, other=None):
    from common import hardware, markdown, read_chips

    variants = {"this checkout": ("", None)}
    variants |= {
        name: (f"from kaadar.model import shortcuts; {patch}", None)
        for name, patch in WITHOUT.items()
    }
    variants |= {"the other checkout": ("", Path(other, "runtime").resolve())} if other else {}
    runs = defaultdict(lambda: defaultdict(list))
    with tempfile.NamedTemporaryFile(suffix=".npy") as chips:
        np.save(chips.name, read_chips(folder, 64)[0])
        for _ in range(ROUNDS):
            for name, (patch, path) in variants.items():
                script = f"{patch}\nimport shortcuts; shortcuts.measure{model, chips.name, patch}"
                paths = os.pathsep.join(map(str, filter(None, [path, Path(__file__).parent])))
                environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
                output = subprocess.check_output([sys.executable, "-c", script], env=environment)
                for measured, value in json.loads(output).items():
                    runs[name][measured].append(value)
    ours = {key: np.median(values) for key, values in runs.pop("this checkout").items()}
    rows = [["this checkout, frames/s", *(f"{value:,.0f}" for value in ours.values())]]
    rows += [
        [name, *(f"{np.median(by[key]) / ours[key] - 1:+.1%}" for key in ours)]
        for name, by in runs.items()
    ]
    print(f"{hardware()}\n\n{markdown(['', *ours], rows)}")
    cost = wrapper_cost(model, read_chips(folder, 64)[0])
    print(f"Without `unchecked_run`, a lone frame through `Classifier` takes {cost:+.1%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
