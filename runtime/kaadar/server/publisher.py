"""The decisions socket: who is listening, the `~sync` handshake, and publishing."""

from typing import Any, ClassVar

import zmq

from kaadar import protocol
from kaadar.link import NOBLOCK, SNDMORE, Socket, send
from kaadar.server.engine import Publish
from kaadar.server.streams import StreamTable, Topic

SUBSCRIPTIONS_A_TURN = 256
_SYNC = protocol.SYNC_PREFIX.encode()


class Publisher:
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
        self._subscribed: set[bytes] = set()
        self._prefixes: tuple[bytes, ...] = ()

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

    def publish(self, publications: list[Publish]) -> None:
        for topic, n, body in publications:
            if topic.wire_name.startswith(self._prefixes):  # encoding for nobody is not free
                self._send(topic.wire_name, topic.epoch, n, body)

    def wants_status(self) -> bool:
        return self._status.wire_name.startswith(self._prefixes)

    def publish_status(self, status: dict[str, Any]) -> None:
        self._status.n += 1
        self.publish([(self._status, self._status.n, {**status, "topics": self._positions()})])

    def _welcome(self, topic: bytes) -> None:
        events = [stream.tracker.current for stream in self._streams if stream.tracker.current]
        self._send(topic, self._status.epoch, 0, {"topics": self._positions(), "events": events})

    def _positions(self) -> dict[str, protocol.Position]:
        return {
            topic.name: protocol.Position(topic.epoch, topic.n)
            for stream in self._streams
            for topic in (stream.decision_topic, stream.event_topic)
        }

    def _send(self, topic: bytes, epoch: int, n: int, body: dict[str, Any]) -> None:
        send(self.socket, topic, SNDMORE)
        send(self.socket, protocol.encode({"v": protocol.VERSION, "epoch": epoch, "n": n, **body}))
