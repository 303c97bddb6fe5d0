"""Requests to one server: sent a window at a time, answered in order, and resent after a break."""

import itertools
from collections import deque
from typing import Any

import msgspec

from kaadar.errors import KaadarError, RefusedError
from kaadar.stream.decisions import Decision
from kaadar.wire import protocol
from kaadar.wire.protocol import Answer, Request

MOST_REQUESTS = 256
MOST_BYTES = 5 * 2**20  # unanswered, which leaves a server room for dozens of such clients
MOST_UNSENT_BYTES = 32 * 2**20


class Exchange(msgspec.Struct, gc=False, eq=False):
    """A request, kept until it has an outcome: its answer, or the error that ended the wait."""

    payload: bytes
    seq: int | None
    serial: int
    frames: int
    awaited: bool  # otherwise nobody will look at the outcome
    outcome: Answer | KaadarError | None = None
    raw_answer: bytes = b""

    def is_settled(self) -> bool:
        return self.outcome is not None

    def decisions(self) -> list[Decision]:
        """The decisions in the answer. Raises if there was a refusal or no answer."""
        if isinstance(self.outcome, KaadarError):
            raise self.outcome
        assert self.outcome is not None
        if problem := self.outcome.error:
            raise RefusedError(problem.code, problem.message)
        return self.outcome.decisions or []

    def report(self) -> dict[str, Any]:
        """The answer to a question."""
        self.decisions()
        return protocol.decode_map(self.raw_answer)


class _Queue(deque[Exchange]):
    """Exchanges in order, with the size of their payloads."""

    __slots__ = ("size",)

    def __init__(self) -> None:
        self.size = 0

    def push(self, exchange: Exchange) -> None:
        self.size += len(exchange.payload)
        self.append(exchange)

    def take(self) -> Exchange:
        self.size -= len(self[0].payload)
        return self.popleft()


class Requests:
    def __init__(self) -> None:
        self.dropped = 0  # frames
        self.quiet_since = 0.0  # when the server last answered, or began to owe an answer
        self.unsent, self._in_flight = _Queue(), _Queue()
        self._serials = itertools.count()
        self._refused = 0  # frames that nobody awaited, not yet reported
        self._refusal = protocol.Problem("", "")

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def pending(self) -> list[Exchange]:
        # An interrupt may have left one in both queues, or in flight with its answer.
        both = dict.fromkeys([*self._in_flight, *self.unsent])
        return [exchange for exchange in both if exchange.outcome is None]

    def has_room(self) -> bool:
        flying, unsent = self._in_flight, self.unsent
        return len(flying) + len(unsent) < MOST_REQUESTS and flying.size + unsent.size <= MOST_BYTES

    def add(self, request: Request, awaited: bool) -> Exchange:
        serial = next(self._serials)
        if request.op is None:
            oldest = self._in_flight or self.unsent
            request.serial, request.answered = serial, oldest[0].serial if oldest else serial
        payload = protocol.encode(request)
        if len(payload) > protocol.MAX_MESSAGE_BYTES:
            raise protocol.too_large(len(payload))
        exchange = Exchange(
            payload, request.seq, serial, 0 if request.op else request.count, awaited
        )
        self.unsent.push(exchange)
        return exchange

    def to_send(self, now: float) -> list[bytes]:
        """The payloads that may go now, which count as in flight from here on."""
        flying, payloads = self._in_flight, []
        while self.unsent and len(flying) < MOST_REQUESTS and flying.size <= MOST_BYTES:
            if not flying:
                self.quiet_since = now
            flying.push(self.unsent[0])
            payloads.append(self.unsent.take().payload)
        return payloads

    def receive(self, raw: bytes, now: float) -> bool:
        """Give an answer to the oldest request. False means that it answers another one."""
        answer = protocol.decode_answer(raw)
        if not self._in_flight:
            return False
        seq = answer.decisions[0].seq if answer.decisions else answer.seq
        # An error whose seq is nil comes from a server that could not read it, and so is in step.
        if seq is not None and self._in_flight[0].seq != (None if seq is msgspec.UNSET else seq):
            return False
        exchange, self.quiet_since = self._in_flight[0], now
        exchange.raw_answer, exchange.outcome = raw, answer
        self._in_flight.take()
        if not exchange.awaited:
            self._note_refusals(answer, exchange.frames)
        return True

    def connection_lost(self) -> None:
        """Whatever is unanswered must go again."""
        self._queue_afresh(self.pending())

    def give_up(self, error: KaadarError) -> None:
        """End every wait with `error`. Frames that nobody waits for are still to be delivered."""
        pending = self.pending()
        for exchange in pending:
            if exchange.awaited:
                exchange.outcome = error
        self._queue_afresh([exchange for exchange in pending if not exchange.awaited])

    def drop_oldest(self) -> None:
        """Keep no more than a window of unsent frames, the newest. An awaited one is never lost."""
        unsent = self.unsent
        while len(unsent) > MOST_REQUESTS or unsent.size > MOST_UNSENT_BYTES:
            oldest = next((exchange for exchange in unsent if not exchange.awaited), None)
            if oldest is None:
                return
            unsent.remove(oldest)
            unsent.size -= len(oldest.payload)
            self.dropped += oldest.frames

    def raise_refusals(self) -> None:
        """Report, once, the refused frames that nobody was waiting for."""
        if self._refused:
            count, self._refused = self._refused, 0
            raise RefusedError(
                self._refusal.code,
                f"the server refused {count} of the frames sent: {self._refusal.message}",
            )

    def _queue_afresh(self, exchanges: list[Exchange]) -> None:
        unsent = _Queue()
        for exchange in exchanges:
            unsent.push(exchange)
        self.unsent, self._in_flight = unsent, _Queue()

    def _note_refusals(self, answer: Answer, frames: int) -> None:
        if answer.error and answer.error.code != "resent":  # which says that it had arrived
            self._refused, self._refusal = self._refused + frames, answer.error
        for decision in answer.decisions or ():
            if decision.reason:
                self._refused += 1
                self._refusal = protocol.Problem("refused", decision.reason)
