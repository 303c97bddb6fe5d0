"""The sensor's side: send frames to a server."""

import os
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from time import monotonic
from time import time as now
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from kaadar import protocol
from kaadar.connection import Connection, Exchange
from kaadar.decision import Decision
from kaadar.errors import FrameError, NoAnswerError, RefusedError
from kaadar.frames import Array, as_float32, as_numbers

PACKED_FRAMES = 64
PACKED_BYTES = 2**18
MESSAGES_IN_FLIGHT = 64
PACKED_MESSAGES_IN_FLIGHT = 8
# A source that takes longer than this over a frame is live, and should get its answers first.
LIVE_SOURCE_SECONDS = 0.001

_WIRE_NAMES = {np.dtype(name).newbyteorder("<"): name for name in protocol.ITEM_BYTES}


class Client:
    """One stream of frames to one server, for use from one thread.

    `timeout` is how many seconds the server may stay silent while it owes an answer. Frames that
    a lost connection leaves unanswered are sent again.
    """

    def __init__(
        self,
        endpoint: str = protocol.DEFAULT_FRAMES,
        stream: str | None = None,
        *,
        timeout: float = 10.0,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        sender = os.urandom(8)
        self._sender = msgspec.Raw(protocol.encode(sender))
        self.name = f"stream-{sender.hex()}" if stream is None else stream
        protocol.check_stream_name(self.name)
        self._next_seq = 0
        self._connection = Connection(endpoint, timeout, key, server_key)
        # A script that forgets to close still delivers its last frames.
        self._finalizer = weakref.finalize(self, self._connection.close)

    def classify(self, frame: ArrayLike, *, errors: bool = False) -> Decision:
        """Send one frame and wait for its decision."""
        return self._decisions(self._submit(as_numbers(frame)[None], True, errors=errors))[0]

    def send(self, frame: ArrayLike, *, seq: int | None = None, time: float | None = None) -> None:
        """Send one frame without waiting; its decision goes to subscribers.

        `time` is when it was captured. A `seq` that skips tells the server of lost frames. This
        blocks while the server is far behind, and raises once it has refused earlier frames.
        """
        if seq is not None:
            self._next_seq = int(seq)
        self._submit(as_numbers(frame)[None], False, time=time)
        self._connection.collect()
        self._connection.raise_refusals()

    def stream(self, frames: Iterable[ArrayLike]) -> Iterator[Decision]:
        """Send frames ahead of their answers, and yield the decisions in order.

        An array or a list is fastest: its frames are all ready, so they share messages.
        """
        if isinstance(frames, np.ndarray | Sequence):
            return self._pipeline(_packed(frames), PACKED_MESSAGES_IN_FLIGHT)
        return self._pipeline((as_numbers(frame)[None] for frame in frames), MESSAGES_IN_FLIGHT)

    def restart(self) -> None:
        """Make the next frame begin a new clip, with an empty window and no stable label."""
        self._next_seq = 0

    def status(self) -> dict[str, Any]:
        """The server's model, limits and counters."""
        return self._connection.ask("status")

    def sync(self) -> dict[str, Any]:
        """Wait for all that was sent, and count this connection's decided, refused and shed."""
        return self._connection.ask("sync")

    def close(self) -> None:
        """Deliver what is still queued, or raise with the number undelivered."""
        self._finalizer()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt | NoAnswerError):
            self._connection.close(deliver=False)  # the caller has stopped waiting already
        self.close()

    def _pipeline(self, blocks: Iterator[Array], depth: int) -> Iterator[Decision]:
        in_flight: deque[Exchange] = deque()
        asked = -np.inf  # until it has shown otherwise, a source may be live
        for block in blocks:
            allowed = 0 if monotonic() - asked > LIVE_SOURCE_SECONDS else depth - 1
            in_flight.append(self._submit(block, True))
            while len(in_flight) > allowed:
                yield from self._decisions(in_flight.popleft())
            asked = monotonic()
        while in_flight:
            yield from self._decisions(in_flight.popleft())

    def _submit(
        self, frames: Array, awaited: bool, time: float | None = None, errors: bool = False
    ) -> Exchange:
        if frames.dtype not in _WIRE_NAMES:
            frames = _for_the_wire(frames)
        if not frames.size:
            raise FrameError(f"a frame cannot be empty; got the shape {frames.shape[1:]}")
        request = protocol.Request(
            protocol.VERSION,
            self.name,
            self._next_seq,
            _WIRE_NAMES[frames.dtype],
            frames.shape[1:],
            cast(bytes, np.ascontiguousarray(frames).data),  # encoded alike, with no copy
            now() if time is None else float(time),
            self._sender,
            len(frames),
            errors=errors,
        )
        exchange = self._connection.submit(request, awaited)
        self._next_seq += len(frames)
        return exchange

    def _decisions(self, exchange: Exchange) -> list[Decision]:
        answer = self._connection.wait(exchange)
        if answer.error:
            raise RefusedError(answer.error.code, answer.error.message)
        return answer.decisions or []


def _for_the_wire(frames: Array) -> Array:
    little = frames.dtype.newbyteorder("<")
    return frames.astype(little) if little in _WIRE_NAMES else as_float32(frames)


def _packed(frames: Array | Sequence[ArrayLike]) -> Iterator[Array]:
    """Cut frames into blocks of one shape and type, each of a good size for a message."""
    runs: Iterable[Array | list[Array]] = (
        [as_numbers(frames)]
        if isinstance(frames, np.ndarray)
        else (
            list(run) for _, run in groupby(map(as_numbers, frames), lambda a: (a.shape, a.dtype))
        )
    )
    for run in filter(len, runs):
        step = min(max(PACKED_BYTES // max(run[0].nbytes, 1), 1), PACKED_FRAMES)
        for start in range(0, len(run), step):
            yield np.asarray(run[start : start + step])
