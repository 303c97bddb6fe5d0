"""What each private shortcut is worth, and how this checkout serves beside another one.

    python benchmarks/side_by_side.py model.onnx FOLDER_OF_CHIPS [OTHER_CHECKOUT]

The variants take turns in slices of 50 ms, so that the machine's moods fall on all alike. Each
figure is the median ratio within a turn, over several sets of fresh processes.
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
from contextlib import ExitStack
from itertools import cycle, islice, product
from pathlib import Path

import msgpack
import numpy as np
import zmq

from kaadar import Classifier, Client

SETS, TURNS, SECONDS, IN_FLIGHT = 8, 12, 0.05, 64
WITHOUT_KEEPING = "from kaadar import shortcuts; shortcuts.keep_freed_memory = lambda: None"


def rate(step):
    """Frames a second, where `step` handles some and says how many."""
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        count += step()
    return count / (time.perf_counter() - began)


def bare_step(endpoint, frames, in_flight):
    """A step that sends one frame a message from a bare socket, with that many in flight."""
    header = {"v": 1, "stream": f"bare-{in_flight}", "dtype": "uint8", "shape": frames.shape[1:]}
    requests = cycle(
        [msgpack.packb({**header, "seq": n, "data": f.tobytes()}) for n, f in enumerate(frames)]
    )
    socket, count = zmq.Context.instance().socket(zmq.DEALER), 20 * in_flight
    socket.connect(endpoint)

    def step():
        for request in islice(requests, in_flight):
            socket.send(request)
        for request in islice(requests, count):
            socket.recv()
            socket.send(request)
        return count + len([socket.recv() for _ in range(in_flight)])

    return step


def measure(model, chips, patch):
    """One variant, which measures what each line of its input names. Every checkout can run it."""
    frames, classifier = np.load(chips), Classifier(model)
    start = [sys.executable, "-c", f"{patch}\nfrom kaadar.cli import main; main()", "serve", model]
    ports = ["--frames", "tcp://127.0.0.1:*", "--decisions", "tcp://127.0.0.1:*"]
    with subprocess.Popen([*start, *ports], stderr=subprocess.PIPE, text=True) as server:
        endpoint = next(filter(None, (re.search("frames on (.+),", s) for s in server.stderr)))[1]
        with Client(endpoint) as client:
            steps = {
                "64 in flight": bare_step(endpoint, frames, IN_FLIGHT),
                "1 in flight": bare_step(endpoint, frames, 1),
                "`Client.classify`": lambda: bool(client.classify(frames[0])),
                "`stream`, array": lambda: len(list(client.stream(frames))),
                "`stream`, generator": lambda: len(list(client.stream(iter(frames)))),
                "`Classifier`, alone": lambda: len(classifier.classify(frames[:1])),
            }
            print(json.dumps(list(steps)), flush=True)
            for line in sys.stdin:
                print(rate(steps[line.strip()]), flush=True)
        server.terminate()


def start_variant(model, chips, patch, checkout):
    script = f"{patch}\nimport side_by_side; side_by_side.measure{model, chips, patch}"
    paths = os.pathsep.join(map(str, filter(None, [checkout, Path(__file__).parent])))
    environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes)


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

    variants = {"this checkout": ("", None), "without `keep_freed_memory`": (WITHOUT_KEEPING, None)}
    variants |= {"the other checkout": ("", Path(other, "runtime").resolve())} if other else {}
    runs = defaultdict(lambda: defaultdict(list))
    with tempfile.NamedTemporaryFile(suffix=".npy") as chips:
        np.save(chips.name, read_chips(folder, 64)[0])
        for _ in range(SETS):
            with ExitStack() as stack:
                workers = {
                    name: stack.enter_context(start_variant(model, chips.name, *variant))
                    for name, variant in variants.items()
                }
                measures, *_ = [json.loads(each.stdout.readline()) for each in workers.values()]
                for key, _, name in product(measures, range(TURNS), workers):
                    print(key, file=workers[name].stdin)
                    runs[name][key].append(float(workers[name].stdout.readline()))
    ours = runs.pop("this checkout")
    rows = [["this checkout, frames/s", *(f"{np.median(each):,.0f}" for each in ours.values())]]
    rows += [
        [name, *(f"{np.median(np.divide(by[key], ours[key])) - 1:+.1%}" for key in ours)]
        for name, by in runs.items()
    ]
    print(f"{hardware()}\n\n{markdown(['', *ours], rows)}")
    cost = wrapper_cost(model, read_chips(folder, 64)[0])
    print(f"Without `unchecked_run`, a lone frame through `Classifier` takes {cost:+.1%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
