from pathlib import Path
from typing import Any

import click

from kaadar.cli import options
from kaadar.cli.settings import setting, sockets
from kaadar.logs import log_to_stderr
from kaadar.server.settings import Settings

POSITIVE = options.Between(0)


@click.command()
@click.argument("model", type=options.FILE, envvar="KAADAR_MODEL")
@sockets
@setting(
    "max-age",
    "Shed frames that are this much later than their stream's quickest.",
    type=POSITIVE,
    metavar="SECONDS",
)
@setting("idle", "Forget a stream after this much silence.", type=POSITIVE, metavar="SECONDS")
@setting("hold", "Count as moving for this long after motion.", type=POSITIVE, metavar="SECONDS")
@setting("web", "Serve a page to watch and teach the model here.", metavar="[HOST:]PORT")
@setting("web-password", "The page's password, which it needs beyond loopback.")
@setting("web-name", "The host name under which a proxy offers the page.", metavar="NAME")
@setting("demo", "For `kaadar demo --web`: add a simulated sensor.", is_flag=True, hidden=True)
@setting("metrics", "Serve Prometheus metrics here.", metavar="[HOST:]PORT")
@setting("record", "Keep frames and their decisions in this folder.", type=options.FOLDER)
@setting("record-only", "Which frames to keep.", type=click.Choice(["all", "unknown"]))
@setting("record-limit", "Stop recording at this size.", type=POSITIVE, metavar="MIB")
def command(model: Path, **settings: Any) -> None:
    """Serve MODEL (or $KAADAR_MODEL) until SIGINT or SIGTERM.

    Replace the file, or send SIGHUP, to swap the model without losing a frame.
    """
    from kaadar.server.loop import serve

    log_to_stderr(is_timed=True)
    serve(Settings(model, **settings))
