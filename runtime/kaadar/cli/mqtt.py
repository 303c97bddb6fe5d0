import re
import signal
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from kaadar.cli import options
from kaadar.logs import log_to_stderr
from kaadar.wire import protocol


def topic(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*", text, re.ASCII):
        raise click.BadParameter("it may have letters, digits, _ and -, with / between levels")
    return text


@click.command()
@click.argument("broker", envvar="KAADAR_MQTT_BROKER")
@click.argument("endpoints", nargs=-1)
@click.option("--user", envvar="KAADAR_MQTT_USER", show_envvar=True, help="The broker's login.")
@click.option("--password", envvar="KAADAR_MQTT_PASSWORD", show_envvar=True, help="Its password.")
@click.option("--ca", type=options.FILE, help="The certificate to trust, if not a public one.")
@click.option(
    "--prefix",
    type=topic,
    default="kaadar",
    show_default=True,
    help="What topics begin with. Give each bridge to one broker its own.",
)
@options.client_keys
def command(
    broker: str,
    endpoints: list[str],
    user: str | None,
    password: str | None,
    ca: Path | None,
    prefix: str,
    **keys: Any,
) -> None:
    """Publish the events of one server or several (by default tcp://127.0.0.1:5556) to BROKER.

    BROKER is HOST, HOST:PORT or, for TLS, mqtts://HOST[:PORT]. Home Assistant finds each stream
    by itself.
    """
    from kaadar.client.blocking.subscriber import Subscriber
    from kaadar.mqtt.bridge import Bridge
    from kaadar.mqtt.broker import Broker
    from kaadar.mqtt.topics import Topics

    log_to_stderr(is_timed=True)
    stopping: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stopping.append(number))
    subscribe: Any = partial(Subscriber, endpoints or [protocol.DEFAULT_DECISIONS], **keys)
    topics = Topics(prefix)
    with (
        closing(Broker(broker, topics, user, password, ca)) as link,
        closing(Bridge(link, topics, subscribe)) as bridge,
    ):
        while not stopping:
            bridge.turn()
