"""Requests joined to a socket. Only `wait_until`, `ask` and `close` ever block."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec
import zmq

from kaadar.client.core.requests import Exchange, Requests
from kaadar.errors import HandshakeError, KaadarError, NoAnswerError
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, Link, Socket, is_readable
from kaadar.wire.protocol import Request

CHECK_SECONDS = 0.05  # how soon a broken connection is noticed


class Connection:
    def __init__(
        self,
        endpoint: str,
        timeout: float,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        self.link = Link(zmq.DEALER, endpoint, key, server_key, _configure)
        self.requests = Requests()
        self._timeout = timeout
        self._next_check = self._answered = 0.0
        self._holding = False  # frames stay here, where they can be dropped, until a server is up

    def submit(self, request: Request, awaited: bool) -> Exchange:
        if self.link.socket.closed:
            raise KaadarError("this client is closed")
        if (now := monotonic()) > self._next_check:
            self._check_link()
        exchange = self.requests.add(request, awaited)
        self._transmit(now)
        return exchange

    def question(self, op: str) -> Exchange:
        return self.submit(Request(protocol.VERSION, op=op), awaited=True)

    def collect(self) -> bool:
        """Take in the answers that have already come, and say whether there were any."""
        any_came = False
        while self.requests.in_flight and is_readable(self.link.socket):
            self._take(self.link.socket.recv())
            any_came = True
        return any_came

    def make_room(self) -> None:
        """Drop the oldest frames if too many wait, which spares the caller from waiting itself."""
        requests = self.requests
        if requests.in_flight and not requests.has_room():
            self._check_link()
            # What ZeroMQ holds for an absent server comes back only by closing the socket.
            if not self.link.connected or monotonic() - requests.quiet_since > self._timeout:
                self._holding = True
                self._start_again()
        requests.drop_oldest()

    def check(self, waiting_since: float) -> None:
        """Mend a broken connection, and raise if the server has been silent for too long."""
        if monotonic() > self._next_check:
            self._check_link()
        if monotonic() - max(waiting_since, self._answered) >= self._timeout:
            frames = sum(exchange.frames for exchange in self.requests.pending())
            lost = f" ({frames} undelivered frame{'s' * (frames > 1)})" if frames else ""
            raise self._give_up(NoAnswerError(f"{self.link.diagnosis()}{lost}", frames))

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Take in answers until the condition holds, for as long as the server makes progress."""
        began = None
        while not condition():
            try:
                self._take(self.link.socket.recv())
            except zmq.Again:
                began = began or monotonic() - CHECK_SECONDS
                self._next_check = 0.0
                self.check(began)

    def ask(self, op: str) -> dict[str, Any]:
        exchange = self.question(op)
        self.wait_until(exchange.is_settled)
        return exchange.report()

    def owes_frames(self) -> bool:
        """Whether frames that were sent without waiting are not yet confirmed."""
        return any(not exchange.awaited for exchange in self.requests.pending())

    def close(self) -> None:
        """Close once the server has confirmed every frame, or else raise."""
        if self.link.socket.closed:
            return
        try:
            if self.owes_frames():
                self.ask("sync")
        finally:
            self.abandon()
        self.requests.raise_refusals()

    def abandon(self) -> None:
        """Close at once."""
        self.requests.give_up(KaadarError("this client is closed"))
        self.link.close()

    def _transmit(self, now: float) -> None:
        if self._holding:
            return
        for payload in self.requests.to_send(now):
            try:
                self.link.socket.send(payload, NOBLOCK)
            except zmq.Again:  # ZeroMQ has given this connection up
                self._next_check = 0.0

    def _take(self, raw: bytes) -> None:
        self._answered = now = monotonic()
        try:
            in_step = self.requests.receive(raw, now)
        except msgspec.DecodeError as error:
            raise KaadarError(f"{self.link.endpoint} is not a kaadar server: {error}") from error
        if not in_step:
            self._start_again()
        elif self.requests.unsent:
            self._transmit(now)

    def _check_link(self) -> None:
        self._next_check = monotonic() + CHECK_SECONDS
        try:
            broke = self.link.broke()
        except HandshakeError as error:
            self._give_up(error)
            raise
        if broke:
            self.collect()  # what was answered before the break need not go again
            self._start_again()
        elif self._holding and self.link.connected:
            self._holding = False
            self._transmit(monotonic())

    def _start_again(self) -> None:
        self.link.reopen()
        self.requests.connection_lost()
        self._transmit(monotonic())

    def _give_up(self, error: KaadarError) -> KaadarError:
        """End every wait. The new socket cannot receive a late answer to any of them."""
        self.requests.give_up(error)
        self._start_again()
        return error


def _configure(socket: Socket) -> None:
    socket.rcvtimeo = int(CHECK_SECONDS * 1000)
    socket.reconnect_ivl = 20
    socket.reconnect_ivl_max = 250
