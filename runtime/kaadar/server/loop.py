"""The one thread that serves: take what is queued, decide on it as a batch, answer, publish."""

import gc
import logging
import signal
from collections import deque
from contextlib import ExitStack, closing
from time import monotonic
from time import time as wall_time
from typing import Any

import zmq

from kaadar.link import POLLIN, Socket
from kaadar.server import status, systemd
from kaadar.server.engine import Batch, Engine, Message
from kaadar.server.listening import authenticating, listening
from kaadar.server.publisher import Publisher
from kaadar.server.reload import Reloader
from kaadar.server.router import Router
from kaadar.server.settings import Settings
from kaadar.text import dimensions, printable

log = logging.getLogger(__name__)

WAKE_MS = 200  # while idle, to notice a signal or a new model; frames never wait for it
BUSY_SECONDS = 0.005  # how long frames may keep the other sockets waiting
FAREWELL_SECONDS = 1.0


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM."""
    with ExitStack() as resources:
        Server(settings, resources).run()


class Server:
    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self._stopping = False
        self._started = monotonic()
        self._latencies: deque[float] = deque(maxlen=1024)
        self._reloader = resources.enter_context(closing(Reloader(settings.model)))
        signal.signal(signal.SIGHUP, lambda *_: self._reloader.ask())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        self._engine = Engine(
            self._reloader.ready.pop(),
            idle_seconds=settings.idle,
            max_age=settings.max_age,
            status=self._status,
            record=self._record if settings.record else None,
        )
        context: zmq.Context[Socket] = zmq.Context()
        resources.callback(context.term)
        resources.enter_context(authenticating(context, settings))
        frames = resources.enter_context(
            listening(context, zmq.ROUTER, settings.frames, Router.OPTIONS, settings)
        )
        decisions = resources.enter_context(
            listening(context, zmq.XPUB, settings.decisions, Publisher.OPTIONS, settings)
        )
        self._frames = Router(frames)
        self._publisher = Publisher(decisions, self._engine.streams)
        self._start_optional_parts(settings, resources)

    def _start_optional_parts(self, settings: Settings, resources: ExitStack) -> None:
        """Each is imported only when asked for, which keeps start-up quick."""
        self._recorder = self._source = self._metrics = None
        if settings.record:
            from kaadar.server.recorder import Recorder

            limit = int(settings.record_limit * 2**20)
            self._recorder = Recorder(settings.record, settings.record_only == "unknown", limit)
            resources.callback(self._recorder.close)
        if settings.gnuradio:
            from kaadar.server.gnuradio import GnuRadioSource

            self._source = GnuRadioSource(settings.gnuradio, settings, self._engine.classifier.card)
            resources.callback(self._source.link.close)
        if settings.metrics:
            from kaadar.server.metrics import Metrics

            self._metrics = Metrics(settings.metrics, settings.insecure, self._status())

    def run(self) -> None:
        self._announce("serving")
        sockets = self._frames.socket, self._publisher.socket
        log.info(
            "frames on %s, decisions on %s", *(s.get_string(zmq.LAST_ENDPOINT) for s in sockets)
        )
        gc.freeze()  # what start-up made need never be searched for cycles again
        systemd.notify("READY=1")
        next_second = 0.0
        while not self._stopping:
            self._attend()
            if monotonic() >= next_second:
                next_second = max(next_second + 1, monotonic() + 0.5)
                self._every_second()
        systemd.notify("STOPPING=1")
        self._serve_frames(FAREWELL_SECONDS)
        self._publisher.publish(self._engine.conclude())
        total = self._engine.ledger.total
        log.info(
            "stopped: %d frames decided, %d refused, %d shed",
            total.decided,
            total.refused,
            total.shed,
        )

    def _attend(self) -> None:
        """Wait until any socket has something, and deal with it."""
        source = self._source
        sockets = [
            self._publisher.socket,
            self._frames.socket,
            *([source.link.socket] if source else []),
        ]
        ready = [socket for socket, _ in zmq.zmq_poll([(s, POLLIN) for s in sockets], WAKE_MS)]
        if self._reloader.ready:
            self._engine.swap(self._reloader.ready.pop())
            self._announce("swapped in")
        if self._publisher.socket in ready:
            self._publisher.take_subscriptions()
        if self._frames.socket in ready:
            self._serve_frames(BUSY_SECONDS)
        if source:
            if source.link.socket in ready:
                self._turn(source.receive())
            source.mend()
        self._publisher.publish(self._engine.conclude())

    def _serve_frames(self, seconds: float) -> None:
        """Stay with the frames socket while it is busy, which is cheaper than polling them all."""
        deadline = monotonic() + seconds
        while messages := self._frames.receive():
            self._turn(messages)
            if monotonic() > deadline:
                break

    def _turn(self, messages: list[Message]) -> None:
        began = monotonic()
        replies = self._engine.answer(messages, began, wall_time())
        self._engine.ledger.total.undelivered_answers += self._frames.answer(replies)
        self._latencies.append(monotonic() - began)
        if self._publisher.has_listeners:  # otherwise counts and events can wait for a pause
            self._publisher.publish(self._engine.conclude())

    def _every_second(self) -> None:
        self._engine.streams.expire(monotonic())
        if self._publisher.wants_status():
            self._publisher.publish_status(self._status())
        if self._metrics:
            self._metrics.status = self._status()
        systemd.notify("WATCHDOG=1")

    def _status(self) -> dict[str, Any]:
        parts = (self._reloader, self._recorder, self._source)
        problems = [self._engine.failure, *(part.problem for part in parts if part)]
        return {
            **status.describe(self._engine, self._latencies, monotonic()),
            "uptime_seconds": round(monotonic() - self._started, 3),
            "problems": [printable(problem) for problem in problems if problem],
            "recording": self._recorder and self._recorder.status(),
        }

    def _record(self, batch: Batch) -> None:
        if self._recorder:
            self._recorder.offer(batch, self._engine.classifier.card.window)

    def _announce(self, what: str) -> None:
        classifier = self._engine.classifier
        classes, shape = len(classifier.card.classes), dimensions(classifier.card.input_shape)
        log.info("%s model %s: %d classes, input %s", what, classifier.id, classes, shape)

    def _stop(self, *_: object) -> None:
        self._stopping = True
