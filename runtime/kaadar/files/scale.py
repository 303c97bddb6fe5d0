"""The one rule by which every command tells decibels from magnitudes."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from kaadar.files.datasets import Chunk
from kaadar.model.card import Scale
from kaadar.model.frames import LEAST_DECIBELS, Array

log = logging.getLogger(__name__)

# Resampling leaves magnitudes with small negative ripples, under this share of a frame's peak.
RIPPLE = 0.02
# Decibels may be mostly positive, but a few stray frames must not decide for all the others.
LEAST_SHARE = 0.1
# I and Q each average out to about zero, within this share of their spread; decibels seldom do.
CENTRED = 0.1
FRAMES_CHECKED = 256  # enough to tell, without slowing a long run


class ScaleVote:
    def __init__(self) -> None:
        self.frames = self._negative = self._centred = 0

    def add(self, frames: Array) -> None:
        """Count (N, channels, height, width) frames."""
        self.frames += len(frames)
        if frames.dtype.kind in "if":
            values = frames.reshape(len(frames), -1)
            peaks = values.max(axis=1, keepdims=True, where=np.isfinite(values), initial=0)
            negative = (values < -RIPPLE * peaks) & (values > LEAST_DECIBELS)
            self._negative += int((negative | np.isneginf(values)).any(axis=1).sum())
            if frames.shape[1] == 2:
                with np.errstate(all="ignore"):
                    offsets = np.abs(values.mean(axis=1, dtype=float)) / values.std(1, dtype=float)
                self._centred += int((offsets < CENTRED).sum())

    @property
    def may_be_i_and_q(self) -> bool:
        return 2 * self._centred > self.frames

    @property
    def scale(self) -> Scale:
        return "db" if self._negative > LEAST_SHARE * self.frames else "magnitude"


def warn_of_decibels(chunks: Iterable[Chunk], scale: Scale) -> Iterator[Chunk]:
    """Pass chunks on, and say why if a model in `scale` is bound to call them unknown."""
    vote = ScaleVote()
    for chunk in chunks:
        if (
            scale in ("magnitude", "power")
            and vote.frames < FRAMES_CHECKED
            and not chunk.file.capture
        ):
            vote.add(chunk.frames[:FRAMES_CHECKED])
        yield chunk
    if vote.scale == "db":
        log.warning(
            "the model takes a %s, but frames have negative values. If they are decibels, convert "
            "them; if they are I and Q, mark that axis with Q in --axes",
            scale,
        )
