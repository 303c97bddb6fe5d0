"""The frames socket: taking a turn of what is queued, fairly and within a bound on bytes."""

import itertools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import ClassVar, TypeVar

import zmq

from kaadar.server.arrivals import Arrival, Peer
from kaadar.server.replies import Reply
from kaadar.server.sources import Source
from kaadar.server.sources.answers import Answers, CorrelatedPeer
from kaadar.server.sources.backlog import MOST_WAITING_BYTES, Backlog
from kaadar.server.sources.requests import SeveralParts, read_request
from kaadar.wire.link import NOBLOCK, Socket, is_readable
from kaadar.wire.protocol import Payload

# A turn is short so that clients can refill the queue while the model runs.
TURN_MESSAGES = 32
TURN_BYTES = 2**19
# A message that had to be waited for goes alone. A slow processor can seem to wait when it does
# not, so that is trusted only a few times in a row.
WAITED_SECONDS, UNLOOKED_MESSAGES = 30e-6, 15
# A lone sender whose next frame follows each answer this soon is calling in a loop. Sensors
# that keep a frame rate are far slower, so the server sleeps between their frames.
LOCKSTEP_SECONDS = 300e-6

QUEUED_MESSAGES = 64  # for each connection; with 32 the server is a tenth slower
DRAIN_SECONDS = 0.1
# ZeroMQ drops the connection without a word past this; below it we can say "too large".
DROPPED_PAST_BYTES = 32 * 2**20
MOST_ENVELOPE_PARTS = 16

Item = TypeVar("Item")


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
        self._unlooked = 0  # how many more may go alone before the next look for company
        self._answers = Answers(socket)

    @property
    def socket(self) -> Socket:
        return self._socket

    @property
    def has_backlog(self) -> bool:
        return self._backlog.size > 0

    @property
    def is_drained(self) -> bool:
        return not (self._sizes or self._backlog.size)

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
        if self._unlooked and waited > WAITED_SECONDS:
            self._unlooked -= 1
            return self._read(identity, 1, read_request)  # even looking for more would delay it
        arrivals = self._read(identity, TURN_MESSAGES, read_request)
        self._unlooked = 0 if self._sizes or len(arrivals) > 1 else UNLOOKED_MESSAGES
        return arrivals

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
        self._sizes.update(sizes)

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
            if sys.platform != "win32":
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
            peer = CorrelatedPeer((*peer[:-2], b""))
            peer.envelope = (identity, *envelope)
        parts = count - len(envelope)
        return peer, part if parts == 1 else SeveralParts(parts, size)

    def answer(self, replies: list[Reply]) -> int:
        return self._answers.send(replies)

    def attend(self) -> None:
        self._answers.find_the_deaf()
