"""The frames socket: taking what is queued, and answering without ever blocking."""

from typing import ClassVar

import zmq

from kaadar import protocol
from kaadar.errors import RefusedError
from kaadar.link import EVENTS, NOBLOCK, POLLIN, SNDMORE, Socket, send
from kaadar.server.engine import Message, Reply

# A turn is short so that clients can refill the queue while the model runs.
TURN_MESSAGES = 32
TURN_BYTES = 2**19


class Router:
    OPTIONS: ClassVar[dict[int, int]] = {
        zmq.ROUTER_MANDATORY: 1,  # an answer that cannot go raises, and is counted
        zmq.RCVHWM: 64,
        zmq.SNDHWM: 1024,
        zmq.RCVTIMEO: 2,  # for a turn's first message only
        # ZeroMQ drops the connection without a word past this; below it we can say "too large".
        zmq.MAXMSGSIZE: 4 * protocol.MAX_MESSAGE_BYTES,
    }

    def __init__(self, socket: Socket) -> None:
        self.socket = socket

    def receive(self) -> list[Message]:
        """The next message and those queued behind it, taken from each peer in turn."""
        recv = self.socket.recv
        messages: list[Message] = []
        size = flags = 0
        try:
            while len(messages) < TURN_MESSAGES and size < TURN_BYTES:
                identity, part = recv(flags), recv(0, False)
                message = self._rest(identity, part) if part.more else ((identity,), part.buffer)
                messages.append(message)
                size += len(message[1]) if isinstance(message[1], memoryview) else TURN_BYTES
                # Asking costs less than an exception for a lone frame, and more for a batch.
                if not (flags or self.socket.get(EVENTS) & POLLIN):  # type: ignore[operator]
                    break
                flags = NOBLOCK
        except zmq.Again:
            pass
        return messages

    def _rest(self, identity: bytes, first: zmq.Frame) -> Message:
        """Finish a message of several parts, which is right only after REQ's empty one."""
        route = (identity,) if len(first) else (identity, b"")
        part, count = first, 2 - len(route)
        while part.more:
            part, count = self.socket.recv(copy=False), count + 1
        if count > 1:
            return route, RefusedError("malformed", f"a request is one part, not {count}")
        return route, part.buffer

    def answer(self, replies: list[Reply]) -> int:
        """Send replies, and count those whose peer has gone or does not read."""
        socket, encode, undelivered = self.socket, protocol.encode, 0
        for route, reply in replies:
            if route:
                try:
                    for part in route:
                        send(socket, part, SNDMORE | NOBLOCK)
                    send(socket, encode(reply), NOBLOCK)
                except zmq.ZMQError:
                    undelivered += 1
        return undelivered
