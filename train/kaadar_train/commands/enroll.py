from pathlib import Path

import click

from kaadar.cli import options
from kaadar.cli.display import table
from kaadar.files.layout import Layout
from kaadar.files.sources import class_name


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", type=options.EXISTING, required=False)
@options.output("The checkpoint to write.")
@click.option("--label", metavar="NAME", help="Take all of DATA as this one class.")
@click.option("--remove", multiple=True, metavar="NAME", help="A class to drop; may be repeated.")
@click.option("--seed", type=options.SEED, default=0, show_default=True)
@options.file_layout
def command(
    model: Path,
    data: Path | None,
    output: Path,
    label: str | None,
    remove: list[str],
    seed: int,
    layout: Layout,
) -> None:
    """Add the classes in DATA to MODEL, replacing any of the same name.

    The features stay frozen, so the other classes do not change and their data is not needed.
    """
    from kaadar_train.checkpoint import load, save
    from kaadar_train.commands.reading import read_takes
    from kaadar_train.enrolment import enroll_classes

    old = load(model)
    takes = read_takes(data, layout.for_model(old.intake), label or None) if data else None
    new = enroll_classes(old, takes, [class_name(name) for name in remove], seed, progress=True)
    save(new, output)
    before = {each.name: each for each in old.classes}
    changes = [
        ("replaced" if each.name in before else "added", each.name)
        for each in new.classes
        if each is not before.get(each.name)
    ]
    removed = [("removed", name) for name in before if name not in new.names]
    click.echo(table([*changes, *removed, ("wrote", output)]))
