import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import msgspec
import numpy as np
from PIL.Image import Image

from kaadar.classifier import Classifier
from kaadar.cli import options
from kaadar.cli.display import announcement, json_line, progress, report_failures, verdict
from kaadar.cli.outputs import new_file, spare_inputs
from kaadar.cli.spreadsheet import write_csv
from kaadar.errors import DataError
from kaadar.evaluation.occlusion import draw_explanation, explain
from kaadar.evaluation.playback import Played, play
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files
from kaadar.model.frames import prepare
from kaadar.motion.profiles import resampled
from kaadar.plotting import stacked, write_picture
from kaadar.stream.decisions import Decision
from kaadar.text import printable

MOST_EXPLAINED = 12
COLUMNS = ("seq", "state", "label", "nearest", "novelty", "confidence")
EVENT_COLUMNS = ("seq", "state", "label", "start", "end", "confidence")


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@click.option("--events", is_flag=True, help="Gestures and changes of label, not every decision.")
@options.as_json
@click.option(
    "--errors", is_flag=True, help="With --json or --csv, add each class's reconstruction error."
)
@options.csv_file("the decisions")
@click.option(
    "--explain",
    type=new_file,
    metavar="FILE",
    help=f"Also draw what the decisions rest on, for the first {MOST_EXPLAINED} frames, as a PNG.",
)
@options.timed_layout
def command(
    model: Path,
    paths: list[Path],
    events: bool,
    as_json: bool,
    errors: bool,
    csv: Path | None,
    explain: Path | None,
    layout: Layout,
) -> None:
    """Decide on every frame in PATHS, which are files, folders or CSV lists.

    A file that cannot be read is named, the others are still decided, and the exit code is 1.
    """
    for output in (csv, explain):
        spare_inputs(output, model, *paths)
    pictures: list[Image] = []
    classifier, columns = Classifier(model), EVENT_COLUMNS if events else COLUMNS
    rows: list[tuple[object, ...]] = []
    failures, count = list[DataError](), 0
    sources = progress(find_files(paths), "deciding", hidden=sys.stdout.isatty())
    chunks = read_chunks(sources, layout.for_model(classifier.card), failures.append)
    for played in play(classifier, chunks, layout, errors):
        chunk, count = played.chunk, count + len(played.events)
        file = str(chunk.source.path)
        if explain:
            pictures += islice(_explained(classifier, played), MOST_EXPLAINED - len(pictures))
        for item in played.events if events else played.decisions:
            if csv:
                by_class = item.errors if isinstance(item, Decision) else None
                rows.append(
                    (file, *(getattr(item, each) for each in columns), *(by_class or {}).values())
                )
            if as_json:
                print(json_line({"file": file, **msgspec.to_builtins(item)}))
            else:
                place = "" if chunk.is_whole_file else [item.seq]
                said = verdict(item) if isinstance(item, Decision) else announcement(item)
                print(printable(f"{file}{place}  {said}"))
    if events and not (count or failures):
        rate = layout.rate or classifier.card.rate
        pace = (
            f"; a file that states no rate is taken at {rate:.3g} frames a second" if rate else ""
        )
        click.echo(f"there were no events{pace}", err=True)
    if csv:
        classes = [f"error {name}" for name in classifier.card.classes if errors and not events]
        write_csv(csv, ["file", *columns, *classes], rows)
    if explain and pictures:
        write_picture(stacked(pictures), explain)
        click.echo(printable(f"drew {len(pictures)} of the decisions in {explain}"), err=True)
    elif explain:
        failures.append(DataError("no frame was decided, so there is nothing to explain"))
    report_failures(failures)


def _explained(classifier: Classifier, played: Played) -> Iterator[Image]:
    """Each frame; or, with a window, those that made events, and failing that the best fit."""
    card, chunk, decisions = classifier.card, played.chunk, played.decisions
    length = round((card.window - 1) * played.clock.stride) + 1
    scored = [at for at, each in enumerate(decisions) if each.nearest and at >= length - 1]
    if card.window > 1:
        fired = [at for at in scored if any(e.seq == decisions[at].seq for e in played.events)]
        scored = fired or sorted(scored, key=lambda at: decisions[at].novelty or 0)[:1]
    for at in scored:
        rows = prepare(chunk.frames[at + 1 - length : at + 1], card)[0].reshape(length, -1)
        seen = resampled(rows, np.linspace(0, length - 1, card.window))
        title = chunk.source.path.name + ("" if chunk.is_whole_file else f"[{decisions[at].seq}]")
        yield draw_explanation(explain(classifier, seen), card, title)
