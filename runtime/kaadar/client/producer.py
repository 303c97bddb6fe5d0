"""What the blocking and the asyncio `Client` share, which is everything but waiting."""

import os
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import time as now
from typing import cast

import msgspec
from numpy.typing import ArrayLike

from kaadar.client.connection import Connection
from kaadar.client.core.packing import WIRE_NAMES, for_the_wire
from kaadar.client.core.pipeline import Pipeline, Supply
from kaadar.client.core.requests import Exchange
from kaadar.errors import KaadarError
from kaadar.model.frames import Array, as_numbers
from kaadar.stream.decisions import Place
from kaadar.wire import protocol


class Producer:
    """One stream of frames to one server.

    `timeout` is how many seconds the server may stay silent while it owes an answer. Frames that
    a lost connection leaves unanswered are sent again. With `drop_oldest`, `send` never waits:
    when too many frames are unanswered it drops the oldest, and counts them in `dropped`.
    With `quiet`, its decisions are neither published nor recorded.
    """

    def __init__(
        self,
        endpoint: str = protocol.DEFAULT_FRAMES,
        stream: str | None = None,
        *,
        timeout: float = 10.0,
        drop_oldest: bool = False,
        quiet: bool = False,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        sender = os.urandom(8)
        self._sender = msgspec.Raw(protocol.encode(sender))
        self.name = protocol.UNNAMED + sender.hex() if stream is None else stream
        protocol.check_stream_name(self.name)
        self._next_seq = 0
        self._drops_oldest, self._is_quiet = drop_oldest, quiet
        self._pipelines: list[Pipeline] = []
        self._connection = Connection(endpoint, timeout, key, server_key)
        # A script that forgets to close still delivers its last frames.
        self._finalizer = weakref.finalize(self, self._connection.close)
        self._prepare_to_wait()

    @property
    def dropped(self) -> int:
        """How many frames `drop_oldest` has given up."""
        return self._connection.requests.dropped

    def restart(self) -> None:
        """Make the next frame begin a new clip, with an empty window and no lasting label."""
        for pipeline in self._pipelines:
            pipeline.flush()  # a source may call this between two of its frames
        self._next_seq = 0

    def _prepare_to_wait(self) -> None:
        raise NotImplementedError

    def _may_send(self) -> bool:
        return self._drops_oldest or self._connection.requests.has_room()

    def _send(self, frame: ArrayLike, seq: int | None, time: float | None) -> None:
        if seq is not None:
            self._next_seq = int(seq)
        self._submit(as_numbers(frame)[None], awaited=False, time=time)
        self._connection.collect()
        if self._drops_oldest:
            self._connection.make_room()
        self._connection.requests.raise_refusals()

    def _submit(
        self,
        frames: Array,
        awaited: bool,
        time: float | None = None,
        errors: bool = False,
        place: Place | None = None,
    ) -> Exchange:
        frames = for_the_wire(frames)
        request = protocol.Request(
            protocol.VERSION,
            self.name,
            self._next_seq,
            WIRE_NAMES[frames.dtype],
            frames.shape[1:],
            cast(bytes, frames.data),  # encoded alike, with no copy
            now() if time is None else float(time),
            self._sender,
            len(frames),
            errors=errors,
            place=place,
            quiet=self._is_quiet,
        )
        self._next_seq += len(frames)  # first, so that an interrupt can never repeat a number
        try:
            return self._connection.submit(request, awaited)
        except KaadarError:
            self._next_seq -= len(frames)
            raise

    def _open_pipeline(self, supply: Supply) -> Pipeline:
        self._pipelines.append(Pipeline(supply, partial(self._submit, awaited=True)))
        return self._pipelines[-1]

    def _close_pipeline(self, pipeline: Pipeline) -> None:
        self._pipelines.remove(pipeline)
        with suppress(KaadarError):  # the caller has left, and has no use for another error
            pipeline.flush()
