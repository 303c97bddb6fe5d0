"""One server's published messages, and how far each of its topics had counted."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from kaadar.stream.decisions import Decision, Event
from kaadar.wire import protocol
from kaadar.wire.protocol import Position, Publication

SILENCE_SECONDS = 3.5  # a live server publishes its status every second


class Feed:
    def __init__(self, prefix: str, now: float) -> None:
        self.live = False
        self.status: bytes | None = None  # the latest, left encoded for whoever wants it
        self.missed = self.resets = 0
        self._heard = now
        self._prefix = prefix
        self._nonce = protocol.SYNC_PREFIX + os.urandom(8).hex()
        self._positions: dict[str, Position] | None = None  # None until the first handshake
        self._latest: dict[str, Event] = {}
        # The run of the server, and its count of our kind of message less those accounted for.
        self._run: tuple[int, int] | None = None
        self._received = 0

    @property
    def topics(self) -> tuple[str, ...]:
        """What to subscribe to. They travel in order, so the answer to the last proves the rest."""
        return self._prefix, protocol.STATUS_TOPIC, self._nonce

    def is_silent(self, now: float) -> bool:
        return now - self._heard > SILENCE_SECONDS

    def connection_lost(self, now: float) -> None:
        self.live, self.status, self._heard = False, None, now

    def receive(self, topic: str, body: bytes, now: float) -> Sequence[Decision] | Sequence[Event]:
        """What a message holds for the user."""
        self._heard = now
        publication = protocol.decode_publication(body)
        if publication.topics is not None:
            self.status = body if topic == protocol.STATUS_TOPIC else self.status
            return self._catch_up(publication, topic == self._nonce)
        if self._positions is not None:
            self._received += 1
            self._advance(topic, publication, received=1)
            self._positions[topic] = Position(publication.epoch, publication.n)
        if publication.decisions is not None:
            return publication.decisions
        event = protocol.decode_event(body)
        return [event] if event.start is not None else self._fresh([event])  # a gesture is no label

    def _advance(self, topic: str, position: Position, received: int) -> None:
        last = self._positions.get(topic) if self._positions else None
        if last is not None and last.epoch != position.epoch:
            self.resets += 1
            last = None
        self.missed += position.n - (last.n if last else 0) - received

    def _catch_up(self, publication: Publication, is_welcome: bool) -> list[Event]:
        """Compare counts with the server's, which shows losses that no later message follows."""
        if not (self.live or is_welcome):
            return []
        topics = publication.topics or {}
        ours = {topic: at for topic, at in topics.items() if topic.startswith(self._prefix)}
        events = [*self._ended_labels(ours, publication), *(publication.events or [])]
        if self._positions is not None:
            for topic, position in ours.items():
                self._advance(topic, position, received=0)
        self._count_expired(publication)
        # Topics that a new server has not used yet are kept, so that their reset is seen.
        self._positions = {**(self._positions or {}), **ours}
        fresh = self._fresh(events)
        if len(self._positions) > 2 * len(ours) + 1024:
            self._positions = ours
            self._latest = {topic: at for topic, at in self._latest.items() if topic in ours}
        self.live = True
        return fresh

    def _count_expired(self, publication: Publication) -> None:
        """A stream that has expired has no count of its own, but the server's total shows it."""
        if (total := (publication.published or {}).get(self._prefix)) is None:
            return
        unaccounted = total - self._received - self.missed
        if self._run is not None and self._run[0] == publication.epoch:
            self.missed += unaccounted - self._run[1]
        else:
            self._run = publication.epoch, unaccounted

    def _ended_labels(self, topics: dict[str, Position], publication: Publication) -> list[Event]:
        """Make up for the announcements of silence that were missed, or that no server made."""
        if publication.events is None or not self._latest:
            return []
        labelled, heard = {event.stream for event in publication.events}, self._positions or {}
        return [
            replace(last, state="unknown", label=None, previous=last.label, silent=True)
            for topic, last in self._latest.items()
            if not last.silent and last.stream not in labelled
            if topics.get(topic) != heard.get(topic)
        ]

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
