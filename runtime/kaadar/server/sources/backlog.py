"""Requests taken out of ZeroMQ early, when it could come to hold more bytes than there is room for.

ZeroMQ pushes a sender back after a number of messages, whatever their size, and does so for each
connection apart. Only here can their bytes be counted, and the excess be refused.
"""

from collections import Counter, deque
from collections.abc import Iterator

from kaadar.errors import RefusedError
from kaadar.server.arrivals import Peer, Rejection
from kaadar.server.sources.requests import refuse_unread
from kaadar.wire.protocol import Payload

MOST_WAITING_BYTES = 272 * 2**20  # what two connections hold of the largest messages
MOST_BACKLOG_BYTES = MOST_WAITING_BYTES * 3 // 4  # ZeroMQ goes on reading while this is served
MESSAGE_OVERHEAD = 800
ALWAYS_KEPT_BYTES = 256  # a question costs no more than its refusal would

Message = tuple[Peer, Payload | Rejection]


class Backlog:
    def __init__(self) -> None:
        self.size = 0
        self._queues: dict[bytes, deque[tuple[Message, int]]] = {}  # by connection, in turn
        self._sizes: Counter[bytes] = Counter()

    def add(self, peer: Peer, content: Payload | Rejection) -> None:
        """A connection may hold as much as is still free, which always leaves room for others."""
        identity, size = peer[0], 0 if isinstance(content, Rejection) else len(content)
        room = MOST_BACKLOG_BYTES - self.size - self._sizes[identity]
        if size > max(room, ALWAYS_KEPT_BYTES):
            content, size = refuse_unread(peer, content, _overloaded()), 0
        size += MESSAGE_OVERHEAD
        self._queues.setdefault(identity, deque()).append(((peer, content), size))
        self._sizes[identity] += size
        self.size += size

    def messages(self) -> Iterator[Message]:
        """Take one from each connection in turn."""
        while self._queues:
            identity = next(iter(self._queues))
            queue = self._queues.pop(identity)
            message, size = queue.popleft()
            self.size -= size
            self._sizes[identity] -= size
            if queue:
                self._queues[identity] = queue
            else:
                del self._sizes[identity]
            yield message


def _overloaded() -> RefusedError:
    return RefusedError(
        "overloaded",
        "more frames wait for the model than the server has room for; "
        "send smaller messages, or fewer before their answers",
    )
