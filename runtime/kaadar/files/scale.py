"""The one rule by which `inspect` and `train` tell decibels from magnitudes."""

import numpy as np

from kaadar.model.card import Scale
from kaadar.model.frames import Array

# A value this low is a mark for "no data", such as -9999, since no decibel value ever is.
LEAST_DECIBELS = -900
# Resampling leaves magnitudes with small negative ripples, under this share of a frame's peak.
RIPPLE = 0.02
# Decibels may be mostly positive, but a few stray frames must not decide for all the others.
LEAST_SHARE = 0.1


class ScaleVote:
    def __init__(self) -> None:
        self._frames = self._negative = 0

    def add(self, frames: Array) -> None:
        """Count (N, channels, height, width) frames."""
        self._frames += len(frames)
        if frames.dtype.kind in "if":
            values = frames.reshape(len(frames), -1)
            peaks = values.max(axis=1, keepdims=True, where=np.isfinite(values), initial=0)
            negative = (values < -RIPPLE * peaks) & (values > LEAST_DECIBELS)
            self._negative += int((negative | np.isneginf(values)).any(axis=1).sum())

    @property
    def scale(self) -> Scale:
        return "db" if self._negative > LEAST_SHARE * self._frames else "magnitude"
