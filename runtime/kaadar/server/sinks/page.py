"""Running the live page's process, and passing it frames. The serving thread only queues them."""

import logging
import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice

import msgspec

from kaadar.errors import SettingError
from kaadar.server.background import Background
from kaadar.server.engine import Result
from kaadar.server.listening import host_and_port, is_loopback
from kaadar.server.settings import Settings
from kaadar.server.sinks import Sink
from kaadar.web.messages import Frames, Passage, Setup, Started, Update
from kaadar.web.settings import PAGE
from kaadar.wire.status import Status

log = logging.getLogger(__name__)

RESTART_SECONDS = 2.0
FAREWELL_SECONDS = 5.0  # for a change that is being written


class Page(Sink):
    def __init__(self, address: str, settings: Settings, frames: str) -> None:
        if find_spec("aiohttp") is None:
            raise ModuleNotFoundError(name="aiohttp")
        host, port = host_and_port(address, "--web")
        _check_closed(host, settings)
        model, password = os.fsencode(settings.model or ""), settings.web_password
        self._setup = Setup(model, host, port, password, settings.web_name, frames, settings.demo)
        self._queue: deque[tuple[Result, int]] = deque()  # each with its size
        self._statuses: deque[Status] = deque(maxlen=1)
        self._shown: set[str] = set()
        self._bytes_in = self._bytes_out = 0  # each has one thread that writes it
        self._start()
        log.info(
            "the page is at http://%s:%d", f"[{host}]" if ":" in host else host, self._setup.port
        )
        self._thread = Background("page's feeder", self._feed)

    def take(self, results: list[Result]) -> None:
        for result in results:
            if result.blocks and len(self._shown) < PAGE.most_streams:
                self._shown.add(result.stream)
            if result.stream not in self._shown:
                continue
            if not result.blocks:  # it has gone silent, and makes room for another
                self._shown.remove(result.stream)
            if self._bytes_in - self._bytes_out < PAGE.most_queued_bytes:
                self._bytes_in += (size := result.size)
                self._queue.append((result, size))

    def wants_status(self) -> bool:
        return True

    def report(self, status: Status) -> None:
        self._statuses.append(status)

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(FAREWELL_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._thread.close()
        self._end()

    def _start(self) -> None:
        # In a session of its own, it is not hit by the Ctrl-C that is meant for the server.
        self._process = subprocess.Popen(
            [sys.executable, "-m", "kaadar.web"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdout
        self._write(self._setup)
        line = self._process.stdout.readline()
        started = msgspec.json.decode(line or b'{"problem": "its process ended"}', type=Started)
        if started.problem:
            self._end()
            place = f"{self._setup.host}:{self._setup.port}"
            raise SettingError(f"cannot serve the page on {place}: {started.problem}")
        self._setup.port = started.port

    def _end(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # which closes its pipes, and waits for it
            pass

    def _write(self, message: Setup | Update) -> None:
        assert self._process.stdin
        self._process.stdin.write(msgspec.msgpack.encode(message))
        self._process.stdin.flush()

    def _feed(self, stopping: threading.Event) -> None:
        while not stopping.wait(PAGE.tick_seconds):
            taken = [self._queue.popleft() for _ in range(len(self._queue))]
            status = self._statuses.pop() if self._statuses else None
            try:
                if taken or status:
                    self._write(Update([_passage(each) for each, _ in taken], _short(status)))
            except OSError:
                self._restart(stopping)
            self._bytes_out += sum(size for _, size in taken)

    def _restart(self, stopping: threading.Event) -> None:
        self.problem = "the page has stopped, and is being started again"
        self._end()
        while self.problem and not stopping.wait(RESTART_SECONDS):
            log.error("%s", self.problem)
            try:
                self._start()
                self.problem = None
            except (SettingError, OSError) as error:
                self.problem = str(error)


def _check_closed(host: str, settings: Settings) -> None:
    if settings.web_password is None and (settings.web_name or not is_loopback(host)):
        raise SettingError(
            "the page shows frames and changes the model, so beyond loopback it needs a password: "
            "set KAADAR_WEB_PASSWORD"
        )
    if settings.web_password is not None and len(settings.web_password) < PAGE.shortest_password:
        raise SettingError(f"the page's password needs {PAGE.shortest_password} characters or more")


def _passage(result: Result) -> Passage:
    frames = [Frames(each.format.dtype, each.format.shape, each.data) for each in result.blocks]
    strange = [(each.start, each.stop) for each in result.strange]
    return Passage(result.stream, frames, result.decisions, result.events, strange)


def _short(status: Status | None) -> Status | None:
    """With thousands of streams, encoding them all would hold up the serving thread."""
    if status is None:
        return None
    live = ((name, each) for name, each in status.streams.items() if not each.silent)
    return msgspec.structs.replace(status, streams=dict(islice(live, 16 * PAGE.most_streams)))
