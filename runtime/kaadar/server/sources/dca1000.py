"""Frames from the UDP stream of TI's DCA1000 card. kaadar only listens, and never sends to it."""

import ipaddress
import logging
import math
import socket
from collections import deque
from contextlib import suppress
from time import monotonic

from kaadar.errors import SettingError
from kaadar.model.card import Card
from kaadar.radar.description import Radar
from kaadar.server.arrivals import Arrival, FrameBlock, Loss, Peer, frame_format
from kaadar.server.sources import Source
from kaadar.server.sources.datagrams import PAYLOAD_BYTES, Assembler

log = logging.getLogger(__name__)

STREAM = "dca1000"
PEER: Peer = (b"", STREAM.encode())

BUFFER_BYTES = 2**25  # a second of the card's best. The system grants as much as it allows
DATAGRAMS_A_TURN = 1024
MAX_DATAGRAM_BYTES = 2048
LATE_SECONDS = 0.1  # after this much silence, no late datagram is on its way
# A frame's last bytes may leave the card with the next frame's first, so the wait is longer.
STOPPED_SECONDS, STOPPED_PERIODS = 1.0, 3
JUDGED_OUTCOMES, TOO_MANY_LOST = 100, 0.1
# After this many datagrams beyond a few frames' worth, the card's own would have made a frame.
FRUITLESS_DATAGRAMS, FRUITLESS_FRAMES = 256, 3


class Dca1000Source(Source):
    def __init__(self, address: str, radar: Radar | None, insecure: bool) -> None:
        if radar is None or radar.words is None:
            raise SettingError(
                "--dca1000 needs a model that was trained on TI's raw captures or, to record, "
                "the board's settings after --radar"
            )
        self._socket = _listen(address, insecure)
        log.info("listening for the DCA1000 on %s:%d", *self._socket.getsockname())
        self._radar, self._heard = radar, monotonic()
        self._format = frame_format(radar.raw_type, radar.raw_shape)
        self._assembler = Assembler(self._format.size)
        self._fruitless = 0  # datagrams since the last whole frame
        self._were_lost: deque[bool] = deque(maxlen=JUDGED_OUTCOMES)

    @property
    def socket(self) -> int:
        return self._socket.fileno()

    @property
    def has_backlog(self) -> bool:
        return bool(self._assembler.outcomes)

    def receive(self) -> list[Arrival]:
        assembler, read = self._assembler, self._socket.recv
        try:
            for _ in range(DATAGRAMS_A_TURN):
                assembler.feed(read(MAX_DATAGRAM_BYTES))
                self._heard, self._fruitless = monotonic(), self._fruitless + 1
                if assembler.outcomes:
                    break
        except BlockingIOError:
            pass
        outcomes, assembler.outcomes = assembler.outcomes, []
        self._were_lost.extend(data is None for *_, data in outcomes)
        if any(data for *_, data in outcomes):
            self._fruitless = 0
        self.problem = self._losses() or self._strangers()
        return [
            Loss(PEER, PEER, STREAM, seq, count)
            if data is None
            else FrameBlock(PEER, PEER, STREAM, seq, count, self._format, data)
            for seq, count, data in outcomes
        ]

    def adopt(self, card: Card) -> None:
        """A model of other TI frames is for a card that is set up anew. Others refuse these."""
        radar = card.radar
        if radar and radar.words and radar.raw_shape != self._radar.raw_shape:
            self._radar, self._format = radar, frame_format(radar.raw_type, radar.raw_shape)
            self._assembler = Assembler(self._format.size)

    def attend(self) -> None:
        silence, period = monotonic() - self._heard, 1 / (self._radar.frame_rate or math.inf)
        if silence > LATE_SECONDS and self._assembler.is_waiting:
            self._assembler.give_up(on_all=silence > STOPPED_SECONDS + STOPPED_PERIODS * period)

    def close(self) -> None:
        self._socket.close()

    def _losses(self) -> str | None:
        lost = sum(self._were_lost)
        if lost <= max(TOO_MANY_LOST * len(self._were_lost), 2):
            return None
        room = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2**10
        return (
            f"many frames from the DCA1000 have holes. Check its cable, raise its packet delay, "
            f"or raise net.core.rmem_max, which allows a buffer of {room} KiB now"
        )

    def _strangers(self) -> str | None:
        a_frame = self._format.size / PAYLOAD_BYTES
        if self._fruitless <= FRUITLESS_DATAGRAMS + FRUITLESS_FRAMES * a_frame:
            return None
        return (
            "datagrams arrive at the DCA1000's port, but they make no frames. Each must begin with "
            "the card's sequence number and byte count"
        )


def _listen(address: str, insecure: bool) -> socket.socket:
    """Naming one interface's address is consent to its traffic, which the card cannot encrypt."""
    host, _, port = address.rpartition(":")
    try:
        is_every_interface = ipaddress.IPv4Address(
            host.replace("localhost", "127.0.0.1")
        ).is_unspecified
        if not (port.isdecimal() and int(port) < 2**16):
            raise ValueError(port)
    except ValueError:
        raise SettingError(
            f"--dca1000 takes this machine's address on the card's link and a port, such as "
            f"192.168.33.30:4098; got {address!r}"
        ) from None
    if is_every_interface and not insecure:
        raise SettingError(
            f"{address} is every interface, so anyone could send frames: name the address of the "
            "one that the card is on, or give --insecure"
        )
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    with suppress(OSError):  # past its limit, macOS refuses where Linux grants less
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    try:
        listener.bind((host, int(port)))
    except OSError as error:
        listener.close()
        raise SettingError(
            f"cannot listen for the DCA1000 on {address}: {error.strerror}"
        ) from error
    listener.setblocking(False)
    return listener
