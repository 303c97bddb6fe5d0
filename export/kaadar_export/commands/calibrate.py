from pathlib import Path

import click

from kaadar.cli import options
from kaadar.cli.display import table
from kaadar.cli.outputs import spare_inputs
from kaadar.files.layout import Layout
from kaadar.text import printable


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING)
@options.output("The file to write, of the same kind as MODEL.")
@click.option(
    "--accept",
    type=options.Between(0, 1),
    help="The share of known frames to accept.  [default: the model's]",
)
@click.option("--label", metavar="NAME", help="Take all of DATA as this one class.")
@options.file_layout
def command(
    model: Path, data: Path, output: Path, accept: float | None, label: str | None, layout: Layout
) -> None:
    """Reset the thresholds of the classes in DATA, which MODEL must not have been trained on.

    MODEL is an exported .onnx file, which needs no PyTorch, or a .kaa checkpoint.
    """
    spare_inputs(output, data)
    from kaadar.classes.enrolling import recalibrate
    from kaadar.cli.reading import read_data_set
    from kaadar_export.commands.changing import open_to_change

    old, write = open_to_change(model, output)
    new = recalibrate(old, read_data_set(data, layout.for_model(old.intake), label or None), accept)
    write(new, output)
    rows = [
        (name, f"{before:.4g}", f"{new.gallery.thresholds[name]:.4g}")
        for name, before in old.gallery.thresholds.items()
    ]
    click.echo(table([("CLASS", "THRESHOLD WAS", "NOW"), *rows]))
    click.echo(printable(f"wrote {output}"))
