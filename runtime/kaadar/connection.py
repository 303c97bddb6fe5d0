"""Requests in flight to one server: answered in order, and sent again after a reconnect."""

from collections import deque
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec
import zmq

from kaadar import protocol
from kaadar.errors import KaadarError, NoAnswerError, RefusedError
from kaadar.link import EVENTS, NOBLOCK, POLLIN, Link, Socket, send
from kaadar.protocol import Answer, Request

MOST_REQUESTS = 256
MOST_BYTES = 32 * 2**20
LINK_CHECK_SECONDS = 0.05


class Exchange(msgspec.Struct, gc=False, eq=False):
    """A request, kept until its answer has come."""

    payload: bytes
    seq: int | None
    frames: int
    awaited: bool  # otherwise nobody will look at the answer
    answer: Answer | None = None
    raw_answer: bytes = b""


class Connection:
    def __init__(
        self,
        endpoint: str,
        timeout: float,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        self._link = Link(zmq.DEALER, endpoint, key, server_key, _configure)
        self._timeout = timeout
        self._pending: deque[Exchange] = deque()
        self._pending_bytes = 0
        self._next_check = 0.0
        self._refused = 0  # frames that nobody awaited, not yet reported
        self._refusal = protocol.Problem("", "")

    def submit(self, request: Request, awaited: bool) -> Exchange:
        """Send a request, first waiting for answers if too much is in flight."""
        if self._link.socket.closed:
            raise KaadarError("this client is closed")
        payload = protocol.encode(request)
        if len(payload) > protocol.MAX_MESSAGE_BYTES:
            raise protocol.too_large(len(payload))
        while len(self._pending) >= MOST_REQUESTS or self._pending_bytes > MOST_BYTES:
            self.wait(self._pending[0])
        if monotonic() > self._next_check:
            self._check_link()
        exchange = Exchange(payload, request.seq, 0 if request.op else request.count, awaited)
        self._pending.append(exchange)
        self._pending_bytes += len(payload)
        self._transmit(exchange)
        return exchange

    def wait(self, exchange: Exchange) -> Answer:
        """Wait for an exchange's answer, for as long as the server makes progress."""
        deadline = None
        while exchange.answer is None:
            if not self._pending:
                raise NoAnswerError("the request was given up after an earlier time-out")
            try:
                in_step = self._accept(self._link.socket.recv())
            except zmq.Again:
                self._check_link()
                deadline = deadline or monotonic() + self._timeout - LINK_CHECK_SECONDS
                if exchange.answer is None and monotonic() >= deadline:
                    raise self._give_up() from None
            else:
                deadline = None
                if not in_step:
                    self._start_again()
        return exchange.answer

    def collect(self) -> None:
        """Take in the answers that have already come."""
        while self._pending and self._link.socket.get(EVENTS) & POLLIN:  # type: ignore[operator]
            if not self._accept(self._link.socket.recv()):
                self._start_again()

    def ask(self, op: str) -> dict[str, Any]:
        exchange = self.submit(Request(protocol.VERSION, op=op), awaited=True)
        if error := self.wait(exchange).error:
            raise RefusedError(error.code, error.message)
        return protocol.decode_map(exchange.raw_answer)

    def raise_refusals(self) -> None:
        """Report, once, the refused frames that nobody was waiting for."""
        if self._refused:
            count, self._refused = self._refused, 0
            raise RefusedError(
                self._refusal.code,
                f"the server refused {count} of the frames sent: {self._refusal.message}",
            )

    def close(self, deliver: bool = True) -> None:
        """Close; with `deliver`, only once the server has confirmed every frame, or else raise."""
        try:
            if deliver and any(not exchange.awaited for exchange in self._pending):
                self.ask("sync")
        finally:
            self._pending.clear()
            self._link.close()
        if deliver:
            self.raise_refusals()

    def _transmit(self, exchange: Exchange) -> None:
        try:
            send(self._link.socket, exchange.payload, NOBLOCK)
        except zmq.Again:  # ZeroMQ has given this connection up
            self._next_check = 0.0

    def _accept(self, raw: bytes) -> bool:
        """Give an answer to the oldest request, unless it answers a later one."""
        try:
            answer = protocol.decode_answer(raw)
        except msgspec.DecodeError as error:
            raise KaadarError(f"{self._link.endpoint} is not a kaadar server: {error}") from error
        exchange = self._pending[0]
        seq = answer.decisions[0].seq if answer.decisions else answer.seq
        # An error whose seq is nil comes from a server that could not read it, and so is in step.
        if seq is not None and exchange.seq != (None if seq is msgspec.UNSET else seq):
            return False
        self._pending.popleft()
        self._pending_bytes -= len(exchange.payload)
        exchange.answer, exchange.raw_answer = answer, raw
        if not exchange.awaited:
            self._note_refusals(answer, exchange.frames)
        return True

    def _note_refusals(self, answer: Answer, frames: int) -> None:
        if answer.error:
            self._refused, self._refusal = self._refused + frames, answer.error
        for decision in answer.decisions or ():
            if decision.reason:
                self._refused += 1
                self._refusal = protocol.Problem("refused", decision.reason)

    def _check_link(self) -> None:
        self._next_check = monotonic() + LINK_CHECK_SECONDS
        try:
            broke = self._link.broke()
        except KaadarError:  # the link has reopened itself
            self._drop_awaited()
            self._transmit_pending()
            raise
        if broke:
            self.collect()  # what was answered before the break need not go again
            self._start_again()

    def _start_again(self) -> None:
        self._link.reopen()
        self._transmit_pending()

    def _transmit_pending(self) -> None:
        for exchange in self._pending:
            self._transmit(exchange)

    def _drop_awaited(self) -> None:
        self._pending = deque(exchange for exchange in self._pending if not exchange.awaited)
        self._pending_bytes = sum(len(exchange.payload) for exchange in self._pending)

    def _give_up(self) -> NoAnswerError:
        """Forget whatever a caller waited for; a new socket cannot receive its late answer."""
        frames = sum(exchange.frames for exchange in self._pending)
        self._drop_awaited()
        self._start_again()
        lost = f" ({frames} undelivered frame{'s' * (frames > 1)})" if frames else ""
        return NoAnswerError(f"{self._link.diagnosis()}{lost}", frames)


def _configure(socket: Socket) -> None:
    socket.rcvtimeo = int(LINK_CHECK_SECONDS * 1000)
    socket.reconnect_ivl = 20
    socket.reconnect_ivl_max = 250
