import sys
from pathlib import Path

import click
import msgspec

from kaadar.classifier import Classifier
from kaadar.cli import options
from kaadar.cli.display import announcement, json_line, progress, report_failures, verdict
from kaadar.cli.outputs import spare_inputs
from kaadar.cli.spreadsheet import write_csv
from kaadar.errors import DataError
from kaadar.evaluation.playback import play
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files
from kaadar.stream.decisions import Decision
from kaadar.text import printable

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
@options.timed_layout
def command(
    model: Path,
    paths: list[Path],
    events: bool,
    as_json: bool,
    errors: bool,
    csv: Path | None,
    layout: Layout,
) -> None:
    """Decide on every frame in PATHS, which are files, folders or CSV lists.

    A file that cannot be read is named, the others are still decided, and the exit code is 1.
    """
    spare_inputs(csv, model, *paths)
    classifier, columns = Classifier(model), EVENT_COLUMNS if events else COLUMNS
    rows: list[tuple[object, ...]] = []
    failures, count = list[DataError](), 0
    sources = progress(find_files(paths), "deciding", hidden=sys.stdout.isatty())
    chunks = read_chunks(sources, layout.for_model(classifier.card), failures.append)
    for played in play(classifier, chunks, layout, errors):
        chunk, count = played.chunk, count + len(played.events)
        file = str(chunk.source.path)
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
    if events and not count:
        rate = layout.rate or classifier.card.rate
        pace = (
            f"; a file that states no rate is taken at {rate:.3g} frames a second" if rate else ""
        )
        click.echo(f"there were no events{pace}", err=True)
    if csv:
        classes = [f"error {name}" for name in classifier.card.classes if errors and not events]
        write_csv(csv, ["file", *columns, *classes], rows)
    report_failures(failures)
