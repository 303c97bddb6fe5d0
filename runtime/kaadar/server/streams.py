"""The streams that the server knows: whose each one is, and when it is forgotten."""

import math
from collections import deque
from collections.abc import Hashable, Iterator

from kaadar.errors import RefusedError
from kaadar.model.card import Card
from kaadar.server.arrivals import Peer
from kaadar.stream.state import StreamState
from kaadar.wire import protocol

MAX_STREAMS = 10_000
MAX_WINDOW_BYTES = 512 * 2**20  # of all streams together
CROWDED_IDLE_SECONDS = 10.0
CLAIM_SECONDS = 10.0  # a sender silent for longer no longer keeps out one that it displaced


class LiveStream(StreamState):
    """A stream's state, with the sender that it belongs to."""

    def __init__(self, name: str, card: Card, sender: Hashable, peer: Peer) -> None:
        super().__init__(name, card)
        self.sender, self.peer = sender, peer
        self.seen = 0.0
        self._displaced: deque[Hashable] = deque(maxlen=16)

    def hand_over(self, sender: Hashable, now: float) -> None:
        if sender in self._displaced and now - self.seen < CLAIM_SECONDS:
            raise RefusedError(
                "name_in_use", f"the stream name {self.name!r} is in use by another sender"
            )
        self._displaced.append(self.sender)
        self.sender = sender
        self.restart()


class StreamTable:
    def __init__(self, card: Card, idle_seconds: float) -> None:
        self.by_name: dict[str, LiveStream] = {}
        self.idle_seconds = idle_seconds
        self.card = card

    def __iter__(self) -> Iterator[LiveStream]:
        return iter(self.by_name.values())

    @property
    def limit(self) -> int:
        if self.card.window == 1:
            return MAX_STREAMS
        return min(MAX_STREAMS, MAX_WINDOW_BYTES // (4 * math.prod(self.card.input_shape)))

    def open(self, name: str, sender: Hashable, peer: Peer) -> LiveStream:
        protocol.check_stream_name(name)
        if len(self.by_name) >= self.limit:
            raise RefusedError("too_many_streams", f"the limit is {self.limit} live streams")
        stream = self.by_name[name] = LiveStream(name, self.card, sender, peer)
        return stream

    def expire(self, now: float) -> list[str]:
        """Forget idle streams, and sooner when their places are needed. Gives their names."""
        idle = self.idle_seconds
        if len(self.by_name) > 0.9 * self.limit:
            idle = min(idle, CROWDED_IDLE_SECONDS)
        expired = [stream.name for stream in self if now - stream.seen > idle]
        for name in expired:
            del self.by_name[name]
        return expired

    def adopt(self, card: Card) -> None:
        self.card = card
        for stream in self:
            stream.adopt(card)
