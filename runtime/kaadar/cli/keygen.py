from pathlib import Path

import click

from kaadar.text import table
from kaadar.wire.keys import generate


@click.command()
@click.argument("name", type=click.Path(dir_okay=False, path_type=Path))
def command(name: Path) -> None:
    """Write NAME.key, to hand out, and NAME.key_secret, to keep."""
    public, secret = generate(name)
    click.echo(table([("public", public), ("secret", secret)]))
