"""What the blocking and the asyncio `Subscriber` share, which is everything but waiting."""

import logging
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Generic, Literal, TypeVar, overload

import msgspec
import zmq

from kaadar.client.core.feed import Feed
from kaadar.errors import KaadarError, NoAnswerError
from kaadar.stream.decisions import Decision, Event
from kaadar.wire import protocol
from kaadar.wire.link import Link, Socket, is_readable
from kaadar.wire.status import Status

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.1  # how soon a server that has gone is noticed

Item = TypeVar("Item", Decision, Event)


class _Server:
    """A feed joined to its socket."""

    def __init__(
        self, endpoint: str, prefix: str, key: str | Path | None, server_key: str | Path | None
    ) -> None:
        self.feed = Feed(prefix, monotonic())
        self.link = Link(zmq.SUB, endpoint, key, server_key, self._subscribe)
        self._was_lost = False

    def _subscribe(self, socket: Socket) -> None:
        for topic in self.feed.topics:
            socket.subscribe(topic)

    def receive(self) -> Sequence[Decision] | Sequence[Event] | None:
        """What the next waiting message holds for the user, or None if none is waiting."""
        if not is_readable(socket := self.link.socket):
            self._mend()
            return None
        first = socket.recv(copy=False)
        if not first.more:  # a body whose topic was read just before Ctrl-C; it counts as missed
            return ()
        items = self.feed.receive(first.bytes.decode(errors="replace"), socket.recv(), monotonic())
        if self._was_lost and self.feed.live:
            self._was_lost = False
            log.warning("%s is back", self.link.endpoint)
        return items

    def _mend(self) -> None:
        """Rebuild the socket if the server has gone."""
        gone = self.link.broke() and not self.link.connected
        if gone or self.feed.is_silent(monotonic()):
            if self.feed.live:
                self._was_lost = True
                log.warning("lost %s; trying again", self.link.endpoint)
            self.feed.connection_lost(monotonic())
            self.link.reopen()


class Subscription(Generic[Item]):
    """Yields decisions or, with `events`, each stream's lasting label and then its changes.

    It is ready once the subscription is live, so nothing sent afterwards slips by. Of several
    servers, those that do not answer within `timeout` seconds join when they can.
    """

    @overload
    def __init__(
        self: "Subscription[Decision]",
        endpoints: str | Sequence[str] = ...,
        *more: str,
        stream: str | None = ...,
        events: Literal[False] = ...,
        timeout: float = ...,
        key: str | Path | None = ...,
        server_key: str | Path | None = ...,
    ) -> None: ...

    @overload
    def __init__(
        self: "Subscription[Event]",
        endpoints: str | Sequence[str] = ...,
        *more: str,
        stream: str | None = ...,
        events: Literal[True],
        timeout: float = ...,
        key: str | Path | None = ...,
        server_key: str | Path | None = ...,
    ) -> None: ...

    def __init__(
        self,
        endpoints: str | Sequence[str] = protocol.DEFAULT_DECISIONS,
        *more: str,
        stream: str | None = None,
        events: bool = False,
        timeout: float = 10.0,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        if stream is not None:
            protocol.check_stream_name(stream)
        prefix = (protocol.event_topic if events else protocol.decision_topic)(stream)
        endpoints = [*([endpoints] if isinstance(endpoints, str) else endpoints), *more]
        self._items: deque[Item] = deque()
        self._servers: list[_Server] = []
        self._timeout = timeout
        try:
            for endpoint in dict.fromkeys(endpoints):
                self._servers.append(_Server(endpoint, prefix, key, server_key))
            self._begin()
        except BaseException:
            self._close()
            raise

    @property
    def missed(self) -> int:
        """How many messages never arrived. Each may have held several decisions."""
        return sum(server.feed.missed for server in self._servers)

    @property
    def resets(self) -> int:
        """How often a topic's count began again, as after a restart; losses there are unknown."""
        return sum(server.feed.resets for server in self._servers)

    @property
    def alive(self) -> dict[str, bool]:
        """For each server, whether it was answering when last listened to."""
        return {server.link.endpoint: server.feed.live for server in self._servers}

    @property
    def statuses(self) -> list[Status]:
        """What each server that is alive last said of itself, which it does every second."""
        bodies = filter(None, (server.feed.status for server in self._servers))
        return [msgspec.msgpack.decode(body, type=Status) for body in bodies]

    def _begin(self) -> None:
        raise NotImplementedError

    def _sockets(self) -> list[Socket]:
        return [server.link.socket for server in self._servers]

    def _all_alive(self) -> bool:
        return all(server.feed.live for server in self._servers)

    def _has_items(self) -> bool:
        return bool(self._items)

    def _collect(self) -> bool:
        """Take a message from each server that has one, and say whether any had."""
        any_came = False
        for server in self._servers:
            if server.link.unusable:
                raise KaadarError(f"this subscriber is {server.link.unusable}")
            if (items := server.receive()) is not None:
                any_came = True
                self._items.extend(items)  # type: ignore[arg-type]
        return any_came

    def _require_a_server(self) -> None:
        silent = [server.link.diagnosis() for server in self._servers if not server.feed.live]
        if len(silent) == len(self._servers):
            raise NoAnswerError(" ".join(silent) or "no endpoint was given")
        for diagnosis in silent:
            log.warning("%s", diagnosis)

    def _close(self) -> None:
        for server in self._servers:
            server.link.close()
