"""The frames socket: taking what is queued, and answering without ever blocking."""

from time import monotonic
from typing import ClassVar

import zmq

from kaadar.errors import RefusedError
from kaadar.server.arrivals import Arrival, Rejection
from kaadar.server.engine import Reply
from kaadar.server.sources import Source
from kaadar.server.sources.requests import read_request
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, SNDMORE, Socket

# A turn is short so that clients can refill the queue while the model runs.
TURN_MESSAGES = 32
TURN_BYTES = 2**19
WAITED_SECONDS = 30e-6  # longer than taking a queued message, and shorter than a round trip


_MORE = SNDMORE | NOBLOCK


class Router(Source):
    OPTIONS: ClassVar[dict[int, int]] = {
        zmq.ROUTER_MANDATORY: 1,  # an answer that cannot go raises, and is counted
        zmq.RCVHWM: 64,
        zmq.SNDHWM: 1024,
        zmq.RCVTIMEO: 2,  # how long to stay for another message before polling all sockets again
        # ZeroMQ drops the connection without a word past this; below it we can say "too large".
        zmq.MAXMSGSIZE: 4 * protocol.MAX_MESSAGE_BYTES,
    }

    def __init__(self, socket: Socket) -> None:
        self._socket = socket

    @property
    def socket(self) -> Socket:
        return self._socket

    def receive(self) -> list[Arrival]:
        """The next message and those queued behind it, taken from each peer in turn."""
        recv = self._socket.recv
        arrivals: list[Arrival] = []
        size, asked = 0, monotonic()
        try:
            identity = recv()
            # A message that had to be waited for goes alone: even looking for more would delay it.
            most = 1 if monotonic() - asked > WAITED_SECONDS else TURN_MESSAGES
            while True:
                if (part := recv(0, False)).more:
                    arrival, part = self._rest(identity, part)
                else:
                    arrival = read_request((identity,), part)
                arrivals.append(arrival)
                size += len(part)
                if len(arrivals) == most or size >= TURN_BYTES:
                    break
                identity = recv(NOBLOCK)
        except zmq.Again:
            pass
        return arrivals

    def _rest(self, identity: bytes, first: zmq.Frame) -> tuple[Arrival, zmq.Frame]:
        """Finish a message of several parts, which is right only after REQ's empty one."""
        peer = (identity,) if len(first) else (identity, b"")
        part, count = first, 2 - len(peer)
        while part.more:
            part, count = self._socket.recv(copy=False), count + 1
        if count > 1:
            error = RefusedError("malformed", f"a request is one part, not {count}")
            return Rejection(peer, error), part
        return read_request(peer, part), part

    def answer(self, replies: list[Reply]) -> int:
        """Send replies, and count those whose peer has gone or does not read."""
        send, encode, undelivered = self._socket.send, protocol.encode, 0
        for peer, reply in replies:
            try:
                for part in peer:
                    send(part, _MORE)
                send(encode(reply), NOBLOCK)
            except zmq.ZMQError:
                undelivered += 1
        return undelivered
