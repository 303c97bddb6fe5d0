"""The listener's side: decisions or events from one server or several."""

import logging
import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Generic, Literal, TypeVar, overload

import zmq

from kaadar import protocol
from kaadar.decision import Decision, Event
from kaadar.errors import NoAnswerError
from kaadar.link import NOBLOCK, Link, Socket
from kaadar.protocol import Position

log = logging.getLogger(__name__)

SILENCE_SECONDS = 3.5  # a live server publishes its status every second
CHECK_SECONDS = 0.1

Item = TypeVar("Item", Decision, Event)


class _Feed:
    """One server's messages, and how far each of its topics had counted."""

    def __init__(
        self, endpoint: str, prefix: str, key: str | Path | None, server_key: str | Path | None
    ) -> None:
        self.live = False
        self.heard = monotonic()
        self.missed = self.resets = 0
        self._prefix = prefix
        self._nonce = protocol.SYNC_PREFIX + os.urandom(8).hex()
        self._positions: dict[str, Position] | None = None  # None until the first handshake
        self._latest: dict[str, Event] = {}
        self.link = Link(zmq.SUB, endpoint, key, server_key, self._subscribe)

    def _subscribe(self, socket: Socket) -> None:
        # Subscriptions travel in order, so the answer to the last proves the others.
        for topic in (self._prefix, protocol.STATUS_TOPIC, self._nonce):
            socket.subscribe(topic)

    def receive(self) -> Sequence[Decision] | Sequence[Event] | None:
        """What the next waiting message holds for the user, or None if none is waiting."""
        try:
            topic = self.link.socket.recv(NOBLOCK).decode()
        except zmq.Again:
            return None
        body = self.link.socket.recv()
        self.heard = monotonic()
        publication = protocol.decode_publication(body)
        if publication.topics is not None:
            return self._catch_up(publication, topic == self._nonce)
        if self._positions is not None:
            self._advance(topic, publication, received=1)
            self._positions[topic] = Position(publication.epoch, publication.n)
        if publication.decisions is not None:
            return publication.decisions
        return self._fresh([protocol.decode_event(body)])

    def _advance(self, topic: str, position: Position, received: int) -> None:
        last = self._positions.get(topic) if self._positions else None
        if last is not None and last.epoch != position.epoch:
            self.resets += 1
            last = None
        self.missed += position.n - (last.n if last else 0) - received

    def _catch_up(self, publication: protocol.Publication, is_welcome: bool) -> list[Event]:
        """Compare counts with the server's, which shows losses that no later message follows."""
        if not (self.live or is_welcome):
            return []
        topics = publication.topics or {}
        ours = {topic: at for topic, at in topics.items() if topic.startswith(self._prefix)}
        if self._positions is not None:
            for topic, position in ours.items():
                self._advance(topic, position, received=0)
            if not self.live:
                log.warning("%s is back", self.link.endpoint)
        # Topics that a new server has not used yet are kept, so that their reset is seen.
        self._positions = {**(self._positions or {}), **ours}
        if len(self._positions) > 2 * len(ours) + 1024:
            self._positions = ours
            self._latest = {topic: at for topic, at in self._latest.items() if topic in ours}
        self.live = True
        return self._fresh(publication.events or [])

    def _fresh(self, events: list[Event]) -> list[Event]:
        """Leave out events of other streams, and those that a second handshake repeats."""
        fresh = {
            topic: event
            for event in events
            if (topic := protocol.event_topic(event.stream)).startswith(self._prefix)
            and self._latest.get(topic) != event
        }
        self._latest.update(fresh)
        return list(fresh.values())

    def mend(self) -> None:
        """Rebuild the socket if the server has gone. Call only when no message is waiting."""
        gone = self.link.broke() and not self.link.connected
        if gone or monotonic() - self.heard > SILENCE_SECONDS:
            if self.live:
                log.warning("lost %s; trying again", self.link.endpoint)
            self.live, self.heard = False, monotonic()
            self.link.reopen()


class Subscriber(Generic[Item]):
    """Yields decisions or, with `events`, each stream's stable label and then its changes.

    It returns once the subscription is live, so nothing sent afterwards slips by. Of several
    servers, those that do not answer within `timeout` seconds join when they can.
    """

    @overload
    def __init__(
        self: "Subscriber[Decision]",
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
        self: "Subscriber[Event]",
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
        self._feeds: list[_Feed] = []
        try:
            for endpoint in dict.fromkeys(endpoints):
                self._feeds.append(_Feed(endpoint, prefix, key, server_key))
            self._await_servers(monotonic() + timeout)
        except BaseException:
            self.close()
            raise

    @property
    def missed(self) -> int:
        """How many messages never arrived. Each may have held several decisions."""
        return sum(feed.missed for feed in self._feeds)

    @property
    def resets(self) -> int:
        """How often a topic's count began again, as after a restart; losses there are unknown."""
        return sum(feed.resets for feed in self._feeds)

    @property
    def alive(self) -> dict[str, bool]:
        """For each server, whether it was answering when last listened to."""
        return {feed.link.endpoint: feed.live for feed in self._feeds}

    def receive(self, timeout: float = math.inf) -> Item | None:
        """The next decision or event, or None if there is none within `timeout` seconds."""
        if not self._items:
            deadline = monotonic() + timeout
            while (self._listen(deadline) or monotonic() < deadline) and not self._items:
                pass
        return self._items.popleft() if self._items else None

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        while not self._items:
            self._listen(math.inf)
        return self._items.popleft()

    def close(self) -> None:
        for feed in self._feeds:
            feed.link.close()

    def __enter__(self) -> "Subscriber[Item]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await_servers(self, deadline: float) -> None:
        while not all(self.alive.values()) and monotonic() < deadline:
            self._listen(deadline)
        silent = [feed.link.diagnosis() for feed in self._feeds if not feed.live]
        if len(silent) == len(self._feeds):
            raise NoAnswerError(" ".join(silent) or "no endpoint was given")
        for diagnosis in silent:
            log.warning("%s", diagnosis)

    def _listen(self, deadline: float) -> bool:
        """Take a message from each server that has one; if none has, wait a little for one."""
        heard = False
        for feed in self._feeds:
            if (items := feed.receive()) is None:
                feed.mend()
            else:
                heard = True
                self._items.extend(items)  # type: ignore[arg-type]
        if not heard:
            wait = min(max(deadline - monotonic(), 0), CHECK_SECONDS)
            sockets = [(feed.link.socket, zmq.POLLIN) for feed in self._feeds]
            heard = bool(zmq.zmq_poll(sockets, math.ceil(wait * 1000)))
        return heard
