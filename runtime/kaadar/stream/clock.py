"""A stream's frame rate, measured from the times of its frames, and its pauses."""

import math
import statistics
from collections import deque

from kaadar.model.card import Intake
from kaadar.motion.profiles import stride_for
from kaadar.motion.settings import MOTION
from kaadar.stream.age import is_coarse
from kaadar.stream.settings import EVENTS

LAP_FRAMES = 4  # a link may hand frames over in pairs, so single gaps say little
LAPS = 7  # their median outlasts a stall or two


class Clock:
    """`stride` is how many of the stream's frames make one of the model's.

    A recording that states its `rate` is not timed.
    """

    def __init__(self, intake: Intake, rate: float | None = None, is_timed: bool = True) -> None:
        self._intake, self._is_timed = intake, is_timed
        self._periods: deque[float] = deque(maxlen=LAPS)
        self._last = self._lap = (-1, 0.0)  # a frame's `seq` and its time
        self._set(rate)

    @property
    def mismatch(self) -> str | None:
        """What is wrong with the rate, if resampling cannot mend it and it is no mere replay."""
        rate, wanted = self.rate, self._intake.rate
        stride = stride_for(rate, wanted)
        is_replay = self._is_timed and stride > EVENTS.replay_speed
        if stride == self.stride or is_replay or not (rate and wanted):
            return None
        return f"comes at {rate:.3g} frames a second, but the model was trained at {wanted:.3g}"

    def follows_pause(self, seq: int, time: float) -> bool:
        """Note a frame, and say whether it comes so late that the earlier ones no longer count."""
        last_seq, last_time = self._last
        if not self._is_timed or (time == last_time and seq > last_seq >= 0):
            return False  # the frames of one message share a time
        self._last = seq, time
        if seq <= last_seq or last_seq < 0:
            self._lap = seq, time
            return False
        # A frame is late by the pace that held before it.
        longest, period = self._longest_pause, self._period
        if (frames := seq - self._lap[0]) >= LAP_FRAMES:
            self._periods.append((time - self._lap[1]) / frames)
            self._lap = seq, time
            if len(self._periods) > 1:
                usual = statistics.median_low(self._periods)
                self._set(1 / usual if usual > 0 else None)
        is_late = time - last_time - (seq - last_seq) * period > longest
        return is_late and not is_coarse(time, longest)

    def _set(self, rate: float | None) -> None:
        self.rate, stride = rate, stride_for(rate, self._intake.rate)
        can_resample = 1 / MOTION.most_resampled <= stride <= MOTION.most_resampled
        self.stride = stride if can_resample and self._intake.profiled else 1.0
        periods = [1 / each for each in (rate, self._intake.rate) if each] or [math.inf]
        self._period = max(periods)
        self._longest_pause = max(EVENTS.pause_seconds, self._intake.window * min(periods))
