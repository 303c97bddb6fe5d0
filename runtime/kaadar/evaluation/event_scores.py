"""Hits, misses and false events on uncut recordings, each with its file and its time."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kaadar.evaluation.playback import Played
from kaadar.files.lists import Span
from kaadar.model.card import Card
from kaadar.stream.decisions import Event


class Mistake(NamedTuple):
    kind: Literal["missed", "false"]
    file: str
    seq: int  # where the false event was announced, or the missed span begins
    seconds: float | None  # the same, from the recording's beginning
    label: str


@dataclass
class Take:
    """One recording: what it shows, and what a server would have announced."""

    file: Path = Path()
    rate: float | None = None
    stride: float = 1.0  # its frames for each of the model's
    frames: int = 0
    spans: tuple[Span, ...] = ()
    events: list[Event] = field(default_factory=list)
    is_negative: bool = False

    def judge(
        self, card: Card, resting: Collection[str]
    ) -> tuple[list[tuple[Span, Event]], list[Mistake]]:
        """Its hits and its mistakes. A `resting` label is in order wherever no other state is."""
        whole = {span.label for span in self.spans if span.is_whole}
        wanted = [s for s in self.spans if not s.is_whole and s.label in card.classes]
        in_order = whole & card.states or resting
        left, hits, mistakes = list(self.events), [], []
        for span in wanted:
            if fitting := [event for event in left if self.fits(event, span, card)]:
                hits.append((span, fitting[0]))
                # A state may be announced again, but a gesture's second event is false.
                spent = fitting[:1] if span.label in card.gestures else fitting
                left = [event for event in left if event not in spent]
            elif not any(self.fits(event, span, card) for _, event in hits if event.start is None):
                mistakes.append(self._mistake("missed", span.start, span.label))
        mistakes += [
            self._mistake("false", e.seq, e.label or "") for e in left if e.label not in in_order
        ]
        return hits, sorted(mistakes, key=lambda each: each.seq)

    def fits(self, event: Event, span: Span, card: Card) -> bool:
        return event.label == span.label and event.seq in self.reach(span, card)

    def reach(self, span: Span, card: Card) -> range:
        """An event may come until the last of its frames has left the window and been weighed."""
        wait = math.ceil((card.window + card.patience) * self.stride)
        return range(span.start, (span.stop or self.frames) + wait)

    def _mistake(self, kind: Literal["missed", "false"], seq: int, label: str) -> Mistake:
        return Mistake(kind, str(self.file), seq, seq / self.rate if self.rate else None, label)


class EventScores:
    def __init__(self, card: Card) -> None:
        self._card = card
        self.takes: list[Take] = []
        self._between: Counter[str | None] = Counter()  # the nearest class where no label is

    def watch(self, recording: Iterable[Played], is_negative: bool = False) -> Iterator[Played]:
        """Pass one recording's parts on, and add it to `takes`."""
        self.takes.append(take := Take(is_negative=is_negative))
        for part in recording:
            source, clock = part.chunk.source, part.clock
            take.file, take.spans = source.path, () if is_negative else source.spans
            take.rate, take.stride = clock.rate or self._card.rate, clock.stride
            take.frames += len(part.decisions)
            take.events += [event for event in part.events if event.label]
            if not (is_negative or self._card.gestures) and self._card.window > 1:
                pairs = zip(part.decisions, part.chunk.labels, strict=True)
                self._between.update(each.nearest for each, truth in pairs if truth is None)
            yield part

    def summary(self) -> dict[str, Any] | None:
        """None for single frames, unless some label has a start or a stop."""
        timed = {span.label for take in self.takes for span in take.spans if not span.is_whole}
        if not timed and self._card.window == 1:
            return None
        resting = self._resting() - timed
        judged = [(take, *take.judge(self._card, resting)) for take in self.takes]
        hits = [(take, span, event) for take, own, _ in judged for span, event in own]
        mistakes = [mistake for *_, own in judged for mistake in own]
        kinds = Counter(mistake.kind for mistake in mistakes)
        exact: dict[bool, list[bool]] = {True: [], False: []}
        for _, own, wrong in judged:
            exact[bool(own) or any(each.kind == "missed" for each in wrong)].append(not wrong)
        hours = _hours(self.takes)
        negatives = [(take, wrong) for take, _, wrong in judged if take.is_negative]
        false_on_negatives = sum(len(wrong) for _, wrong in negatives)
        negative_hours = _hours([take for take, _ in negatives])
        late = [
            (e.seq - s.stop) / t.rate
            for t, s, e in hits
            if t.rate and s.stop and e.start is not None
        ]
        return {
            "expected": len(hits) + kinds["missed"],
            "hits": len(hits),
            "missed": kinds["missed"],
            "false": kinds["false"],
            "hours": hours,
            "false_an_hour": kinds["false"] / hours if hours else None,
            "false_on_negatives": false_on_negatives if negatives else None,
            "false_an_hour_on_negatives": false_on_negatives / negative_hours
            if negative_hours
            else None,
            "delay": statistics.median(e.seq - s.start for _, s, e in hits) if hits else None,
            "seconds_after_the_end": statistics.median(late) if late else None,
            "exact_recordings": statistics.mean(exact[True]) if exact[True] else None,
            "quiet_recordings": statistics.mean(exact[False]) if exact[False] else None,
            "mistakes": [mistake._asdict() for mistake in mistakes],
        }

    def _resting(self) -> set[str]:
        """Beside gestures, every state. Else those of whole recordings, and of most pauses."""
        if self._card.gestures:
            return self._card.states
        usual = {n for n, count in self._between.items() if n and 2 * count > self._between.total()}
        return usual | {span.label for take in self.takes for span in take.spans}


def _hours(takes: list[Take]) -> float | None:
    seconds = [take.frames / take.rate for take in takes if take.rate]
    return sum(seconds) / 3600 if seconds and len(seconds) == len(takes) else None
