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
from typing import Any

import msgspec
import numpy as np

from kaadar.atomic import write_atomically
from kaadar.decision import Decision
from kaadar.server.engine import Batch
from kaadar.windows import MOST_BRIDGED

log = logging.getLogger(__name__)

MOST_QUEUED_BYTES = 64 * 2**20
MOST_HELD_BYTES = 64 * 2**20
FILE_BYTES = 4 * 2**20
FILE_SECONDS = 2.0  # the most that a crash can take
WAKE_SECONDS = 0.05
RECOUNT_SECONDS = 10.0


@dataclass
class _Take:
    """One stream's frames on their way into a file."""

    dtype: str
    shape: tuple[int, ...]
    window: int
    touched: float
    recent: deque[tuple[bytes, Decision]]  # what the next frame's window will hold
    began: float = 0.0
    kept: list[tuple[bytes, Decision]] = field(default_factory=list)


class Recorder:
    """Writes `.npz` files until the folder holds `limit` bytes. It never deletes a recording."""

    def __init__(self, folder: Path, only_unknown: bool, limit: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for left_by_a_crash in folder.glob(".*.partial"):
            left_by_a_crash.unlink()
        self.problem: str | None = None
        self._folder, self._only_unknown, self._limit = folder, only_unknown, limit
        self._queue: deque[tuple[bytes, str, tuple[int, ...], list[Decision], int]] = deque()
        # Each count has one writing thread, so none needs a lock.
        self._bytes_in = self._bytes_out = self._overrun = self._unwritten = self._written = 0
        self._takes: dict[str, _Take] = {}
        self._held = 0
        self._recount()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def offer(self, batch: Batch, window: int) -> None:
        """Called by the server's thread for every batch; never blocks."""
        if self._bytes_in - self._bytes_out > MOST_QUEUED_BYTES:
            self._overrun += sum(map(self._wanted, batch.decisions))
        elif window > 1 or any(map(self._wanted, batch.decisions)):
            data = b"".join(batch.data)
            self._bytes_in += len(data)
            self._queue.append((data, batch.dtype, batch.shape, batch.decisions, window))

    def status(self) -> dict[str, Any]:
        dropped = self._overrun + self._unwritten
        return {"frames": self._written, "dropped": dropped, "bytes": self._used}

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _wanted(self, decision: Decision) -> bool:
        return decision.state == "unknown" if self._only_unknown else decision.state != "refused"

    def _work(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(WAKE_SECONDS if self._takes else 5 * WAKE_SECONDS)
            now = time.monotonic()
            for _ in range(len(self._queue)):
                self._sort(*self._queue.popleft(), now)
            for name, take in list(self._takes.items()):
                if stopping or now - take.began > FILE_SECONDS:
                    self._write(name, take)
                if now - take.touched > RECOUNT_SECONDS:
                    del self._takes[name]

    def _sort(
        self,
        data: bytes,
        dtype: str,
        shape: tuple[int, ...],
        decisions: list[Decision],
        window: int,
        now: float,
    ) -> None:
        self._bytes_out += len(data)
        size = len(data) // len(decisions)
        for index, decision in enumerate(decisions):
            if decision.state == "refused":
                continue
            name, entry = decision.stream, (data[index * size : (index + 1) * size], decision)
            take = self._takes.get(name)
            if take is None or not _continues(take, dtype, shape, window, decision.seq):
                if take is not None:
                    self._write(name, take)
                take = self._takes[name] = _Take(
                    dtype, shape, window, now, deque(maxlen=window - 1)
                )
            take.touched = now
            if self._wanted(decision):
                self._keep(name, take, entry, now)
            elif window > 1:
                self._write(name, take)  # a clip must have no holes
            take.recent.append(entry)

    def _keep(self, name: str, take: _Take, entry: tuple[bytes, Decision], now: float) -> None:
        entries = [entry]
        if not take.kept:  # every file begins with a whole window, and so stands alone
            take.began, entries = now, [*take.recent, entry]
        take.kept += entries
        self._held += len(entries) * len(entry[0])
        whole = len(take.kept) >= 2 * take.window - 1
        if (whole and len(take.kept) * len(entry[0]) >= FILE_BYTES) or self._held > MOST_HELD_BYTES:
            self._write(name, take)

    def _write(self, name: str, take: _Take) -> None:
        kept, take.kept = take.kept, []
        self._held -= sum(len(data) for data, _ in kept)
        if len(kept) < take.window:
            return  # too short to decide on; `recent` carries it into the next file
        frames = np.ndarray((len(kept), *take.shape), take.dtype, b"".join(d for d, _ in kept))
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


def _continues(take: _Take, dtype: str, shape: tuple[int, ...], window: int, seq: int) -> bool:
    if take.shape != shape or take.dtype != dtype or take.window != window:
        return False
    return not take.recent or 0 <= seq - take.recent[-1][1].seq - 1 <= MOST_BRIDGED
