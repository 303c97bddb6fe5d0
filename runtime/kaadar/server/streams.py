"""What the server remembers about each live stream."""

import itertools
import math
import time
from collections import deque
from collections.abc import Hashable, Iterator

from kaadar import protocol
from kaadar.card import Card
from kaadar.decision import Decision
from kaadar.errors import RefusedError
from kaadar.events import EventTracker
from kaadar.windows import window_for

MAX_STREAMS = 10_000
MAX_WINDOW_BYTES = 512 * 2**20  # of all streams together
CROWDED_IDLE_SECONDS = 10.0
CLAIM_SECONDS = 10.0  # a sender silent for longer no longer keeps out one that it displaced
RECENT_FRAMES = 1000

CLOCK_DRIFT = 1e-3  # well above what quartz or a slewing clock does
CLOCK_STEP_SECONDS = 5.0

# Microseconds, so that no later run repeats an epoch and JavaScript still holds one exactly.
_epochs = itertools.count(time.time_ns() // 1000)


class Topic:
    def __init__(self, name: str) -> None:
        self.name = name
        self.wire_name = name.encode()
        self.epoch = next(_epochs)
        self.n = 0


class AgeMeter:
    """Tells how long a frame has queued, though the sender's clock is not ours."""

    def __init__(self) -> None:
        self._least_delay = math.inf
        self._measured = self._fresh = 0.0

    def is_stale(self, sent: float, now: float, max_age: float) -> bool:
        delay = now - sent
        self._least_delay = min(delay, self._least_delay + CLOCK_DRIFT * (now - self._measured))
        if now - self._measured > CLOCK_STEP_SECONDS:
            self._fresh = now  # a pause is no sign of a step
        self._measured = now
        if now - self._fresh > CLOCK_STEP_SECONDS:
            self._least_delay = delay  # nothing fresh for so long: the sender's clock was set back
        stale = delay - self._least_delay > max_age
        if not stale:
            self._fresh = now
        return stale


class LiveStream:
    def __init__(self, name: str, sender: Hashable, card: Card) -> None:
        self.name = name
        self.sender = sender
        self.decision_topic = Topic(protocol.decision_topic(name))
        self.event_topic = Topic(protocol.event_topic(name))
        self.seen = 0.0
        self.frames = self.lost = 0
        self.unknown_share = 0.0  # of the last thousand or so frames that were classified
        self._classified = 0
        self._displaced: deque[Hashable] = deque(maxlen=16)
        self.restart(card)

    def restart(self, card: Card) -> None:
        self.next_seq = math.inf  # so that the first frame shows no gap
        self.window = window_for(card)
        self.tracker = EventTracker(card.patience)
        self.age = AgeMeter()

    def hand_over(self, sender: Hashable, card: Card, now: float) -> None:
        if sender in self._displaced and now - self.seen < CLAIM_SECONDS:
            raise RefusedError(
                "name_in_use", f"the stream name {self.name!r} is in use by another sender"
            )
        self._displaced.append(self.sender)
        self.sender = sender
        self.restart(card)

    def tally(self, decisions: list[Decision]) -> tuple[int, int]:
        """Count settled decisions, and give how many were refused and how many shed."""
        states = [decision.state for decision in decisions]
        known = states.count("known")
        unknown = states.count("unknown") if known < len(states) else 0
        self.frames += len(states)
        if classified := known + unknown:
            self._classified = min(self._classified + classified, max(RECENT_FRAMES, classified))
            self.unknown_share += (unknown - self.unknown_share * classified) / self._classified
        if classified == len(states):
            return 0, 0
        return states.count("refused"), states.count("shed")


class StreamTable:
    def __init__(self, card: Card, idle_seconds: float) -> None:
        self.by_name: dict[str, LiveStream] = {}
        self.idle_seconds = idle_seconds
        self._card = card

    def __iter__(self) -> Iterator[LiveStream]:
        return iter(self.by_name.values())

    @property
    def limit(self) -> int:
        if self._card.window == 1:
            return MAX_STREAMS
        return min(MAX_STREAMS, MAX_WINDOW_BYTES // (4 * math.prod(self._card.input_shape)))

    def open(self, name: str, sender: Hashable) -> LiveStream:
        protocol.check_stream_name(name)
        if len(self.by_name) >= self.limit:
            raise RefusedError("too_many_streams", f"the limit is {self.limit} live streams")
        stream = self.by_name[name] = LiveStream(name, sender, self._card)
        return stream

    def expire(self, now: float) -> None:
        """Forget idle streams, and sooner when their places are needed."""
        idle = self.idle_seconds
        if len(self.by_name) > 0.9 * self.limit:
            idle = min(idle, CROWDED_IDLE_SECONDS)
        for name in [stream.name for stream in self if now - stream.seen > idle]:
            del self.by_name[name]

    def adopt(self, card: Card) -> None:
        """Carry on with a new model, keeping whatever still means the same under it."""
        old, self._card = self._card, card
        for stream in self:
            if (card.input_shape, card.scale) != (old.input_shape, old.scale):
                stream.window = window_for(card)
            stream.tracker.patience = card.patience
            if (event := stream.tracker.current) and event.label not in (None, *card.classes):
                stream.tracker = EventTracker(card.patience)
