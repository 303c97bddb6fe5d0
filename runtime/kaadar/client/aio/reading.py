"""Drawing frames from a source without holding up the event loop."""

import asyncio
from collections.abc import AsyncIterator

from numpy.typing import ArrayLike

from kaadar.client.core.pipeline import LiveSupply


class TaskReader(LiveSupply):
    def __init__(self, source: AsyncIterator[ArrayLike], earlier: LiveSupply | None) -> None:
        self._has_arrived, self._is_asked = asyncio.Event(), asyncio.Event()
        super().__init__(source, self._has_arrived, self._is_asked)
        rival = earlier if isinstance(earlier, TaskReader) and earlier.source is source else None
        self.task = asyncio.create_task(self._read(source, rival))

    async def wait(self) -> None:
        """Wait for the next frame, or for the end."""
        if self.caller_must_wait():
            await self._has_arrived.wait()

    async def _read(self, source: AsyncIterator[ArrayLike], rival: "TaskReader | None") -> None:
        if rival:  # an abandoned stream is still waiting inside this source
            rival.stop()
            await rival.task
            self.inherit(rival)
        try:
            while not self.stopped:
                if self.reader_must_wait():
                    await self._is_asked.wait()
                else:
                    self.put(await anext(source))
        except StopAsyncIteration:
            pass
        except Exception as error:  # the caller's task raises it
            self.end(error)
        finally:
            if self.source is not None:
                self.end(StopIteration())
