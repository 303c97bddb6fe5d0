import tempfile
from pathlib import Path

import click

from kaadar.cli import options


@click.command()
@click.option(
    "--web",
    is_flag=False,
    flag_value="8080",
    metavar="[[HOST:]PORT]",
    help="Show the live page, by default on port 8080.",
)
@click.option("--seed", type=options.SEED, default=0, show_default=True)
def command(seed: int, web: str | None) -> None:
    """Simulate chips, train, export, start a server, stream to it and show its decisions.

    With --web, serve the live page on a simulated gesture sensor, until Ctrl-C.
    """
    from kaadar_export.demo import run_demo, run_page_demo

    with tempfile.TemporaryDirectory(prefix="kaadar-demo-") as folder:
        if web:
            run_page_demo(Path(folder), seed, web)
        else:
            run_demo(Path(folder), seed)
