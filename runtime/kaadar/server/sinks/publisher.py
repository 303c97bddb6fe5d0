"""The decisions socket: who is listening, the `~sync` handshake, and publishing."""

import itertools
import time
from typing import Any, ClassVar

import msgspec
import zmq

from kaadar.server.engine import Result
from kaadar.server.sinks import Sink
from kaadar.server.streams import StreamTable
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket
from kaadar.wire.status import Status

SUBSCRIPTIONS_A_TURN = 256
_SYNC = protocol.SYNC_PREFIX.encode()

# Microseconds, so that no later run repeats an epoch and JavaScript still holds one exactly.
_epochs = itertools.count(time.time_ns() // 1000)


class Topic:
    def __init__(self, name: str) -> None:
        self.name = name
        self.wire_name = name.encode()
        self.epoch = next(_epochs)
        self.n = 0


class Publisher(Sink):
    OPTIONS: ClassVar[dict[int, int]] = {
        zmq.XPUB_VERBOSE: 1,  # or a repeated `~sync` would go unseen
        zmq.SNDHWM: 2048,
        zmq.MAXMSGSIZE: 4096,
    }

    def __init__(self, socket: Socket, streams: StreamTable) -> None:
        self.socket = socket
        self.has_listeners = False
        self._streams = streams
        self._status = Topic(protocol.STATUS_TOPIC)
        self._topics: dict[str, tuple[Topic, Topic]] = {}  # by stream: its decisions and events
        self._subscribed: set[bytes] = set()
        self._prefixes: tuple[bytes, ...] = ()

    def take(self, results: list[Result]) -> None:
        for result in results:
            name = result.stream
            if name not in self._topics:
                self._topics[name] = (
                    Topic(protocol.decision_topic(name)),
                    Topic(protocol.event_topic(name)),
                )
            decisions, events = self._topics[name]
            self._publish(decisions, {"decisions": result.decisions})
            for event in result.events:
                self._publish(events, msgspec.structs.asdict(event))

    def wants_status(self) -> bool:
        return self._status.wire_name.startswith(self._prefixes)

    def report(self, status: Status) -> None:
        self._publish(self._status, {**msgspec.structs.asdict(status), "topics": self._positions()})

    def forget(self, streams: list[str]) -> None:
        for name in streams:
            self._topics.pop(name, None)

    def take_subscriptions(self) -> None:
        for _ in range(SUBSCRIPTIONS_A_TURN):
            try:
                message = self.socket.recv(NOBLOCK)
            except zmq.Again:
                break
            action, topic = message[:1], message[1:]
            if action == b"\x01" and topic.startswith(_SYNC):
                self._welcome(topic)
            elif action == b"\x01":
                self._subscribed.add(topic)
            elif action == b"\x00":  # comes only when a topic's last subscriber has left
                self._subscribed.discard(topic)
        self._prefixes = tuple(self._subscribed)
        self.has_listeners = bool(self._prefixes)

    def _welcome(self, topic: bytes) -> None:
        events = [stream.tracker.current for stream in self._streams if stream.tracker.current]
        self._send(topic, self._status.epoch, 0, {"topics": self._positions(), "events": events})

    def _positions(self) -> dict[str, protocol.Position]:
        return {
            topic.name: protocol.Position(topic.epoch, topic.n)
            for topics in self._topics.values()
            for topic in topics
        }

    def _publish(self, topic: Topic, body: dict[str, Any]) -> None:
        topic.n += 1
        if topic.wire_name.startswith(self._prefixes):  # encoding for nobody is not free
            self._send(topic.wire_name, topic.epoch, topic.n, body)

    def _send(self, topic: bytes, epoch: int, n: int, body: dict[str, Any]) -> None:
        self.socket.send(topic, SNDMORE)
        self.socket.send(protocol.encode({"v": protocol.VERSION, "epoch": epoch, "n": n, **body}))
