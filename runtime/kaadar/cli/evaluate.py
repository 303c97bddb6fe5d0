from collections import deque
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from kaadar.classifier import Classifier
from kaadar.cli import REPORT_WRITER, options
from kaadar.cli.display import json_line, progress, table
from kaadar.cli.outputs import new_file, spare_inputs
from kaadar.evaluation.accuracy import Evaluation
from kaadar.evaluation.playback import play
from kaadar.files.datasets import labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING)
@options.as_json
@click.option("--report", type=new_file, metavar="FILE", help="Also write an HTML page.")
@options.file_layout
def command(model: Path, data: Path, as_json: bool, report: Path | None, layout: Layout) -> None:
    """Measure the exported MODEL on DATA. Classes that it lacks should come out as unknown."""
    spare_inputs(report, model, data)
    classifier = Classifier(model)
    sources = progress(find_labelled(data), "deciding")
    chunks = labelled(read_chunks(sources, layout.for_model(classifier.card)))
    evaluation = Evaluation(classifier.card)
    cases = evaluation.judge(play(classifier, chunks))
    if report:
        import_module(REPORT_WRITER).Report(classifier, cases).write(
            report, evaluation, f"{model.name} on {data}"
        )
    else:
        deque(cases, maxlen=0)
    summary = evaluation.summary()
    click.echo(json_line(summary) if as_json else _text(summary))


def _text(summary: dict[str, Any]) -> str:
    columns = ("accuracy", "accepted", "rejected")
    classes = [
        (name, each["count"], *(_share(each.get(column)) for column in columns))
        for name, each in summary["classes"].items()
    ]
    totals = [
        ("accuracy", _share(summary["accuracy"]), "by nearest class"),
        ("accepted", _share(summary["accepted"]), "of the known classes"),
        ("rejected", _share(summary["rejected"]), "of the classes that the model lacks"),
        ("AUROC", "" if summary["auroc"] is None else f"{summary['auroc']:.4f}", ""),
        ("undecided", summary["undecided"] or "", "not finite, or shorter than the window"),
    ]
    if events := summary["events"]:
        totals += [
            ("missed events", events["missed"], f"of {events['expected']}"),
            ("false events", events["false"], ""),
            ("delay", "" if events["delay"] is None else events["delay"], "frames from the start"),
            ("exact", _share(events["exact_recordings"]), "of recordings give just their events"),
            ("quiet", _share(events["quiet_recordings"]), "of recordings at rest give none"),
        ]
    heading = ("CLASS", "COUNT", *map(str.upper, columns))
    return f"{table([heading, *classes])}\n\n{table(row for row in totals if row[1] != '')}"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2%}"
