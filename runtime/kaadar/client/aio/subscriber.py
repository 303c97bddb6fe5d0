"""The listener's side, for asyncio: decisions or events from one server or several."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Generator
from time import monotonic
from typing import Any

from kaadar.client.aio.bell import Bell
from kaadar.client.subscription import CHECK_SECONDS, Item, Subscription


class Subscriber(Subscription[Item]):
    """`kaadar.Subscriber` for asyncio. `async with`, or `await`, returns once it is live."""

    def _begin(self) -> None:
        self._bell = Bell()
        self._is_ready = False
        for server in self._servers:
            server.link.before_closing = self._bell.ring

    async def receive(self, timeout: float = math.inf) -> Item | None:
        """The next decision or event, or None if there is none within `timeout` seconds."""
        if not self._items:
            await self
            await self._until(self._has_items, timeout, drain=True)
        return self._items.popleft() if self._items else None

    def __aiter__(self) -> AsyncIterator[Item]:
        return self

    async def __anext__(self) -> Item:
        while (item := await self.receive()) is None:
            pass
        return item

    async def close(self) -> None:
        self._close()

    def __await__(self) -> Generator[Any, None, "Subscriber[Item]"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "Subscriber[Item]":
        if not self._is_ready:
            try:
                await self._until(self._all_alive, self._timeout)
                self._require_a_server()
            except Exception:
                self._close()
                raise
            self._is_ready = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close()

    async def _until(
        self, condition: Callable[[], bool], timeout: float, drain: bool = False
    ) -> None:
        """With `drain`, messages that are already waiting are read even when time is up."""
        deadline = monotonic() + timeout
        while not condition():
            any_came, left = self._collect(), deadline - monotonic()
            if any_came:
                self._bell.ring()
                await asyncio.sleep(0)  # a busy server must not starve the other tasks
            if left <= 0 and not (any_came and drain):
                return
            if not any_came:
                await self._bell.wait(self._sockets(), min(left, CHECK_SECONDS))
