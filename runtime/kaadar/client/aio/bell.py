"""Waiting for ZeroMQ sockets on an event loop."""

import asyncio
from asyncio.proactor_events import BaseProactorEventLoop
from collections.abc import Iterable
from typing import Any

from kaadar.wire.link import Socket

_selector_threads: dict[asyncio.AbstractEventLoop, Any] = {}


def _watcher(loop: asyncio.AbstractEventLoop) -> Any:
    """What has `add_reader`. The default loop of Windows lacks it, and gets a thread that does."""
    if not isinstance(loop, BaseProactorEventLoop):
        return loop
    if loop not in _selector_threads:
        from tornado.platform.asyncio import SelectorThread

        for ended in [each for each in _selector_threads if each.is_closed()]:
            _selector_threads.pop(ended).close()
        _selector_threads[loop] = SelectorThread(loop)
    return _selector_threads[loop]


class Bell:
    """Wakes every waiting task when a socket may have news.

    A socket's descriptor tells only of changes, and any use of the socket can swallow one. So
    whoever uses or closes the socket while others wait must `ring`.
    """

    def __init__(self) -> None:
        self._sleepers: list[asyncio.Future[None]] = []
        self._descriptors: list[int] = []
        self._timer: asyncio.TimerHandle | None = None

    async def wait(self, sockets: Iterable[Socket], seconds: float) -> None:
        """Call this only when the sockets have just been found empty."""
        loop = asyncio.get_running_loop()
        if self._timer is None:
            self._timer = loop.call_later(seconds, self.ring)
            self._watcher = _watcher(loop)
            self._descriptors = [socket.fileno() for socket in sockets]
            for descriptor in self._descriptors:
                self._watcher.add_reader(descriptor, self.ring)
        self._sleepers.append(sleeper := loop.create_future())
        try:
            await sleeper
        except asyncio.CancelledError:
            self.ring()  # leaves nothing registered with a loop that may be about to end
            raise

    def ring(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        for descriptor in self._descriptors:
            self._watcher.remove_reader(descriptor)
        for sleeper in self._sleepers:
            if not sleeper.done():
                sleeper.set_result(None)
        self._timer, self._sleepers = None, []
