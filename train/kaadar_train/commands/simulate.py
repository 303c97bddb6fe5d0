from pathlib import Path

import click

from kaadar.cli import options
from kaadar.text import printable
from kaadar_train.simulator import write_data_set


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option("--seed", type=options.SEED, default=0, show_default=True)
def command(folder: Path, seed: int) -> None:
    """Write four vehicles to FOLDER/train and FOLDER/test, and an aircraft to FOLDER/unseen."""
    for target, count in write_data_set(folder, seed):
        click.echo(printable(f"{count:4} chips in {target}"))
