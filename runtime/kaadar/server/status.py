"""The server's account of itself, for `kaadar status`, the status topic and the metrics."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kaadar import protocol
from kaadar.server.engine import Engine


def describe(engine: Engine, latencies: Sequence[float], now: float) -> dict[str, Any]:
    return {
        "v": protocol.VERSION,
        "healthy": engine.failure is None,
        "model": engine.classifier.id,
        "card": msgspec.to_builtins(engine.classifier.card),
        "limits": {
            "message_bytes": protocol.MAX_MESSAGE_BYTES,
            "frames_per_message": protocol.MAX_FRAMES,
            "name_length": protocol.MAX_NAME,
            "streams": engine.streams.limit,
            "idle_seconds": engine.streams.idle_seconds,
            "max_age_seconds": engine.max_age,
        },
        "counters": msgspec.structs.asdict(engine.ledger.total),
        "latency_ms": _percentiles(latencies),
        "streams": {
            stream.name: {
                "frames": stream.frames,
                "lost": stream.lost,
                "unknown_share": max(stream.unknown_share, 0.0),
                "label": stream.tracker.current and stream.tracker.current.label,
                "idle_seconds": round(now - stream.seen, 3),
            }
            for stream in engine.streams
        },
    }


def _percentiles(seconds: Sequence[float]) -> dict[str, float]:
    ordered = sorted(seconds) or [0.0]
    return {f"p{share}": 1000 * ordered[len(ordered) * share // 100] for share in (50, 90, 99)}
