from pathlib import Path

import click

from kaadar.cli import options
from kaadar.cli.outputs import spare_inputs
from kaadar.files.labels import class_name
from kaadar.files.layout import Layout
from kaadar.text import table


def sensitivity(text: str) -> tuple[str | None, float]:
    name, equals, factor = text.rpartition("=")
    try:
        return class_name(name) if equals else None, float(factor)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a factor such as 1.5, or CLASS=1.5") from None


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING, required=False)
@options.output("The file to write, of the same kind as MODEL.")
@click.option(
    "--accept",
    type=options.Between(0, 1),
    help="The share of known frames to accept.  [default: the model's]",
)
@options.negatives("to count false alarms on")
@click.option(
    "--false-alarms",
    type=options.Between(0),
    help="Lower the thresholds until at most this share of negatives passes or, for a model with "
    "gestures, until they raise at most this many events an hour.",
)
@click.option(
    "--sensitivity",
    "sensitivities",
    type=sensitivity,
    multiple=True,
    metavar="[CLASS=]X",
    help="A factor on one class's threshold, or on all. Above 1 accepts more. May be repeated.",
)
@options.label
@options.force
@options.timed_layout
def command(
    model: Path,
    data: Path | None,
    output: Path,
    accept: float | None,
    negatives: Path | None,
    false_alarms: float | None,
    sensitivities: list[tuple[str | None, float]],
    label: str | None,
    force: bool,
    layout: Layout,
) -> None:
    """Set MODEL's thresholds by DATA, which it was not trained on, by false alarms, or by hand.

    MODEL is an exported .onnx file, which needs no PyTorch, or a .kaa checkpoint.
    """
    spare_inputs(output, data, negatives)
    from kaadar.classes.calibrating import Aims, recalibrate
    from kaadar.cli.reading import read_data_set, read_negatives
    from kaadar_export.commands.changing import conclude, open_to_change

    old, write = open_to_change(model, output)
    layout = layout.for_model(old.intake)
    factors = {each: x for name, x in sensitivities if name is None for each in old.names}
    factors |= {name: x for name, x in sensitivities if name is not None}
    frames = read_data_set(data, layout, label or None) if data else None
    aims = Aims(accept, false_alarms, factors or None)
    new = recalibrate(old, frames, read_negatives(negatives, layout), aims)
    rows = [
        (name, f"{before:.4g}", f"{new.gallery.thresholds[name]:.4g}")
        for name, before in old.gallery.thresholds.items()
    ]
    click.echo(table([("CLASS", "THRESHOLD WAS", "NOW"), *rows]))
    conclude(new, write, output, force)
