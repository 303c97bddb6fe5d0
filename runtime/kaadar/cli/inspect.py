import tempfile
from importlib import import_module
from pathlib import Path

import click
import msgspec

from kaadar.cli import CHECKPOINT_READER, options
from kaadar.cli.display import card_rows, json_line, progress, report_failures
from kaadar.cli.outputs import new_file, spare_inputs
from kaadar.errors import DataError
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled
from kaadar.files.survey import Survey
from kaadar.model.card import Card
from kaadar.text import dimensions, printable, some, table


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option(
    "--sheet",
    type=new_file,
    metavar="FILE",
    help="Where to write the contact sheet of data, a PNG; by default a temporary file.",
)
@options.as_json
@options.file_layout
def command(path: Path, sheet: Path | None, as_json: bool, layout: Layout) -> None:
    """Show the card of a model (.onnx or .kaa), or what would be read from any other PATH."""
    if path.suffix.lower() == ".onnx":
        from kaadar.classifier import Classifier

        classifier = Classifier(path)
        _show_card(classifier.card, {"model": classifier.id}, as_json)
    elif path.suffix.lower() == ".kaa":
        _show_card(import_module(CHECKPOINT_READER).read_card(path), {}, as_json)
    else:
        _show_data(path, layout, sheet, as_json)


def _show_card(card: Card, identity: dict[str, str], as_json: bool) -> None:
    if as_json:
        click.echo(json_line({**identity, **msgspec.to_builtins(card)}))
        return
    facts = [*identity.items(), *card_rows(card), ("accept", card.accept)]
    thresholds = zip(card.classes, (f"{value:.4g}" for value in card.thresholds), strict=True)
    click.echo(table([*facts, *card.provenance.items()]))
    click.echo("\n" + table([("CLASS", "THRESHOLD"), *thresholds]))


def _show_data(path: Path, layout: Layout, sheet: Path | None, as_json: bool) -> None:
    spare_inputs(sheet, path)
    failures: list[DataError] = []
    sources = progress(find_labelled(path, strict=False), "reading")
    survey = Survey(read_chunks(sources, layout, failures.append))
    if survey.frames:
        sheet = sheet or Path(tempfile.mkdtemp(prefix="kaadar-"), "sheet.png")
        survey.draw(sheet)
        summary = survey.summary()
        if as_json:
            click.echo(json_line({**summary, "sheet": str(sheet)}))
        else:
            classes = [
                (name, each["files"], each["frames"], some(map(dimensions, each["shapes"]), 4))
                for name, each in summary["classes"].items()
            ]
            click.echo(table([("CLASS", "FILES", "FRAMES", "SHAPE"), *classes]) + "\n")
            click.echo(
                f"{summary['frames']} frames of {', '.join(summary['types'])}, from "
                f"{summary['least']:.6g} to {summary['most']:.6g}; scale {summary['scale']}"
            )
            if summary["not_finite"]:
                click.echo(f"{summary['not_finite']} frames hold NaN or infinity")
            click.echo(printable(f"contact sheet: {sheet}"))
    report_failures(failures)
