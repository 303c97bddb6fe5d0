"""The server's account of itself, as `status` answers, publishes and shows it."""

import msgspec

from kaadar.model.card import Card


class Outcomes(msgspec.Struct, gc=False):
    """What became of frames. `decided` includes those that were `filling` a window."""

    decided: int = 0
    refused: int = 0
    shed: int = 0


class Counters(Outcomes):
    received: int = 0  # frames, counted as they arrive; each later gets one of the outcomes
    lost: int = 0  # frames that a gap in `seq` shows were never received
    bad_messages: int = 0
    undelivered_answers: int = 0
    events: int = 0
    swaps: int = 0
    resent: int = 0  # frames that came again; they are in no other count


class Limits(msgspec.Struct):
    message_bytes: int
    frames_per_message: int
    name_length: int
    streams: int
    idle_seconds: float
    max_age_seconds: float | None
    connections: int = 0


class StreamStatus(msgspec.Struct, gc=False):
    frames: int
    lost: int
    unknown_share: float
    label: str | None
    idle_seconds: float
    silent: bool = False
    moving: bool = False


class Recording(msgspec.Struct):
    frames: int
    dropped: int
    bytes: int
    waiting: int = 0  # frames that a crash would cost now


class Status(msgspec.Struct):
    v: int
    healthy: bool
    problems: list[str]
    model: str
    card: Card
    limits: Limits
    counters: Counters
    latency_ms: dict[str, float]
    streams: dict[str, StreamStatus]
    recording: Recording | None
    uptime_seconds: float
    connections: int = 0
