"""Arrivals in, replies and results out. No sockets, no files and no clock."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any, final

import msgspec
import numpy as np

from kaadar.errors import FrameError, RefusedError
from kaadar.model.card import Card
from kaadar.model.frames import check_format
from kaadar.model.scorer import Scorer
from kaadar.server.arrivals import Arrival, FrameBlock, FrameFormat, Loss, Question, Rejection
from kaadar.server.counters import Ledger
from kaadar.server.faults import Faults
from kaadar.server.replies import Replies, Reply, refusal
from kaadar.server.resends import Resends
from kaadar.server.streams import LiveStream, StreamTable
from kaadar.stream.deciding import Run, decide, unscored
from kaadar.stream.decisions import Decision, Event, decision_size
from kaadar.stream.settings import SPOTTING
from kaadar.wire.protocol import MAX_NAME, VERSION, Answer

log = logging.getLogger(__name__)

BLOCK_OVERHEAD = 150


class Result(msgspec.Struct, gc=False):
    """What some consecutive blocks of one stream gave: a decision for each frame, and events.

    The event that tells of a silence comes with no blocks.
    """

    stream: str
    card: Card
    blocks: list[FrameBlock]
    decisions: list[Decision]
    events: list[Event]
    strange: Sequence[range] = ()  # the frames around each motion that proved to be no class

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds on to."""
        classes = len(self.card.classes)
        return sum(
            len(block.data) + BLOCK_OVERHEAD + block.count * decision_size(block.errors * classes)
            for block in self.blocks
        )


@final
class _Resent(msgspec.Struct, gc=False):
    request: FrameBlock | Rejection


class Engine:
    """Call `answer` and send its replies, then call `conclude` and give that to the sinks.

    Every `now` is monotonic, and every `wall_time` is Unix time.
    """

    def __init__(
        self,
        scorer: Scorer,
        *,
        idle_seconds: float,
        max_age: float | None = None,
        hold: float = SPOTTING.hold,
    ) -> None:
        self.scorer = scorer
        self.streams = StreamTable(scorer.card, idle_seconds, hold)
        self.ledger = Ledger()
        self.faults = Faults()
        self.max_age = max_age
        self.failure: str | None = None  # why the model's last run failed, if it did
        self._now = 0.0
        self._resends = Resends()
        # The batch: frames of one format, from any streams, that go through the model together.
        self._format: FrameFormat | None = None
        self._errors = False
        self._runs: list[Run] = []
        self._data: list[bytes] = []
        # What waits for the batch, in order. A block comes with whether it is shed.
        self._waiting: list[tuple[FrameBlock, Run, bool] | Rejection | _Resent] = []
        self._replies = Replies()
        self._decided: dict[Any, tuple[list[FrameBlock], list[Decision]]] = {}  # by LiveStream
        self._results: list[Result] = []

    def swap(self, scorer: Scorer, wall_time: float) -> None:
        self._observe()
        self.scorer, self.failure = scorer, None
        self._format = None  # it was checked against the old model
        self.faults = Faults()  # frames that the old model refused may suit the new one
        self._announce_silence(self.streams.adopt(scorer.card), wall_time)
        self.ledger.total.swaps += 1

    def answer(self, arrivals: Iterable[Arrival], now: float, wall_time: float) -> list[Reply]:
        """Decide on a turn's arrivals. `wall_time` stamps frames that have no time of their own."""
        self._now, is_resent = now, self._resends.is_resent
        for arrival in arrivals:
            if type(arrival) is Question:
                self._ask(arrival)
            elif arrival.serial is not None and is_resent(
                arrival.sender, arrival.serial, arrival.answered
            ):
                self._waiting.append(_Resent(arrival))
            elif type(arrival) is FrameBlock:
                try:
                    self._admit(arrival, now, wall_time)
                except RefusedError as error:
                    self._reject(arrival.rejected(error))
            elif type(arrival) is Rejection:
                self._reject(arrival)
            else:
                self._lose(arrival, now)
        self._run_batch()
        return self._replies.take()

    def conclude(self) -> list[Result]:
        """Do the book-keeping that an answer need not wait for."""
        self._observe()
        self._resends.trim()
        results, self._results = self._results, []
        return results

    def sweep(self, now: float, wall_time: float, listening_since: float = -math.inf) -> None:
        """Announce the streams that have gone silent, and forget those that have long been idle.

        Time before `listening_since` does not count, as their frames may still be queued.
        """
        self._observe()
        overdue = [
            stream
            for stream in self.streams
            if not stream.is_silent
            and now - max(stream.pace.last, listening_since) > stream.pace.patience
        ]
        self._announce_silence(overdue + self.streams.expire(now, listening_since), wall_time)

    def _announce_silence(self, streams: list[LiveStream], wall_time: float) -> None:
        for stream in streams:
            if not stream.is_silent:
                stream.is_silent = True
                event = stream.fall_silent(wall_time, self.scorer.id)
                self.ledger.total.events += 1
                self._results.append(Result(stream.name, self.scorer.card, [], [], [event]))

    def _admit(self, block: FrameBlock, now: float, wall_time: float) -> None:
        if block.format is not self._format or block.errors is not self._errors:
            self._start_batch(block)
        stream = self.streams.by_name.get(block.stream)
        if block.quiet:  # it leaves no trace in any stream
            stream = LiveStream(block.stream[:MAX_NAME], self.scorer.card, None, block.peer, now, 0)
        elif stream is None or stream.sender != block.sender or stream.peer != block.peer:
            stream = self._claim(stream, block, now)
        stream.seen = now
        seq, count, time = block.seq, block.count, block.time
        self.ledger.total.received += count
        if lost := stream.arrive(seq, count):
            self.ledger.total.lost += lost
        run = (stream, seq, count, wall_time if time is None else time)
        if self.max_age and time is not None and stream.age.is_stale(time, now, self.max_age):
            self._waiting.append((block, run, True))
        else:
            self._waiting.append((block, run, False))
            self._runs.append(run)
            self._data.append(block.data)

    def _lose(self, loss: Loss, now: float) -> None:
        try:
            stream = self._claim(self.streams.by_name.get(loss.stream), loss, now)
        except RefusedError:
            self.ledger.total.lost += loss.count
        else:
            stream.seen = now
            self.ledger.total.lost += stream.lose(loss.seq, loss.count)

    def _start_batch(self, block: FrameBlock) -> None:
        try:
            check_format(block.format.shape, block.format.dtype, self.scorer.card)
        except FrameError as error:
            raise RefusedError("shape", str(error)) from error
        self._run_batch()
        self._format, self._errors = block.format, block.errors

    def _claim(self, stream: LiveStream | None, block: FrameBlock | Loss, now: float) -> LiveStream:
        if stream is None:
            return self.streams.open(block.stream, block.sender, block.peer, now)
        self._catch_up()  # what came before belongs to the old state, and to the old connection
        if stream.sender != block.sender:
            stream.hand_over(block.sender, now)
        stream.peer = block.peer
        return stream

    def _reject(self, rejection: Rejection) -> None:
        error, frames, total = rejection.error, rejection.frames, self.ledger.total
        log.warning("refused a message (%s): %s", error.code, error.message)
        total.bad_messages += 1
        total.received += frames
        self.ledger.add(rejection.peer, 0, frames, 0)
        self._waiting.append(rejection)
        name, stream = rejection.stream, self.streams.by_name.get(rejection.stream or "")
        is_its_own = stream is not None and stream.sender == rejection.sender
        if stream and is_its_own and rejection.seq is not None:
            stream.seen = self._now
            total.lost += stream.arrive(rejection.seq, frames)  # these came, so they are not lost
        if name and (is_its_own or stream is None):
            who = f"the stream {name!r}"
            self.faults.note(name, who, frames, error.message, self._now, is_all=stream is None)
        elif frames:
            self.faults.note(rejection.peer, "a sender", frames, error.message, self._now, False)

    def _ask(self, question: Question) -> None:
        peer, op = question.peer, question.op
        if op not in ("status", "sync"):
            error = RefusedError("op", f"op {op[:40]!r} is neither 'status' nor 'sync'")
            self._reject(Rejection(peer, error, frames=0))
            return
        self._catch_up()
        counts = {"v": VERSION, **msgspec.structs.asdict(self.ledger.of(peer))}
        self._replies.add(peer, counts if op == "sync" else question)

    def _catch_up(self) -> None:
        """Finish all that has arrived so far."""
        self._run_batch()
        self._observe()

    def _run_batch(self) -> None:
        """Decide on the batch, and reply to all that waited for it."""
        decided, taken, reply = self._decide(), 0, self._replies.add_decisions
        waiting, self._waiting, self._runs, self._data = self._waiting, [], [], []
        stream = None
        for entry in waiting:
            if not isinstance(entry, tuple):
                self._reply_without_frames(entry)
                continue
            block, run, is_shed = entry
            if is_shed:
                decisions = unscored(run, "shed", self.scorer.id)
            else:
                decisions = decided[taken : (taken := taken + block.count)]
            if block.place:
                for decision in decisions:
                    decision.place = block.place
            if block.quiet:
                self.ledger.add(block.peer, *_tally(decisions))
            else:
                if run[0] is not stream:
                    stream = run[0]
                    own_blocks, own_decisions = self._decided.setdefault(stream, ([], []))
                own_blocks.append(block)
                own_decisions += decisions
            if block.serial is not None:
                size = block.count * decision_size(block.errors * len(self.scorer.card.classes))
                self._resends.keep(block.sender, block.serial, decisions, size)
            if block.reply:
                reply(block, decisions)

    def _reply_without_frames(self, entry: Rejection | _Resent) -> None:
        if isinstance(entry, Rejection):
            self._replies.add(entry.peer, answer := refusal(entry))
            if entry.serial is not None:
                self._resends.keep(entry.sender, entry.serial, answer)
            return
        request = entry.request
        frames = request.frames if isinstance(request, Rejection) else request.count
        self.ledger.total.resent += frames
        kept = self._resends.recall(request.sender, request.serial or 0)
        if isinstance(kept, Answer):
            self.ledger.add(request.peer, 0, frames, 0, is_new=False)
            self._replies.add(request.peer, kept)
        elif kept is None or isinstance(request, Rejection):
            error = RefusedError("resent", "this request came before, and its answer is not kept")
            again = Rejection(request.peer, error, frames, request.stream, request.seq)
            self._replies.add(request.peer, refusal(again))
        else:
            self.ledger.add(request.peer, *_tally(kept), is_new=False)
            if request.reply:
                self._replies.add_decisions(request, kept)

    def _decide(self) -> list[Decision]:
        if not (self._runs and self._format):
            return []
        if not self.scorer.card.classes:
            return [each for run in self._runs for each in unscored(run, "filling", self.scorer.id)]
        try:
            # NumPy's names mean native order, which is little-endian wherever onnxruntime runs.
            data = b"".join(self._data)
            shape = (len(data) // self._format.size, *self._format.shape)
            frames = np.ndarray(shape, self._format.dtype, data)
            decided = decide(self.scorer, frames, self._runs, self._errors)
        except Exception as error:  # such as no memory; the frames must still be accounted for
            self.failure = f"the model failed: {error}"
            log.error("%s", self.failure)
            model, cause = self.scorer.id, self.failure
            return [each for run in self._runs for each in unscored(run, "refused", model, cause)]
        self.failure = None
        return decided

    def _observe(self) -> None:
        """Count the decisions made so far, and find their events."""
        for stream, (blocks, decisions) in self._decided.items():
            peer, (decided, refused, shed) = blocks[0].peer, _tally(decisions)
            self.ledger.add(peer, decided, refused, shed)
            if decided:
                stream.is_silent = False
                stream.pace.beat(stream.seen, stream.frames)
                if self.faults.open:
                    self.faults.clear(stream.name, peer)
            else:
                cause = decisions[-1].reason or "they were shed, being older than --max-age"
                who, is_all = f"the stream {stream.name!r}", stream.frames == len(decisions)
                self.faults.note(stream.name, who, len(decisions), cause, stream.seen, is_all)
            # Successive objects of a scene are no looks at one thing, and have no lasting label.
            events = stream.observe(decisions, is_tracked=not blocks[-1].place)
            self.ledger.total.events += len(events)
            self._results.append(Result(stream.name, self.scorer.card, blocks, decisions, events))
            if stream.spotter and stream.spotter.strange:
                self._results[-1].strange = list(stream.spotter.strange)
                stream.spotter.strange.clear()
        self._decided.clear()


def _tally(decisions: list[Decision]) -> tuple[int, int, int]:
    """How many were decided, refused and shed."""
    unscored_states = [decision.state for decision in decisions if decision.novelty is None]
    refused, shed = unscored_states.count("refused"), unscored_states.count("shed")
    return len(decisions) - refused - shed, refused, shed
