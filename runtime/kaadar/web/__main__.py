"""The page's process. It lasts as long as the server keeps its standard input open."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgpack
import msgspec
from aiohttp import web

from kaadar.logs import log_to_stderr
from kaadar.web.desk import Desk
from kaadar.web.messages import Setup, Started, Update
from kaadar.web.routes import make_app

NICENESS = 10  # on a device with one core, frames come first


async def run(messages: Iterator[Any]) -> None:
    setup, loop = msgspec.convert(next(messages), Setup), asyncio.get_running_loop()
    desk, stopping = Desk(setup), asyncio.Event()
    runner = web.AppRunner(make_app(desk, setup), access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, setup.host, setup.port).start()
    except OSError as error:
        _answer(Started(problem=str(error.strerror).rpartition(": ")[2]))
        return
    _answer(Started(runner.addresses[0][1]))

    async def take(message: Any) -> None:
        desk.update(msgspec.convert(message, Update))

    def read() -> None:
        try:
            for message in messages:  # waiting for each pushes the server's queue back
                asyncio.run_coroutine_threadsafe(take(message), loop).result()
        finally:
            with suppress(RuntimeError):  # the loop has ended already
                loop.call_soon_threadsafe(stopping.set)

    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopping.set))
    threading.Thread(target=read, daemon=True).start()
    await stopping.wait()
    await runner.cleanup()


def _answer(started: Started) -> None:
    print(msgspec.json.encode(started).decode(), flush=True)


log_to_stderr(is_timed=True)
if sys.platform != "win32":
    os.nice(NICENESS)
asyncio.run(run(msgpack.Unpacker(open(0, "rb", buffering=0), read_size=2**16)))  # noqa: SIM115
