import tempfile
from pathlib import Path

import click

from kaadar.cli import options


@click.command()
@click.option("--seed", type=options.SEED, default=0, show_default=True)
def command(seed: int) -> None:
    """Simulate chips, train, export, start a server, stream to it and show its decisions."""
    from kaadar_export.demo import run_demo

    with tempfile.TemporaryDirectory(prefix="kaadar-demo-") as folder:
        run_demo(Path(folder), seed)
