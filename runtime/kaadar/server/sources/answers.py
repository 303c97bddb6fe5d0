"""Answering on the frames socket, without ever blocking and within a bound on unread bytes."""

from collections.abc import Hashable

import zmq

from kaadar.server.outbox import Outbox
from kaadar.server.replies import Reply
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket
from kaadar.wire.protocol import encode

MOST_UNREAD_BYTES = 40 * 2**20  # for all connections together
UNREAD_SECONDS = 0.1  # an answer that is younger may only be waiting for ZeroMQ's own thread
BURST_BYTES = 8 * 2**20  # unless a connection has this much of them

_MORE = SNDMORE | NOBLOCK


class CorrelatedPeer(tuple[bytes, ...]):
    """A peer whose envelope also numbers each request. That number must not make it a new peer."""

    envelope: tuple[bytes, ...]


class Answers:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._outbox = Outbox()
        self._deaf: set[Hashable] = set()  # connections that have left too many answers unread

    def send(self, replies: list[Reply]) -> int:
        """Send replies, and count those whose peer has gone or does not read."""
        send, undelivered = self._socket.send, len(replies)
        if self._deaf:
            replies = [reply for reply in replies if reply[0][0] not in self._deaf]
        # All are encoded first. With gaps between them, each would wake ZeroMQ's thread anew.
        bodies = [body if type(body) is bytes else encode(body) for _, body in replies]
        messages = self._outbox.wrap(bodies, lambda index: replies[index][0][0])
        for (peer, _), message in zip(replies, messages, strict=True):
            try:
                for part in peer.envelope if type(peer) is CorrelatedPeer else peer:
                    send(part, _MORE)
                send(message, NOBLOCK)
                undelivered -= 1
            except zmq.ZMQError:
                pass
        if messages is not bodies:
            self.find_the_deaf()
        return undelivered

    def find_the_deaf(self) -> None:
        """A connection may hold as much as is still free, which always leaves room for others."""
        if not (held := self._outbox.held()):
            self._deaf.clear()
            return
        free, unread = MOST_UNREAD_BYTES - held.total(), self._outbox.held(UNREAD_SECONDS)
        self._deaf = {
            identity
            for identity, size in held.items()
            if size > free and (identity in unread or size > BURST_BYTES)
        }
