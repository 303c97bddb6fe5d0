"""How often a stream usually sends, and so when it has gone silent."""

import math

from kaadar.stream.settings import EVENTS


class Pace:
    __slots__ = ("_outage_ended", "_usual_gap", "last")

    def __init__(self, now: float) -> None:
        self.last = now  # when frames were last decided
        self._usual_gap: float | None = None  # about the longest of the recent ones
        self._outage_ended = -math.inf

    @property
    def patience(self) -> float:
        """The seconds after `last` at which the stream counts as silent."""
        if self._usual_gap is None:
            return EVENTS.first_silence_seconds
        return EVENTS.silence_seconds + EVENTS.silence_gaps * self._usual_gap

    def beat(self, now: float, frames_so_far: int) -> None:
        gap, usual = now - self.last, self._usual_gap
        if usual is None:
            self._usual_gap = gap if frames_so_far > 1 else None
        elif gap <= EVENTS.silence_seconds or gap <= self.patience:
            self._usual_gap = max(gap, usual - EVENTS.pace_decay * gap)
        else:
            # One long pause is an outage. A second that soon follows shows a slower pace.
            if self.last - self._outage_ended < gap:
                self._usual_gap = gap
            self._outage_ended = now
        self.last = now
