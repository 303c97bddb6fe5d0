from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from kaadar.classifier import Classifier
from kaadar.cli import options
from kaadar.cli.display import json_line, progress, report_failures
from kaadar.cli.outputs import new_file, spare_inputs
from kaadar.cli.spreadsheet import write_csv
from kaadar.errors import DataError
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files
from kaadar.files.scenes import open_scene
from kaadar.plotting import write_picture
from kaadar.scenes.objects import find_objects
from kaadar.scenes.picture import Pictured
from kaadar.text import table

COLUMNS = "file", "row", "column", "label", "nearest", "novelty", "confidence"
MAP_COLUMNS = "x", "y", "crs"


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("scenes", nargs=-1, required=True, type=options.EXISTING)
@options.as_json
@options.csv_file("the objects")
@click.option(
    "--picture",
    type=new_file,
    metavar="FILE",
    help="Also draw the scene with its objects marked, as a PNG. Several scenes are numbered.",
)
@options.file_layout
def command(
    model: Path,
    scenes: list[Path],
    as_json: bool,
    csv: Path | None,
    picture: Path | None,
    layout: Layout,
) -> None:
    """Find the objects in SCENES, which are images of any size, or folders of them.

    A scene that cannot be read is named, the others are still scanned, and the exit code is 1.
    """
    paths = [each.path for each in find_files(scenes)]
    pictures = _numbered(picture, len(paths))
    for output in (csv, *pictures):
        spare_inputs(output, model, *scenes)
    classifier, found, failures = Classifier(model), list[dict[str, Any]](), list[DataError]()
    for path, own in progress(list(zip(paths, pictures, strict=True)), "scanning"):
        try:
            for each in _scan(classifier, path, layout, own, shows_progress=len(paths) == 1):
                if csv or not as_json:
                    found.append(each)
                if as_json:
                    print(json_line(each))
        except DataError as error:
            failures.append(error)
    columns = COLUMNS + MAP_COLUMNS if any("x" in each for each in found) else COLUMNS
    if csv:
        write_csv(csv, columns, ([_cell(each, name) for name in columns] for each in found))
    if found and not as_json:
        rows = ([_shown(each, name) for name in columns] for each in found)
        click.echo(table([[name.upper() for name in columns], *rows]))
    elif not (as_json or failures):
        click.echo("no objects were found")
    report_failures(failures)


def _scan(
    classifier: Classifier, path: Path, layout: Layout, picture: Path | None, shows_progress: bool
) -> Iterator[dict[str, Any]]:
    track = partial(progress, label="scanning", hidden=not shows_progress)
    with open_scene(path, layout, classifier.card) as scene:
        pictured, objects = Pictured(scene, classifier.card) if picture else None, []
        for each in find_objects(classifier, pictured or scene, track):
            if picture:
                objects.append(each)
            facts = {"file": str(path), **msgspec.structs.asdict(each)}
            if place := scene.georeference:
                x, y = place.locate(each.row, each.column)
                facts |= {"x": x, "y": y, "crs": place.crs}
            yield facts
    if pictured and picture:
        write_picture(pictured.marked(objects), picture)


def _numbered(picture: Path | None, count: int) -> list[Path | None]:
    if picture is None or count == 1:
        return [picture] * count
    return [picture.with_stem(f"{picture.stem}-{number}") for number in range(1, count + 1)]


def _cell(facts: dict[str, Any], name: str) -> object:
    """A map's coordinates need more digits than other numbers get."""
    return Decimal(repr(facts[name])) if name in ("x", "y") and name in facts else facts.get(name)


def _shown(facts: dict[str, Any], name: str) -> object:
    if name in ("novelty", "confidence"):
        return f"{facts[name]:.2f}"
    if facts.get(name) is None:
        return "unknown" if name == "label" else ""
    return facts[name]
