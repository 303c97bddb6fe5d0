"""Missed events, false events and delay, on uncut recordings whose list gives start and stop."""

import math
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from kaadar.evaluation.playback import Played
from kaadar.files.lists import Span
from kaadar.model.card import Card
from kaadar.stream.decisions import Event


class EventScores:
    def __init__(self, card: Card) -> None:
        self._card = card
        self._recordings: list[tuple[tuple[Span, ...], list[Event]]] = []

    def watch(self, recording: Iterable[Played]) -> Iterator[Played]:
        """Pass one recording's parts on, noting the events that a server would publish."""
        events = []
        for part in recording:
            events += [event for event in part.events if event.label]
            yield part
        self._recordings.append((part.chunk.source.spans, events))

    def summary(self) -> dict[str, Any] | None:
        """None if no label has a start or a stop."""
        spans = [span for own, _ in self._recordings for span in own]
        timed = {span.label for span in spans if not span.is_whole}
        if not timed:
            return None
        # A label that only ever covers whole recordings is the state of rest: always in order.
        resting = {span.label for span in spans} - timed
        delays: list[int] = []
        expected = false = 0
        exact: dict[bool, list[bool]] = {True: [], False: []}
        for own, events in self._recordings:
            wanted = [s for s in own if s.label not in resting and s.label in self._card.classes]
            found = [
                next((e.seq - s.start for e in events if self._fits(e, s)), None) for s in wanted
            ]
            stray = sum(
                event.label not in resting and not any(self._fits(event, s) for s in wanted)
                for event in events
            )
            delays += [delay for delay in found if delay is not None]
            expected, false = expected + len(wanted), false + stray
            exact[bool(wanted)].append(not stray and None not in found)
        return {
            "expected": expected,
            "missed": expected - len(delays),
            "false": false,
            "delay": statistics.median(delays) if delays else None,
            "exact_recordings": statistics.mean(exact[True]) if exact[True] else None,
            "quiet_recordings": statistics.mean(exact[False]) if exact[False] else None,
        }

    def _fits(self, event: Event, span: Span) -> bool:
        """An event may come until the last of its frames has left the window and been weighed."""
        latest = (span.stop or math.inf) + self._card.window + self._card.patience
        return event.label == span.label and span.start <= event.seq < latest
