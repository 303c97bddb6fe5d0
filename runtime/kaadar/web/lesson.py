"""Gathering the examples of one class while someone performs it, or shows it."""

from itertools import pairwise
from time import monotonic
from typing import Any

import numpy as np

from kaadar.model.card import Card
from kaadar.model.frames import Array
from kaadar.stream.counting import repetitions_so_far
from kaadar.web.examples import Example
from kaadar.web.scope import Scope
from kaadar.web.settings import PAGE


class Lesson:
    """With no `name` it shows what is no class. With no `stream`, it takes whichever sends."""

    def __init__(self, name: str | None, is_gesture: bool, stream: str | None, card: Card) -> None:
        self.name, self.is_gesture, self.card = name, is_gesture, card
        self.is_recording = True
        self.examples: list[Example] = []
        self.dropped: set[str] = set()
        self._wanted = stream
        self._scope: Scope | None = None
        self._rows: list[Array] = []
        self._frames = self._count = 0
        self._counted = 0.0
        row_bytes = 4 * int(np.prod(card.row_shape))
        most = PAGE.lesson_frames if is_gesture else PAGE.lesson_examples * card.window
        self._most = max(min(most, PAGE.lesson_frames, PAGE.lesson_bytes // row_bytes), card.window)

    @property
    def kept(self) -> list[Example]:
        return [each for each in self.examples if each.id not in self.dropped]

    def take(self, scope: Scope, rows: Array) -> None:
        following = self._scope
        is_free = following is None or following.is_silent or following.name == scope.name
        if self.is_recording and is_free and self._wanted in (None, scope.name) and len(rows):
            self._scope = scope
            self._rows.append(rows[: self._most - self._frames])
            self._frames += len(self._rows[-1])
            if self._frames == self._most:
                self.stop()

    def count(self) -> None:
        if self.is_recording and self._rows and monotonic() > self._counted + PAGE.count_seconds:
            self._count = len(self._cut()) if self.is_gesture else self._frames // self._window()
            self._counted = monotonic()

    def stop(self, examples: list[Example] | None = None) -> None:
        """End the recording, or put examples from elsewhere in its place."""
        if self.is_recording:
            self.examples = examples or (self._cut() if self._rows else [])
            self.is_recording, self._rows = False, []

    def state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "gesture": self.is_gesture,
            "recording": self.is_recording,
            "stream": self._scope.name if self._scope else self._wanted,
            "frames": self._frames,
            "full": self._frames == self._most,
            "count": self._count if self.is_recording else len(self.kept),
            "examples": [(each.id, each.id not in self.dropped) for each in self.examples],
        }

    def _window(self) -> int:
        return round(self.card.window * (self._scope.stride if self._scope else 1))

    def _cut(self) -> list[Example]:
        """A gesture's recording is cut within its pauses, and any other into windows."""
        assert self._scope
        self._rows = [rows := np.concatenate(self._rows)]
        name, stride, window = self._scope.name, self._scope.stride, self._window()
        if not self.is_gesture:
            starts = range(0, len(rows) - window + 1, window)
            return [Example(rows[start : start + window], name, stride) for start in starts]
        bursts = repetitions_so_far(rows[:, 0, 0], self.card.shape, window)
        cuts = [0, *((a.stop + b.start) // 2 for a, b in pairwise(bursts)), len(rows)]
        return [
            Example(rows[first:end], name, stride, slice(burst.start - first, burst.stop - first))
            for burst, (first, end) in zip(bursts, pairwise(cuts), strict=False)
        ]
