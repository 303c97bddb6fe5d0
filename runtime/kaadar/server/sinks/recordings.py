"""The folder of recordings: `.npz` files up to a limit in bytes. None is ever deleted."""

import io
import logging
import os
import re
import threading
import zipfile
from collections import deque
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec
import numpy as np

from kaadar.atomic import write_atomically
from kaadar.radar.description import Radar
from kaadar.server.arrivals import FrameFormat
from kaadar.server.background import Background
from kaadar.stream.decisions import Decision

log = logging.getLogger(__name__)

Entry = tuple[bytes, Decision]  # a frame, and what was decided on it

RECOUNT_SECONDS = 10.0
WRITE_BACK_SECONDS = 60.0  # Linux has put a file on the disk by then, asked or not
MOST_UNFLUSHED = 1024


def recording_name(stream: str) -> str:
    """A stream's name comes from the wire, so only its harmless characters reach the path."""
    tag = re.sub(r"[^A-Za-z0-9_-]", "_", stream)[:40]
    return f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S%fZ}-{tag}"


class RecordingFolder:
    def __init__(self, path: Path, limit: int) -> None:
        self.problem: str | None = None
        self._path, self._limit = path, limit
        path.mkdir(parents=True, exist_ok=True)
        self._tidy_after_a_crash()
        self._recount()
        # Waiting for the disk after each file would leave the next ones in memory for a crash.
        self._unflushed: deque[Path] = deque(maxlen=MOST_UNFLUSHED)
        self._flusher = Background("recorder's flusher", self._flush)

    def write(self, entries: list[Entry], layout: FrameFormat, radar: Radar | None) -> bool:
        """Write one file. If that cannot be done, `problem` says why."""
        data = b"".join(frame for frame, _ in entries)
        frames = np.ndarray((len(entries), *layout.shape), layout.dtype, data)
        facts = {"decisions": [decision for _, decision in entries], "radar": radar}
        texts: dict[str, Any] = {n: np.array(msgspec.json.encode(v)) for n, v in facts.items() if v}
        content = io.BytesIO()
        np.savez(content, frames=frames, **texts)
        self.problem = self._store(entries[0][1].stream, content.getbuffer())
        if self.problem:
            log.error("%s", self.problem)
        return self.problem is None

    def close(self) -> None:
        self._flusher.close()

    def _store(self, stream: str, content: memoryview) -> str | None:
        path = self._path / f"{recording_name(stream)}.npz"
        try:
            full = self.used + len(content) > self._limit
            if full and monotonic() - self._counted > RECOUNT_SECONDS:
                self._recount()  # the user may have taken files away
            if self.used + len(content) > self._limit:
                return f"not recording: {self._path} has reached its limit of {self._limit} bytes"
            self._path.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content, flush=False)
        except OSError as error:
            return f"not recording: cannot write to {self._path}: {error.strerror}"
        self.used += len(content)
        self._unflushed.append(path)
        return None

    def _flush(self, stopping: threading.Event) -> None:
        while not stopping.wait(0 if self._unflushed else 0.25):
            if self._unflushed:
                with suppress(OSError), self._unflushed.popleft().open("r+b") as file:
                    os.fsync(file.fileno())

    def _recount(self) -> None:
        self.used = sum(path.stat().st_size for path in self._path.rglob("*.npz"))
        self._counted = monotonic()

    def _tidy_after_a_crash(self) -> None:
        """Remove half-written files, and hide those of the last minute that a power cut tore."""
        for partial in self._path.glob(".*.partial"):
            partial.unlink()
        written = {path: path.stat().st_mtime for path in self._path.glob("*Z-*.npz")}
        newest = max(written.values(), default=0)
        for path, when in written.items():
            if newest - when < WRITE_BACK_SECONDS and not zipfile.is_zipfile(path):
                log.warning("%s is incomplete, and is now hidden as .%s.torn", path, path.name)
                path.rename(path.with_name(f".{path.name}.torn"))
