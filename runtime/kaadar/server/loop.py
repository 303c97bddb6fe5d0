"""The one thread that serves: take what is queued, decide on it as a batch, answer, publish."""

import gc
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from time import monotonic, sleep
from time import time as wall_time

import zmq

from kaadar.model.scorer import Scorer
from kaadar.server import background, systemd
from kaadar.server.arrivals import Arrival, Question
from kaadar.server.engine import Engine
from kaadar.server.gathering import Gathering
from kaadar.server.parts import Parts
from kaadar.server.reload import Reloader
from kaadar.server.replies import Reply
from kaadar.server.settings import Settings
from kaadar.server.sinks import Sink
from kaadar.server.sources import Source
from kaadar.server.status import Reporter
from kaadar.text import dimensions

log = logging.getLogger(__name__)

WAKE_SECONDS = 0.2  # while idle, to notice a signal or a new model; frames never wait for it
BUSY_SECONDS = 0.005  # how long one source may keep the other sockets waiting
# On a signal, serving goes on until a lull, since more frames may be on their way through the
# kernel. A live sensor never makes one, so waiting is limited in all, and so is serving.
FAREWELL_LULL_SECONDS, FAREWELL_WAITING_SECONDS, FAREWELL_SECONDS = 0.25, 1.0, 5.0
STALL_SECONDS = 2.5  # between two ticks; longer means that this process was not listening


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM."""
    with ExitStack() as resources:
        assert settings.model
        reloader = resources.enter_context(closing(Reloader(settings.model)))
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
        Server(reloader.ready.pop(), settings, resources, reloader).run()


class Server:
    def __init__(
        self,
        scorer: Scorer,
        settings: Settings,
        resources: ExitStack,
        reloader: Reloader | None = None,
        sinks: Sequence[Sink] = (),
    ) -> None:
        self._stopping, self._reloader = False, reloader
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        self._engine = Engine(
            scorer, idle_seconds=settings.idle, max_age=settings.max_age, hold=settings.hold
        )
        self._parts = Parts(settings, self._engine.streams, resources)
        self._parts.sinks += sinks
        self._reporter = Reporter(self._engine, self._parts, self._reloader)
        self._ticked = self._listening_since = monotonic()
        self._gathering = Gathering(self._ticked)

    def run(self) -> None:
        self._announce("serving")
        gc.freeze()  # what start-up made need never be searched for cycles again
        self._report()
        log.info("frames on %s, decisions on %s", *self._parts.endpoints)
        systemd.notify("READY=1")
        next_tick = 0.0
        while not self._stopping:
            self._attend(WAKE_SECONDS)
            if monotonic() >= next_tick:
                next_tick = max(next_tick + 1, monotonic() + 0.5)
                self._tick()
        systemd.notify("STOPPING=1")
        self._finish_what_is_queued()
        if not self._reloader:
            return
        total = self._engine.ledger.total
        log.info(
            "stopped: %d frames decided, %d refused, %d shed",
            total.decided,
            total.refused,
            total.shed,
        )

    def _finish_what_is_queued(self) -> None:
        waits, deadline = [0.0], monotonic() + FAREWELL_SECONDS
        while monotonic() < deadline and sum(waits) < FAREWELL_WAITING_SECONDS:
            waits.append(self._attend(FAREWELL_LULL_SECONDS))
            if waits[-1] >= FAREWELL_LULL_SECONDS:
                return

    def _attend(self, seconds: float) -> float:
        """Wait until any socket has something, and deal with it. Gives the time spent waiting."""
        publisher, sources = self._parts.publisher, self._parts.sources
        sockets, began = [publisher.socket, *(source.socket for source in sources)], monotonic()
        is_busy = any(source.has_backlog for source in sources)
        ready = zmq.select(sockets, [], [], 0 if is_busy else seconds)[0]
        waited = monotonic() - began
        if self._reloader and self._reloader.ready:
            self._swap(self._reloader.ready.pop())
        if publisher.socket in ready:
            publisher.take_subscriptions()
        publisher.attend()
        for source in sources:
            if source.socket in ready or source.has_backlog:
                self._serve(source)
            source.attend()
        self._conclude()
        if self._gathering.seconds and all(source.is_drained for source in sources):
            sleep(max(began + waited + self._gathering.seconds - monotonic(), 0))
        return waited

    def _swap(self, scorer: Scorer) -> None:
        self._engine.swap(scorer, wall_time())
        self._conclude()
        for source in self._parts.sources:
            source.adopt(self._engine.scorer.card)
        self._announce("swapped in")
        self._report()

    def _serve(self, source: Source) -> None:
        """Stay with a source while it is busy, which is cheaper than polling them all."""
        deadline = monotonic() + BUSY_SECONDS
        while arrivals := source.receive():
            self._turn(source, arrivals)
            if monotonic() > deadline or (self._gathering.seconds and source.is_drained):
                break

    def _turn(self, source: Source, arrivals: list[Arrival]) -> None:
        began = monotonic()
        replies = self._engine.answer(arrivals, began, wall_time())
        if Question in map(type, arrivals):
            self._put_status_in(replies)
        self._engine.ledger.total.undelivered_answers += source.answer(replies)
        self._reporter.latencies.append(monotonic() - began)
        # A lone frame's book-keeping would compete with its answer, and can wait for a pause.
        if len(arrivals) > 1 or self._parts.publisher.subscribed:
            self._conclude()

    def _put_status_in(self, replies: list[Reply]) -> None:
        """Answer the questions that the engine has handed back."""
        self._conclude()
        status = None
        for index, (peer, body) in enumerate(replies):
            if isinstance(body, Question):
                replies[index] = peer, (status := status or self._reporter.answer())

    def _conclude(self) -> None:
        if results := self._engine.conclude():
            for sink in self._parts.sinks:
                sink.take(results)

    def _tick(self) -> None:
        """The work of each second."""
        now = monotonic()
        if now - self._ticked > STALL_SECONDS:
            self._listening_since = now
        self._ticked = now
        self._gathering.review(self._engine.streams, self._engine.ledger.total.received, now)
        self._engine.sweep(now, wall_time(), self._listening_since)
        self._conclude()
        self._parts.publisher.forget_expired()
        self._report()
        if not background.failures:  # otherwise systemd is left to restart the server
            systemd.notify("WATCHDOG=1")

    def _report(self) -> None:
        if wanting := [sink for sink in self._parts.sinks if sink.wants_status()]:
            status = self._reporter.status()
            for sink in wanting:
                sink.report(status)

    def _announce(self, what: str) -> None:
        scorer = self._engine.scorer
        classes, shape = len(scorer.card.classes), dimensions(scorer.card.sent_shape)
        if classes:
            log.info("%s model %s: %d classes, frames of %s", what, scorer.id, classes, shape)

    def _stop(self, *_: object) -> None:
        self._stopping = True
