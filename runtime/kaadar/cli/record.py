import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from kaadar.cli import options
from kaadar.cli.settings import sockets
from kaadar.errors import DataError
from kaadar.server.settings import Settings
from kaadar.text import printable


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option("--label", required=True, metavar="NAME", help="The class that is being recorded.")
@click.option(
    "--radar",
    type=options.EXISTING,
    metavar="FILE",
    help="For raw frames: TI's .cfg or mmWave Studio's JSON, or a recording with these settings.",
)
@sockets
def command(folder: Path, label: str, radar: Path | None, **settings: Any) -> None:
    """Write the frames that sensors send into FOLDER/NAME, until Ctrl-C.

    Record each class in turn, and then run `kaadar train FOLDER`.
    """
    from kaadar.files.front_ends import radar_of
    from kaadar.files.labels import new_class_name
    from kaadar.model.scorer import NoModel
    from kaadar.server.loop import Server
    from kaadar.server.sinks.takes import Takes

    nothing = NoModel(radar_of(radar) if radar else None)
    takes = Takes(folder / new_class_name(label), nothing.card.front_end, _show)
    with ExitStack() as resources:
        resources.enter_context(closing(takes))
        Server(nothing, Settings(**settings), resources, sinks=[takes]).run()
    if not takes.written:
        raise DataError("no frames came, so nothing was written")


def _show(line: str, is_final: bool) -> None:
    """On a terminal, each count takes the place of the one before."""
    if sys.stderr.isatty():
        click.echo("\r\x1b[K" + ("" if is_final else printable(line)), err=True, nl=False)
    elif not is_final:
        click.echo(printable(line), err=True)
    if is_final:
        click.echo(printable(line))
