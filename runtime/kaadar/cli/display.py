"""How results look on a terminal."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

import click
import msgspec

from kaadar.model.card import Card, sizes_taken
from kaadar.stream.decisions import Decision, Event
from kaadar.text import printable

Item = TypeVar("Item")

DOUBTFUL = 0.9  # a higher confidence is the rule, and is not worth its room on the line


def json_line(value: object) -> str:
    # Unlike msgspec, the standard library escapes control characters and undecodable file names.
    return json.dumps(msgspec.to_builtins(value))


def verdict(decision: Decision) -> str:
    if decision.rest:
        return "rest"
    if decision.state == "known":
        return f"{decision.label}  novelty {decision.novelty:.2f}{_confidence(decision)}"
    if decision.state == "unknown":
        return f"unknown  novelty {decision.novelty:.2f}  (nearest {decision.nearest})"
    return decision.state + (f": {decision.reason}" if decision.reason else "")


def outcome(item: Decision | Event) -> str:
    """One word for it."""
    if isinstance(item, Event) and item.silent:
        return "silent"
    return "rest" if item.rest else item.label or item.state


def announcement(event: Event) -> str:
    if event.start is None:
        return outcome(event)
    return f"{event.label}  frames {event.start} to {event.end}  confidence {event.confidence:.2f}"


def _confidence(decision: Decision) -> str:
    is_doubtful = decision.confidence is not None and decision.confidence < DOUBTFUL
    return f"  confidence {decision.confidence:.2f}" if is_doubtful else ""


def card_rows(card: Card) -> list[tuple[str, object]]:
    rows = {
        "frames": sizes_taken(card),
        "window": card.window,
        "rate": card.rate and f"{card.rate:.3g} frames a second",
        "gestures": ", ".join(card.gestures),
        "pixels": card.spacing and "{:.3g} x {:.3g} m".format(*card.spacing),
        "kind": card.kind,
        "scale": card.scale,
    }
    return [(name, value) for name, value in rows.items() if value]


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
