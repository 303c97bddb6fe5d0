"""From flickering decisions to a lasting label."""

import math
from collections import deque
from collections.abc import Collection, Iterable

from kaadar.stream.decisions import Decision, Event
from kaadar.stream.settings import EVENTS


class EventTracker:
    """Weighs one class, and `unknown`, against the lasting label.

    A `seq` that does not rise restarts it. `gestures` never become that label, and one that passes
    by does not end it.
    """

    def __init__(self, patience: int, window: int = 1, gestures: Collection[str] = ()) -> None:
        self.patience, self.window, self.gestures = patience, window, gestures
        self.current: Event | None = None
        self._challenger: str | None = None
        self._lead = 0.0  # the challenger's
        self._novelties: deque[float] = deque()  # of the challenger's latest looks
        self._misses = 0.0  # the lead of `unknown`
        self._seq = -1

    def observe(self, decisions: Iterable[Decision]) -> list[Event]:
        events, last_seq = [], self._seq
        for decision in decisions:
            if decision.seq <= last_seq:
                self.current, self._lead, self._misses = None, 0.0, 0.0
            last_seq = decision.seq
            if (novelty := decision.novelty) is None:
                continue
            current, is_near = self.current, novelty <= EVENTS.near_novelty
            if current is not None and is_near and decision.nearest == current.label:
                if self._lead or self._misses:
                    self._lead, self._misses = max(self._lead - 1, 0), max(self._misses - 1, 0)
                continue
            # Windows overlap, so a run of near misses is one look and not many.
            counts = novelty <= 1 if self.window > 1 else is_near
            counts = counts and decision.nearest not in self.gestures
            has_won = counts and self._challenge(decision, novelty)
            if not counts:
                self._lead = max(self._lead - EVENTS.unknown_weight, 0)
            can_end = current.label is not None if current else not self.gestures
            if decision.label is None and can_end:
                self._misses += EVENTS.unknown_weight
            else:
                self._misses = max(self._misses - EVENTS.unknown_weight, 0)
            if has_won or self._misses >= (self.window if self.gestures else self.patience):
                events.append(self._announce(decision))
        self._seq = last_seq
        return events

    def _challenge(self, decision: Decision, novelty: float) -> bool:
        """Count a look for its nearest class, and say whether that class has won.

        Looks that are just too novel count too, if the latest ones are known on average.
        """
        weight = 1.0 if decision.confidence is None else decision.confidence
        if decision.nearest != self._challenger and self._lead > weight:
            self._lead -= weight
            return False
        if decision.nearest != self._challenger or not self._lead:
            self._challenger, self._lead = decision.nearest, 0.0
            self._novelties = deque(maxlen=self.patience)
        self._lead = min(self._lead + weight, self.patience)
        self._novelties.append(novelty)
        has_lead = self._lead > self.patience - EVENTS.doubt_allowed
        return has_lead and decision.label is not None and math.prod(self._novelties) <= 1

    def _announce(self, decision: Decision) -> Event:
        self._lead = self._misses = 0.0
        self.current = Event(
            stream=decision.stream,
            seq=decision.seq,
            time=decision.time,
            state="known" if decision.state == "known" else "unknown",
            label=decision.label,
            previous=self.current.label if self.current else None,
            model=decision.model,
            rest=decision.rest,
        )
        return self.current
