"""The options that `serve` and `record` share. Each is a field of `Settings`."""

from collections.abc import Callable
from typing import Any

import click

from kaadar.cli import options
from kaadar.cli.options import Command
from kaadar.server.settings import Settings
from kaadar.wire import protocol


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


_SOCKETS = [
    setting("frames", "Where sensors send frames.", metavar="ENDPOINT"),
    setting("decisions", "Where subscribers listen.", metavar="ENDPOINT"),
    setting("key", "The server's .key_secret file; turns encryption on.", type=options.FILE),
    setting("allow", "The folder of the .key files of allowed clients.", type=options.FOLDER),
    setting("insecure", "Listen beyond loopback without keys.", is_flag=True),
    setting("dca1000", "Also take the UDP stream of TI's capture card here.", metavar="HOST:PORT"),
    setting("gnuradio", "Also take items from the GNU Radio ZMQ sink here.", metavar="ENDPOINT"),
    setting("gnuradio-socket", "The kind of that sink.", type=click.Choice(["pub", "push"])),
    setting("gnuradio-type", "Its items' type.", type=click.Choice(list(protocol.ITEM_BYTES))),
    setting(
        "gnuradio-shape",
        "Its frames' shape, if not the model's.",
        type=options.shape,
        metavar="HxW",
    ),
]


def sockets(command: Command) -> Command:
    for option in reversed(_SOCKETS):
        command = option(command)
    return command
