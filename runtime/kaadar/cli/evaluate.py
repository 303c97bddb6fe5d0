from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from kaadar.classifier import Classifier
from kaadar.cli import REPORT_WRITER, options
from kaadar.cli.display import json_line, progress
from kaadar.cli.outputs import new_file, spare_inputs
from kaadar.cli.reading import for_negatives
from kaadar.cli.spreadsheet import write_csv
from kaadar.evaluation.accuracy import Evaluation
from kaadar.evaluation.outcomes import Case
from kaadar.evaluation.playback import play
from kaadar.files.datasets import Chunk, labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files, find_labelled
from kaadar.model.card import Intake
from kaadar.model.frames import centre_crop, cut_up_scenes
from kaadar.text import percent, printable, table


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING, required=False)
@options.negatives("to count false alarms on")
@options.as_json
@options.csv_file("a row for each frame or clip")
@click.option("--report", type=new_file, metavar="FILE", help="Also write an HTML page.")
@options.timed_layout
def command(
    model: Path,
    data: Path | None,
    negatives: Path | None,
    as_json: bool,
    csv: Path | None,
    report: Path | None,
    layout: Layout,
) -> None:
    """Measure the exported MODEL on DATA. Classes that it lacks should come out as unknown."""
    if data is None and (report or csv or not negatives):
        raise click.UsageError("Missing argument 'DATA'; only false alarms can be counted without")
    for output in (csv, report):
        spare_inputs(output, model, data, negatives)
    classifier = Classifier(model)
    layout, evaluation = layout.for_model(classifier.card), Evaluation(classifier.card)
    errors = bool(report) and classifier.card.profiled  # which its timelines show
    if negatives:
        chunks = read_chunks(progress(find_files([negatives]), "negatives"), for_negatives(layout))
        evaluation.judge_negatives(
            play(classifier, _tiles(chunks, classifier.card), layout, errors)
        )
    files = find_labelled(data) if data else []
    chunks = labelled(read_chunks(progress(files, "deciding"), layout))
    places: list[tuple[str, int]] = []
    cases = evaluation.judge(play(classifier, chunks, layout, errors))
    cases = _noting_places(cases, places) if csv else cases
    if report:
        import_module(REPORT_WRITER).Report(classifier, cases).write(
            report, evaluation, f"{model.name} on {data}"
        )
    else:
        deque(cases, maxlen=0)
    summary = evaluation.summary()
    if csv:
        rows = (
            (*place, each.truth, each.label, each.nearest, each.novelty, each.confidence)
            for place, each in zip(places, evaluation.outcomes, strict=True)
        )
        write_csv(csv, ("file", "seq", "truth", "label", "nearest", "novelty", "confidence"), rows)
    click.echo(json_line(summary) if as_json else _text(summary))
    if report:
        click.echo(printable(f"wrote {report}"), err=True)


def _tiles(chunks: Iterable[Chunk], intake: Intake) -> Iterator[Chunk]:
    for chunk in chunks:
        frames = cut_up_scenes(chunk.frames, intake)
        frames = frames if intake.front_end else centre_crop(frames, *intake.shape[1:])
        yield replace(chunk, frames=frames)


def _noting_places(cases: Iterable[Case], places: list[tuple[str, int]]) -> Iterator[Case]:
    for case in cases:
        places.append((str(case.file), case.seq or 0))
        yield case


def _text(summary: dict[str, Any]) -> str:
    columns = ("right", "wrong", "accuracy", "accepted", "rejected")
    classes = [
        (name, each["count"], *(percent(each.get(column)) for column in columns))
        for name, each in summary["classes"].items()
    ]
    unit = "windows of the negatives" if summary["events"] else "negatives"
    totals = [
        ("right", percent(summary["right"]), "known, and correct"),
        ("wrong", percent(summary["wrong"]), "known, but not correct"),
        ("accuracy", percent(summary["accuracy"]), "by nearest class"),
        ("accepted", percent(summary["accepted"]), "of the known classes"),
        ("rejected", percent(summary["rejected"]), "of the classes that the model lacks"),
        ("false alarms", percent(summary["false_alarms"]), f"of {summary['negatives']} {unit}"),
        ("AUROC", "" if summary["auroc"] is None else f"{summary['auroc']:.4f}", ""),
        ("undecided", summary["undecided"] or "", "not finite, or shorter than the window"),
    ]
    heading = ("CLASS", "COUNT", *map(str.upper, columns))
    tables: list[list[Any]] = [[heading, *classes] if classes else [], totals]
    if events := summary["events"]:
        totals += _event_rows(events)
        mistakes = [
            (
                each["kind"],
                each["label"],
                each["seq"],
                _number(each["seconds"], ".1f"),
                each["file"],
            )
            for each in events["mistakes"]
        ]
        tables.append(
            [("EVENT", "LABEL", "FRAME", "SECONDS", "FILE"), *mistakes] if mistakes else []
        )
    return "\n\n".join(table(row for row in rows if row[1] != "") for rows in tables if rows)


def _event_rows(events: dict[str, Any]) -> list[tuple[str, Any, str]]:
    def pace(an_hour: float | None) -> str:
        return (
            "(--rate would give them an hour)"
            if an_hour is None
            else f"which is {an_hour:.1f} an hour"
        )

    on_negatives = _number(events["false_on_negatives"], "d")
    return [
        ("hits", events["hits"] if events["expected"] else "", f"of {events['expected']} events"),
        ("missed events", events["missed"] if events["expected"] else "", ""),
        ("false events", events["false"], pace(events["false_an_hour"])),
        ("of those, on the negatives", on_negatives, pace(events["false_an_hour_on_negatives"])),
        ("delay", _number(events["delay"], "g"), "frames from the start"),
        ("announced", _number(events["seconds_after_the_end"], ".2f"), "seconds after the end"),
        ("exact", percent(events["exact_recordings"]), "of recordings give just their events"),
        ("quiet", percent(events["quiet_recordings"]), "of recordings with no event due give none"),
    ]


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
