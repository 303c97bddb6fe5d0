"""Keeping work that grows with the number of streams from crowding out the frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

SHARE = 0.2  # of the serving thread's time
BURST_SECONDS = 0.03  # of such work, before the share applies


class Ration:
    def __init__(self) -> None:
        self._paid_until = 0.0

    def allows(self) -> bool:
        return self._paid_until - monotonic() < BURST_SECONDS / SHARE

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = monotonic()
        yield
        self._paid_until = max(self._paid_until, began) + (monotonic() - began) / SHARE
