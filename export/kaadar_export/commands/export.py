from pathlib import Path
from typing import get_args

import click

from kaadar.cli import options
from kaadar.cli.outputs import spare_inputs
from kaadar.model.card import Form, Precision
from kaadar.text import printable


@click.command()
@click.argument("model", type=options.FILE)
@options.output("The file to write, such as model.onnx.")
@click.option(
    "--form",
    type=click.Choice(get_args(Form)),
    default="factored",
    show_default=True,
    help="quadratic is the paper's k·W·k + β·k + c: the same function, larger and slower.",
)
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    help="Of the largest layers; all else is float32.  [default: int8, if that is exact enough]",
)
def command(model: Path, output: Path, form: Form, precision: Precision | None) -> None:
    """Write the checkpoint MODEL as one ONNX file, after checking that the two agree."""
    spare_inputs(output, model)
    from kaadar_export.api import export
    from kaadar_train.checkpoint.file import load

    click.echo(export(load(model), output, form=form, precision=precision))
    click.echo(printable(f"wrote {output} ({output.stat().st_size / 1000:,.0f} kB)"))
