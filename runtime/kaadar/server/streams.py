"""The streams that the server knows: whose each one is, and when it is forgotten."""

import math
from collections.abc import Hashable, Iterator

from kaadar.errors import RefusedError
from kaadar.model.card import Card
from kaadar.server.arrivals import Peer
from kaadar.stream.pace import Pace
from kaadar.stream.state import StreamState
from kaadar.stream.window import rows_kept
from kaadar.wire import protocol

MAX_STREAMS = 10_000
MAX_WINDOW_BYTES = 128 * 2**20  # of all streams together
WINDOW_OVERHEAD = 4800  # of the objects that follow a stream with a window
CROWDED_IDLE_SECONDS = 10.0
CLAIM_SECONDS = 10.0  # a sender silent for longer no longer keeps out one that it displaced


class LiveStream(StreamState):
    """A stream's state, with the sender that it belongs to."""

    def __init__(
        self, name: str, card: Card, sender: Hashable, peer: Peer, now: float, hold: float
    ) -> None:
        super().__init__(name, card, hold)
        self.sender, self.peer = sender, peer
        self.seen = now
        self.pace = Pace(now)
        self.is_silent = False
        self._displaced: tuple[Hashable, ...] = ()

    def hand_over(self, sender: Hashable, now: float) -> None:
        if sender in self._displaced and now - self.seen < CLAIM_SECONDS:
            raise RefusedError(
                "name_in_use", f"the stream name {self.name!r} is in use by another sender"
            )
        self._displaced = (*self._displaced[-15:], self.sender)
        self.sender = sender
        self.restart()


class StreamTable:
    def __init__(self, card: Card, idle_seconds: float, hold: float) -> None:
        self.by_name: dict[str, LiveStream] = {}
        self.idle_seconds, self._hold = idle_seconds, hold
        self.card = card

    def __iter__(self) -> Iterator[LiveStream]:
        return iter(self.by_name.values())

    @property
    def limit(self) -> int:
        if self.card.window == 1:
            return MAX_STREAMS
        window_bytes = 4 * rows_kept(self.card) * math.prod(self.card.row_shape) + WINDOW_OVERHEAD
        return min(MAX_STREAMS, max(MAX_WINDOW_BYTES // window_bytes, 1))

    def open(self, name: str, sender: Hashable, peer: Peer, now: float) -> LiveStream:
        protocol.check_stream_name(name)
        if len(self.by_name) >= self.limit:
            raise RefusedError("too_many_streams", f"the limit is {self.limit} live streams")
        stream = self.by_name[name] = LiveStream(name, self.card, sender, peer, now, self._hold)
        return stream

    def expire(self, now: float, listening_since: float) -> list[LiveStream]:
        """Forget idle streams, and sooner when their places are needed."""
        idle = self.idle_seconds
        if len(self.by_name) > 0.9 * self.limit:
            idle = min(idle, CROWDED_IDLE_SECONDS)
        return self._forget([s for s in self if now - max(s.seen, listening_since) > idle])

    def adopt(self, card: Card) -> list[LiveStream]:
        """Carry on with a new model, and forget the idlest streams if it has room for fewer."""
        self.card = card
        for stream in self:
            stream.adopt(card)
        return self._forget(sorted(self, key=lambda stream: -stream.seen)[self.limit :])

    def _forget(self, streams: list[LiveStream]) -> list[LiveStream]:
        for stream in streams:
            del self.by_name[stream.name]
        return streams
