import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import msgspec

from kaadar.cli import CHECKPOINT_READER, options
from kaadar.cli.display import card_rows, json_line, progress, report_failures
from kaadar.cli.outputs import new_file, spare_inputs
from kaadar.errors import DataError
from kaadar.files.capture_survey import MOST_DRAWN, CaptureSurvey
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled
from kaadar.files.survey import Survey
from kaadar.files.window_survey import WindowSurvey
from kaadar.model.card import Card
from kaadar.text import dimensions, printable, some, table

MOST_NOTES = 6


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option(
    "--sheet",
    type=new_file,
    metavar="FILE",
    help="Where to write the picture of the data, a PNG; by default a temporary file.",
)
@options.as_json
@options.timed_layout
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
    raw, motion = CaptureSurvey(), WindowSurvey(layout)
    survey = Survey(motion.watch(raw.watch(read_chunks(sources, layout, failures.append))))
    if survey.frames:
        sheet = sheet or Path(tempfile.mkdtemp(prefix="kaadar-"), "sheet.png")
        (raw if raw.captures else survey).draw(sheet)
        summary = survey.summary() | (raw.summary() if raw.captures else {})
        window, lengths = motion.suggestion() or (None, {})
        if as_json:
            click.echo(json_line({**summary, "window": window, "sheet": str(sheet)}))
        else:
            classes = [
                (name, each["files"], each["frames"], some(map(dimensions, each["shapes"]), 4))
                for name, each in summary["classes"].items()
            ]
            click.echo(table([("CLASS", "FILES", "FRAMES", "SHAPE"), *classes]) + "\n")
            click.echo("\n".join(_about_radars(raw)) if raw.captures else _about_values(summary))
            if window:
                usual = some(f"{name} {frames:g}" for name, frames in lengths.items())
                seconds = f" ({window / motion.rate:.2g} s)" if motion.rate else ""
                click.echo(printable(f"gestures usually last these frames: {usual}"))
                click.echo(f"to learn them, try --window {window}{seconds}")
            if summary["not_finite"]:
                click.echo(f"{summary['not_finite']} frames hold NaN or infinity")
            click.echo(printable(f"{'picture' if raw.captures else 'contact sheet'}: {sheet}"))
            if len(raw.captures) > MOST_DRAWN:
                click.echo(f"it shows the first {MOST_DRAWN} of {len(raw.captures)} captures")
    report_failures(failures)


def _about_values(summary: dict[str, Any]) -> str:
    return (
        f"{summary['frames']} frames of {', '.join(summary['types'])}, from "
        f"{summary['least']:.6g} to {summary['most']:.6g}; scale {summary['scale']}"
    )


def _about_radars(raw: CaptureSurvey) -> Iterator[str]:
    for radar, captures in raw.by_radar():
        echo, ranges = max(each.strongest for each in captures), radar.ranges
        speeds = f"up to {abs(radar.speeds[0]):.3g} m/s, in steps of {radar.speed_step:.3g}"
        notes = Counter(
            note.partition(" (by ")[0] for each in captures for note in each.capture.found
        )
        rows = [
            ("radar", radar),
            ("range", f"{ranges[0]:.3g} to {ranges[-1]:.3g} m, in steps of {radar.range_step:.3g}"),
            ("speed", speeds if radar.chirps > 1 else "not measured, since a frame has one sweep"),
            (
                "frame rate",
                f"{radar.frame_rate:.3g} a second" if radar.frame_rate else "not stated",
            ),
            ("strongest", f"{echo.range:.3g} m, {echo.speed:.3g} m/s (receding is positive)"),
            *(("found", note) for note, _ in notes.most_common(MOST_NOTES)),
        ]
        yield table(rows) + "\n"
