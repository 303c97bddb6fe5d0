from pathlib import Path

import click

from kaadar.cli import options
from kaadar.cli.display import table
from kaadar.files.layout import Layout
from kaadar.text import printable


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING)
@options.output("The checkpoint to write.")
@click.option(
    "--accept",
    type=options.Between(0, 1),
    help="The share of known frames to accept.  [default: the model's]",
)
@options.file_layout
def command(model: Path, data: Path, output: Path, accept: float | None, layout: Layout) -> None:
    """Reset the thresholds of the classes in DATA, which MODEL must not have been trained on."""
    from kaadar_train.checkpoint import load, save
    from kaadar_train.commands.reading import read_takes
    from kaadar_train.enrolment import recalibrate

    old = load(model)
    new = recalibrate(old, read_takes(data, layout.for_model(old.intake)), accept)
    save(new, output)
    rows = [
        (before.name, f"{before.threshold:.4g}", f"{after.threshold:.4g}")
        for before, after in zip(old.classes, new.classes, strict=True)
    ]
    click.echo(table([("CLASS", "THRESHOLD WAS", "NOW"), *rows]))
    click.echo(printable(f"wrote {output}"))
