"""Whether anything moves before a sensor, frame by frame and with no model."""

import math
from functools import cache

import numpy as np

from kaadar.motion.profiles import Array, activity_of
from kaadar.motion.settings import MOTION
from kaadar.stream.settings import SPOTTING

_ZERO = np.zeros(1, np.float32)  # NumPy compares with an array sooner than with a number


@cache
def _steps(pace: float) -> Array:
    """Down and up, in the ratio that settles on the quantile."""
    return np.array([pace * (MOTION.bin_quantile - 1), pace * MOTION.bin_quantile], np.float32)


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
        self._rest += _steps(pace).take(excess >= _ZERO)
        activity = float(activity_of(excess))
        if activity + self._recent[0] + self._recent[1] > 3 * SPOTTING.moving_level:
            if seq - self.last > 1 + gap:
                self.began = seq - 1  # the mean of three frames lags by one
            self.last = seq
        self._recent = self._recent[1], activity
