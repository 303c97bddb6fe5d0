"""Everything that `kaadar serve` and `kaadar record` can be told."""

from dataclasses import dataclass
from pathlib import Path

from kaadar.stream.settings import SPOTTING
from kaadar.wire import protocol


@dataclass(frozen=True)
class Settings:
    model: Path | None = None  # `record` has none
    frames: str = protocol.DEFAULT_FRAMES
    decisions: str = protocol.DEFAULT_DECISIONS
    max_age: float | None = None
    idle: float = 300.0
    hold: float = SPOTTING.hold
    key: Path | None = None
    allow: Path | None = None
    insecure: bool = False
    metrics: str | None = None
    web: str | None = None
    web_password: str | None = None
    web_name: str | None = None
    demo: bool = False  # the page has a simulated sensor
    record: Path | None = None
    record_only: str = "all"
    record_limit: float = 1024.0  # MiB
    dca1000: str | None = None
    gnuradio: str | None = None
    gnuradio_socket: str = "pub"
    gnuradio_type: str | None = None
    gnuradio_shape: tuple[int, ...] | None = None
