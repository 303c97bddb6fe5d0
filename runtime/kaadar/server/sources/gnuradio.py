"""Frames from a stock GNU Radio ZMQ sink, which sends bare items with no shape."""

import logging

import zmq

from kaadar.errors import FrameError, HandshakeError, KaadarError, RefusedError, SettingError
from kaadar.model.card import ANY_SHAPE, Card
from kaadar.model.frames import check_format
from kaadar.server.arrivals import Arrival, FrameBlock, FrameFormat, Peer, Rejection, frame_format
from kaadar.server.settings import Settings
from kaadar.server.sources import Source
from kaadar.text import dimensions
from kaadar.wire import protocol
from kaadar.wire.link import NOBLOCK, Link, Socket

log = logging.getLogger(__name__)

STREAM = "gnuradio"
PEER: Peer = (b"", STREAM.encode())  # no peer of the frames socket has an empty identity
MESSAGES_A_TURN = 4  # as many as ZeroMQ holds; more wait in the kernel and in the sink

# A tag header: magic number and version, a 64-bit offset, then a 64-bit count of tags.
_TAG_MAGIC = b"\xf0\x5f\x01"
_TAG_COUNT_HIGH_BYTES = slice(14, 19)


class Framer:
    """Turns one connection's messages into blocks.

    Items have no frame marks, and a restart or a drop can fall anywhere among them. So only a
    message of whole frames is known to begin with one.
    """

    def __init__(self, layout: FrameFormat) -> None:
        self.format = layout
        self._former: FrameFormat | None = None  # what the sink sent before the model changed
        self._seq = 0
        self._pieces = self._offset = 0  # messages that were not whole frames, and their remainder

    def change_format(self, layout: FrameFormat) -> None:
        sent = self._former or self.format
        self._former = sent if self._seq and sent.size > layout.size else None
        self.format, self._pieces, self._offset = layout, 0, 0

    def feed(self, items: bytes) -> list[FrameBlock] | list[Rejection]:
        # A large frame must not pass for several small ones, until the sink shows that it changed.
        if self._former and len(items) % self._former.size:
            self._former = None
        layout, first = self._former or self.format, self._seq
        count = len(items) // layout.size
        if cause := self._fault(items, layout):
            self._seq += max(count, 1)
            error = RefusedError("data", cause)
            return [Rejection(PEER, error, max(count, 1), STREAM, first, PEER)]
        self._seq += count
        step = protocol.MAX_FRAMES
        return [
            FrameBlock(
                PEER, PEER, STREAM, first + start, min(step, count - start), layout,
                items[start * layout.size : (start + step) * layout.size],
            )
            for start in range(0, count, step)
        ]  # fmt: skip

    def _fault(self, items: bytes, layout: FrameFormat) -> str | None:
        if items.startswith(_TAG_MAGIC) and items[_TAG_COUNT_HIGH_BYTES] == bytes(5):
            return "GNU Radio sends a tag header; set the sink's Pass Tags to No"
        remainder = len(items) % layout.size
        self._pieces += bool(remainder)
        self._offset = (self._offset + remainder) % layout.size
        # Among pieces, one of a frame's length begins inside a frame like the rest.
        if not (remainder or (self._pieces > 1 and self._offset)):
            return None
        values = layout.size // protocol.ITEM_BYTES[layout.dtype]
        return (
            f"GNU Radio's messages are not whole frames of {dimensions(layout.shape)} "
            f"{layout.dtype}; set the sink's vector length to {values}, with a Stream to Vector "
            "block before it"
        )


class GnuRadioSource(Source):
    def __init__(self, endpoint: str, settings: Settings, card: Card) -> None:
        if settings.gnuradio_type is None:
            raise SettingError("--gnuradio needs --gnuradio-type, since raw items do not tell it")
        self._shape = settings.gnuradio_shape
        if not self._shape and card.shape == ANY_SHAPE:
            raise SettingError("with no model, --gnuradio needs --gnuradio-shape or --radar")
        try:
            check_format(self._shape or card.sent_shape, settings.gnuradio_type, card)
        except FrameError as error:
            raise SettingError(f"--gnuradio-shape does not fit: {error}") from error
        self._framer = Framer(frame_format(settings.gnuradio_type, self._shape or card.sent_shape))
        self._broke = False
        kind = zmq.SUB if settings.gnuradio_socket == "pub" else zmq.PULL
        self._link = Link(kind, endpoint, configure=_configure)

    @property
    def socket(self) -> Socket:
        return self._link.socket

    def receive(self) -> list[Arrival]:
        arrivals: list[Arrival] = []
        for _ in range(MESSAGES_A_TURN):
            try:
                items = self.socket.recv_multipart(NOBLOCK)[-1]  # a PUB key may come first
            except zmq.Again:
                break
            arrivals += self._framer.feed(items)
            self.problem = None
        return arrivals

    def adopt(self, card: Card) -> None:
        self._framer.change_format(
            frame_format(self._framer.format.dtype, self._shape or card.sent_shape)
        )

    def attend(self) -> None:
        """Begin a new stream when the flowgraph comes back."""
        try:
            self._broke = self._link.broke() or self._broke
            if self._broke and not self.socket.poll(0):
                self._framer = Framer(self._framer.format)
                self._link.reopen()
                self._broke = False
        except HandshakeError:
            self.problem = (
                f"{self._link.endpoint} is not the kind of sink that --gnuradio-socket says"
            )
            log.error("%s", self.problem)
        except KaadarError as error:  # no descriptors just now; the next call tries again
            self.problem = str(error)

    def close(self) -> None:
        self._link.close()


def _configure(socket: Socket) -> None:
    socket.rcvhwm = MESSAGES_A_TURN
    socket.maxmsgsize = 4 * protocol.MAX_MESSAGE_BYTES  # a sink may put several frames in one
    if socket.type == zmq.SUB:
        socket.subscribe(b"")
