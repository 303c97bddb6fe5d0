import itertools
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import click
import numpy as np

from kaadar.classifier import Classifier
from kaadar.cli import options
from kaadar.cli.display import json_line
from kaadar.client.blocking.client import Client
from kaadar.server.process import ServerProcess
from kaadar.text import table

SECONDS_EACH = 1.0
BATCH_BYTES = 8 * 2**20
MEANINGS = {
    "local_latency_p50_us": "in this process: microseconds for one frame, median",
    "local_latency_p99_us": "in this process: the same, 99th percentile",
    "local_frames_per_second": "in this process: frames a second",
    "start_ms": "server: milliseconds to start",
    "served_frames_per_second": "server: frames a second",
    "served_latency_p50_us": "server: microseconds for one frame, median",
    "served_latency_p99_us": "server: the same, 99th percentile",
    "server_memory_mib": "server: MiB of memory",
}


@click.command()
@click.argument("model", type=options.FILE)
@options.as_json
def command(model: Path, as_json: bool) -> None:
    """Time MODEL on random frames, in this process and through a server on loopback."""
    classifier = Classifier(model)
    shape, front_end = classifier.card.sent_shape, classifier.card.front_end
    count = max(BATCH_BYTES // (4 * int(np.prod(shape))), 4 * classifier.card.window)
    frames = np.random.default_rng(0).random((min(count, 4096), *shape), np.float32)
    if front_end:
        frames = (1000 * frames).astype(front_end.radar.raw_type)
    stream, endless = classifier.stream(), itertools.cycle(frames)
    stream.extend(frames)  # so that no window is still filling
    figures = {
        **_latency("local", lambda: stream.push(next(endless))),
        **_rate("local", lambda: len(stream.extend(frames))),
    }
    began = perf_counter()
    with ServerProcess(model) as server, Client(server.frames) as client:
        client.classify(frames[0])
        figures["start_ms"] = 1000 * (perf_counter() - began)
        figures |= _rate("served", lambda: len(list(client.stream(frames))))
        figures |= _latency("served", lambda: client.classify(next(endless)))
        memory = Path(f"/proc/{server.process.pid}/status")
        if memory.exists() and (peak := re.search(r"VmHWM:\s*(\d+)", memory.read_text())):
            figures["server_memory_mib"] = int(peak[1]) / 1024
    rows = [(MEANINGS[name], f"{value:,.0f}") for name, value in figures.items()]
    click.echo(json_line(figures) if as_json else table(rows))


def _latency(name: str, decide: Callable[[], object]) -> dict[str, float]:
    times: list[float] = []
    deadline = perf_counter() + SECONDS_EACH
    while (began := perf_counter()) < deadline or len(times) < 2:
        decide()
        times.append(1e6 * (perf_counter() - began))
    cuts = statistics.quantiles(times, n=100)
    return {f"{name}_latency_p50_us": cuts[49], f"{name}_latency_p99_us": cuts[98]}


def _rate(name: str, decide: Callable[[], int]) -> dict[str, float]:
    began, frames = perf_counter(), 0
    while perf_counter() - began < SECONDS_EACH:
        frames += decide()
    return {f"{name}_frames_per_second": frames / (perf_counter() - began)}
