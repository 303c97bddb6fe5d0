from functools import partial
from pathlib import Path

import click

from kaadar.cli import options
from kaadar.cli.display import progress
from kaadar.cli.outputs import spare_inputs
from kaadar.files.labels import class_name
from kaadar.files.layout import Layout
from kaadar.text import table


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING, required=False)
@options.output("The file to write, of the same kind as MODEL.")
@options.label
@options.negatives("to learn as unknown")
@click.option(
    "--remove",
    multiple=True,
    metavar="NAME",
    help="A class to drop, or `negatives`; may be repeated.",
)
@click.option(
    "--extend", is_flag=True, help="Add to a class that exists, in place of replacing it."
)
@click.option("--seed", type=options.SEED, default=0, show_default=True)
@options.motion
@options.force
@options.timed_layout
def command(
    model: Path,
    data: Path | None,
    output: Path,
    label: str | None,
    negatives: Path | None,
    remove: list[str],
    extend: bool,
    seed: int,
    told: dict[str, bool],
    sheet: Path | None,
    force: bool,
    layout: Layout,
) -> None:
    """Add the classes in DATA to MODEL, replacing any of the same name.

    The features stay frozen, so the other classes do not change and their data is not needed.
    MODEL is an exported .onnx file, which needs no PyTorch, or a .kaa checkpoint.
    """
    spare_inputs(output, data, negatives)
    spare_inputs(sheet, model, data, negatives)
    from kaadar.classes.enrolling import enroll_classes
    from kaadar.cli.reading import draw_repetitions, read_data_set, read_negatives
    from kaadar_export.commands.changing import conclude, open_to_change

    old, write = open_to_change(model, output)
    layout = layout.for_model(old.intake)
    frames = read_data_set(data, layout, label or None) if data else None
    names, track = [class_name(name) for name in remove], partial(progress, label="fitting classes")
    empty = read_negatives(negatives, layout)
    new = enroll_classes(old, frames, empty, names, seed, told, track, extend)
    draw_repetitions(new, sheet)
    before = old.gallery.classes
    changes = [
        ("added" if name not in before else "extended" if extend else "replaced", name)
        for name, each in new.gallery.classes.items()
        if each is not before.get(name)
    ]
    removed = [("removed", name) for name in names if name not in new.names]
    learnt = [("learnt", "the negatives")] if negatives else []
    click.echo(table([*changes, *removed, *learnt]))
    conclude(new, write, output, force)
