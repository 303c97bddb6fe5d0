"""A soak and fault run against real server processes, all on this machine.

    python benchmarks/faults.py model.kaa FOLDER_OF_CHIPS [SCENARIO...]

Each scenario gives its figures, and the tests run short versions of the same functions.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

import msgpack
import numpy as np
import psutil
import zmq

from common import KAADAR, hardware, read_chips
from kaadar import Classifier, Client, Subscriber
from kaadar.atomic import write_atomically
from kaadar.server.process import ServerProcess


def memory(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def nearest_classes(model, frames):
    return [decision.nearest for decision in Classifier(model).classify(frames)]


def dealer(endpoint, **options):
    socket = zmq.Context.instance().socket(zmq.DEALER)
    for name, value in {"linger": 0, "rcvtimeo": 30_000, **options}.items():
        setattr(socket, name, value)
    socket.connect(endpoint)
    return socket


def message(frames, seq, **keys):
    frame = frames[seq % len(frames)]
    header = {"v": 1, "stream": "s", "seq": seq, "dtype": frame.dtype.name, "shape": frame.shape}
    return msgpack.packb({**header, "data": frame.tobytes(), **keys})


def soak(models, frames, folder, count=10_000_000, swaps=200):
    """Stream without pause while two models take turns."""
    live = shutil.copy(models[0], folder / "live.onnx")
    ids = [Classifier(model).id for model in models]
    wanted = {id_: nearest_classes(model, frames) for id_, model in zip(ids, models, strict=True)}
    seq = wrong = done = 0
    sizes = []
    with ServerProcess(live) as server, Client(server.frames) as client:
        while done < swaps or seq < count:
            for decision in client.stream(frames):
                expected = wanted[decision.model][seq % len(frames)]
                wrong += decision.seq != seq or decision.nearest != expected
                seq += 1
            if decision.model == ids[done % 2] and seq >= count * done / swaps and done < swaps:
                sizes.append(memory(server))
                done += 1
                write_atomically(live, models[done % 2].read_bytes())
        while client.status()["model"] != ids[done % 2]:
            time.sleep(0.01)
        counters = client.status()["counters"]
    settled = sizes[min(10, swaps - 1) :]
    return {
        "frames": seq,
        "swaps": counters["swaps"],
        "lost": seq - counters["decided"],
        "wrong or out of order": wrong,
        "memory swing after ten swaps, MiB": max(settled) - min(settled),
    }


def swap_stall(large_model, frames, swaps=30):
    """The longest round trip while a large model is loaded again and again, and while it is not."""
    with ServerProcess(large_model) as server, Client(server.frames) as client:

        def longest(seconds):
            times = [time.perf_counter()]
            while times[-1] < times[0] + seconds:
                client.classify(frames[0])
                times.append(time.perf_counter())
            return 1000 * np.diff(times).max()

        calm, stalls = longest(5), []
        for _ in range(swaps):
            server.process.send_signal(signal.SIGHUP)
            stalls.append(longest(0.3))
        return {
            "model, MB": large_model.stat().st_size / 1e6,
            "swaps": client.status()["counters"]["swaps"],
            "longest round trip, ms": max(stalls),
            "the same with no swap, ms": calm,
        }


def malformed(model, frames, count=100_000):
    """Every other message is bad, in one of many ways."""
    random, wanted = np.random.default_rng(0), nearest_classes(model, frames)
    faults = [
        lambda: random.bytes(random.integers(0, 200)),
        lambda: message(frames, 0)[: random.integers(0, 4000)],
        lambda: message(frames, 0, shape=random.integers(65, 999, 2).tolist()),
        lambda: message(frames, 0, dtype="O"),
        lambda: message(frames, 0, stream="a/b"),
        lambda: message(frames, 0, count=int(random.integers(2, 9999))),
        lambda: message(frames, 0, v="1"),
        lambda: b"\x82\xa1v\x01\xa1x" + b"\x91" * 20_000,
    ]
    right = errors = 0
    with ServerProcess(model) as server, dealer(server.frames) as socket:
        for start in range(0, count, 25):
            for seq in range(start, start + 25):
                socket.send(faults[random.integers(len(faults))]())
                socket.send(message(frames, seq))
            for seq in range(start, start + 25):
                errors += "error" in msgpack.unpackb(socket.recv())
                (decision,) = msgpack.unpackb(socket.recv())["decisions"]
                right += (decision["seq"], decision["nearest"]) == (seq, wanted[seq % len(frames)])
        server.stop()
    return {"bad ones refused": errors, "good ones right": right, "log lines": len(server.log)}


def crowd(model, frames, producers=200, each=500):
    """Many connections at once, each with its own stream."""
    wanted, right = nearest_classes(model, frames), 0
    with ServerProcess(model) as server, ExitStack() as stack:
        sockets = [stack.enter_context(dealer(server.frames)) for _ in range(producers)]
        began = time.perf_counter()
        for seq in range(each):
            for number, socket in enumerate(sockets):
                socket.send(message(frames, seq, stream=str(number)))
            for number, socket in enumerate(sockets):
                (decision,) = msgpack.unpackb(socket.recv())["decisions"]
                got = decision["stream"], decision["seq"], decision["nearest"]
                right += got == (str(number), seq, wanted[seq % len(frames)])
        rate = producers * each / (time.perf_counter() - began)
        return {"sent": producers * each, "right": right, "frames/s": rate, "MiB": memory(server)}


def overload(slow_model, frames, seconds=10, max_age=None):
    """One producer offers ten times what the model can do, and a polite one sends beside it."""
    classifier, began = Classifier(slow_model), time.perf_counter()
    capacity = len(classifier.classify(frames)) / (time.perf_counter() - began)
    options = ["--max-age", str(max_age)] if max_age else []
    block, sent, offered, peak, waits = np.resize(frames, (32, *frames.shape[1:])), 0, 0, 0, []
    with (
        ServerProcess(slow_model, *options) as server,
        dealer(server.frames, sndhwm=16) as flood,
        Client(server.frames) as polite,
    ):
        list(polite.stream(frames))
        before, began = memory(server), time.perf_counter()
        keys = {"count": len(block), "data": block.tobytes(), "reply": False}
        while (elapsed := time.perf_counter() - began) < seconds:
            while offered < 10 * capacity * elapsed:
                offered += len(block)
                with suppress(zmq.Again):  # pushed back
                    flood.send(message(frames, sent, time=time.time(), **keys), zmq.NOBLOCK)
                    sent += len(block)
            asked = time.perf_counter()
            polite.classify(frames[0])
            waits.append(time.perf_counter() - asked)
            peak = max(peak, memory(server))
        flood.send(msgpack.packb({"v": 1, "op": "sync"}))
        counts = msgpack.unpackb(flood.recv())
    return {
        "offered": offered,
        "pushed back": offered - sent,
        "decided": counts["decided"],
        "shed": counts["shed"],
        "unaccounted": sent - counts["decided"] - counts["shed"],
        "memory growth, MiB": peak - before,
        "polite producer's median wait, ms": 1000 * np.median(waits),
    }


def restart(model, frames, count=200_000, kills=5):
    """The server is killed and started again while one stream is in flight."""
    wanted, right = nearest_classes(model, frames), 0
    with ExitStack() as stack:
        servers = [stack.enter_context(ServerProcess(model))]
        endpoints = {"frames": servers[0].frames, "decisions": servers[0].decisions}

        def start():
            servers.append(stack.enter_context(ServerProcess(model, **endpoints)))

        client = stack.enter_context(Client(endpoints["frames"], timeout=30))
        kill_at = set(np.linspace(0, count, kills + 2, dtype=int)[1:-1].tolist())
        for seq, decision in enumerate(client.stream(islice(cycle(frames), count))):
            right += (decision.seq, decision.nearest) == (seq, wanted[seq % len(frames)])
            if seq in kill_at:
                servers[-1].process.kill()
                servers[-1].process.wait()
                threading.Thread(target=start).start()
    return {"sent": count, "right and in order": right, "restarts": len(servers) - 1}


def cut_link(model, seconds=12):
    """Two new network namespaces, joined by a link that goes down for a while. Needs root."""
    device, sensor = (f"kaadar-{role}-{os.getpid()}" for role in ("device", "sensor"))
    with ExitStack() as stack:
        for name in (device, sensor):
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip("-n", device, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", sensor)
        for number, name in enumerate((device, sensor), 1):
            ip("-n", name, "address", "add", f"192.0.2.{number}/30", "dev", "wire")
            ip("-n", name, "link", "set", "wire", "up")
        endpoints = ["--frames", "tcp://192.0.2.1:5555", "--decisions", "tcp://192.0.2.1:5556"]
        serve = ["ip", "netns", "exec", device, *KAADAR, "serve", model, "--insecure", *endpoints]
        stack.callback(stack.enter_context(subprocess.Popen(serve)).terminate)
        script = f"import faults; faults.across_the_link({device!r}, {seconds})"
        sense = ["ip", "netns", "exec", sensor, sys.executable, "-c", script]
        return json.loads(subprocess.check_output(sense, cwd=Path(__file__).parent, timeout=150))


def across_the_link(device, seconds):
    """The sensor's side of `cut_link`."""
    with (
        Subscriber("tcp://192.0.2.1:5556") as subscriber,
        Client("tcp://192.0.2.1:5555", timeout=60) as client,
    ):
        frame, seen = np.ones(client.status()["card"]["shape"], np.uint8), []

        def listen_until(condition):
            while not condition():
                seen.extend(d.seq for d in iter(lambda: subscriber.receive(0.05), None))

        client.classify(frame)
        ip("-n", device, "link", "set", "wire", "down")
        began = time.monotonic()
        for _ in range(100):
            client.send(frame)
        listen_until(lambda: not any(subscriber.alive.values()))
        noticed = time.monotonic() - began
        listen_until(lambda: time.monotonic() > began + seconds)
        ip("-n", device, "link", "set", "wire", "up")
        restored = time.monotonic()
        listen_until(lambda: all(subscriber.alive.values()))
        last = client.classify(frame)
        listen_until(lambda: last.seq in seen)
        figures = {
            "sent": last.seq + 1,
            "decided": client.status()["counters"]["decided"],
            "seen by the subscriber": len(seen),
            "messages it knows it missed": subscriber.missed,
            "cut noticed after, s": noticed,
            "both back after, s": time.monotonic() - restored,
        }
        print(json.dumps(figures))


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def main():
    from kaadar_export import export
    from kaadar_train import enroll

    checkpoint, chips, *chosen = sys.argv[1:]
    frames = read_chips(chips, 64)[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, other, slow, large = (folder / f"{number}.onnx" for number in range(4))
        export(checkpoint, model)
        export(checkpoint, other, precision="float32")
        export(checkpoint, slow, form="quadratic")
        export(
            enroll(checkpoint, frames[:60], np.arange(60) // 10, force=True),
            large,
            form="quadratic",
        )
        scenarios = {
            "soak": lambda: soak([model, other], frames, folder),
            "swap-stall": lambda: swap_stall(large, frames),
            "malformed": lambda: malformed(model, frames),
            "crowd": lambda: crowd(model, frames),
            "overload": lambda: overload(slow, frames),
            "shedding": lambda: overload(slow, frames, max_age=0.1),
            "restart": lambda: restart(model, frames),
            "cut-link": lambda: cut_link(model),
        }
        print(hardware())
        for name in chosen or scenarios:
            figures = "; ".join(
                f"{key}: {round(value, 1):,}" for key, value in scenarios[name]().items()
            )
            print(f"{name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
