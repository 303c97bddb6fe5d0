"""One call of `stream`: where its frames come from, and which of them await their answers."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from kaadar.client.core.packing import Backlog
from kaadar.client.core.requests import Exchange
from kaadar.model.frames import Array, as_numbers

MESSAGES_IN_FLIGHT = 8  # enough that the server never waits for the next


class Signal(Protocol):
    """What the events of `threading` and of `asyncio` have in common."""

    def is_set(self) -> bool: ...
    def set(self) -> None: ...
    def clear(self) -> None: ...


class Supply:
    """Blocks of frames that are all at hand."""

    def __init__(self, blocks: Iterator[Array]) -> None:
        self._blocks = blocks

    def take(self) -> Array | None:
        """The next block, or None if it has yet to come. Raises StopIteration at the end."""
        return next(self._blocks)

    def leftovers(self) -> Iterator[Array]:
        """The blocks that were drawn from a source and would be lost if they were not sent."""
        return iter(())

    def answered(self) -> None:
        """Note that the caller has had a block's decisions."""


class LiveSupply(Supply):
    """Frames that a thread or a task draws from a source, which may pause for any time.

    Reading apart from the caller is what lets a decision be handed over during such a pause.
    """

    def __init__(self, source: object, arrived: Signal, wanted: Signal) -> None:
        self.source = source  # None once nothing reads from it any more
        self.stopped = False
        self._arrived, self._wanted = arrived, wanted
        self._backlog = Backlog()
        self._end: BaseException | None = None
        self._has_drawn = self._is_answered = False

    def put(self, frame: ArrayLike) -> None:
        self._backlog.frames.append(np.array(as_numbers(frame)))  # a sensor may reuse its buffer
        self._has_drawn = True
        if not self._arrived.is_set():
            self._arrived.set()

    def end(self, reason: BaseException) -> None:
        self._end, self.source = reason, None
        self._arrived.set()

    def inherit(self, earlier: "LiveSupply") -> None:
        """Take over the frame that an earlier reader of the same source was waiting for."""
        while earlier._backlog.frames:
            self.put(earlier._backlog.frames.popleft())

    def stop(self) -> None:
        self.stopped = True
        self._wanted.set()
        self._arrived.set()

    def reader_must_wait(self) -> bool:
        """If so, the reader waits for `wanted` and asks again."""
        if self._is_wanted():
            return False
        self._wanted.clear()
        return not self._is_wanted()

    def caller_must_wait(self) -> bool:
        """If so, the caller waits for `arrived`."""
        self._arrived.clear()
        return not (self._backlog.frames or self._end or self.stopped)

    def take(self) -> Array | None:
        end = self._end  # read first, as the reader may add a last frame and end at any moment
        if (block := self._backlog.take()) is not None:
            self._wanted.set()
        elif end is not None:
            raise end
        return block

    def leftovers(self) -> Iterator[Array]:
        while (block := self._backlog.take()) is not None:
            self._wanted.set()
            yield block

    def answered(self) -> None:
        if not self._is_answered:
            self._is_answered = True
            self._wanted.set()

    def _is_wanted(self) -> bool:
        # Until one frame is answered no more are drawn, so that an absent server costs only one.
        may_draw = not self._backlog.is_full() if self._is_answered else not self._has_drawn
        return may_draw or self.stopped


class Pipeline:
    def __init__(self, supply: Supply, submit: Callable[[Array], Exchange]) -> None:
        self.supply = supply
        self.in_flight: deque[Exchange] = deque()
        self._submit = submit
        self._end: BaseException | None = None

    def fill(self) -> bool:
        """Send what is ready, and say whether any decisions are still to come.

        An error of the source's is raised only once the frames before it have been answered.
        """
        try:
            while self._end is None and len(self.in_flight) < MESSAGES_IN_FLIGHT:
                if (block := self.supply.take()) is None:
                    break
                self.in_flight.append(self._submit(block))
        except StopIteration:
            self._end = StopIteration()  # with no traceback, which would keep the frames alive
        except Exception as error:
            self._end = error
        if self.in_flight or self._end is None:
            return True
        if isinstance(self._end, StopIteration):
            return False
        raise self._end

    def flush(self) -> None:
        """Send every frame that has been drawn from the source so far."""
        if self._end is None:
            self.in_flight.extend(map(self._submit, self.supply.leftovers()))
