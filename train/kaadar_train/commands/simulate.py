from pathlib import Path

import click

from kaadar.cli import options
from kaadar.text import printable
from kaadar_train.hand import write_captures
from kaadar_train.simulator import write_data_set


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option("--gestures", is_flag=True, help="Write raw captures of a hand, in TI's layout.")
@click.option("--seed", type=options.SEED, default=0, show_default=True)
def command(folder: Path, gestures: bool, seed: int) -> None:
    """Write four vehicles to FOLDER/train and FOLDER/test, and an aircraft to FOLDER/unseen.

    FOLDER/scene.png holds all five.

    With --gestures, write four gestures and an unseen fifth in the same way.
    """
    write, unit = (write_captures, "repetitions") if gestures else (write_data_set, "chips")
    for target, count in write(folder, seed):
        click.echo(printable(f"{count:4} {unit} in {target}"))
