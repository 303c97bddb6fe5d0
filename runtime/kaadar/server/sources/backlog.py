"""Requests taken out of ZeroMQ early, when it could come to hold more bytes than there is room for.

ZeroMQ pushes a sender back after a number of messages, whatever their size, and does so for each
connection apart. Only here can their bytes be counted, and the excess be refused.
"""

from collections import Counter, deque

from kaadar.errors import RefusedError
from kaadar.server.arrivals import Arrival, Peer, Rejection
from kaadar.server.sources.requests import read_request, refuse_unread
from kaadar.wire.protocol import Payload

MOST_WAITING_BYTES = 272 * 2**20  # what two connections hold of the largest messages
MOST_BACKLOG_BYTES = MOST_WAITING_BYTES * 3 // 4  # ZeroMQ goes on reading while this is served
MESSAGE_OVERHEAD = 800
ALWAYS_KEPT_BYTES = 256  # a question costs no more than its refusal would


class Backlog:
    def __init__(self) -> None:
        self.size = 0
        # By connection, in turn: each request, or its rejection, with its size.
        self._queues: dict[bytes, deque[tuple[Peer, Payload | Rejection, int]]] = {}
        self._sizes: Counter[bytes] = Counter()

    def add(self, peer: Peer, payload: Payload) -> tuple[bytes, int]:
        """Keep a request or its refusal, and give its connection and its length.

        A connection may hold as much as is still free, which always leaves room for others.
        """
        identity, length = peer[0], len(payload)
        room, size = MOST_BACKLOG_BYTES - self.size - self._sizes[identity], MESSAGE_OVERHEAD
        if length > max(room, ALWAYS_KEPT_BYTES):
            payload = refuse_unread(peer, payload, _overloaded())
        else:
            size += length
        self._queues.setdefault(identity, deque()).append((peer, payload, size))
        self._sizes[identity] += size
        self.size += size
        return identity, length

    def take(self, most: int, most_bytes: int) -> list[Arrival]:
        """One from each connection in turn."""
        arrivals: list[Arrival] = []
        until = max(self.size - most_bytes, 0)
        while self.size > until and len(arrivals) < most:
            identity = next(iter(self._queues))
            queue = self._queues.pop(identity)
            peer, kept, size = queue.popleft()
            arrivals.append(kept if isinstance(kept, Rejection) else read_request(peer, kept))
            self.size -= size
            self._sizes[identity] -= size
            if queue:
                self._queues[identity] = queue
            else:
                del self._sizes[identity]
        return arrivals


def _overloaded() -> RefusedError:
    return RefusedError(
        "overloaded",
        "more frames wait for the model than the server has room for; "
        "send smaller messages, or fewer before their answers",
    )
