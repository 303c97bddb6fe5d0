"""The sensor's side: send frames to a server."""

import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kaadar.client.blocking.reading import ThreadReader
from kaadar.client.core.packing import packed
from kaadar.client.core.pipeline import Supply
from kaadar.client.producer import Producer
from kaadar.errors import NoAnswerError
from kaadar.model.frames import as_numbers
from kaadar.stream.decisions import Decision, Place


class Client(Producer):
    __doc__ = Producer.__doc__

    def _prepare_to_wait(self) -> None:
        self._new_lock()
        _clients.add(self)
        self._reader: ThreadReader | None = None

    def _new_lock(self) -> None:
        self._lock = threading.RLock()  # a source may use the client from the thread that reads it

    def classify(
        self, frame: ArrayLike, *, errors: bool = False, place: Place | None = None
    ) -> Decision:
        """Send one frame and wait for its decision."""
        with self._lock:
            exchange = self._submit(as_numbers(frame)[None], True, None, errors, place)
            self._connection.wait_until(exchange.is_settled)
        return exchange.decisions()[0]

    def send(self, frame: ArrayLike, *, seq: int | None = None, time: float | None = None) -> None:
        """Send one frame without waiting; its decision goes to subscribers.

        `time` is when it was captured. A `seq` that skips tells the server of lost frames. This
        blocks while the server is far behind, and raises once it has refused earlier frames.
        """
        with self._lock:
            self._connection.wait_until(self._may_send)
            self._send(frame, seq, time)

    def stream(self, frames: Iterable[ArrayLike]) -> Iterator[Decision]:
        """Send frames ahead of their answers, and yield each decision, in order, as it comes.

        Anything but an array or a sequence is read on another thread.
        """
        reader = None
        if isinstance(frames, np.ndarray | Sequence):
            supply = Supply(packed(frames))
        else:
            supply = reader = self._reader = ThreadReader(iter(frames), self._reader)
        pipeline = self._open_pipeline(supply)
        try:
            while True:
                with self._lock:
                    if not pipeline.fill():
                        return
                    if exchange := pipeline.in_flight.popleft() if pipeline.in_flight else None:
                        self._connection.wait_until(exchange.is_settled)
                if exchange:
                    yield from exchange.decisions()
                    supply.answered()
                elif reader:
                    reader.wait()
        finally:
            if reader:
                reader.close()
            with self._lock:
                self._close_pipeline(pipeline)

    def restart(self) -> None:
        with self._lock:
            super().restart()

    def status(self) -> dict[str, Any]:
        """The server's model, limits and counters."""
        with self._lock:
            return self._connection.ask("status")

    def sync(self) -> dict[str, Any]:
        """Wait for all that was sent, and count this connection's decided, refused and shed."""
        with self._lock:
            return self._connection.ask("sync")

    def close(self) -> None:
        """Deliver what is still queued, or raise with the number undelivered."""
        with self._lock:
            self._finalizer()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt | NoAnswerError):
            with self._lock:
                self._connection.abandon()  # the caller has stopped waiting already
        self.close()


def _unlock_clients() -> None:
    """The thread that held a client's lock at a fork does not exist in the child."""
    for client in _clients:
        client._new_lock()


_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unlock_clients)
