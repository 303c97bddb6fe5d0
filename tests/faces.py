"""The asyncio clients behind the blocking ones' interface, so that one set of tests covers both."""

import asyncio
import inspect
from functools import partial
from types import SimpleNamespace

import kaadar
import kaadar.aio


class Bridged:
    """Runs each call of an asyncio object to its end on a loop."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *a, **k: self._finish(value(*a, **k))) if inspect.ismethod(value) else value

    def _finish(self, result):
        if inspect.isasyncgen(result):
            return Bridged(result, self._loop)
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result

    def __enter__(self):
        self._finish(self._target.__aenter__())
        return self

    def __exit__(self, *error):
        self._finish(self._target.__aexit__(*error))

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._loop.run_until_complete(self._target.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self):
        self._finish((getattr(self._target, "aclose", None) or self._target.close)())


def open_face(name, cleanup):
    """`Client` and `Subscriber`, of the kind that is named."""
    if name == "blocking":
        return kaadar
    loop = asyncio.new_event_loop()
    cleanup.callback(loop.close)
    cleanup.callback(lambda: loop.run_until_complete(loop.shutdown_asyncgens()))
    bridge = partial(Bridged, loop=loop)
    return SimpleNamespace(
        Client=lambda *a, **k: bridge(kaadar.aio.Client(*a, **k)),
        Subscriber=lambda *a, **k: bridge(kaadar.aio.Subscriber(*a, **k)).__enter__(),
    )
