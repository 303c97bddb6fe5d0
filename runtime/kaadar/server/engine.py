"""Arrivals in, replies and results out. No sockets, no files and no clock."""

import logging
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from kaadar.errors import FrameError, RefusedError
from kaadar.model.card import Card
from kaadar.model.frames import check_shape
from kaadar.model.scorer import Scorer
from kaadar.server.arrivals import Arrival, FrameBlock, FrameFormat, Peer, Question, Rejection
from kaadar.server.counters import Ledger
from kaadar.server.streams import LiveStream, StreamTable
from kaadar.stream.deciding import Run, decide, unscored
from kaadar.stream.decisions import Decision, Event
from kaadar.stream.state import StreamState
from kaadar.wire.protocol import MAX_NAME, VERSION, Answer, Problem
from kaadar.wire.status import Status

log = logging.getLogger(__name__)

# The engine knows only part of the status, so it hands that question back in its reply's place.
Reply = tuple[Peer, Answer | dict[str, Any] | Status | Question]


class Result(msgspec.Struct, gc=False):
    """What some consecutive blocks of one stream gave: a decision for each frame, and events."""

    stream: str
    card: Card
    blocks: list[FrameBlock]
    decisions: list[Decision]
    events: list[Event]


class Engine:
    """Call `answer` and send its replies, then call `conclude` and give that to the sinks."""

    def __init__(
        self, scorer: Scorer, *, idle_seconds: float, max_age: float | None = None
    ) -> None:
        self.scorer = scorer
        self.streams = StreamTable(scorer.card, idle_seconds)
        self.ledger = Ledger()
        self.max_age = max_age
        self.failure: str | None = None  # why the model's last run failed, if it did
        # The batch: frames of one format, from any streams, that go through the model together.
        self._format: FrameFormat | None = None
        self._errors = False
        self._runs: list[Run] = []
        self._data: list[bytes] = []
        # What waits for the batch, in order: blocks, with whether each is shed, and rejections.
        self._waiting: list[tuple[FrameBlock, Run, bool] | Rejection] = []
        self._replies: list[Reply] = []
        self._mergeable: dict[Peer, list[Decision]] = {}  # each peer's last answer, if it may grow
        self._decided: dict[StreamState, tuple[list[FrameBlock], list[Decision]]] = {}
        self._results: list[Result] = []

    def swap(self, scorer: Scorer) -> None:
        self._observe()
        self.scorer = scorer
        self._format = None  # it was checked against the old model
        self.streams.adopt(scorer.card)
        self.ledger.total.swaps += 1

    def answer(self, arrivals: Iterable[Arrival], now: float, wall_time: float) -> list[Reply]:
        """Decide on a turn's arrivals. `now` is monotonic; `wall_time` stamps timeless frames."""
        for arrival in arrivals:
            if isinstance(arrival, FrameBlock):
                try:
                    self._admit(arrival, now, wall_time)
                except RefusedError as error:
                    self._reject(
                        Rejection(arrival.peer, error, arrival.count, arrival.stream, arrival.seq)
                    )
            elif isinstance(arrival, Question):
                self._ask(arrival)
            else:
                self._reject(arrival)
        self._run_batch()
        self._mergeable.clear()
        replies, self._replies = self._replies, []
        return replies

    def conclude(self) -> list[Result]:
        """Do the book-keeping that an answer need not wait for."""
        self._observe()
        results, self._results = self._results, []
        return results

    def _admit(self, block: FrameBlock, now: float, wall_time: float) -> None:
        if block.format is not self._format or block.errors is not self._errors:
            self._start_batch(block)
        stream = self.streams.by_name.get(block.stream)
        if stream is None or stream.sender != block.sender or stream.peer != block.peer:
            stream = self._claim(stream, block, now)
        stream.seen = now
        total, time = self.ledger.total, block.time
        total.received += block.count
        total.lost += stream.arrive(block.seq, block.count)
        run = (stream, block.seq, block.count, wall_time if time is None else time)
        if self.max_age and time is not None and stream.age.is_stale(time, now, self.max_age):
            self._waiting.append((block, run, True))
        else:
            self._waiting.append((block, run, False))
            self._runs.append(run)
            self._data.append(block.data)

    def _start_batch(self, block: FrameBlock) -> None:
        try:
            check_shape(block.format.shape, self.scorer.card)
        except FrameError as error:
            raise RefusedError("shape", str(error)) from error
        self._run_batch()
        self._format, self._errors = block.format, block.errors

    def _claim(self, stream: LiveStream | None, block: FrameBlock, now: float) -> LiveStream:
        if stream is None:
            return self.streams.open(block.stream, block.sender, block.peer)
        self._catch_up()  # what came before belongs to the old state, and to the old connection
        if stream.sender != block.sender:
            stream.hand_over(block.sender, now)
        stream.peer = block.peer
        return stream

    def _reject(self, rejection: Rejection) -> None:
        log.warning("refused a message (%s): %s", rejection.error.code, rejection.error.message)
        self.ledger.total.bad_messages += 1
        self.ledger.total.received += rejection.frames
        self.ledger.add(rejection.peer, 0, rejection.frames, 0)
        self._waiting.append(rejection)

    def _ask(self, question: Question) -> None:
        peer, op = question.peer, question.op
        if op not in ("status", "sync"):
            error = RefusedError("op", f"op {op[:40]!r} is neither 'status' nor 'sync'")
            self._reject(Rejection(peer, error, frames=0))
            return
        self._catch_up()
        self._mergeable.pop(peer, None)
        counts = {"v": VERSION, **msgspec.structs.asdict(self.ledger.of(peer))}
        self._replies.append((peer, counts if op == "sync" else question))

    def _catch_up(self) -> None:
        """Finish all that has arrived so far."""
        self._run_batch()
        self._observe()

    def _run_batch(self) -> None:
        """Decide on the batch, and reply to all that waited for it."""
        decided = iter(self._decide())
        waiting, self._waiting, self._runs, self._data = self._waiting, [], [], []
        for entry in waiting:
            if isinstance(entry, Rejection):
                self._mergeable.pop(entry.peer, None)  # later decisions must not overtake this
                self._replies.append((entry.peer, _refusal(entry)))
                continue
            block, run, is_shed = entry
            decisions = unscored(run, "shed", self.scorer.id) if is_shed else next(decided)
            if earlier := self._decided.get(run[0]):
                earlier[0].append(block)
                earlier[1].extend(decisions)
            else:
                self._decided[run[0]] = [block], decisions.copy()
            if block.merge and block.reply:
                self._merge(block.peer, decisions)
            elif block.reply:
                if self._mergeable:
                    self._mergeable.pop(block.peer, None)
                self._replies.append((block.peer, Answer(VERSION, decisions)))

    def _decide(self) -> list[list[Decision]]:
        if not (self._runs and self._format):
            return []
        try:
            # NumPy's names mean native order, which is little-endian wherever onnxruntime runs.
            data = b"".join(self._data)
            shape = (len(data) // self._format.size, *self._format.shape)
            frames = np.ndarray(shape, self._format.dtype, data)
            decided = decide(self.scorer, frames, self._runs, self._errors)
        except Exception as error:  # such as no memory; the frames must still be accounted for
            self.failure = f"the model failed: {error}"
            log.error("%s", self.failure)
            return [unscored(run, "refused", self.scorer.id, self.failure) for run in self._runs]
        self.failure = None
        return decided

    def _merge(self, peer: Peer, decisions: list[Decision]) -> None:
        if peer in self._mergeable:
            self._mergeable[peer] += decisions
        else:
            self._mergeable[peer] = decisions
            self._replies.append((peer, Answer(VERSION, decisions)))

    def _observe(self) -> None:
        """Count the decisions made so far, and find their events."""
        for stream, (blocks, decisions) in self._decided.items():
            states = [decision.state for decision in decisions]
            refused, shed = states.count("refused"), states.count("shed")
            self.ledger.add(blocks[0].peer, len(states) - refused - shed, refused, shed)
            events = stream.observe(decisions)
            self.ledger.total.events += len(events)
            self._results.append(Result(stream.name, self.scorer.card, blocks, decisions, events))
        self._decided.clear()


def _refusal(rejection: Rejection) -> Answer:
    problem = Problem(rejection.error.code, rejection.error.message)
    stream = rejection.stream and rejection.stream[:MAX_NAME]
    return Answer(VERSION, error=problem, stream=stream, seq=rejection.seq)
