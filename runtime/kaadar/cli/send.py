import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from kaadar.cli import options
from kaadar.cli.display import progress, report_failures
from kaadar.client.blocking.client import Client
from kaadar.errors import DataError
from kaadar.files.datasets import Chunk, gather, read_chunks
from kaadar.files.labels import class_name
from kaadar.files.layout import Layout
from kaadar.files.listing import DataFile, find_files
from kaadar.files.scale import warn_of_decibels
from kaadar.files.scenes import open_scene
from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar.motion.profiles import stride_for
from kaadar.scenes.scanning import Scanner
from kaadar.stream.decisions import Place
from kaadar.text import table
from kaadar.wire import protocol

log = logging.getLogger(__name__)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@click.option("--to", default=protocol.DEFAULT_FRAMES, show_default=True, metavar="ENDPOINT")
@click.option("--stream", metavar="NAME", help="The stream's name; by default a new, unique one.")
@click.option("--rate", type=options.Between(0), metavar="HZ", help="Frames a second.")
@click.option("--scan", is_flag=True, help="Take the files for scenes, and send their objects.")
@options.client_keys
@options.file_layout
def command(
    paths: list[Path],
    to: str,
    stream: str | None,
    rate: float | None,
    scan: bool,
    layout: Layout,
    key: Path | None,
    server_key: Path | None,
) -> None:
    """Send every frame in PATHS, which are files, folders or CSV lists, and count the answers.

    For a model with a window, each clip restarts the stream.
    """
    sources = find_files(paths)
    tally: Counter[tuple[str, str]] = Counter()
    failures: list[DataError] = []
    connect = partial(Client, to, key=key, server_key=server_key)
    with connect(stream) as client:
        intake = msgspec.convert(client.status()["card"], Intake)
        files, began = progress(sources, "sending"), time.monotonic()
        pace: Callable[[Iterable[Any]], Iterator[Any]] = _Pace(rate) if rate else iter
        if scan:
            objects = pace(_objects(files, layout, intake, connect(quiet=True), failures))
            decisions = (client.classify(chip, place=place) for chip, place in objects)
        else:
            chunks = read_chunks(files, layout.for_model(intake), failures.append)
            lots = _lots(warn_of_decibels(chunks, intake.scale), client, intake, layout, bool(rate))
            decisions = (
                decision
                for lot in lots
                for decision in (map(client.classify, pace(lot)) if rate else client.stream(lot))
            )
        tally.update(("rest" if d.rest else d.state, d.label or d.reason or "") for d in decisions)
        seconds = time.monotonic() - began
        click.echo(table([(f"sent {tally.total()} frames as {client.name} in {seconds:.1f} s",)]))
    if tally:
        click.echo(
            table(
                (f"{count} frames" if intake.window > 1 else count, *outcome)
                for outcome, count in sorted(tally.items())
            )
        )
    report_failures(failures)


def _objects(
    files: Iterable[DataFile],
    layout: Layout,
    intake: Intake,
    trials: Client,
    failures: list[DataError],
) -> Iterator[tuple[Array, Place]]:
    """Scan as `kaadar scan` does, with the server for a model. Subscribers see none of that."""

    def judge(chips: Array) -> Array:
        decided = trials.stream(chips)
        return np.array([math.inf if each.novelty is None else each.novelty for each in decided])

    with trials:
        scanner = Scanner(intake, judge)
        for file in files:
            try:
                with open_scene(file.path, layout, intake) as scene:
                    for find in chain.from_iterable(scanner.scan(scene)):
                        at = scene.georeference
                        on_map = at.locate(find.row, find.column) if at else ()
                        name = class_name(file.path.name)
                        yield find.chip, Place(find.row, find.column, name, *on_map)
            except DataError as error:
                failures.append(error)


def _lots(
    chunks: Iterable[Chunk], client: Client, intake: Intake, layout: Layout, is_paced: bool
) -> Iterator[Array]:
    if intake.window == 1:
        yield from (frames for _, frames in gather(chunks))
        return
    for chunk in chunks:
        if chunk.first == 0:
            client.restart()
            own = layout.rate_of(chunk.file)
            if not is_paced and stride_for(own, intake.rate) != 1:
                log.warning(
                    "%s is not at the model's rate; add --rate %.3g", chunk.source.path, own
                )
        yield chunk.frames


class _Pace:
    """Lets frames through at a steady rate, from one lot to the next."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._due = 0.0

    def __call__(self, frames: Iterable[Any]) -> Iterator[Any]:
        for frame in frames:
            self._due = max(self._due + self._interval, time.monotonic())
            time.sleep(max(self._due - time.monotonic(), 0))
            yield frame
