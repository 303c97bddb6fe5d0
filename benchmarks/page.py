"""What the live page costs a sensor, and how well it teaches. Needs Chromium.

python benchmarks/page.py cost MODEL.onnx RECORDING
python benchmarks/page.py teach DATA
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import psutil

import gestures
from common import WORK, hardware, markdown
from kaadar import Client
from kaadar.server.process import ServerProcess
from kaadar_export import export
from kaadar_train.training import Options, train_model

RATE, SECONDS, ROUNDS = 30, 10, 4
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"


def post(server, action, **arguments):
    body, headers = json.dumps(arguments).encode(), {"Content-Type": "application/json"}
    urlopen(Request(f"{server.page}/api/{action}", body, headers)).close()


def state(server):
    with urlopen(f"{server.page}/api/state") as response:
        return json.load(response)


@contextmanager
def browser(address):
    """At the lowest priority, since a user's browser is on another machine."""
    flags = [*FLAGS.split(), "disable-component-update", *["no-sandbox"] * (os.geteuid() == 0)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags += [f"user-data-dir={profile}", "remote-debugging-port=0"]
        command = ["chrt", "--idle", "0", "chromium", *(f"--{flag}" for flag in flags), address]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(4)
            yield
            process.terminate()


@contextmanager
def learning(server, frames):
    """The page learns a class again and again."""
    post(server, "begin", name="new", gesture=True)
    with Client(server.frames, "lesson") as client:
        list(client.stream(frames))
    time.sleep(1)
    stopping = threading.Event()

    def learn():
        while not stopping.is_set():
            post(server, "learn")

    (thread := threading.Thread(target=learn)).start()
    yield
    stopping.set()
    thread.join()


def paced(server, frames):
    """Each round trip in µs, and the share of a core that the server and its page take."""
    processes = [first := psutil.Process(server.process.pid), *first.children()]

    def spent():
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    trips, before, began = [], spent(), time.perf_counter()
    with Client(server.frames, "sensor") as client:
        for tick in range(RATE * SECONDS):
            time.sleep(max(began + tick / RATE - time.perf_counter(), 0))
            sent = time.perf_counter()
            client.classify(frames[tick % len(frames)])
            trips.append(1e6 * (time.perf_counter() - sent))
    memory = sum(each.memory_info().rss for each in processes) / 2**20
    return trips[RATE // 3 :], 100 * (spent() - before) / SECONDS, memory


def cost(model, recording):
    frames, live = gestures.read_frames(Path(recording)), shutil.copy(model, WORK / "live.onnx")
    results = {"no page": [], "open in a browser": [], "open, and learning": []}
    for name, own in [*results.items()] * ROUNDS:
        with ExitStack() as stack:
            server = stack.enter_context(ServerProcess(live, *["--web", "0"] * ("open" in name)))
            if "open" in name:
                stack.enter_context(browser(server.page))
            if "learning" in name:
                stack.enter_context(learning(server, frames))
            own.append(paced(server, frames))
    rows = [
        [name, *np.quantile(np.hstack(trips), [0.5, 0.99]), np.mean(shares), max(memory)]
        for name, own in results.items()
        for trips, shares, memory in [zip(*own, strict=True)]
    ]
    heading = ["", "p50 µs", "p99 µs", "% of a core", "MiB"]
    return markdown(heading, [[name, *(f"{x:.0f}" for x in own)] for name, *own in rows])


def teach(folder):
    """Each Acconeer gesture in turn is left out, and then replayed ten times into the page."""
    data, rows, live = gestures.read_set(Path(folder), "acconeer", False), [], WORK / "live.onnx"
    options = Options(window=data.window, front_end=data.front_end, rate=data.rate)
    for take in data.training:
        others = [each for each in data.training if each is not take]
        export(train_model(gestures.labelled(others, data, False), None, None, options), live)
        new, old = ([t for t in data.test if (t.label == take.label) == side] for side in (1, 0))
        before = gestures.hits(gestures.spotter(live), old + data.rest, data)
        with ServerProcess(live, "--web", "0") as server, Client(server.frames) as client:
            post(server, "begin", name=take.label, gesture=True)
            sent = len(list(client.stream(gestures.part(take, 0, 10).frames)))
            while state(server)["lesson"]["frames"] < sent:
                time.sleep(0.05)
            times = [time.perf_counter()]
            post(server, "learn")
            times.append(time.perf_counter())
            count = state(server)["lesson"]["count"]
            post(server, "accept")
            times.append(time.perf_counter())
        spot = gestures.spotter(live)
        found, after = gestures.hits(spot, new, data), gestures.hits(spot, old + data.rest, data)
        figures = count, *found[:2], before[0] - after[0], after[1] - before[1], *np.diff(times)
        rows.append([take.label, *(f"{each:.3g}" for each in figures)])
    heading = (
        "counted",
        "hits",
        "false",
        "others' loss",
        "their more false",
        "learn, s",
        "accept, s",
    )
    return markdown(["", *heading], rows)


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    table = {"cost": cost, "teach": teach}[sys.argv[1]](*sys.argv[2:])
    print(f"{hardware()}\n\n{table}")
