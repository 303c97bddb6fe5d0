"""The last frames of a stream, for models that recognise motion."""

import math

import numpy as np

from kaadar.model.card import Intake
from kaadar.model.frames import Frames
from kaadar.motion.profiles import resampled
from kaadar.motion.settings import MOTION
from kaadar.stream.settings import EVENTS

SPARE_BYTES = 2**12  # past the rows that are needed, so that those are seldom moved to the front


def rows_kept(intake: Intake) -> int:
    """A stream that is faster than its model needs more frames than the window has."""
    fastest = MOTION.most_resampled if intake.profiled and intake.rate else 1
    return math.ceil(fastest * intake.window) + SPARE_BYTES // (4 * math.prod(intake.row_shape))


class Window:
    """Bridges a few lost frames; a longer gap, or a `seq` that does not rise, restarts it."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._most_bridged = intake, EVENTS.most_bridged(intake.window)
        self._rows = np.empty((0, 0), np.float32)  # made when the first frame comes
        self._filled, self._seq = 0, -1

    def clear(self) -> None:
        self._filled = 0

    def push(self, row: Frames, seq: int, stride: float = 1.0) -> Frames | None:
        """Add a flattened frame, and give the window that it ends, or None while still filling.

        The window has a row for every `stride` frames, and holds only until the next push.
        """
        lost, self._seq = seq - self._seq - 1, seq
        if not 0 <= lost <= self._most_bridged:
            self._filled = 0
        elif lost and self._filled:
            before = self._rows[self._filled - 1].copy()
            for share in np.arange(1, lost + 1) / (lost + 1):
                self._append(before + (row - before) * share)
        self._append(row)
        length, filled = self._intake.window, self._filled
        if (length - 1) * stride > filled - 1:
            return None
        if stride == 1:
            return self._rows[filled - length : filled]
        return resampled(self._rows[:filled], filled - 1 - stride * np.arange(length)[::-1])

    def _append(self, row: Frames) -> None:
        if self._filled == len(self._rows):
            if not self._filled:
                self._rows = np.empty((rows_kept(self._intake), len(row)), np.float32)
            else:
                spare = max(SPARE_BYTES // row.nbytes, 1)
                self._rows[:-spare], self._filled = self._rows[spare:], self._filled - spare
        self._rows[self._filled] = row
        self._filled += 1
