"""From flickering decisions to a stable label."""

from collections.abc import Iterable

from kaadar.stream.decisions import Decision, Event
from kaadar.stream.settings import EVENTS


class EventTracker:
    """Weighs one challenger against the stable label. A `seq` that does not rise restarts it."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.current: Event | None = None
        self._challenger: str | None = None  # None stands for unknown
        self._evidence = 0.0
        self._seq = -1

    def observe(self, decisions: Iterable[Decision]) -> list[Event]:
        events, last_seq = [], self._seq
        for decision in decisions:
            if decision.seq <= last_seq:
                self.current, self._evidence = None, 0.0
            last_seq = decision.seq
            if decision.novelty is None:
                continue
            current = self.current
            if current is not None and (
                decision.label == current.label
                or (
                    decision.nearest == current.label and decision.novelty <= EVENTS.leaving_novelty
                )
            ):
                if self._evidence:
                    self._evidence = max(self._evidence - 1, 0.0)
            elif self._challenge(decision.label):
                events.append(self._announce(decision))
        self._seq = last_seq
        return events

    def _challenge(self, label: str | None) -> bool:
        """Count a vote for `label`, and say whether it has won."""
        weight = EVENTS.unknown_weight if label is None else 1.0
        if label == self._challenger:
            self._evidence += weight
        elif self._evidence > weight:
            self._evidence -= weight
        else:
            self._challenger, self._evidence = label, weight
        return self._evidence >= self.patience

    def _announce(self, decision: Decision) -> Event:
        self._evidence = 0.0
        self.current = Event(
            stream=decision.stream,
            seq=decision.seq,
            time=decision.time,
            state="unknown" if decision.label is None else "known",
            label=decision.label,
            previous=self.current.label if self.current else None,
            model=decision.model,
        )
        return self.current
