"""Keeping frames with their decisions, on a thread of its own so that the disk delays nobody."""

import io
import logging
import re
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

import msgspec
import numpy as np

from kaadar.atomic import write_atomically
from kaadar.server.arrivals import FrameFormat
from kaadar.server.engine import Result
from kaadar.server.sinks import Sink
from kaadar.stream.decisions import Decision
from kaadar.stream.settings import EVENTS
from kaadar.wire.status import Recording

log = logging.getLogger(__name__)

MOST_QUEUED_BYTES = 64 * 2**20
MOST_HELD_BYTES = 64 * 2**20
FILE_BYTES = 4 * 2**20
FILE_SECONDS = 2.0  # the most that a crash can cost
WAKE_SECONDS = 0.05
RECOUNT_SECONDS = 10.0


@dataclass
class _Clip:
    """One stream's frames on their way into a file."""

    format: FrameFormat
    window: int
    touched: float
    recent: deque[tuple[bytes, Decision]]  # what the next frame's window will hold
    began: float = 0.0
    kept: list[tuple[bytes, Decision]] = field(default_factory=list)


class Recorder(Sink):
    """Writes `.npz` files until the folder holds `limit` bytes. It never deletes a recording."""

    def __init__(self, folder: Path, only_unknown: bool, limit: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for left_by_a_crash in folder.glob(".*.partial"):
            left_by_a_crash.unlink()
        self._folder, self._only_unknown, self._limit = folder, only_unknown, limit
        self._queue: deque[Result] = deque()
        # Each count has one writing thread, so none needs a lock.
        self._bytes_in = self._bytes_out = self._overrun = self._unwritten = self._written = 0
        self._clips: dict[str, _Clip] = {}
        self._held = 0
        self._recount()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def take(self, results: list[Result]) -> None:
        for result in results:
            if self._bytes_in - self._bytes_out > MOST_QUEUED_BYTES:
                self._overrun += sum(map(self._wanted, result.decisions))
            elif result.card.window > 1 or any(map(self._wanted, result.decisions)):
                self._bytes_in += sum(len(block.data) for block in result.blocks)
                self._queue.append(result)

    def progress(self) -> Recording:
        return Recording(self._written, self._overrun + self._unwritten, self._used)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _wanted(self, decision: Decision) -> bool:
        return decision.state == "unknown" if self._only_unknown else _is_scored(decision)

    def _work(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(WAKE_SECONDS if self._clips else 5 * WAKE_SECONDS)
            now = time.monotonic()
            for _ in range(len(self._queue)):
                self._sort(self._queue.popleft(), now)
            for name, clip in list(self._clips.items()):
                if stopping or now - clip.began > FILE_SECONDS:
                    self._write(name, clip)
                if now - clip.touched > RECOUNT_SECONDS:
                    del self._clips[name]

    def _sort(self, result: Result, now: float) -> None:
        decisions = iter(result.decisions)
        for block in result.blocks:
            self._bytes_out += len(block.data)
            for start in range(0, len(block.data), block.format.size):
                entry = block.data[start : start + block.format.size], next(decisions)
                if _is_scored(entry[1]):
                    self._add(entry, block.format, result.card.window, now)

    def _add(
        self, entry: tuple[bytes, Decision], layout: FrameFormat, window: int, now: float
    ) -> None:
        name, clip = entry[1].stream, self._clips.get(entry[1].stream)
        if clip is None or not _continues(clip, layout, window, entry[1].seq):
            if clip is not None:
                self._write(name, clip)
            clip = self._clips[name] = _Clip(layout, window, now, deque(maxlen=window - 1))
        clip.touched = now
        if self._wanted(entry[1]):
            self._keep(name, clip, entry, now)
        elif window > 1:
            self._write(name, clip)  # a clip must have no holes
        clip.recent.append(entry)

    def _keep(self, name: str, clip: _Clip, entry: tuple[bytes, Decision], now: float) -> None:
        entries = [entry]
        if not clip.kept:  # every file begins with a whole window, and so stands alone
            clip.began, entries = now, [*clip.recent, entry]
        clip.kept += entries
        self._held += len(entries) * len(entry[0])
        whole = len(clip.kept) >= 2 * clip.window - 1
        if (whole and len(clip.kept) * len(entry[0]) >= FILE_BYTES) or self._held > MOST_HELD_BYTES:
            self._write(name, clip)

    def _write(self, name: str, clip: _Clip) -> None:
        kept, clip.kept = clip.kept, []
        self._held -= sum(len(data) for data, _ in kept)
        if len(kept) < clip.window:
            return  # too short to decide on; `recent` carries it into the next file
        frames = np.ndarray(
            (len(kept), *clip.format.shape), clip.format.dtype, b"".join(d for d, _ in kept)
        )
        decisions = msgspec.json.encode([decision for _, decision in kept])
        content = io.BytesIO()
        np.savez(content, frames=frames, decisions=np.array(decisions))
        if problem := self._store(name, content.getbuffer()):
            self._unwritten += len(kept)
            log.error("%s", problem)
        else:
            self._written += len(kept)
        self.problem = problem

    def _store(self, name: str, content: memoryview) -> str | None:
        """Write one file, or say why not."""
        # A stream's name comes from the wire, so only its harmless characters reach the path.
        tag = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:40]
        path = self._folder / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S%fZ}-{tag}.npz"
        try:
            full = self._used + len(content) > self._limit
            if full and time.monotonic() - self._counted > RECOUNT_SECONDS:
                self._recount()  # the user may have taken files away
            if self._used + len(content) > self._limit:
                return f"not recording: {self._folder} has reached its limit of {self._limit} bytes"
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
        except OSError as error:
            return f"not recording: cannot write to {self._folder}: {error.strerror}"
        self._used += len(content)
        return None

    def _recount(self) -> None:
        self._used = sum(path.stat().st_size for path in self._folder.rglob("*.npz"))
        self._counted = time.monotonic()


def _continues(clip: _Clip, layout: FrameFormat, window: int, seq: int) -> bool:
    if clip.format != layout or clip.window != window:
        return False
    return not clip.recent or 0 <= seq - clip.recent[-1][1].seq - 1 <= EVENTS.most_bridged


def _is_scored(decision: Decision) -> bool:
    return decision.state not in ("shed", "refused")
