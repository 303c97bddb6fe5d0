import sys
from pathlib import Path

import click
import msgspec

from kaadar.classifier import Classifier
from kaadar.cli import options
from kaadar.cli.display import json_line, progress, report_failures, verdict
from kaadar.cli.outputs import spare_inputs
from kaadar.cli.spreadsheet import write_csv
from kaadar.errors import DataError
from kaadar.evaluation.playback import play
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files
from kaadar.text import printable

COLUMNS = ("seq", "state", "label", "nearest", "novelty", "confidence")


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("paths", nargs=-1, required=True, type=options.EXISTING)
@options.as_json
@click.option(
    "--errors", is_flag=True, help="With --json or --csv, add each class's reconstruction error."
)
@options.csv_file("the decisions")
@options.timed_layout
def command(
    model: Path, paths: list[Path], as_json: bool, errors: bool, csv: Path | None, layout: Layout
) -> None:
    """Decide on every frame in PATHS, which are files, folders or CSV lists.

    A file that cannot be read is named, the others are still decided, and the exit code is 1.
    """
    spare_inputs(csv, model, *paths)
    classifier = Classifier(model)
    rows: list[tuple[object, ...]] = []
    failures: list[DataError] = []
    sources = progress(find_files(paths), "deciding", hidden=sys.stdout.isatty())
    chunks = read_chunks(sources, layout.for_model(classifier.card), failures.append)
    for played in play(classifier, chunks, layout, errors):
        chunk = played.chunk
        file = str(chunk.source.path)
        for decision in played.decisions:
            if csv:
                own = (getattr(decision, column) for column in COLUMNS)
                rows.append((file, *own, *(decision.errors or {}).values()))
            if as_json:
                print(json_line({"file": file, **msgspec.to_builtins(decision)}))
            else:
                place = "" if chunk.is_whole_file else [decision.seq]
                print(printable(f"{file}{place}  {verdict(decision)}"))
    if csv:
        classes = [f"error {name}" for name in classifier.card.classes if errors]
        write_csv(csv, ["file", *COLUMNS, *classes], rows)
    report_failures(failures)
