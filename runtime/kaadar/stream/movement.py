"""Whether anything moves before a sensor, frame by frame and with no model."""

import math

import numpy as np

from kaadar.motion.profiles import Array, activity_of
from kaadar.motion.settings import MOTION
from kaadar.stream.settings import SPOTTING


class Movement:
    """Follows each Doppler bin's level at rest, and the latest burst above it.

    `began` and `last` are that burst's first and latest frames.
    """

    def __init__(self) -> None:
        self.began = self.last = -math.inf
        self._rest: Array | None = None
        self._frames, self._recent = 0, (0.0, 0.0)

    def step(self, moving: Array, seq: int, gap: float) -> None:
        """Take in a frame's `moving_bins`. A burst goes on over `gap` quiet frames."""
        if self._rest is None:
            self._rest = moving.copy()
        excess = moving - self._rest
        # A running quantile, which settles within the first frames and then hardly moves.
        self._frames += 1
        pace = max(SPOTTING.first_pace / self._frames, SPOTTING.least_pace)
        self._rest += np.where(
            excess < 0, pace * (MOTION.bin_quantile - 1), pace * MOTION.bin_quantile
        )
        activity = float(activity_of(excess))
        if activity + sum(self._recent) > 3 * SPOTTING.moving_level:
            if seq - self.last > 1 + gap:
                self.began = seq - 1  # the mean of three frames lags by one
            self.last = seq
        self._recent = self._recent[1], activity
