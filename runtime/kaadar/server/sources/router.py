"""The frames socket: taking what is queued, and answering without ever blocking."""

import itertools
import sys
from collections.abc import Hashable
from time import monotonic
from typing import ClassVar

import zmq

from kaadar.errors import RefusedError
from kaadar.server.arrivals import Arrival, FrameBlock, Peer, Rejection
from kaadar.server.outbox import Outbox
from kaadar.server.replies import Reply
from kaadar.server.sources import Source
from kaadar.server.sources.backlog import MOST_WAITING_BYTES, Backlog, Message
from kaadar.server.sources.requests import read_request
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket

# A turn is short so that clients can refill the queue while the model runs.
TURN_MESSAGES = 32
TURN_BYTES = 2**19
WAITED_SECONDS = 30e-6  # longer than taking a queued message, and shorter than a round trip

QUEUED_MESSAGES = TURN_MESSAGES  # for each connection; fewer would cut batches short
DRAIN_SECONDS = 0.1
# ZeroMQ drops the connection without a word past this; below it we can say "too large".
DROPPED_PAST_BYTES = 32 * 2**20
MOST_ENVELOPE_PARTS = 16
MOST_UNREAD_BYTES = 40 * 2**20  # of answers, for all connections together
UNREAD_SECONDS = 0.1  # an answer that is younger may only be waiting for ZeroMQ's own thread
BURST_BYTES = 8 * 2**20  # unless a connection has this much of them

_MORE = SNDMORE | NOBLOCK


class _Correlated(tuple[bytes, ...]):
    """A peer whose envelope also numbers each request. That number must not make it a new peer."""

    envelope: tuple[bytes, ...]


class Router(Source):
    OPTIONS: ClassVar[dict[int, int]] = {
        zmq.ROUTER_MANDATORY: 1,  # an answer that cannot go raises, and is counted
        zmq.ROUTER_HANDOVER: 1,  # a sensor with a fixed routing id may return before it is missed
        zmq.RCVHWM: QUEUED_MESSAGES,
        zmq.SNDHWM: 1024,
        zmq.RCVTIMEO: 2,  # how long to stay for another message before polling all sockets again
        zmq.MAXMSGSIZE: DROPPED_PAST_BYTES,
    }

    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._sizes: dict[bytes, int] = {}  # of each sender's last message, since the last lull
        self._backlog, self._every_other = Backlog(), itertools.cycle((True, False))
        self._outbox = Outbox()
        self._deaf: set[Hashable] = set()  # connections that have left too many answers unread

    @property
    def socket(self) -> Socket:
        return self._socket

    @property
    def has_backlog(self) -> bool:
        return self._backlog.size > 0

    def receive(self) -> list[Arrival]:
        """The next message and those queued behind it, taken from each peer in turn."""
        if self._sizes and self._could_overflow():
            self._read_ahead(sys.maxsize)
        elif self._backlog.size and next(self._every_other):
            # Reading less than is served empties the backlog, and senders are pushed back again.
            self._read_ahead(TURN_BYTES)
        arrivals: list[Arrival] = []
        size, most, asked = 0, TURN_MESSAGES, monotonic()
        following = self._backlog.take if self._backlog.size else self._next_queued
        message = following() if self._backlog.size else self._next_queued(0)
        if monotonic() - asked > WAITED_SECONDS:
            most = 1  # a message that was waited for goes alone; even looking for more delays it
        while message:
            peer, content = message
            arrival = content if type(content) is Rejection else read_request(peer, content)
            arrivals.append(arrival)
            # A question is small, but its answer may be anything but.
            size += len(arrival.data) if type(arrival) is FrameBlock else TURN_BYTES // 8
            if len(arrivals) == most or size >= TURN_BYTES:
                break
            message = following()
        return arrivals

    def _could_overflow(self) -> bool:
        held_by_zeromq = (QUEUED_MESSAGES + 1) * sum(self._sizes.values())
        return self._backlog.size + held_by_zeromq > MOST_WAITING_BYTES

    def _read_ahead(self, most_bytes: int) -> None:
        """Move messages to the backlog. Their senders are remembered, as they will send again."""
        backlog, deadline, sizes = self._backlog, monotonic() + DRAIN_SECONDS, {}
        until = min(backlog.size + most_bytes, MOST_WAITING_BYTES)
        while backlog.size < until and monotonic() < deadline and (message := self._next_queued()):
            backlog.add(*message)
            identity = message[0][0]
            sizes[identity] = self._sizes[identity]
        self._sizes |= sizes

    def _next_queued(self, flags: int = NOBLOCK) -> Message | None:
        try:
            identity = self._socket.recv(flags)
        except zmq.Again:
            self._sizes.clear()
            return None
        if (part := self._socket.recv(0, False)).more:
            return self._rest(identity, part)
        self._sizes[identity] = len(part)
        return (identity,), part

    def _rest(self, identity: bytes, part: zmq.Frame) -> Message:
        """Finish a message of several parts. All up to an empty one are an envelope to return."""
        leading, count, size = [], 1, len(part)
        while part.more:
            if count <= MOST_ENVELOPE_PARTS and len(part) < 256:
                leading.append(part.bytes)
            part = self._socket.recv(copy=False)
            count, size = count + 1, size + len(part)
        self._sizes[identity] = size
        envelope = leading[: leading.index(b"") + 1] if b"" in leading else []
        peer: Peer = (identity, *envelope)
        if len(envelope) > 1 and len(envelope[-2]) == 4:  # as REQ_CORRELATE numbers its requests
            peer = _Correlated((*peer[:-2], b""))
            peer.envelope = (identity, *envelope)
        if (parts := count - len(envelope)) > 1:
            error = RefusedError("malformed", f"a request is one part, not {parts}")
            return peer, Rejection(peer, error)
        return peer, part

    def answer(self, replies: list[Reply]) -> int:
        """Send replies, and count those whose peer has gone or does not read."""
        send, wrap, encode, undelivered = self._socket.send, self._outbox.wrap, protocol.encode, 0
        for peer, body in replies:
            if peer[0] in self._deaf:
                undelivered += 1
                continue
            message = body if type(body) is bytes else encode(body)
            try:
                for part in peer.envelope if type(peer) is _Correlated else peer:
                    send(part, _MORE)
                send(wrapped := wrap(message, peer[0]), NOBLOCK)
            except zmq.ZMQError:
                undelivered += 1
                continue
            if wrapped is not message:
                del wrapped  # which would count as unread for as long as it is held here
                self.attend()
        return undelivered

    def attend(self) -> None:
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
