"""The frames socket: taking what is queued, and answering without ever blocking."""

import itertools
import os
import sys
from collections.abc import Hashable, Iterator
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
from kaadar.shortcuts import send
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket, is_readable
from kaadar.wire.protocol import encode

# A turn is short so that clients can refill the queue while the model runs.
TURN_MESSAGES = 32
TURN_BYTES = 2**19
WAITED_SECONDS = 30e-6  # longer than taking a queued message, and shorter than a round trip
# A lone sender whose next frame follows each answer this soon is calling in a loop. Sensors
# that keep a frame rate are far slower, so the server sleeps between their frames.
LOCKSTEP_SECONDS = 300e-6

QUEUED_MESSAGES = 64  # for each connection; with 32 the server is a tenth slower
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
        self._socket, self._recv = socket, socket.recv
        self._sizes: dict[bytes, int] = {}  # of each sender's last message, since the last lull
        self._backlog, self._every_other = Backlog(), itertools.cycle((True, False))
        self._lockstep, self._last_sender = 0, b""  # how many of its messages came in lockstep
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
        room = TURN_BYTES
        for peer, content in self._backlog.messages() if self._backlog.size else self._queued(0):
            arrival = content if type(content) is Rejection else read_request(peer, content)
            arrivals.append(arrival)
            # A question is small, but its answer may be anything but.
            room -= len(arrival.data) if type(arrival) is FrameBlock else TURN_BYTES // 8
            if room <= 0 or len(arrivals) == TURN_MESSAGES:
                break
        return arrivals

    def _could_overflow(self) -> bool:
        held_by_zeromq = (QUEUED_MESSAGES + 1) * sum(self._sizes.values())
        return self._backlog.size + held_by_zeromq > MOST_WAITING_BYTES

    def _read_ahead(self, most_bytes: int) -> None:
        """Move messages to the backlog. Their senders are remembered, as they will send again."""
        backlog, deadline, sizes = self._backlog, monotonic() + DRAIN_SECONDS, {}
        if (until := min(backlog.size + most_bytes, MOST_WAITING_BYTES)) <= backlog.size:
            return
        for peer, content in self._queued(NOBLOCK):
            backlog.add(peer, content)
            sizes[peer[0]] = self._sizes[peer[0]]
            if backlog.size >= until or monotonic() > deadline:
                break
        self._sizes |= sizes

    def _queued(self, flags: int) -> Iterator[Message]:
        """The messages in ZeroMQ's queues. Without NOBLOCK it waits a little for the first."""
        recv, sizes, asked = self._recv, self._sizes, monotonic()
        try:
            identity = self._expect_at_once() if self._lockstep > 1 and not flags else recv(flags)
            # One that was waited for goes alone, since even looking for more would delay it.
            waited = 0 if flags else monotonic() - asked
            goes_alone = waited > WAITED_SECONDS
            is_prompt = goes_alone and waited < LOCKSTEP_SECONDS and identity == self._last_sender
            self._lockstep, self._last_sender = (self._lockstep + 1) * is_prompt, identity
            while True:
                if (part := recv(0, False)).more:
                    yield self._rest(identity, part)
                else:
                    sizes[identity] = len(part)
                    yield (identity,), part
                if goes_alone:
                    break
                identity = recv(NOBLOCK)
        except zmq.Again:
            self._lockstep = 0
        sizes.clear()

    def _expect_at_once(self) -> bytes:
        """Stay awake for a sender that is in lockstep, since waking takes half of a round trip."""
        deadline = monotonic() + LOCKSTEP_SECONDS
        while not is_readable(self._socket) and monotonic() < deadline:
            os.sched_yield()
        return self._recv()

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
        socket, wrap, deaf = self._socket, self._outbox.wrap, self._deaf
        # All are encoded first. With gaps between them, each would wake ZeroMQ's thread anew.
        messages = [
            (
                peer.envelope if type(peer) is _Correlated else peer,
                wrap(body if type(body) is bytes else encode(body), peer[0]),
            )
            for peer, body in replies
            if peer[0] not in deaf
        ]
        undelivered = len(replies) - len(messages)
        for envelope, message in messages:
            try:
                for part in envelope:
                    send(socket, part, _MORE)
                send(socket, message, NOBLOCK)
            except zmq.ZMQError:
                undelivered += 1
        if self._outbox.has_news:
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
