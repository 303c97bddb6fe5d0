"""Keeping frames with their decisions, on a thread of its own so that the disk delays nobody."""

import logging
import threading
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from kaadar.model.card import Card
from kaadar.radar.description import Radar
from kaadar.server.arrivals import FrameFormat
from kaadar.server.background import Background
from kaadar.server.engine import BLOCK_OVERHEAD, Result
from kaadar.server.sinks import Sink
from kaadar.server.sinks.recordings import Entry, RecordingFolder
from kaadar.stream.decisions import decision_size
from kaadar.stream.settings import EVENTS, SPOTTING
from kaadar.wire.status import Recording

log = logging.getLogger(__name__)

MOST_QUEUED_BYTES = 24 * 2**20  # on their way to the thread
MOST_KEPT_BYTES = 16 * 2**20  # on their way into files
MOST_WINDOW_BYTES = 32 * 2**20  # of the frames that a next file would have to begin with
FILE_BYTES = 4 * 2**20
FILE_SECONDS = 2.0  # a crash costs what is younger than this
BEHIND_SECONDS = 2.0  # and at most this more, when the disk is slow: later frames are dropped
WAKE_SECONDS = 0.05
IDLE_SECONDS = 10.0
PROBLEM_SECONDS = 10.0


@dataclass
class _Clip:
    """One stream's frames on their way into a file."""

    format: FrameFormat
    window: int
    radar: Radar | None
    reserved: int  # bytes, for `recent`
    recent: deque[Entry]  # what the next frame's window, or the next unknown gesture, will hold
    touched: float = 0.0
    began: float = 0.0
    kept: list[Entry] = field(default_factory=list)
    kept_bytes: int = 0

    def continues(self, layout: FrameFormat, window: int, radar: Radar | None, seq: int) -> bool:
        if (self.format, self.window, self.radar) != (layout, window, radar):
            return False
        return not self.recent or 0 <= seq - self.recent[-1][1].seq - 1 <= EVENTS.most_bridged(
            window
        )


class Recorder(Sink):
    def __init__(self, folder: Path, only_unknown: bool, limit: int) -> None:
        self._folder = RecordingFolder(folder, limit)
        self._only_unknown = only_unknown
        self._states = ("unknown",) if only_unknown else ("known", "unknown", "filling")
        self._queue: deque[tuple[Result, int]] = deque()  # each with its size
        self._clips: dict[str, _Clip] = {}
        # Each of these has one thread that writes it, so none needs a lock.
        self._bytes_in = self._frames_in = self._overrun = 0
        self._bytes_out = self._frames_out = self._unwritten = self._written = 0
        self._kept_bytes = self._kept_frames = self._reserved = 0
        self._round_began = monotonic()
        self._trouble = ("", -PROBLEM_SECONDS)  # why frames were last dropped, and when
        self._thread = Background("recorder", self._work)

    @property
    def problem(self) -> str | None:  # type: ignore[override]
        cause, when = self._trouble
        return self._folder.problem or (cause if monotonic() - when < PROBLEM_SECONDS else None)

    def take(self, results: list[Result]) -> None:
        is_behind = monotonic() - self._round_began > BEHIND_SECONDS and self._waiting() > 0
        for result in results:
            wanted = self._wanted(result)
            if not (wanted or (result.card.window > 1 and result.blocks)):
                continue
            if is_behind or self._bytes_in - self._bytes_out > MOST_QUEUED_BYTES:
                self._overrun += wanted
                self._trouble = "not recording every frame: the disk is too slow", monotonic()
                continue
            size = result.size
            self._bytes_in, self._frames_in = self._bytes_in + size, self._frames_in + wanted
            self._queue.append((result, size))

    def progress(self) -> Recording:
        dropped = self._overrun + self._unwritten
        return Recording(self._written, dropped, self._folder.used, self._waiting())

    def close(self) -> None:
        self._thread.close()
        self._folder.close()

    def _waiting(self) -> int:
        return self._frames_in - self._frames_out + self._kept_frames

    def _wanted(self, result: Result) -> int:
        states = self._states_for(result.card)
        return sum(decision.state in states for decision in result.decisions)

    def _states_for(self, card: Card) -> tuple[str, ...]:
        """An unknown gesture is kept whole once it is over, and not window by window."""
        return () if self._only_unknown and card.gestures else self._states

    def _work(self, stopping: threading.Event) -> None:
        is_last = False
        while not is_last:
            is_last = stopping.wait(WAKE_SECONDS if self._clips else 5 * WAKE_SECONDS)
            self._round_began = now = monotonic()
            for _ in range(len(self._queue)):
                self._sort(*self._queue.popleft(), now)
            for name, clip in list(self._clips.items()):
                if is_last or now - clip.began > FILE_SECONDS:
                    self._write(clip)
                if now - clip.touched > IDLE_SECONDS:
                    self._end(name)

    def _sort(self, result: Result, size: int, now: float) -> None:
        decisions = iter(result.decisions)
        strange = deque(() if self._states_for(result.card) else result.strange)
        for block in result.blocks:
            for start in range(0, len(block.data), block.format.size):
                entry = block.data[start : start + block.format.size], next(decisions)
                if entry[1].state not in ("shed", "refused"):
                    self._add(entry, block.format, result.card, now)
                while strange and strange[0].stop == entry[1].seq + 1:
                    self._keep_whole(result.stream, strange.popleft())
        self._bytes_out += size
        self._frames_out += self._wanted(result)

    def _add(self, entry: Entry, layout: FrameFormat, card: Card, now: float) -> None:
        decision, window, radar = entry[1], card.window, card.radar
        name, is_wanted = decision.stream, decision.state in self._states_for(card)
        if name in self._clips and not self._clips[name].continues(
            layout, window, radar, decision.seq
        ):
            self._end(name)
        if name not in self._clips:
            held = window - 1 if self._states_for(card) else SPOTTING.longest_strange(window)
            reserved = held * _size([entry])
            if self._reserved and self._reserved + reserved > MOST_WINDOW_BYTES:
                self._unwritten += is_wanted
                self._trouble = "not recording every stream: their windows take too much room", now
                return
            self._reserved += reserved
            self._clips[name] = _Clip(layout, window, radar, reserved, deque(maxlen=held))
        clip = self._clips[name]
        clip.touched = now
        if is_wanted:
            self._keep(clip, entry, now)
        elif window > 1:
            self._write(clip)  # a clip must have no holes
        clip.recent.append(entry)

    def _keep(self, clip: _Clip, entry: Entry, now: float) -> None:
        entries = [entry]
        if not clip.kept:  # every file begins with a whole window, and so stands alone
            clip.began, entries = now, [*clip.recent, entry][-clip.window :]
        size = _size(entries)
        clip.kept += entries
        clip.kept_bytes += size
        self._kept_bytes += size
        self._kept_frames += len(entries)
        if clip.kept_bytes >= FILE_BYTES and len(clip.kept) >= 2 * clip.window - 1:
            self._write(clip)
        if self._kept_bytes > MOST_KEPT_BYTES:
            for each in self._clips.values():
                self._write(each)

    def _keep_whole(self, name: str, frames: range) -> None:
        if clip := self._clips.get(name):
            clip.kept = [entry for entry in clip.recent if entry[1].seq in frames]
            self._kept_frames += len(clip.kept)
            self._write(clip)

    def _write(self, clip: _Clip) -> None:
        # A clip that is too short to decide on is carried into the next file by `recent`.
        if len(clip.kept) >= clip.window:
            if self._folder.write(clip.kept, clip.format, clip.radar):
                self._written += len(clip.kept)
            else:
                self._unwritten += len(clip.kept)
        self._kept_bytes -= clip.kept_bytes
        self._kept_frames -= len(clip.kept)
        clip.kept, clip.kept_bytes = [], 0

    def _end(self, name: str) -> None:
        clip = self._clips.pop(name)
        self._write(clip)
        self._reserved -= clip.reserved


def _size(entries: list[Entry]) -> int:
    return sum(
        len(frame) + BLOCK_OVERHEAD + decision_size(len(decision.errors or ()))
        for frame, decision in entries
    )
