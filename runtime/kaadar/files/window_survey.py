"""The window that suits a data set, from the lengths of the repetitions in it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from kaadar.files.datasets import Chunk
from kaadar.files.layout import Layout
from kaadar.files.scale import ScaleVote
from kaadar.files.survey import UNLABELLED
from kaadar.model.frames import Array, as_float32
from kaadar.motion.profiles import Shape, profiles_of
from kaadar.motion.recordings import Recording, suggest_window
from kaadar.radar.description import FrontEnd
from kaadar.radar.maps import form_maps

FEWEST_FRAMES = 16  # of a recording that could hold a gesture
MOST_VALUES = 2**27  # of frames that are looked at, which takes about a second


class WindowSurvey:
    def __init__(self, layout: Layout) -> None:
        self._layout, self.rate = layout, layout.rate
        self._shape: Shape | None = None
        self._recordings: list[tuple[list[Array], list[str | None]]] = []
        self._values: dict[str | None, int] = defaultdict(int)

    def watch(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Pass chunks on, and keep the profiles of each label's first recordings."""
        is_kept = False
        for chunk in chunks:
            label = next(filter(None, chunk.labels), None)
            if chunk.first == 0:
                is_kept = chunk.file.rows >= FEWEST_FRAMES or chunk.file.holds_clips
                self._recordings += [([], [])] if is_kept else []
            self._values[label] += chunk.frames.size * is_kept
            if is_kept and self._values[label] < MOST_VALUES:
                self._add(chunk)
            yield chunk

    def suggestion(self) -> tuple[int, dict[str, float]] | None:
        """A window's frames, and each gesture's usual length; or None if there is no gesture."""
        if self._shape is None:
            return None
        recordings = [Recording("", np.concatenate(p), own) for p, own in self._recordings if p]
        return suggest_window(recordings, self._shape, self.rate)

    def _add(self, chunk: Chunk) -> None:
        frames, vote = chunk.frames, ScaleVote()
        if capture := chunk.file.capture:
            frames = form_maps(frames, FrontEnd(capture.radar, len(capture.radar.ranges)))
        vote.add(frames)
        profiles = profiles_of(as_float32(frames), vote.scale)
        self._shape, self.rate = (
            self._shape or frames.shape[1:],
            self.rate or self._layout.rate_of(chunk.file),
        )
        if frames.shape[1:] == self._shape and np.isfinite(profiles).all():
            self._recordings[-1][0].append(profiles)
            is_named = chunk.source.spans or chunk.file.labels
            self._recordings[-1][1].extend(chunk.labels if is_named else [UNLABELLED] * len(frames))
