"""Counting the repetitions of a gesture while they are still being recorded."""

import numpy as np

from kaadar.motion.profiles import Array, Shape, moving_bins
from kaadar.motion.repetitions import Burst, Stretch, bursts_in, levels_of
from kaadar.motion.settings import MOTION
from kaadar.stream.settings import SPOTTING

FRAMES_KEPT = 4096  # a minute or two, which shows the level at rest and is quick to search


def repetitions_so_far(profiles: Array, shape: Shape, window: int) -> list[Burst]:
    """Those that are over. Unlike a gesture's finished recording, this one may hold none."""
    moving = moving_bins(profiles, shape)
    levels = levels_of(moving)
    return [
        burst
        for burst in bursts_in(Stretch(moving, levels, 0, len(levels)), window)
        if levels[burst.start : burst.stop].max() >= SPOTTING.moving_level
        and burst.stop + MOTION.tail * window <= len(levels)
    ]


class RepetitionCounter:
    """For a recording of any length, of which it keeps only the latest frames."""

    def __init__(self) -> None:
        self._profiles: list[Array] = []
        self._shape: Shape = (0, 0, 0)
        self._settled = 0

    def add(self, profiles: Array, shape: Shape) -> None:
        if len(profiles):
            self._profiles.append(profiles)
            self._shape = shape

    def count(self, window: int) -> int | None:
        """None before there are frames. Counting also lets the oldest frames go."""
        if not self._profiles:
            return None
        profiles = np.concatenate(self._profiles)
        bursts = repetitions_so_far(profiles, self._shape, window)
        count, cut = self._settled + len(bursts), max(len(profiles) - FRAMES_KEPT, 0)
        settled = [burst for burst in bursts if burst.start < cut]
        self._settled += len(settled)
        self._profiles = [profiles[max([cut, *(burst.stop for burst in settled)]) :]]
        return count
