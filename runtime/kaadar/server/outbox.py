"""How many bytes ZeroMQ still holds of what was sent. It counts only messages."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from time import monotonic
from typing import NamedTuple

import zmq

# Following a message to its end costs as much as ten plain sends, so one in each stride is followed
# and stands for all the bytes since the one before.
STRIDE_BYTES = 2**21
MESSAGE_OVERHEAD = 256  # what ZeroMQ and the allocator add to each
LARGE_BYTES = 2**18  # such a message is always followed, which also spares copying it


class _Marker(NamedTuple):
    tracker: zmq.MessageTracker
    size: int
    message: int  # its identity, since a large one that is sent again is not copied
    recipient: Hashable
    sent: float


class Outbox:
    def __init__(self) -> None:
        self._unmarked = 0
        self._markers: list[_Marker] = []

    def wrap(
        self, messages: list[bytes], recipient: Callable[[int], Hashable] = lambda index: None
    ) -> Sequence[bytes | zmq.Frame]:
        """What to send for the messages: the same list, unless one of them is to be followed."""
        size = sum(map(len, messages)) + MESSAGE_OVERHEAD * len(messages)
        if size < LARGE_BYTES and self._unmarked + size < STRIDE_BYTES:
            self._unmarked += size
            return messages
        return [self._follow(message, recipient(index)) for index, message in enumerate(messages)]

    def _follow(self, message: bytes, recipient: Hashable) -> bytes | zmq.Frame:
        self._unmarked += len(message) + MESSAGE_OVERHEAD
        if self._unmarked < STRIDE_BYTES and len(message) < LARGE_BYTES:
            return message
        frame = zmq.Frame(message, track=True, copy=False)
        assert frame.tracker is not None
        marker = _Marker(frame.tracker, self._unmarked, id(message), recipient, monotonic())
        self._markers.append(marker)
        self._unmarked = 0
        return frame

    def held(self, older_than: float = 0.0) -> Counter[Hashable]:
        """The bytes still held for each recipient, of those sent that many seconds ago or more."""
        self._markers = [marker for marker in self._markers if not marker.tracker.done]
        held: Counter[Hashable] = Counter()
        latest = monotonic() - older_than
        old = (marker for marker in self._markers if marker.sent <= latest)
        for marker in {(marker.recipient, marker.message): marker for marker in old}.values():
            held[marker.recipient] += marker.size
        return held
