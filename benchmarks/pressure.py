"""Traffic that is meant to make the server grow, and a soak with faults mixed in.

    python benchmarks/pressure.py chips.onnx windowed.onnx FOLDER_OF_CHIPS [SCENARIO...]

Each scenario gives its figures, and the tests run short versions of the same functions.
"""

import multiprocessing
import shutil
import signal
import socket as sockets
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import msgpack
import numpy as np
import zmq

from common import hardware, read_chips
from faults import dealer, memory, message, nearest_classes
from kaadar import Classifier, Client, Subscriber
from kaadar.atomic import write_atomically
from kaadar.errors import NoAnswerError
from kaadar.server.process import ServerProcess
from kaadar.wire.link import raise_descriptor_limit
from kaadar.wire.protocol import MAX_FRAMES, MAX_MESSAGE_BYTES

SYNC, STATUS = (msgpack.packb({"v": 1, "op": op}) for op in ("sync", "status"))


def peak(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def settle(socket):
    """Wait for all that a bare socket has sent, and give its counts."""
    socket.send(SYNC)
    while "decided" not in (answer := msgpack.unpackb(socket.recv())):
        pass
    return answer


def block(frames, count, **keys):
    data = np.resize(frames, (count, *frames.shape[1:])).tobytes()
    return message(frames, 0, count=count, data=data, **keys)


def open_streams(endpoint, frames, streams, count=1):
    with dealer(endpoint) as socket:
        for number in range(streams):
            socket.send(block(frames, count, stream=f"stream-{number}", reply=False))
            if number % 256 == 255:
                settle(socket)
        return settle(socket)


def blast(endpoint, frames, producers, each):
    """Messages of the largest size, as fast as they are taken. Gives the summed counts."""
    count = min((MAX_MESSAGE_BYTES - 200) // frames[0].nbytes, MAX_FRAMES)
    with ExitStack() as stack:
        senders = [stack.enter_context(dealer(endpoint, sndhwm=0)) for _ in range(producers)]
        for number, socket in enumerate(senders):
            payload = zmq.Frame(block(frames, count, stream=f"big-{number}", reply=False))
            for _ in range(each):
                socket.send(payload)
        counts = sum((Counter(settle(socket)) for socket in senders), Counter())
    return {"sent": producers * each * count, **{k: counts[k] for k in ("decided", "refused")}}


def large_messages(model, frames, producers, each=300):
    with ServerProcess(model) as server:
        return {**blast(server.frames, frames, producers, each), "peak MiB": peak(server)}


def recorded_windows(windowed, folder, streams=2400):
    """More windowed streams than there is room for, with unknown frames recorded."""
    card = Classifier(windowed).card
    frames = np.random.default_rng(0).random((card.window + 2, *card.shape), np.float32)
    with ServerProcess(windowed, "--record", folder, "--record-only", "unknown") as server:
        counts = open_streams(server.frames, frames, streams, len(frames))
        return {"streams taken": counts["decided"] // len(frames), "peak MiB": peak(server)}


def swap_to_windows(model, windowed, frames, folder, streams=5000):
    live, card = shutil.copy(model, folder / "live.onnx"), Classifier(windowed).card
    with ServerProcess(live) as server, Client(server.frames) as client:
        open_streams(server.frames, frames, streams)
        write_atomically(live, Path(windowed).read_bytes())
        while not client.status()["counters"]["swaps"]:
            time.sleep(0.05)
        maps = np.random.default_rng(0).random((card.window, *card.shape), np.float32)
        open_streams(server.frames, maps, streams, len(maps))
        status = client.status()
        return {
            "streams": len(status["streams"]),
            "limit": status["limits"]["streams"],
            "peak MiB": peak(server),
        }


def deaf_subscriber(endpoint):
    socket = zmq.Context.instance().socket(zmq.SUB)
    socket.linger, socket.rcvhwm = 0, 1
    socket.connect(endpoint)
    socket.subscribe("")
    socket.recv_multipart()  # the status, which proves the subscription
    return socket


def unread_status(model, frames, seconds=90):
    """A subscriber that has stopped, beside 9,000 idle streams."""
    with ServerProcess(model) as server, deaf_subscriber(server.decisions):
        open_streams(server.frames, frames, 9000)
        before = memory(server)
        time.sleep(seconds)
        return {"growth, MiB": peak(server) - before}


def unread_errors(model, frames, messages=3000):
    """A producer and a subscriber that both never read, of decisions with every class's error."""
    payload = zmq.Frame(block(frames, 500, errors=True))
    with (
        ServerProcess(model) as server,
        deaf_subscriber(server.decisions),
        dealer(server.frames, rcvhwm=1, sndhwm=1) as deaf,
        Client(server.frames) as client,
    ):

        def send_until(total):
            for _ in range(total - client.status()["counters"]["decided"] // 500):
                deaf.send(payload)
            while (counters := client.status()["counters"])["decided"] < 500 * total:
                time.sleep(0.05)
            return counters["undelivered_answers"], peak(server)

        _, before = send_until(150)  # which fills the queue of requests, not measured here
        dropped, after = send_until(150 + messages)
        return {"growth, MiB": after - before, "dropped": dropped}


def status_flood(model, frames, questions=200):
    """How long a frame waits while another peer asks for the status of 8,000 streams."""
    with ServerProcess(model) as server, dealer(server.frames) as asker:
        open_streams(server.frames, frames, 8000)
        with Client(server.frames) as client:
            client.classify(frames[0])
            for _ in range(questions):
                asker.send(STATUS)
            times, answered = [time.perf_counter()], 0
            while answered < questions and times[-1] < times[0] + 10:
                client.classify(frames[0])
                times.append(time.perf_counter())
                while asker.poll(0):
                    answered += bool(asker.recv(copy=False))
    return {"answered": answered, "longest round trip, ms": 1000 * np.diff(times).max()}


def everything(windowed, folder):
    """Every limit at once: connections, windows, recording, deaf peers and large messages."""
    card = Classifier(windowed).card
    frames = np.random.default_rng(0).random((card.window + 2, *card.shape), np.float32)
    with ServerProcess(windowed, "--record", folder) as server, ExitStack() as stack:
        raise_descriptor_limit()
        context = zmq.Context()
        context.max_sockets = 4096
        stack.callback(context.destroy, 0)
        idle = [context.socket(zmq.DEALER) for _ in range(2000)]
        for socket in idle:
            socket.connect(server.frames)
            settle(socket)
        with Client(server.frames) as client:
            room = client.status()["limits"]["streams"] - 8
        stack.enter_context(deaf_subscriber(server.decisions))
        deaf = stack.enter_context(dealer(server.frames, rcvhwm=1))
        open_streams(server.frames, frames, room, len(frames))
        for _ in range(2000):
            deaf.send(STATUS)
        return {**blast(server.frames, frames, 4, 120), "peak MiB": peak(server)}


def disturb(endpoints, frames, stop):
    """Bad peers, in turn, until told to stop. This runs in a process of its own."""
    host, port = endpoints[0].removeprefix("tcp://").split(":")
    with deaf_subscriber(endpoints[1]), dealer(endpoints[0], rcvhwm=1) as deaf:
        while not stop.is_set():
            with ExitStack() as stack:
                for _ in range(300):
                    with suppress(OSError):
                        stack.enter_context(sockets.create_connection((host, int(port)), 1))
                for payload in [STATUS, b"junk", block(frames, 100, errors=True)] * 20:
                    with suppress(zmq.Again):
                        deaf.send(payload, zmq.NOBLOCK)
                blast(endpoints[0], frames, producers=2, each=40)
                open_streams(endpoints[0], frames, 3000)


def soak(models, frames, folder, seconds=300):
    """One sensor and one subscriber, through stalls, swaps and bad peers."""
    live = shutil.copy(models[0], folder / "live.onnx")
    wanted = {Classifier(model).id: nearest_classes(model, frames) for model in models}
    options = ["--idle", "5", "--record", folder / "kept", "--record-limit", "200"]
    spawn, heard, sent, wrong, stalls = multiprocessing.get_context("spawn"), Counter(), 0, 0, 0
    with (
        ServerProcess(live, *options) as server,
        Subscriber(server.decisions, stream="mast") as subscriber,
        Client(server.frames, "mast", timeout=1) as client,
    ):
        endpoints, stop = (server.frames, server.decisions), spawn.Event()
        (disturber := spawn.Process(target=disturb, args=(endpoints, frames, stop))).start()

        def listen(timeout):
            nonlocal wrong
            while decision := subscriber.receive(timeout):
                heard[decision.seq] += 1
                wrong += decision.nearest != wanted[decision.model][decision.seq % len(frames)]

        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < seconds:
            if elapsed > 5 * stalls + 1:  # a stall that outlasts the time-out, and then a swap
                stalls += 1
                server.process.send_signal(signal.SIGSTOP)
                threading.Timer(1.5, server.process.send_signal, [signal.SIGCONT]).start()
                write_atomically(live, models[stalls % len(models)].read_bytes())
            with suppress(NoAnswerError):
                client.send(frames[sent % len(frames)])
                sent += 1
            listen(0)
        stop.set()
        disturber.join()
        client.sync()
        listen(1.5)
        status = client.status()
        counters = status["counters"]
        outcomes = counters["decided"] + counters["refused"] + counters["shed"]
        return {
            "sensor's frames": sent,
            "all frames": counters["received"],
            "stalls": stalls,
            "swaps": counters["swaps"],
            "resent": counters["resent"],
            "never published": sent - len(heard),
            "published twice": heard.total() - len(heard),
            "wrong": wrong,
            "unaccounted": counters["received"] - outcomes,
            "healthy": status["healthy"],
            "peak MiB": peak(server),
        }


def main():
    from kaadar_export import export

    model, windowed, chips, *chosen = sys.argv[1:]
    frames = read_chips(chips, 64)[0]

    def with_another_form(folder):
        export(model, folder / "other.onnx", form="quadratic")
        return [Path(model), folder / "other.onnx"]

    scenarios = {
        "two-large": lambda folder: large_messages(model, frames, 2),
        "many-large": lambda folder: large_messages(model, frames, 32, each=40),
        "recorded-windows": lambda folder: recorded_windows(windowed, folder),
        "swap-to-windows": lambda folder: swap_to_windows(model, windowed, frames, folder),
        "unread-status": lambda folder: unread_status(model, frames),
        "unread-errors": lambda folder: unread_errors(model, frames),
        "status-flood": lambda folder: status_flood(model, frames),
        "everything": lambda folder: everything(windowed, folder),
        "soak": lambda folder: soak(with_another_form(folder), frames, folder),
    }
    print(hardware())
    for name in chosen or scenarios:
        with tempfile.TemporaryDirectory() as folder:
            figures = scenarios[name](Path(folder))
        print(
            f"{name}: " + "; ".join(f"{k}: {round(v, 1):,}" for k, v in figures.items()), flush=True
        )


if __name__ == "__main__":
    main()
