from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kaadar.cli import options
from kaadar.cli.options import Command
from kaadar.logs import log_to_stderr
from kaadar.server.settings import Settings
from kaadar.wire import protocol

POSITIVE = options.Between(0)


def setting(name: str, meaning: str, **details: Any) -> Callable[[Command], Command]:
    """An option whose default comes from `Settings`, and which the environment can set."""
    field = name.replace("-", "_")
    return click.option(
        f"--{name}",
        default=getattr(Settings, field),
        envvar=f"KAADAR_{field.upper()}",
        show_default=True,
        show_envvar=True,
        help=meaning,
        **details,
    )


@click.command()
@click.argument("model", type=options.FILE, envvar="KAADAR_MODEL")
@setting("frames", "Where sensors send frames.", metavar="ENDPOINT")
@setting("decisions", "Where subscribers listen.", metavar="ENDPOINT")
@setting(
    "max-age",
    "Shed frames that are this much later than their stream's quickest.",
    type=POSITIVE,
    metavar="SECONDS",
)
@setting("idle", "Forget a stream after this much silence.", type=POSITIVE, metavar="SECONDS")
@setting("hold", "Count as moving for this long after motion.", type=POSITIVE, metavar="SECONDS")
@setting("key", "The server's .key_secret file; turns encryption on.", type=options.FILE)
@setting("allow", "The folder of the .key files of allowed clients.", type=options.FOLDER)
@setting("insecure", "Listen beyond loopback without keys.", is_flag=True)
@setting("metrics", "Serve Prometheus metrics here.", metavar="[HOST:]PORT")
@setting("record", "Keep frames and their decisions in this folder.", type=options.FOLDER)
@setting("record-only", "Which frames to keep.", type=click.Choice(["all", "unknown"]))
@setting("record-limit", "Stop recording at this size.", type=POSITIVE, metavar="MIB")
@setting("dca1000", "Also take the UDP stream of TI's capture card here.", metavar="HOST:PORT")
@setting("gnuradio", "Also take raw items from the GNU Radio ZMQ sink here.", metavar="ENDPOINT")
@setting("gnuradio-socket", "The kind of that sink.", type=click.Choice(["pub", "push"]))
@setting("gnuradio-type", "The type of its items.", type=click.Choice(list(protocol.ITEM_BYTES)))
@setting(
    "gnuradio-shape", "Its frames' shape, if not the model's.", type=options.shape, metavar="HxW"
)
def command(model: Path, **settings: Any) -> None:
    """Serve MODEL (or $KAADAR_MODEL) until SIGINT or SIGTERM.

    Replace the file, or send SIGHUP, to swap the model without losing a frame.
    """
    from kaadar.server.loop import serve

    log_to_stderr("%(asctime)s %(levelname)s %(message)s")
    serve(Settings(model, **settings))
