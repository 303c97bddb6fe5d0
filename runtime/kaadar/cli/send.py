import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import msgspec

from kaadar.cli import options
from kaadar.cli.display import progress, report_failures
from kaadar.client.blocking.client import Client
from kaadar.errors import DataError
from kaadar.files.datasets import Chunk, gather, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files
from kaadar.files.scale import warn_of_decibels
from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar.motion.profiles import stride_for
from kaadar.text import table
from kaadar.wire import protocol

log = logging.getLogger(__name__)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@click.option("--to", default=protocol.DEFAULT_FRAMES, show_default=True, metavar="ENDPOINT")
@click.option("--stream", metavar="NAME", help="The stream's name; by default a new, unique one.")
@click.option("--rate", type=options.Between(0), metavar="HZ", help="Frames a second.")
@options.client_keys
@options.file_layout
def command(
    paths: list[Path],
    to: str,
    stream: str | None,
    rate: float | None,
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
    with Client(to, stream, key=key, server_key=server_key) as client:
        intake = msgspec.convert(client.status()["card"], Intake)
        chunks = read_chunks(
            progress(sources, "sending"), layout.for_model(intake), failures.append
        )
        began, pace = time.monotonic(), _Pace(rate) if rate else None
        for frames in _lots(
            warn_of_decibels(chunks, intake.scale), client, intake, layout, bool(rate)
        ):
            decisions = map(client.classify, pace(frames)) if pace else client.stream(frames)
            tally.update(
                ("rest" if d.rest else d.state, d.label or d.reason or "") for d in decisions
            )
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

    def __call__(self, frames: Array) -> Iterator[Array]:
        for frame in frames:
            self._due = max(self._due + self._interval, time.monotonic())
            time.sleep(max(self._due - time.monotonic(), 0))
            yield frame
