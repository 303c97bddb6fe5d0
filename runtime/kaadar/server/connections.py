"""The connections that ZeroMQ has accepted: keeping their number in bounds, and cutting one.

ZeroMQ accepts without limit, and aborts the process when an ipc listener finds no descriptor.
"""

import logging
import socket as sockets
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic

import zmq

from kaadar.server.background import Background
from kaadar.wire.link import Socket, is_readable, raise_descriptor_limit, watch

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 2048
RESERVED_DESCRIPTORS = 128  # for files, metrics and ZeroMQ itself
PROBLEM_SECONDS = 10.0


class Doorkeeper:
    """Watches listening sockets from a thread of its own, since a flood outruns a busy loop."""

    def __init__(self, listeners: Iterable[Socket]) -> None:
        # Half stay free for connections that are accepted before this thread can turn them away.
        self.limit = min(
            MAX_CONNECTIONS, max(raise_descriptor_limit() - RESERVED_DESCRIPTORS, 2) // 2
        )
        self._bell, self._bell_pull = sockets.socketpair()  # so that the thread need never poll
        self._open: dict[Socket, set[int]] = {listener: set() for listener in listeners}
        events = zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED
        self._monitors = {watch(listener, events): listener for listener in self._open}
        self._turned_away_at = -PROBLEM_SECONDS
        self._thread = Background("doorkeeper", self._keep)

    @property
    def count(self) -> int:
        return sum(map(len, self._open.values()))

    @property
    def problem(self) -> str | None:
        if self.count < self.limit and monotonic() - self._turned_away_at > PROBLEM_SECONDS:
            return None
        remedy = "" if self.limit == MAX_CONNECTIONS else "; raise the hard limit on open files"
        return f"new connections are turned away, as the limit is {self.limit}{remedy}"

    def stalled(self, listener: Socket) -> set[int]:
        """The descriptors of the listener's peers that have not read what was sent to them."""
        descriptors = self._open[listener].copy()
        _, writable, closed = zmq.select([], list(descriptors), list(descriptors), 0)
        return descriptors - {*writable, *closed}

    def close(self) -> None:
        with self._bell, self._bell_pull:
            self._bell_pull.send(b"!")
            self._thread.close()
        for monitor, listener in self._monitors.items():
            listener.disable_monitor()  # first, as ZeroMQ would block on an event for nobody
            monitor.close()

    def _keep(self, stopping: threading.Event) -> None:
        bell = self._bell.fileno()
        while bell not in (ready := zmq.select([bell, *self._monitors], [], [])[0]):
            for monitor in ready:
                self._take_events(monitor)
        stopping.wait()

    def _take_events(self, monitor: Socket) -> None:
        """Act only on the latest news, since a closed connection's descriptor is soon reused."""
        own, extra = self._open[self._monitors[monitor]], set()
        for _ in range(64):
            if not is_readable(monitor):
                break
            event, descriptor = struct.unpack("=HI", monitor.recv_multipart()[0])
            if event == zmq.EVENT_DISCONNECTED:
                own.discard(descriptor)
                extra.discard(descriptor)
            else:
                (own if self.count < self.limit else extra).add(descriptor)
        for descriptor in extra:
            cut(descriptor)
        if extra:
            self._turned_away_at = monotonic()
            log.warning("%s", self.problem)


def cut(descriptor: int) -> None:
    """End a connection. The descriptor stays ZeroMQ's, which sees the end and closes it."""
    with suppress(OSError):
        connection = sockets.socket(fileno=descriptor)
        try:
            connection.shutdown(sockets.SHUT_RDWR)
        finally:
            connection.detach()
