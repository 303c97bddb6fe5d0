"""Frames from a stock GNU Radio ZMQ sink, which sends bare items with no shape."""

import logging

import zmq

from kaadar import protocol
from kaadar.card import Card
from kaadar.errors import FrameError, HandshakeError, RefusedError, SettingError
from kaadar.frames import check_shape
from kaadar.link import NOBLOCK, Link, Socket
from kaadar.server.engine import Message, Route
from kaadar.server.settings import Settings

log = logging.getLogger(__name__)

STREAM = "gnuradio"
ROUTE: Route = ()  # there is no way back to a sink
MESSAGES_A_TURN = 16

# A tag header: magic number and version, a 64-bit offset, then a 64-bit count of tags.
_TAG_MAGIC = b"\xf0\x5f\x01"
_TAG_COUNT_HIGH_BYTES = slice(14, 19)


class Reassembler:
    """Cuts a flow of bytes into requests that hold whole frames."""

    def __init__(self, dtype: str, shape: tuple[int, ...]) -> None:
        self._dtype, self._shape = dtype, shape
        self._frame_bytes = protocol.frame_bytes(dtype, shape)
        self._most = max(min(protocol.MAX_FRAMES, 2**22 // self._frame_bytes), 1)
        self._pending = bytearray()
        self._seq = 0

    @property
    def mid_frame(self) -> bool:
        return bool(self._pending)

    def restart(self) -> None:
        self._pending.clear()
        self._seq = 0

    def feed(self, items: bytes) -> list[bytes]:
        if items.startswith(_TAG_MAGIC) and items[_TAG_COUNT_HIGH_BYTES] == bytes(5):
            self._pending.clear()
            raise RefusedError(
                "malformed", "GNU Radio sends a tag header; set the sink's Pass Tags to No"
            )
        self._pending += items
        requests = []
        while count := min(len(self._pending) // self._frame_bytes, self._most):
            data = bytes(self._pending[: count * self._frame_bytes])
            del self._pending[: len(data)]
            request = protocol.Request(
                protocol.VERSION, STREAM, self._seq, self._dtype, self._shape, data,
                count=count, reply=False,
            )  # fmt: skip
            requests.append(protocol.encode(request))
            self._seq += count
        return requests


class GnuRadioSource:
    def __init__(self, endpoint: str, settings: Settings, card: Card) -> None:
        if settings.gnuradio_type is None:
            raise SettingError("--gnuradio needs --gnuradio-type, since raw items do not tell it")
        shape = settings.gnuradio_shape or card.shape
        try:
            check_shape(shape, card)
        except FrameError as error:
            raise SettingError(f"--gnuradio-shape does not fit: {error}") from error
        self.problem: str | None = None
        self._reassembler = Reassembler(settings.gnuradio_type, shape)
        self._may_drop = settings.gnuradio_socket == "pub"
        self._warned = self._broke = False
        self.link = Link(zmq.SUB if self._may_drop else zmq.PULL, endpoint, configure=_configure)

    def receive(self) -> list[Message]:
        messages: list[Message] = []
        for _ in range(MESSAGES_A_TURN):
            try:
                items = self.link.socket.recv_multipart(NOBLOCK)[-1]  # a PUB key may come first
            except zmq.Again:
                break
            try:
                messages += [(ROUTE, request) for request in self._reassembler.feed(items)]
                self.problem = None
            except RefusedError as error:
                self.problem = error.message
                messages.append((ROUTE, error))
        if self._may_drop and self._reassembler.mid_frame and not self._warned:
            self._warned = True
            log.warning(
                "GNU Radio splits frames across messages, and a PUB sink drops messages, which "
                "shifts every later frame: make its vector length one frame, or use a PUSH sink"
            )
        return messages

    def mend(self) -> None:
        """Start at a frame's beginning when the flowgraph comes back."""
        try:
            self._broke = self.link.broke() or self._broke
        except HandshakeError:
            self.problem = (
                f"{self.link.endpoint} is not the kind of sink that --gnuradio-socket says"
            )
            log.error("%s", self.problem)
        if self._broke and not self.link.socket.poll(0):
            self._broke = False
            self._reassembler.restart()
            self.link.reopen()


def _configure(socket: Socket) -> None:
    socket.rcvhwm = 256
    socket.maxmsgsize = 4 * protocol.MAX_MESSAGE_BYTES
    if socket.type == zmq.SUB:
        socket.subscribe(b"")
