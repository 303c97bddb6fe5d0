"""The one thread that serves: take what is queued, decide on it as a batch, answer, publish."""

import gc
import logging
import signal
from contextlib import ExitStack, closing
from time import monotonic
from time import time as wall_time

import zmq

from kaadar.server import systemd
from kaadar.server.arrivals import Arrival, Question
from kaadar.server.engine import Engine
from kaadar.server.parts import Parts
from kaadar.server.reload import Reloader
from kaadar.server.settings import Settings
from kaadar.server.sources import Source
from kaadar.server.status import Reporter
from kaadar.text import dimensions
from kaadar.wire.status import Status

log = logging.getLogger(__name__)

WAKE_SECONDS = 0.2  # while idle, to notice a signal or a new model; frames never wait for it
BUSY_SECONDS = 0.005  # how long one source may keep the other sockets waiting
FAREWELL_SECONDS = 1.0
COLLECT_EVERY = 20_000  # objects. At the default, every few batches would start a search for cycles


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM."""
    with ExitStack() as resources:
        Server(settings, resources).run()


class Server:
    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self._stopping = False
        self._reloader = resources.enter_context(closing(Reloader(settings.model)))
        signal.signal(signal.SIGHUP, lambda *_: self._reloader.ask())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        scorer = self._reloader.ready.pop()
        self._engine = Engine(scorer, idle_seconds=settings.idle, max_age=settings.max_age)
        self._reporter = Reporter(self._engine, monotonic())
        self._parts = Parts(settings, self._engine.streams, resources)

    def run(self) -> None:
        self._announce("serving")
        gc.freeze()  # what start-up made need never be searched for cycles again
        gc.set_threshold(COLLECT_EVERY)
        self._report()
        log.info("frames on %s, decisions on %s", *self._parts.endpoints)
        systemd.notify("READY=1")
        next_second = 0.0
        while not self._stopping:
            self._attend()
            if monotonic() >= next_second:
                next_second = max(next_second + 1, monotonic() + 0.5)
                self._every_second()
        systemd.notify("STOPPING=1")
        for source in self._parts.sources:
            self._serve(source, FAREWELL_SECONDS)
        self._conclude()
        total = self._engine.ledger.total
        log.info(
            "stopped: %d frames decided, %d refused, %d shed",
            total.decided,
            total.refused,
            total.shed,
        )

    def _attend(self) -> None:
        """Wait until any socket has something, and deal with it."""
        publisher, sources = self._parts.publisher, self._parts.sources
        sockets = [publisher.socket, *(source.socket for source in sources)]
        ready = zmq.select(sockets, [], [], WAKE_SECONDS)[0]
        if self._reloader.ready:
            self._engine.swap(self._reloader.ready.pop())
            self._announce("swapped in")
        if publisher.socket in ready:
            publisher.take_subscriptions()
        for source in sources:
            if source.socket in ready:
                self._serve(source, BUSY_SECONDS)
            source.attend()
        self._conclude()

    def _serve(self, source: Source, seconds: float) -> None:
        """Stay with a source while it is busy, which is cheaper than polling them all."""
        deadline = monotonic() + seconds
        while arrivals := source.receive():
            self._turn(source, arrivals)
            if monotonic() > deadline:
                break

    def _turn(self, source: Source, arrivals: list[Arrival]) -> None:
        began = monotonic()
        replies = self._engine.answer(arrivals, began, wall_time())
        for index, (peer, reply) in enumerate(replies):
            if isinstance(reply, Question):
                replies[index] = peer, self._status()
        self._engine.ledger.total.undelivered_answers += source.answer(replies)
        self._reporter.latencies.append(monotonic() - began)
        # A lone frame's book-keeping would compete with its answer, and can wait for a pause.
        if len(arrivals) > 1 or self._parts.publisher.has_listeners:
            self._conclude()

    def _conclude(self) -> None:
        if results := self._engine.conclude():
            for sink in self._parts.sinks:
                sink.take(results)

    def _every_second(self) -> None:
        self._parts.publisher.forget(self._engine.streams.expire(monotonic()))
        self._report()
        systemd.notify("WATCHDOG=1")

    def _report(self) -> None:
        if wanting := [sink for sink in self._parts.sinks if sink.wants_status()]:
            status = self._status()
            for sink in wanting:
                sink.report(status)

    def _status(self) -> Status:
        self._conclude()
        parts, recorder = self._parts, self._parts.recorder
        problems = [self._reloader.problem]
        problems += [part.problem for part in parts.sources] + [
            part.problem for part in parts.sinks
        ]
        return self._reporter.status(
            monotonic(), problems, recorder.progress() if recorder else None
        )

    def _announce(self, what: str) -> None:
        scorer = self._engine.scorer
        classes, shape = len(scorer.card.classes), dimensions(scorer.card.input_shape)
        log.info("%s model %s: %d classes, input %s", what, scorer.id, classes, shape)

    def _stop(self, *_: object) -> None:
        self._stopping = True
