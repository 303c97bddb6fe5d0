"""The sensor's side, for asyncio: send frames to a server."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kaadar.client.aio.bell import Bell
from kaadar.client.aio.reading import TaskReader
from kaadar.client.blocking.reading import ThreadReader
from kaadar.client.connection import CHECK_SECONDS
from kaadar.client.core.packing import packed
from kaadar.client.core.pipeline import LiveSupply, Supply
from kaadar.client.producer import Producer
from kaadar.errors import NoAnswerError
from kaadar.model.frames import as_numbers
from kaadar.stream.decisions import Decision, Place


class Client(Producer):
    """`kaadar.Client` for asyncio. The tasks of one loop may share it, and may be cancelled."""

    def _prepare_to_wait(self) -> None:
        self._bell = Bell()
        self._connection.link.before_closing = self._bell.ring
        self._reader: LiveSupply | None = None

    async def classify(
        self, frame: ArrayLike, *, errors: bool = False, place: Place | None = None
    ) -> Decision:
        """Send one frame and wait for its decision."""
        exchange = self._submit(as_numbers(frame)[None], True, None, errors, place)
        await self._until(exchange.is_settled)
        return exchange.decisions()[0]

    async def send(
        self, frame: ArrayLike, *, seq: int | None = None, time: float | None = None
    ) -> None:
        """Send one frame without waiting for its decision, which goes to subscribers."""
        await self._until(self._may_send)
        self._send(frame, seq, time)
        await asyncio.sleep(0)  # a loop of sends must not starve the other tasks

    async def stream(
        self, frames: Iterable[ArrayLike] | AsyncIterable[ArrayLike]
    ) -> AsyncIterator[Decision]:
        """Send frames ahead of their answers, and yield each decision, in order, as it comes."""
        supply = self._supply(frames)
        pipeline = self._open_pipeline(supply)
        try:
            while pipeline.fill():
                if pipeline.in_flight:
                    await self._until((exchange := pipeline.in_flight.popleft()).is_settled)
                    for decision in exchange.decisions():
                        yield decision
                    supply.answered()
                    await asyncio.sleep(0)
                elif isinstance(supply, TaskReader):
                    await supply.wait()
                elif isinstance(supply, ThreadReader):
                    await asyncio.to_thread(supply.wait)
        finally:
            if isinstance(supply, LiveSupply):
                supply.stop()
            self._bell.ring()
            self._close_pipeline(pipeline)

    def restart(self) -> None:
        """Make the next frame begin a new clip, with an empty window and no lasting label."""
        if isinstance(self._reader, ThreadReader) and self._reader.is_this_thread():
            asyncio.run_coroutine_threadsafe(self._restart(), self._loop).result()
            return
        self._bell.ring()
        super().restart()

    async def status(self) -> dict[str, Any]:
        """The server's model, limits and counters."""
        return await self._ask("status")

    async def sync(self) -> dict[str, Any]:
        """Wait for all that was sent, and count this connection's decided, refused and shed."""
        return await self._ask("sync")

    async def close(self) -> None:
        """Deliver what is still queued, or raise with the number undelivered."""
        if not self._finalizer.detach():
            return
        try:
            if self._connection.owes_frames() and not self._connection.link.unusable:
                await self.sync()
        finally:
            self._abandon()
        self._connection.requests.raise_refusals()

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt | asyncio.CancelledError | NoAnswerError):
            self._abandon()  # the caller has stopped waiting already
        await self.close()

    async def _restart(self) -> None:
        self.restart()

    def _supply(self, frames: Iterable[ArrayLike] | AsyncIterable[ArrayLike]) -> Supply:
        if isinstance(frames, np.ndarray | Sequence):
            return Supply(packed(frames))
        if isinstance(frames, AsyncIterable):
            self._reader = TaskReader(aiter(frames), self._reader)
        else:
            self._loop = asyncio.get_running_loop()
            self._reader = ThreadReader(iter(frames), self._reader)
        return self._reader

    def _abandon(self) -> None:
        self._finalizer.detach()
        self._connection.abandon()
        if isinstance(self._reader, TaskReader):
            self._reader.task.cancel()

    async def _ask(self, op: str) -> dict[str, Any]:
        exchange = self._connection.question(op)
        await self._until(exchange.is_settled)
        return exchange.report()

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Take in answers until the condition holds, for as long as the server makes progress."""
        connection, began = self._connection, monotonic()
        self._bell.ring()
        while not condition():
            connection.check(began)
            if connection.collect():
                self._bell.ring()
            elif not condition():
                await self._bell.wait([connection.link.socket], CHECK_SECONDS)
