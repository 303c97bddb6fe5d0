"""The decisions socket: who is listening, the `~sync` handshake, and publishing."""

import itertools
import logging
import time
from typing import Any, ClassVar

import msgspec
import zmq

from kaadar.server.connections import Doorkeeper, cut
from kaadar.server.engine import Result
from kaadar.server.outbox import Outbox
from kaadar.server.ration import Ration
from kaadar.server.sinks import Sink
from kaadar.server.streams import StreamTable
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket
from kaadar.wire.status import Status

log = logging.getLogger(__name__)

SUBSCRIPTIONS_A_TURN = 256
# Of messages that subscribers have not read. Past this the stalled ones are cut off, and past
# twice this nothing is sent until they are.
MOST_UNREAD_BYTES = 16 * 2**20
STALL_SECONDS = 0.1  # a subscriber that merely has a large message to read is done by then

_SYNC = protocol.SYNC_PREFIX.encode()

# Microseconds, so that no later run repeats an epoch and JavaScript still holds one exactly.
_epochs = itertools.count(time.time_ns() // 1000)


class Topic:
    __slots__ = ("epoch", "is_wanted", "judged", "n", "name", "wire_name")

    def __init__(self, name: str) -> None:
        self.name = name
        self.wire_name = name.encode()
        self.epoch = next(_epochs)
        self.n = 0
        self.is_wanted, self.judged = False, 0  # as of that many changes to the subscriptions


class Publisher(Sink):
    OPTIONS: ClassVar[dict[int, int]] = {
        zmq.XPUB_VERBOSE: 1,  # or a repeated `~sync` would go unseen
        zmq.SNDHWM: 2048,
        zmq.MAXMSGSIZE: 4096,
    }

    def __init__(self, socket: Socket, streams: StreamTable, doorkeeper: Doorkeeper) -> None:
        self.socket = socket
        self.subscribed: set[bytes] = set()
        self._streams, self._doorkeeper = streams, doorkeeper
        self._changes = 0
        self._status = Topic(protocol.STATUS_TOPIC)
        self._topics: dict[str, tuple[Topic, Topic]] = {}  # by stream: its decisions and events
        self._decisions = self._events = 0  # messages of each kind, of all streams
        self._newcomers: set[bytes] = set()  # the `~sync` topics that await their welcome
        self._ration, self._outbox = Ration(), Outbox()
        self._is_choked = False
        self._stalled: set[int] = set()
        self._next_look = 0.0

    def take(self, results: list[Result]) -> None:
        for result in results:
            name = result.stream
            if name not in self._topics:
                self._topics[name] = (
                    Topic(protocol.decision_topic(name)),
                    Topic(protocol.event_topic(name)),
                )
            decisions, events = self._topics[name]
            if result.decisions:
                self._decisions += 1
                self._publish(decisions, {"decisions": result.decisions})
            for event in result.events:
                self._events += 1
                self._publish(events, msgspec.to_builtins(event))

    def wants_status(self) -> bool:
        return self._is_wanted(self._status)

    def report(self, status: Status) -> None:
        self._publish(self._status, {**msgspec.structs.asdict(status), **self._summary()})

    def forget_expired(self) -> None:
        """A topic that someone has subscribed to by name keeps its count, so no loss is hidden."""
        for name in self._topics.keys() - self._streams.by_name.keys():
            if self.subscribed.isdisjoint(topic.wire_name for topic in self._topics[name]):
                del self._topics[name]

    def take_subscriptions(self) -> None:
        for _ in range(SUBSCRIPTIONS_A_TURN):
            try:
                message = self.socket.recv(NOBLOCK)
            except zmq.Again:
                break
            action, topic = message[:1], message[1:]
            wanted = self._newcomers if topic.startswith(_SYNC) else self.subscribed
            if action == b"\x01":
                wanted.add(topic)
            elif action == b"\x00":  # comes only when a topic's last subscriber has left
                wanted.discard(topic)
            self._changes += wanted is self.subscribed

    def attend(self) -> None:
        """Cut off stalled subscribers if they hold too much, and welcome new ones."""
        self._look_at_backlog()
        if self._newcomers and self._ration.allows() and not self._is_choked:
            with self._ration.spending():
                (welcome,) = self._outbox.wrap([_encode(self._status.epoch, 0, self._summary())])
                for topic in self._newcomers:
                    self.socket.send(topic, SNDMORE)
                    self.socket.send(welcome)  # a large one is shared, and not copied
            self._newcomers.clear()

    def _look_at_backlog(self) -> None:
        held = self._outbox.held().total()
        self._is_choked = held > 2 * MOST_UNREAD_BYTES
        if held <= MOST_UNREAD_BYTES:
            self._stalled.clear()
        elif time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + STALL_SECONDS
            stalled = self._doorkeeper.stalled(self.socket)
            for descriptor in stalled & self._stalled:
                log.warning("cut off a subscriber that has stopped reading")
                cut(descriptor)
            self._stalled = stalled - self._stalled

    def _summary(self) -> dict[str, Any]:
        """What lets a subscriber that is new, or that fell behind, catch up."""
        return {
            "topics": {
                topic.name: protocol.Position(topic.epoch, topic.n)
                for topics in self._topics.values()
                for topic in topics
            },
            "events": [s.tracker.current for s in self._streams if s.tracker.current],
            "published": {
                protocol.decision_topic(None): self._decisions,
                protocol.event_topic(None): self._events,
            },
        }

    def _is_wanted(self, topic: Topic) -> bool:
        if topic.judged != self._changes:
            prefixes = (topic.wire_name[:end] for end in range(len(topic.wire_name) + 1))
            topic.is_wanted, topic.judged = not self.subscribed.isdisjoint(prefixes), self._changes
        return topic.is_wanted

    def _publish(self, topic: Topic, body: dict[str, Any]) -> None:
        topic.n += 1
        if self._is_wanted(topic) and not self._is_choked:  # encoding for nobody is not free
            (message,) = self._outbox.wrap([_encode(topic.epoch, topic.n, body)])
            self.socket.send(topic.wire_name, SNDMORE)
            self.socket.send(message)


def _encode(epoch: int, n: int, body: dict[str, Any]) -> bytes:
    return protocol.encode({"v": protocol.VERSION, "epoch": epoch, "n": n, **body})
