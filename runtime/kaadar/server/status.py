"""The one place where the status is built."""

from collections import deque
from collections.abc import Iterable
from copy import copy

from kaadar.server.engine import Engine
from kaadar.text import printable
from kaadar.wire import protocol
from kaadar.wire.status import Limits, Recording, Status, StreamStatus

TIMED_TURNS = 1024


class Reporter:
    def __init__(self, engine: Engine, started: float) -> None:
        self.latencies: deque[float] = deque(maxlen=TIMED_TURNS)  # seconds, one for each turn
        self._engine = engine
        self._started = started

    def status(
        self, now: float, problems: Iterable[str | None], recording: Recording | None
    ) -> Status:
        engine = self._engine
        latencies = sorted(self.latencies) or [0.0]
        return Status(
            v=protocol.VERSION,
            healthy=engine.failure is None,
            problems=[printable(problem) for problem in (engine.failure, *problems) if problem],
            model=engine.scorer.id,
            card=engine.scorer.card,
            limits=Limits(
                message_bytes=protocol.MAX_MESSAGE_BYTES,
                frames_per_message=protocol.MAX_FRAMES,
                name_length=protocol.MAX_NAME,
                streams=engine.streams.limit,
                idle_seconds=engine.streams.idle_seconds,
                max_age_seconds=engine.max_age,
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
                )
                for stream in engine.streams
            },
            recording=recording,
            uptime_seconds=round(now - self._started, 3),
        )
