"""kaadar beside other model servers, interleaved in one run on loopback.

    python benchmarks/serving.py model.onnx FOLDER_OF_CHIPS

Every server gets the same 64x64 uint8 chips from an equally light client: requests are packed in
advance, and each answer is decoded.
"""

import asyncio
import json
import multiprocessing
import select
import socket as sockets
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import msgpack
import numpy as np
import psutil
import zmq

from common import KAADAR, hardware, markdown, read_chips
from faults import dealer, message
from graphs import graph_times
from kaadar import Client, Subscriber, aio

PEERS = ("plain loop", "imagezmq", "mosec", "mosec, batching")
IN_FLIGHT, ROUNDS, SECONDS = 64, 7, 1.0
send = zmq.backend.Socket.send


class ZmqDriver:
    def __init__(self, name, port, frames):
        self.socket = dealer(f"tcp://127.0.0.1:{port}", reconnect_ivl=2)
        self.delimited = name in PEERS
        self.header = json.dumps({"msg": "s", "dtype": "uint8", "shape": [64, 64]}).encode()
        self.header *= name == "imagezmq"
        packed = (message(frames, seq, sender="bench") for seq in range(len(frames)))
        self.requests = cycle([f.tobytes() for f in frames] if self.header else list(packed))

    def ask(self):
        if self.delimited:
            send(self.socket, b"", 2)
        if self.header:
            send(self.socket, self.header, 2)
        send(self.socket, next(self.requests))

    def read(self):
        if self.delimited:
            self.socket.recv()
        return msgpack.unpackb(self.socket.recv())

    def round_trip(self):
        self.ask()
        return self.read()

    def rate(self):
        began, count = time.perf_counter(), IN_FLIGHT
        for _ in range(IN_FLIGHT):
            self.ask()
        while time.perf_counter() - began < SECONDS:
            for _ in range(IN_FLIGHT):
                self.read()
                self.ask()
            count += IN_FLIGHT
        for _ in range(IN_FLIGHT):
            self.read()
        return count / (time.perf_counter() - began)


class HttpDriver:
    """Bare keep-alive sockets, since an HTTP library would cost more than the server."""

    def __init__(self, name, port, frames):
        head = b"POST /inference HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4096\r\n\r\n"
        self.requests, self.port, self.links = cycle([head + f.tobytes() for f in frames]), port, []

    def connect(self, count):
        while len(self.links) < count:
            with suppress(ConnectionRefusedError):
                self.links.append(sockets.create_connection(("127.0.0.1", self.port)))
                self.links[-1].setsockopt(sockets.IPPROTO_TCP, sockets.TCP_NODELAY, 1)
            time.sleep(0.002)

    def read(self, link):
        head, _, body = link.recv(4096).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        return msgpack.unpackb(body or link.recv(4096))

    def round_trip(self):
        if not self.links:
            self.connect(1)
        self.links[0].sendall(next(self.requests))
        return self.read(self.links[0])

    def rate(self):
        self.connect(IN_FLIGHT)
        poller, by_number = select.epoll(), {link.fileno(): link for link in self.links}
        began, count, waiting = time.perf_counter(), 0, IN_FLIGHT
        for link in self.links:
            poller.register(link, select.EPOLLIN)
            link.sendall(next(self.requests))
        while waiting:
            more = time.perf_counter() - began < SECONDS
            for number, _ in poller.poll():
                self.read(by_number[number])
                count, waiting = count + 1, waiting - (not more)
                if more:
                    by_number[number].sendall(next(self.requests))
        return count / (time.perf_counter() - began)


def free_port():
    with sockets.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(name, model, frames):
    """A server that has given its first answer, with its driver."""
    port, decisions = free_port(), f"tcp://127.0.0.1:{free_port()}"
    driver = (HttpDriver if name.startswith("mosec") else ZmqDriver)(name, port, frames)
    driver.frames, driver.decisions = f"tcp://127.0.0.1:{port}", decisions
    command = [sys.executable, Path(__file__).with_name("peers.py"), name, model, str(port)]
    if name == "kaadar":
        command = [*KAADAR, "serve", model, "--frames", driver.frames, "--decisions", decisions]
    began = time.perf_counter()
    with psutil.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            driver.round_trip()
            driver.start_ms = 1000 * (time.perf_counter() - began)
            driver.processes = [process, *process.children(recursive=True)]
            yield driver
        finally:
            process.terminate()


def latencies(round_trip):
    times = [time.perf_counter()]
    while times[-1] - times[0] < SECONDS:
        round_trip()
        times.append(time.perf_counter())
    return 1e6 * np.percentile(np.diff(times), [50, 99])


def stream_rate(client, frames, form=np.asarray):
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        count += sum(1 for _ in client.stream(form(frames)))
    return count / (time.perf_counter() - began)


async def asyncio_figures(endpoint, frames):
    """The asyncio client's round trip, as p50 and p99, and its rate from an array."""
    async with aio.Client(endpoint) as client:
        times = [time.perf_counter()]
        while times[-1] - times[0] < SECONDS:
            await client.classify(frames[0])
            times.append(time.perf_counter())
        began, count = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            count += len([decision async for decision in client.stream(frames)])
    return *(1e6 * np.percentile(np.diff(times), [50, 99])), count / (time.perf_counter() - began)


def listen(endpoint, pipe):
    with Subscriber(endpoint) as subscriber:
        pipe.send("live")
        while subscriber.receive(0.5) is not None:
            pass
        pipe.send(subscriber.missed)


def with_subscriber(driver, client, frames):
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    context.Process(target=listen, args=(driver.decisions, theirs)).start()
    ours.recv()
    rate = stream_rate(client, frames)
    assert ours.recv() == 0, "the subscriber missed decisions"
    return rate


def processor_share(driver, rate, seconds=10):
    def used():
        threads = Path(f"/proc/{driver.processes[0].pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    before, began = used(), time.perf_counter()
    while time.perf_counter() - began < seconds:
        time.sleep(1 / (rate or 1))
        if rate:
            driver.round_trip()
    return 100 * (used() - before) / (time.perf_counter() - began)


def measure(model, frames):
    """Medians over the rounds, by measure and then by server."""
    names, runs = ("kaadar", *PEERS, "echo"), defaultdict(lambda: defaultdict(list))
    for name in names * 5:
        with running(name, model, frames) as driver:
            runs["start"][name].append(driver.start_ms)
    with ExitStack() as stack:
        drivers = {name: stack.enter_context(running(name, model, frames)) for name in names}
        ours, many = drivers["kaadar"], np.tile(frames, (8, 1, 1))
        client = stack.enter_context(Client(ours.frames))
        for _ in range(ROUNDS):
            for name, driver in drivers.items():
                p50, p99 = latencies(driver.round_trip)
                memory = sum(process.memory_info().rss for process in driver.processes) / 2**20
                for key, value in {
                    "p50": p50,
                    "p99": p99,
                    "rate": driver.rate(),
                    "MiB": memory,
                }.items():
                    runs[key][name].append(value)
            p50, p99 = latencies(lambda: client.classify(frames[0]))
            runs["p50"]["Client"].append(p50)
            runs["p99"]["Client"].append(p99)
            runs["rate"]["Client"].append(stream_rate(client, many))
            runs["rate"]["generator"].append(stream_rate(client, many, iter))
            figures = asyncio.run(asyncio_figures(ours.frames, many))
            for key, value in zip(("p50", "p99", "rate"), figures, strict=True):
                runs[key]["aio.Client"].append(value)
            runs["rate"]["subscribed"].append(with_subscriber(ours, client, many))
            for name, value in graph_times(model, frames).items():
                runs["graph"][name].append(value)
        runs["cpu"] = {rate: [processor_share(ours, rate)] for rate in (0, 30)}
    return {key: {name: np.median(each) for name, each in by.items()} for key, by in runs.items()}


def main():
    figures = measure(sys.argv[1], read_chips(sys.argv[2], 64)[0])
    rate, p50, p99, memory, start, graph, cpu = (
        figures[key] for key in ("rate", "p50", "p99", "MiB", "start", "graph", "cpu")
    )
    heading = ["server", "frames/s", "p50 µs", "p99 µs", "MiB", "start ms"]
    rows = [
        [name, *(f"{by[name]:,.0f}" for by in (rate, p50, p99, memory, start))] for name in start
    ]
    rows += [
        [f"kaadar, through `{name}`", *(f"{by[name]:,.0f}" for by in (rate, p50, p99)), "", ""]
        for name in ("Client", "aio.Client")
    ]
    print(f"{hardware()}\n\n{markdown(heading, rows)}")
    print(markdown(["µs a frame", ""], [[name, f"{value:.1f}"] for name, value in graph.items()]))

    def times(*ratios):
        return " / ".join(f"{ratio:.2f}×" for ratio in ratios)

    def against_graph(name):
        return times(*(graph[f"{name}, {n}"] / graph[f"graph, {n}"] for n in ("alone", "batched")))

    best, bare = max(rate[name] for name in PEERS), 1e6 / graph["graph, batched"]
    trips = [by["kaadar"] / by["plain loop"] for by in (p50, p99)]
    sizes = [memory["kaadar"] / memory[name] for name in ("plain loop", "mosec")]
    ratios = {
        "one frame a message, against the best peer": times(rate["kaadar"] / best),
        "`Client.stream`, against the best peer": times(rate["Client"] / best),
        "the same from a generator": times(rate["generator"] / best),
        "`aio.Client.stream`, against the blocking": f"{rate['aio.Client'] / rate['Client']:.0%}",
        "`Client.stream`, against the bare model": f"{rate['Client'] / bare:.0%}",
        "with a subscriber, against without": f"{rate['subscribed'] / rate['Client']:.0%}",
        "round trip p50 / p99, against the plain loop": times(*trips),
        "A-ConvNet against the graph, alone / batched": against_graph("A-ConvNet"),
        "`Classifier` against the graph, alone / batched": against_graph("Classifier"),
        "memory against the plain loop / mosec": times(*sizes),
        "start, against mosec": times(start["kaadar"] / start["mosec"]),
        "processor, idle / at 30 frames/s": f"{cpu[0]:.2f}% / {cpu[30]:.2f}%",
    }
    print(markdown(["ratio", "measured"], ratios.items()))


if __name__ == "__main__":
    main()
