"""Frames from a stock GNU Radio ZMQ sink, which sends bare items with no shape."""

import logging

import zmq

from kaadar.errors import FrameError, HandshakeError, RefusedError, SettingError
from kaadar.model.card import Card
from kaadar.model.frames import check_shape
from kaadar.server.arrivals import Arrival, FrameBlock, FrameFormat, Peer, Rejection, frame_format
from kaadar.server.settings import Settings
from kaadar.server.sources import Source
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, Link, Socket

log = logging.getLogger(__name__)

STREAM = "gnuradio"
PEER: Peer = (b"", STREAM.encode())  # no peer of the frames socket has an empty identity
MESSAGES_A_TURN = 16

# A tag header: magic number and version, a 64-bit offset, then a 64-bit count of tags.
_TAG_MAGIC = b"\xf0\x5f\x01"
_TAG_COUNT_HIGH_BYTES = slice(14, 19)


class Reassembler:
    """Cuts a flow of bytes into blocks of whole frames."""

    def __init__(self, layout: FrameFormat) -> None:
        self._format = layout
        self._pending = bytearray()
        self._seq = 0

    @property
    def mid_frame(self) -> bool:
        return bool(self._pending)

    def restart(self) -> None:
        self._pending.clear()
        self._seq = 0

    def feed(self, items: bytes) -> list[FrameBlock]:
        if items.startswith(_TAG_MAGIC) and items[_TAG_COUNT_HIGH_BYTES] == bytes(5):
            self._pending.clear()
            raise RefusedError(
                "malformed", "GNU Radio sends a tag header; set the sink's Pass Tags to No"
            )
        self._pending += items
        blocks, size = [], self._format.size
        while count := min(len(self._pending) // size, protocol.MAX_FRAMES):
            data = bytes(self._pending[: count * size])
            del self._pending[: len(data)]
            blocks.append(FrameBlock(PEER, PEER, STREAM, self._seq, count, self._format, data))
            self._seq += count
        return blocks


class GnuRadioSource(Source):
    def __init__(self, endpoint: str, settings: Settings, card: Card) -> None:
        if settings.gnuradio_type is None:
            raise SettingError("--gnuradio needs --gnuradio-type, since raw items do not tell it")
        shape = settings.gnuradio_shape or card.shape
        try:
            check_shape(shape, card)
        except FrameError as error:
            raise SettingError(f"--gnuradio-shape does not fit: {error}") from error
        self._reassembler = Reassembler(frame_format(settings.gnuradio_type, shape))
        self._may_drop = settings.gnuradio_socket == "pub"
        self._warned = self._broke = False
        self.link = Link(zmq.SUB if self._may_drop else zmq.PULL, endpoint, configure=_configure)

    @property
    def socket(self) -> Socket:
        return self.link.socket

    def close(self) -> None:
        self.link.close()

    def receive(self) -> list[Arrival]:
        arrivals: list[Arrival] = []
        for _ in range(MESSAGES_A_TURN):
            try:
                items = self.link.socket.recv_multipart(NOBLOCK)[-1]  # a PUB key may come first
            except zmq.Again:
                break
            try:
                arrivals += self._reassembler.feed(items)
                self.problem = None
            except RefusedError as error:
                self.problem = error.message
                arrivals.append(Rejection(PEER, error))
        if self._may_drop and self._reassembler.mid_frame and not self._warned:
            self._warned = True
            log.warning(
                "GNU Radio splits frames across messages, and a PUB sink drops messages, which "
                "shifts every later frame: make its vector length one frame, or use a PUSH sink"
            )
        return arrivals

    def attend(self) -> None:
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
