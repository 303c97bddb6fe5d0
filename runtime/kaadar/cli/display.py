"""How results look on a terminal."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import click
import msgspec

from kaadar.model.card import Card
from kaadar.stream.decisions import Decision
from kaadar.text import dimensions, printable

Item = TypeVar("Item")


def json_line(value: object) -> str:
    # Unlike msgspec, the standard library escapes control characters and undecodable file names.
    return json.dumps(msgspec.to_builtins(value))


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def verdict(decision: Decision) -> str:
    if decision.state == "known":
        return f"{decision.label}  novelty {decision.novelty:.2f}"
    if decision.state == "unknown":
        return f"unknown  novelty {decision.novelty:.2f}  (nearest {decision.nearest})"
    return decision.state + (f": {decision.reason}" if decision.reason else "")


def card_rows(card: Card) -> list[tuple[str, object]]:
    return [
        ("frames", dimensions(card.shape) + (" or larger, centre-cropped" if card.crop else "")),
        ("window", card.window),
        ("kind", card.kind),
        ("scale", card.scale),
    ]


def progress(items: Sequence[Item], label: str, hidden: bool = False) -> Iterator[Item]:
    """Go through items, with a bar if someone is looking."""
    if hidden or len(items) < 2 or not sys.stderr.isatty():
        yield from items
        return
    steps = max(len(items) // 200, 1)
    with click.progressbar(items, label=label, file=sys.stderr, update_min_steps=steps) as bar:
        yield from bar


def report_failures(failures: Sequence[Exception]) -> None:
    """Name every file that could not be read, after the results of the others."""
    sys.stdout.flush()
    for failure in failures:
        click.echo(f"Error: {printable(str(failure))}", err=True)
    if failures:
        sys.exit(1)
