import logging
import shutil
import signal
import sys
from collections import Counter, OrderedDict, deque
from contextlib import suppress
from datetime import datetime
from time import monotonic
from typing import Any

import click

from kaadar.cli import options
from kaadar.cli.display import announcement, json_line, outcome, verdict
from kaadar.client.blocking.subscriber import Subscriber
from kaadar.errors import NoAnswerError
from kaadar.stream.decisions import Decision, Event
from kaadar.text import printable, some, table
from kaadar.wire import protocol

log = logging.getLogger(__name__)

REDRAW_SECONDS = 0.2
MOST_ROWS = 500


@click.command()
@click.argument("endpoints", nargs=-1)
@click.option("--stream", metavar="NAME", help="Only this stream.")
@click.option("--label", metavar="NAME", help="Only this label, `unknown` or `rest`.")
@click.option("--events", is_flag=True, help="Gestures and changes of label, not every decision.")
@options.as_json
@options.client_keys
def command(endpoints: list[str], label: str | None, as_json: bool, **choices: Any) -> None:
    """Listen to one server or several (by default tcp://127.0.0.1:5556) until interrupted.

    Decisions are a live table on a terminal, and a line each in a pipe.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    endpoints = endpoints or [protocol.DEFAULT_DECISIONS]
    with suppress(KeyboardInterrupt), _subscribe(endpoints, choices) as subscriber:
        log.info("watching %s", ", ".join(endpoints))
        is_table = sys.stdout.isatty() and not (as_json or choices["events"])
        board, missed = _Board(subscriber) if is_table else None, 0
        while True:
            if (item := subscriber.receive(0)) is None:
                sys.stdout.flush()
                item = subscriber.receive(REDRAW_SECONDS)
            if item is not None and label in (None, outcome(item)):
                if board:
                    board.add(item)
                else:
                    print(json_line(item) if as_json else _line(item))
            if board:
                board.redraw()
            elif subscriber.missed > missed:
                missed = subscriber.missed
                log.warning("missed %d messages so far", missed)


def _subscribe(endpoints: list[str], choices: dict[str, Any]) -> Subscriber[Any]:
    with suppress(NoAnswerError):
        return Subscriber(endpoints, timeout=2, **choices)
    log.warning("waiting for a server at %s", ", ".join(endpoints))
    while True:
        with suppress(NoAnswerError):
            return Subscriber(endpoints, timeout=2, **choices)


def _line(item: Decision | Event) -> str:
    try:
        clock = datetime.fromtimestamp(item.time).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):  # a sender's time need not be a date
        clock = str(item.time)
    what = verdict(item) if isinstance(item, Decision) else announcement(item)
    if isinstance(item, Decision) and (place := item.place):
        what += f"  at row {place.row}, column {place.column}"
    return printable(f"{clock}  {item.stream}  {item.seq}  {what}")


class _Board:
    """A row for each stream, with the newest at the top."""

    def __init__(self, subscriber: Subscriber[Any]) -> None:
        self._subscriber = subscriber
        self._rows: OrderedDict[str, tuple[Counter[str], deque[Decision]]] = OrderedDict()
        self._due = 0.0

    def add(self, decision: Decision) -> None:
        if decision.stream not in self._rows:
            self._rows[decision.stream] = Counter(), deque(maxlen=1)
            if len(self._rows) > MOST_ROWS:
                self._rows.popitem(last=False)
        counts, latest = self._rows[decision.stream]
        counts[outcome(decision)] += 1
        latest.append(decision)

    def redraw(self) -> None:
        if monotonic() < self._due:
            return
        self._due = monotonic() + REDRAW_SECONDS
        rows = [
            (name, counts.total(), verdict(latest[0]), _commonest(counts))
            for name, (counts, latest) in reversed(self._rows.items())
        ]
        servers = (f"{at} {'live' if up else 'LOST'}" for at, up in self._subscriber.alive.items())
        lines = [
            printable(f"{some(servers)}; {self._subscriber.missed} messages missed"),
            "",
            *table([("STREAM", "FRAMES", "LATEST", "MOST SEEN"), *rows]).splitlines(),
        ]
        width, height = shutil.get_terminal_size()
        page = "".join(
            f"{line[: (width or 80) - 1]}\x1b[K\n" for line in lines[: (height or 24) - 1]
        )
        print(f"\x1b[H{page}\x1b[J", end="", flush=True)


def _commonest(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common(4))
