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

from kaadar import protocol
from kaadar.errors import RefusedError
from kaadar.link import EVENTS, NOBLOCK, POLLIN, RCVMORE, SNDMORE, Socket, send
from kaadar.server import status, systemd
from kaadar.server.engine import Batch, Engine, Message, Reply
from kaadar.server.listening import authenticating, listening
from kaadar.server.publisher import Publisher
from kaadar.server.reload import Reloader
from kaadar.server.settings import Settings
from kaadar.text import dimensions, printable

log = logging.getLogger(__name__)

# A turn is short so that clients can refill the queue while the model runs.
TURN_MESSAGES = 32
TURN_BYTES = 2**19
WAKE_MS = 200  # while idle, to notice a signal or a new model; frames never wait for it
FAREWELL_SECONDS = 1.0

FRAMES_OPTIONS: dict[int, int] = {
    zmq.ROUTER_MANDATORY: 1,  # an answer that cannot go raises, and is counted
    zmq.RCVHWM: 64,
    zmq.SNDHWM: 1024,
    # ZeroMQ drops the connection without a word past this; below it we can say "too large".
    zmq.MAXMSGSIZE: 4 * protocol.MAX_MESSAGE_BYTES,
}
DECISIONS_OPTIONS: dict[int, int] = {zmq.XPUB_VERBOSE: 1, zmq.SNDHWM: 2048, zmq.MAXMSGSIZE: 4096}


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
        self._frames = resources.enter_context(
            listening(context, zmq.ROUTER, settings.frames, FRAMES_OPTIONS, settings)
        )
        decisions = resources.enter_context(
            listening(context, zmq.XPUB, settings.decisions, DECISIONS_OPTIONS, settings)
        )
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
        frames, decisions, source = self._frames, self._publisher.socket, self._source
        self._announce("serving")
        log.info(
            "frames on %s, decisions on %s",
            frames.get_string(zmq.LAST_ENDPOINT),
            decisions.get_string(zmq.LAST_ENDPOINT),
        )
        gc.freeze()  # what start-up made need never be searched for cycles again
        systemd.notify("READY=1")
        next_second = 0.0
        watched = [(decisions, POLLIN), (frames, POLLIN)]
        while not self._stopping:
            sockets = [*watched, (source.link.socket, POLLIN)] if source else watched
            ready = zmq.zmq_poll(sockets, WAKE_MS)
            if self._reloader.ready:
                self._engine.swap(self._reloader.ready.pop())
                self._announce("swapped in")
            for socket, _ in ready:
                if socket is frames:
                    self._turn(self._receive())
                elif socket is decisions:
                    self._publisher.take_subscriptions()
                elif source:
                    self._turn(source.receive())
            if source:
                source.mend()
            if monotonic() >= next_second:
                next_second = max(next_second + 1, monotonic() + 0.5)
                self._every_second()
        systemd.notify("STOPPING=1")
        deadline = monotonic() + FAREWELL_SECONDS
        while frames.poll(0) and monotonic() < deadline:
            self._turn(self._receive())
        counters = self._engine.ledger.total
        log.info(
            "stopped: %d frames decided, %d refused, %d shed",
            *(counters.decided, counters.refused, counters.shed),
        )

    def _turn(self, messages: list[Message]) -> None:
        began = monotonic()
        self._answer(self._engine.answer(messages, began, wall_time()))
        self._latencies.append(monotonic() - began)
        self._publisher.publish(self._engine.conclude())

    def _receive(self) -> list[Message]:
        """Take what is already queued. ZeroMQ hands it over one connection after another."""
        recv, get = self._frames.recv, self._frames.get
        messages: list[Message] = []
        size = 0
        while True:
            identity, payload = recv(), recv()
            size += len(payload)
            if get(RCVMORE):
                messages.append(self._receive_rest(identity, payload))
            else:
                messages.append(((identity,), payload))
            if len(messages) == TURN_MESSAGES or size >= TURN_BYTES:
                return messages
            if not get(EVENTS) & POLLIN:  # type: ignore[operator]
                return messages

    def _receive_rest(self, identity: bytes, first: bytes) -> Message:
        """Finish a message of several parts, which is right only after REQ's empty one."""
        route = (identity,) if first else (identity, b"")
        payload, parts = self._frames.recv(), 2 if first else 1
        while self._frames.get(RCVMORE):
            self._frames.recv(copy=False)
            parts += 1
        if parts > 1:
            return route, RefusedError("malformed", f"a request is one part, not {parts}")
        return route, payload

    def _answer(self, replies: list[Reply]) -> None:
        socket, encode = self._frames, protocol.encode
        for route, reply in replies:
            if not route:
                continue
            try:
                for part in route:
                    send(socket, part, SNDMORE | NOBLOCK)
                send(socket, encode(reply), NOBLOCK)
            except zmq.ZMQError:  # the peer has gone, or does not read
                self._engine.ledger.total.undelivered_answers += 1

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
