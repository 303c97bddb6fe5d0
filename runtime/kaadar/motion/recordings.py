"""Whole recordings as profiles, and what their labels turn out to be: gestures or states."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from kaadar.motion.profiles import Array, Shape, moving_bins, resampled
from kaadar.motion.repetitions import (
    Burst,
    Stretch,
    are_gestures,
    are_strays,
    find_repetitions,
    levels_of,
)
from kaadar.motion.settings import MOTION


@dataclass(eq=False)
class Recording:
    name: str
    profiles: Array  # (frames, values)
    labels: Sequence[str | None]
    group: Hashable = None
    repetitions: list[tuple[str, Burst]] = field(default_factory=list)
    is_stray: bool = False  # some of it is unlike its gesture, and has lost its label

    def leave_out(self, stretch: Stretch) -> None:
        before, after = self.labels[: stretch.start], self.labels[stretch.stop :]
        self.labels, self.is_stray = [*before, *[None] * len(stretch), *after], True

    def at_stride(self, stride: float) -> "Recording":
        """At another frame rate, with one frame for every `stride`."""
        places = np.arange(0, len(self.profiles) - 0.99, stride)
        labels = [self.labels[at] for at in places.round().astype(int)]
        return Recording(self.name, resampled(self.profiles, places), labels, self.group)

    def runs(self) -> list[tuple[str | None, int, int]]:
        """Each label with its first frame, and the first after it."""
        runs, start = [], 0
        for label, run in groupby(self.labels):
            runs.append((label, start, start := start + len(list(run))))
        return runs


def mark_repetitions(
    recordings: Sequence[Recording], shape: Shape, window: int, told: Mapping[str, bool]
) -> set[str]:
    """Give the classes that are gestures, and note their repetitions in the recordings.

    `told` says of some labels whether they are gestures.
    """
    by_label: dict[str, list[tuple[Recording, Stretch]]] = defaultdict(list)
    for recording in recordings:
        moving = moving_bins(recording.profiles, shape)
        levels = levels_of(moving)
        for label, start, stop in recording.runs():
            if label is not None and told.get(label, True):
                by_label[label].append((recording, Stretch(moving, levels, start, stop)))
    gestures = set()
    for label, own in by_label.items():
        stretches = [stretch for _, stretch in own]
        found = find_repetitions(stretches, window)
        if label in told or _are_marked(own, window) or are_gestures(stretches, found, window):
            gestures.add(label)
            strays = are_strays(stretches, found, window)
            for (recording, stretch), bursts, is_stray in zip(own, found, strays, strict=True):
                if is_stray and not all(strays):
                    recording.leave_out(stretch)
                else:
                    recording.repetitions += [(label, burst) for burst in bursts]
    return gestures


def suggest_window(
    recordings: Sequence[Recording], shape: Shape, rate: float | None
) -> tuple[int, dict[str, float]] | None:
    """A window's frames, and each gesture's usual length; or None if there is no gesture."""
    recordings = [replace(each, repetitions=[]) for each in recordings]
    usual = MOTION.usual_window(rate)
    mark_repetitions(recordings, shape, max(usual, MOTION.usual_frames // 2), {})
    lengths = defaultdict(list)
    for label, burst in (each for recording in recordings for each in recording.repetitions):
        lengths[label].append(burst.stop - burst.start)
    medians = {label: float(np.median(own)) for label, own in lengths.items()}
    if not medians:
        return None
    return 4 * math.ceil(max(medians.values()) / (1 - MOTION.tail) / 4), medians


def _are_marked(own: list[tuple[Recording, Stretch]], window: int) -> bool:
    """Whether someone has marked short spans among frames that have no label."""
    are_alone = [each.stop < len(r.labels) and r.labels[each.stop] is None for r, each in own]
    length = np.median([len(each) for _, each in own])
    return bool(np.mean(are_alone) > 0.5 and length <= MOTION.longest_gesture * window)
