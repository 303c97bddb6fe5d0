"""Drawing frames from an iterator on a thread of its own."""

import contextvars
import threading
from collections.abc import Iterator

from numpy.typing import ArrayLike

from kaadar.client.core.pipeline import LiveSupply

# A caller that leaves the loop may close its sensor next, so the frame being read gets this long.
LAST_FRAME_SECONDS = 0.25


class ThreadReader(LiveSupply):
    def __init__(self, source: Iterator[ArrayLike], earlier: LiveSupply | None) -> None:
        self._has_arrived, self._is_asked = threading.Event(), threading.Event()
        super().__init__(source, self._has_arrived, self._is_asked)
        rival = earlier if isinstance(earlier, ThreadReader) and earlier.source is source else None
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._read, source, rival), daemon=True
        )
        self._thread.start()

    def wait(self) -> None:
        """Wait for the next frame, or for the end."""
        if self.caller_must_wait():
            self._has_arrived.wait()

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        self.stop()
        self._thread.join(LAST_FRAME_SECONDS)

    def _read(self, source: Iterator[ArrayLike], rival: "ThreadReader | None") -> None:
        if rival:  # an abandoned stream is still waiting inside this source
            rival.stop()
            rival._thread.join()
            self.inherit(rival)
        try:
            while not self.stopped:
                if self.reader_must_wait():
                    self._is_asked.wait()
                elif not self.stopped:
                    self.put(next(source))
            self.end(StopIteration())
        except BaseException as error:  # StopIteration too; the caller's thread raises it
            self.end(error)
