"""Requests in, answers and publications out. No sockets, no files and no clock."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from kaadar import protocol
from kaadar.classifier import Classifier
from kaadar.decision import Decision, undecided
from kaadar.errors import FrameError, RefusedError
from kaadar.frames import Array, check_shape
from kaadar.protocol import VERSION, Answer, Request
from kaadar.server.counters import Ledger
from kaadar.server.streams import LiveStream, StreamTable, Topic
from kaadar.windows import Window

log = logging.getLogger(__name__)

Route = tuple[bytes, ...]  # the parts that lead an answer back to its connection
Message = tuple[Route, bytes | memoryview | RefusedError]
Reply = tuple[Route, Answer | dict[str, Any]]
Publish = tuple[Topic, int, dict[str, Any]]  # with the message's `n`

# A longer jump is a new numbering, not a loss, and would soon overflow the counters.
MAX_GAP = 2**31
_REQUIRED = ("stream", "seq", "dtype", "shape", "data")


class Batch:
    """Frames of one type and shape, from any streams, that go through the model together."""

    __slots__ = ("data", "decisions", "dtype", "errors", "frame_bytes", "shape", "windows")

    def __init__(self, dtype: str, shape: tuple[int, ...], errors: bool) -> None:
        self.dtype, self.shape, self.errors = dtype, shape, errors
        self.frame_bytes = protocol.frame_bytes(dtype, shape)
        self.data: list[bytes] = []
        self.decisions: list[Decision] = []
        self.windows: list[Window] = []

    def frames(self) -> Array:
        # NumPy's names mean native order, which is little-endian wherever onnxruntime has wheels.
        return np.ndarray((len(self.decisions), *self.shape), self.dtype, b"".join(self.data))


class Engine:
    """Call `answer`, send its replies, then call `conclude` and publish what that gives."""

    def __init__(
        self,
        classifier: Classifier,
        *,
        idle_seconds: float,
        status: Callable[[], dict[str, Any]],
        max_age: float | None = None,
        record: Callable[[Batch], None] | None = None,
    ) -> None:
        self.classifier = classifier
        self.streams = StreamTable(classifier.card, idle_seconds)
        self.ledger = Ledger()
        self.max_age = max_age
        self.failure: str | None = None  # why the model's last run failed, if it did
        self._status = status
        self._record = record
        self._batch: Batch | None = None
        self._open: dict[tuple[LiveStream, Route], list[Decision]] = defaultdict(list)
        self._publications: list[Publish] = []

    def swap(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self._batch = None  # its shape was checked against the old model
        self.streams.adopt(classifier.card)
        self.ledger.total.swaps += 1

    def answer(self, messages: Iterable[Message], now: float, wall_time: float) -> list[Reply]:
        """Decide on a turn's messages. `now` is monotonic; `wall_time` stamps timeless frames."""
        replies: list[Reply] = []
        merged: dict[Route, list[Decision]] = {}
        for route, payload in messages:
            request = None
            try:
                if isinstance(payload, RefusedError):
                    raise payload
                request = protocol.decode_request(payload)
                if request.op is None:
                    decisions = self._admit(request, route, now, wall_time)
                    if not request.reply:
                        continue
                    if request.merge:
                        if route in merged:
                            merged[route] += decisions
                            continue
                        merged[route] = decisions
                    elif merged:
                        merged.pop(route, None)
                    replies.append((route, Answer(VERSION, decisions)))
                    continue
                replies.append((route, self._operate(request.op, route)))
            except RefusedError as error:
                self._count_refusal(error, request, route)
                origin = b"" if isinstance(payload, RefusedError) else payload
                replies.append((route, protocol.refusal(error, origin)))
            merged.pop(route, None)  # later decisions must not overtake this reply
        self._run_batch()
        return replies

    def conclude(self) -> list[Publish]:
        """Do the book-keeping that an answer need not wait for."""
        self._close_open_decisions()
        publications, self._publications = self._publications, []
        return publications

    def _admit(self, request: Request, route: Route, now: float, wall: float) -> list[Decision]:
        """Check a request, and let its frames join the batch. Its decisions are still open."""
        name, seq, count, data, time = (
            request.stream, request.seq, request.count, request.data, request.time,
        )  # fmt: skip
        if name is None or seq is None or data is None:
            raise _incomplete(request)
        batch = self._batch
        if (
            batch is None
            or request.shape != batch.shape
            or request.dtype != batch.dtype
            or request.errors != batch.errors
        ):
            batch = self._start_batch(request)
        if not 0 < count <= protocol.MAX_FRAMES or len(data) != count * batch.frame_bytes:
            raise _wrong_length(count, len(data), batch)
        if time is not None and not math.isfinite(time):
            raise RefusedError("malformed", f"time must be finite, got {time}")

        stream = self.streams.by_name.get(name)
        sender = route if request.sender == protocol.NIL else bytes(request.sender)
        if stream is None or stream.sender != sender:
            stream = self._claim(stream, name, sender, now)
        stream.seen = now
        if stream.next_seq < seq < stream.next_seq + MAX_GAP:
            stream.lost += (gap := seq - int(stream.next_seq))
            self.ledger.total.lost += gap
        stream.next_seq = seq + count

        decisions = undecided(name, seq, count, wall if time is None else time, self.classifier.id)
        self._open[stream, route].extend(decisions)
        if self.max_age and time is not None and stream.age.is_stale(time, now, self.max_age):
            for decision in decisions:
                decision.state = "shed"
            return decisions
        batch.data.append(data)
        batch.decisions += decisions
        if stream.window:
            batch.windows += [stream.window] * count
        return decisions

    def _start_batch(self, request: Request) -> Batch:
        if request.dtype is None or request.shape is None:
            raise _incomplete(request)
        batch = Batch(request.dtype, request.shape, request.errors)
        try:
            check_shape(request.shape, self.classifier.card)
        except FrameError as error:
            raise RefusedError("shape", str(error)) from error
        self._run_batch()
        self._batch = batch
        return batch

    def _claim(
        self, stream: LiveStream | None, name: str, sender: bytes | Route, now: float
    ) -> LiveStream:
        if len(sender) > protocol.MAX_NAME + 2:  # with msgpack's header
            raise RefusedError("malformed", f"sender is longer than {protocol.MAX_NAME} bytes")
        if stream is None:
            return self.streams.open(name, sender)
        self._catch_up()  # the old sender's frames belong to the old state
        stream.hand_over(sender, self.classifier.card, now)
        return stream

    def _operate(self, op: str, route: Route) -> dict[str, Any]:
        self._catch_up()
        if op == "status":
            return self._status()
        if op == "sync":
            return {"v": VERSION, **msgspec.structs.asdict(self.ledger.of(route))}
        raise RefusedError("op", f"op {op[:40]!r} is neither 'status' nor 'sync'")

    def _catch_up(self) -> None:
        """Finish all that was admitted so far."""
        self._run_batch()
        self._close_open_decisions()

    def _run_batch(self) -> None:
        """Settle the batch's decisions, and leave it empty for more frames like them."""
        batch = self._batch
        if batch is None or not batch.decisions:
            return
        try:
            self.classifier.settle(batch.decisions, batch.frames(), batch.windows, batch.errors)
            self.failure = None
        except Exception as error:  # such as no memory; the frames must still be accounted for
            self.failure = f"the model failed: {error}"
            log.error("%s", self.failure)
            for decision in batch.decisions:
                if decision.state == "filling":
                    decision.state, decision.reason = "refused", self.failure
        if self._record:
            self._record(batch)
        batch.data, batch.decisions, batch.windows = [], [], []

    def _close_open_decisions(self) -> None:
        for (stream, route), decisions in self._open.items():
            self.ledger.add(route, len(decisions), *stream.tally(decisions))
            self._publish(stream.decision_topic, {"decisions": decisions})
            for event in stream.tracker.observe(decisions):
                self.ledger.total.events += 1
                self._publish(stream.event_topic, msgspec.structs.asdict(event))
        self._open.clear()

    def _publish(self, topic: Topic, body: dict[str, Any]) -> None:
        topic.n += 1
        self._publications.append((topic, topic.n, body))

    def _count_refusal(self, error: RefusedError, request: Request | None, route: Route) -> None:
        log.warning("refused a message (%s): %s", error.code, error.message)
        self.ledger.total.bad_messages += 1
        if request is None or request.op is None:
            frames = request.count if request and 0 < request.count <= protocol.MAX_FRAMES else 1
            self.ledger.add(route, frames, refused=frames, shed=0)


def _incomplete(request: Request) -> RefusedError:
    missing = [key for key in _REQUIRED if getattr(request, key) is None]
    return RefusedError("malformed", f"the request lacks {', '.join(missing)}")


def _wrong_length(count: int, length: int, batch: Batch) -> RefusedError:
    if not 0 < count <= protocol.MAX_FRAMES:
        return RefusedError("count", f"count must be 1 to {protocol.MAX_FRAMES}, got {count}")
    return RefusedError(
        "data",
        f"data has {length} bytes, but {count} x {batch.dtype} {list(batch.shape)} "
        f"needs {count * batch.frame_bytes}",
    )
