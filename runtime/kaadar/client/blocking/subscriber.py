"""The listener's side: decisions or events from one server or several."""

import math
from collections.abc import Callable, Iterator
from time import monotonic

import zmq

from kaadar.client.subscription import CHECK_SECONDS, Item, Subscription


class Subscriber(Subscription[Item]):
    __doc__ = Subscription.__doc__

    def _begin(self) -> None:
        self._wait_until(self._all_alive, self._timeout)
        self._require_a_server()

    def receive(self, timeout: float = math.inf) -> Item | None:
        """The next decision or event, or None if there is none within `timeout` seconds."""
        if not self._items:
            self._wait_until(self._has_items, timeout, drain=True)
        return self._items.popleft() if self._items else None

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        if not self._items:
            self._wait_until(self._has_items, math.inf)
        return self._items.popleft()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> "Subscriber[Item]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_until(
        self, condition: Callable[[], bool], timeout: float, drain: bool = False
    ) -> None:
        """With `drain`, messages that are already waiting are read even when time is up."""
        deadline = monotonic() + timeout
        while not condition():
            any_came, left = self._collect(), deadline - monotonic()
            if left <= 0 and not (any_came and drain):
                return
            if not any_came:
                zmq.select(self._sockets(), [], [], min(max(left, 0.001), CHECK_SECONDS))
