import sys
from contextlib import closing
from pathlib import Path

import click
import msgspec
from msgspec.structs import asdict

from kaadar.cli import options
from kaadar.cli.display import card_rows, json_line
from kaadar.client.connection import Connection
from kaadar.text import some, table
from kaadar.wire import protocol
from kaadar.wire.status import Status

TIMEOUT_SECONDS = 3.0


@click.command()
@click.argument("endpoint", default=protocol.DEFAULT_FRAMES)
@options.as_json
@options.client_keys
def command(endpoint: str, as_json: bool, key: Path | None, server_key: Path | None) -> None:
    """Show the server whose frames ENDPOINT this is. The exit code is 0 only if it is healthy."""
    with closing(Connection(endpoint, TIMEOUT_SECONDS, key, server_key)) as connection:
        answer = connection.ask("status")
    status = msgspec.convert(answer, Status)
    click.echo(json_line(answer) if as_json else _summary(status))
    sys.exit(0 if status.healthy else 1)


def _summary(status: Status) -> str:
    health = "healthy" if status.healthy else "UNHEALTHY"
    recording = asdict(status.recording) if status.recording else {}
    rows = [
        ("server", f"{health}, up for {status.uptime_seconds:.0f} s"),
        *(("problem", problem) for problem in status.problems),
        ("model", status.model),
        ("classes", some(status.card.classes, most=20)),
        *card_rows(status.card),
        *((name.replace("_", " "), count) for name, count in asdict(status.counters).items()),
        ("connections", status.connections),
        ("latency", ", ".join(f"{p} {ms:.2f} ms" for p, ms in status.latency_ms.items())),
        *((f"recording {name}", count) for name, count in recording.items()),
    ]
    streams = [
        (
            name,
            each.frames,
            each.lost,
            f"{each.unknown_share:.1%}",
            "(silent)"
            if each.silent
            else (each.label or "-") + (" (moving)" if each.moving else ""),
        )
        for name, each in status.streams.items()
    ]
    heading = ("STREAM", "FRAMES", "LOST", "UNKNOWN", "LABEL")
    return table(rows) + (f"\n\n{table([heading, *streams])}" if streams else "")
