"""Requests joined to a socket. Only `wait_until`, `ask` and `close` ever block."""

import functools
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
import zmq

from kaadar.client.core.requests import Exchange, Requests
from kaadar.errors import HandshakeError, KaadarError, NoAnswerError
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, Link, Socket, is_readable
from kaadar.wire.protocol import Request

CHECK_SECONDS = 0.05  # how soon a broken connection is noticed


Rest = ParamSpec("Rest")
Value = TypeVar("Value")
Step = Callable[Concatenate["Connection", Rest], Value]


def _guarded(step: Step[Rest, Value]) -> Step[Rest, Value]:
    """Ctrl-C can come between a socket's call and its book-keeping. The next step then starts
    again on a new connection, which is safe since the server decides a resent frame only once."""

    @functools.wraps(step)
    def guarded(self: "Connection", /, *arguments: Rest.args, **options: Rest.kwargs) -> Value:
        if self.link.unusable:
            raise KaadarError(f"this client is {self.link.unusable}")
        try:
            if self._was_interrupted:
                self._start_again()
                self._was_interrupted = False
            return step(self, *arguments, **options)
        except BaseException as error:
            self._was_interrupted |= not isinstance(error, KaadarError)
            raise

    return guarded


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
        self._was_interrupted = False
        self._holding = False  # frames stay here, where they can be dropped, until a server is up

    @_guarded
    def submit(self, request: Request, awaited: bool) -> Exchange:
        if (now := monotonic()) > self._next_check:
            self._check_link()
        exchange = self.requests.add(request, awaited)
        self._transmit(now)
        return exchange

    def question(self, op: str) -> Exchange:
        return self.submit(Request(protocol.VERSION, op=op), awaited=True)

    @_guarded
    def collect(self) -> bool:
        """Take in the answers that have already come, and say whether there were any."""
        any_came = False
        while self.requests.in_flight and is_readable(self.link.socket):
            self._take(self.link.socket.recv())
            any_came = True
        return any_came

    @_guarded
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

    @_guarded
    def check(self, waiting_since: float) -> None:
        """Mend a broken connection, and raise if the server has been silent for too long."""
        if monotonic() > self._next_check:
            self._check_link()
        if monotonic() - max(waiting_since, self._answered) >= self._timeout:
            frames = sum(exchange.frames for exchange in self.requests.pending())
            lost = f" ({frames} undelivered frame{'s' * (frames > 1)})" if frames else ""
            raise self._give_up(NoAnswerError(f"{self.link.diagnosis()}{lost}", frames))

    @_guarded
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
        if self.link.unusable:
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
