"""Judging a recording of motion: each repetition by its event, and each state by its windows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kaadar.evaluation.event_scores import Mistake, Take
from kaadar.evaluation.outcomes import Case, Outcome, vote
from kaadar.evaluation.playback import Played
from kaadar.files.lists import Span
from kaadar.model.card import Card
from kaadar.model.frames import Array, prepare
from kaadar.motion.recordings import Recording, mark_repetitions
from kaadar.motion.settings import MOTION
from kaadar.stream.decisions import Decision

WINDOWS_AROUND = 3  # a mistake, on either side: enough to show the repetitions beside it
JUST_UNKNOWN = math.nextafter(1, 2)


@dataclass(frozen=True)
class Timeline:
    """The frames around a mistake."""

    mistake: Mistake
    take: Take
    profiles: Array
    decisions: list[Decision]


class PlayedMotion:
    """A whole recording, which is small as profiles."""

    def __init__(self, parts: Iterable[Played], card: Card) -> None:
        self._card, self._decisions = card, list[Decision]()
        profiles, labels = [], list[str | None]()
        for part in parts:
            profiles.append(prepare(part.chunk.frames, card)[0][:, 0, 0])
            labels += part.chunk.labels
            self._decisions += part.decisions
        self._recording = Recording("", np.concatenate(profiles), labels)

    def spans(self, take: Take) -> tuple[Span, ...]:
        """The take's own spans, or else those of its labels, with each repetition found in them."""
        if any(not span.is_whole for span in take.spans):
            return take.spans
        card, recording, spans = self._card, self._recording, []
        window = round(card.window * take.stride)
        # A class that the model lacks counts as a gesture if training would take it for one.
        told = {name: name in card.gestures for name in card.classes}
        for label, start, stop in recording.runs():
            own = Recording("", recording.profiles[start:stop], recording.labels[start:stop])
            may_repeat = card.gestures and stop - start > MOTION.longest_single * window
            if may_repeat and mark_repetitions([own], card.shape, window, told):
                spans += [Span(n, start + b.start, start + b.stop) for n, b in own.repetitions]
            elif label is not None:
                is_whole = stop - start == take.frames and label not in card.gestures
                spans.append(Span(label, start, None if is_whole else stop))
        return tuple(spans)

    def cases(self, take: Take) -> Iterator[Case | None]:
        card, decisions, window = self._card, self._decisions, self._card.window
        for span in take.spans:
            start, stop = span.start, span.stop or take.frames
            first = min(start + window // 2, len(decisions) - 1)
            outcome, at = vote(span.label, decisions[first : max(stop + window // 2, window)]), stop
            if (
                outcome
                and card.gestures
                and (span.label in card.gestures or span.label not in card.classes)
            ):
                outcome, at = self._by_events(span, take) or (outcome, at)
            rows = np.arange(at - window, at).clip(0, take.frames - 1)
            yield (
                Case(outcome, take.file, start, self._recording.profiles[rows]) if outcome else None
            )

    def timelines(self, take: Take) -> Iterator[Timeline]:
        card, reach = self._card, round(WINDOWS_AROUND * self._card.window * take.stride)
        for mistake in take.judge(card, card.states)[1]:
            around = slice(max(mistake.seq - reach, 0), mistake.seq + reach)
            profiles = self._recording.profiles[around].copy()
            yield Timeline(mistake, take, profiles, self._decisions[around])

    def _by_events(self, span: Span, take: Take) -> tuple[Outcome, int] | None:
        """The gesture that was announced or, failing that, the one that came nearest to it."""
        reach = take.reach(span, self._card)
        said = [e.label for e in take.events if e.seq in reach and e.start is not None]
        among = ([span.label] if span.label in said else said[:1]) or self._card.gestures
        fitting = [d for d in self._decisions[reach.start : reach.stop] if d.nearest in among]
        if not fitting:
            return None
        best = min(fitting, key=lambda decision: decision.novelty or 0)
        novelty = (best.novelty or 0) if said else max(best.novelty or 0, JUST_UNKNOWN)
        return Outcome(span.label, best.nearest or "", novelty, best.confidence or 0), best.seq + 1
