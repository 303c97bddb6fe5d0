"""The one place where the status is built."""

from collections import deque
from copy import copy
from time import monotonic

from kaadar.server import background
from kaadar.server.engine import Engine
from kaadar.server.faults import MOST_LISTED
from kaadar.server.parts import Parts
from kaadar.server.ration import Ration
from kaadar.server.reload import Reloader
from kaadar.text import printable
from kaadar.wire import protocol
from kaadar.wire.status import Limits, Status, StreamStatus

TIMED_TURNS = 1024
MANY_STREAMS = 500  # with fewer, building the status takes under a millisecond


class Reporter:
    def __init__(self, engine: Engine, parts: Parts, reloader: Reloader | None) -> None:
        self.latencies: deque[float] = deque(maxlen=TIMED_TURNS)  # seconds, one for each turn
        self._engine, self._parts, self._reloader = engine, parts, reloader
        self._started = monotonic()
        self._ration, self._answer = Ration(), b""

    def answer(self) -> bytes:
        """The status for whoever asks. Under a flood of such questions, a recent one will do."""
        if len(self._engine.streams.by_name) < MANY_STREAMS or self._ration.allows():
            with self._ration.spending():
                self._answer = protocol.encode(self.status())
        return self._answer

    def _wrong_rates(self) -> list[str]:
        streams = self._engine.streams if self._engine.scorer.card.rate else ()
        wrong = ((each.name, each.clock.mismatch) for each in streams if not each.is_silent)
        return [f"the stream {name!r} {what}" for name, what in wrong if what][:MOST_LISTED]

    def status(self) -> Status:
        engine, parts, now = self._engine, self._parts, monotonic()
        failures = [*background.failures, *filter(None, [engine.failure])]
        problems = [
            *failures,
            self._reloader.problem if self._reloader else None,
            parts.doorkeeper.problem,
            *(source.problem for source in parts.sources),
            *(sink.problem for sink in parts.sinks),
            *engine.faults.problems(now),
            *self._wrong_rates(),
        ]
        latencies = sorted(self.latencies) or [0.0]
        return Status(
            v=protocol.VERSION,
            healthy=not failures,
            problems=[printable(problem) for problem in problems if problem],
            model=engine.scorer.id,
            card=engine.scorer.card,
            limits=Limits(
                message_bytes=protocol.MAX_MESSAGE_BYTES,
                frames_per_message=protocol.MAX_FRAMES,
                name_length=protocol.MAX_NAME,
                streams=engine.streams.limit,
                idle_seconds=engine.streams.idle_seconds,
                max_age_seconds=engine.max_age,
                connections=parts.doorkeeper.limit,
            ),
            counters=copy(engine.ledger.total),
            latency_ms={f"p{p}": 1000 * latencies[len(latencies) * p // 100] for p in (50, 90, 99)},
            streams={
                stream.name: StreamStatus(
                    stream.frames,
                    stream.lost,
                    max(stream.unknown_share, 0.0),
                    stream.label,
                    round(now - stream.seen, 3),
                    stream.is_silent,
                    bool(stream.spotter and stream.spotter.is_moving),
                )
                for stream in engine.streams
            },
            recording=parts.recorder.progress() if parts.recorder else None,
            uptime_seconds=round(now - self._started, 3),
            connections=parts.doorkeeper.count,
        )
