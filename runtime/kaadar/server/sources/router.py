"""The frames socket: taking what is queued, and answering without ever blocking."""

import itertools
import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from time import monotonic
from typing import ClassVar, TypeVar

import zmq

from kaadar.server.arrivals import Arrival, Peer
from kaadar.server.outbox import Outbox
from kaadar.server.replies import Reply
from kaadar.server.sources import Source
from kaadar.server.sources.backlog import MOST_WAITING_BYTES, Backlog
from kaadar.server.sources.requests import SeveralParts, read_request
from kaadar.shortcuts import send
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket, is_readable
from kaadar.wire.protocol import Payload, encode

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

Item = TypeVar("Item")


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
        backlog = self._backlog
        if self._sizes and self._could_overflow():
            self._read_ahead(DRAIN_SECONDS)
        elif backlog.size and next(self._every_other):
            # Reading less than is served empties the backlog, and senders are pushed back again.
            self._read_ahead(0)
        if backlog.size:
            return backlog.take(TURN_MESSAGES, TURN_BYTES)
        asked = monotonic()
        try:
            identity = self._expect_at_once() if self._lockstep > 1 else self._recv()
        except zmq.Again:
            self._lockstep = 0
            self._sizes.clear()
            return []
        waited = monotonic() - asked
        is_prompt = WAITED_SECONDS < waited < LOCKSTEP_SECONDS and identity == self._last_sender
        self._lockstep, self._last_sender = (self._lockstep + 1) * is_prompt, identity
        if waited < WAITED_SECONDS:
            return self._read(identity, TURN_MESSAGES, read_request)
        self._sizes.clear()
        return self._read(identity, 1, read_request)  # even looking for more would delay it

    def _could_overflow(self) -> bool:
        held_by_zeromq = (QUEUED_MESSAGES + 1) * sum(self._sizes.values())
        return self._backlog.size + held_by_zeromq > MOST_WAITING_BYTES

    def _read_ahead(self, seconds: float) -> None:
        """Move messages to the backlog. Their senders are remembered, as they will send again."""
        backlog, deadline, sizes = self._backlog, monotonic() + seconds, dict[bytes, int]()
        with suppress(zmq.Again):
            while backlog.size < MOST_WAITING_BYTES:
                sizes.update(self._read(self._recv(NOBLOCK), TURN_MESSAGES, backlog.add))
                if monotonic() > deadline:
                    break
        self._sizes = sizes

    def _read(
        self, identity: bytes, most: int, take: Callable[[Peer, Payload], Item]
    ) -> list[Item]:
        """A turn's worth of ZeroMQ's messages, beginning with the one that `identity` has sent."""
        recv, sizes, taken, room = self._recv, self._sizes, [], TURN_BYTES
        while True:
            part = recv(0, False)
            peer, part = self._rest(identity, part) if part.more else ((identity,), part)
            taken.append(take(peer, part))
            sizes[identity] = size = len(part)
            room -= size
            most -= 1
            if room <= 0 or not most:
                return taken
            try:
                identity = recv(NOBLOCK)
            except zmq.Again:
                sizes.clear()
                return taken

    def _expect_at_once(self) -> bytes:
        """Stay awake for a sender that is in lockstep, since waking takes half of a round trip."""
        deadline = monotonic() + LOCKSTEP_SECONDS
        while not is_readable(self._socket) and monotonic() < deadline:
            os.sched_yield()
        return self._recv()

    def _rest(self, identity: bytes, part: zmq.Frame) -> tuple[Peer, Payload]:
        """Finish a message of several parts. All up to an empty one are an envelope to return."""
        leading, count, size = [], 1, len(part)
        while part.more:
            if count <= MOST_ENVELOPE_PARTS and len(part) < 256:
                leading.append(part.bytes)
            part = self._recv(0, False)
            count, size = count + 1, size + len(part)
        envelope = leading[: leading.index(b"") + 1] if b"" in leading else []
        peer: Peer = (identity, *envelope)
        if len(envelope) > 1 and len(envelope[-2]) == 4:  # as REQ_CORRELATE numbers its requests
            peer = _Correlated((*peer[:-2], b""))
            peer.envelope = (identity, *envelope)
        parts = count - len(envelope)
        return peer, part if parts == 1 else SeveralParts(parts, size)

    def answer(self, replies: list[Reply]) -> int:
        """Send replies, and count those whose peer has gone or does not read."""
        socket, undelivered = self._socket, len(replies)
        if self._deaf:
            replies = [reply for reply in replies if reply[0][0] not in self._deaf]
        # All are encoded first. With gaps between them, each would wake ZeroMQ's thread anew.
        bodies = [body if type(body) is bytes else encode(body) for _, body in replies]
        messages = self._outbox.wrap(bodies, lambda index: replies[index][0][0])
        for (peer, _), message in zip(replies, messages):  # noqa: B905
            try:
                for part in peer.envelope if type(peer) is _Correlated else peer:
                    send(socket, part, _MORE)
                send(socket, message, NOBLOCK)
                undelivered -= 1
            except zmq.ZMQError:
                pass
        if messages is not bodies:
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
