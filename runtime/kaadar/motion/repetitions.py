"""Finding the repetitions of a gesture in recordings that nobody has cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from kaadar.motion.profiles import Array, activity_of
from kaadar.motion.settings import MOTION

PHASES = 4  # of a window, by which repetitions are compared; any finer, and their pace would count


class Burst(NamedTuple):
    """Frames `start` up to but not including `stop`."""

    start: int
    stop: int
    mass: float  # its activity above rest, summed


@dataclass(frozen=True)
class Stretch:
    """The frames of a recording that one label covers."""

    moving: Array  # the whole recording's `moving_bins`
    levels: Array  # and its `levels_of`
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start


def levels_of(moving: Array) -> Array:
    """From a recording's `moving_bins`: its activity over three frames, above that at rest."""
    activity = activity_of(moving - np.quantile(moving, MOTION.bin_quantile, axis=0))
    smooth = np.convolve(np.pad(activity, 1, "edge"), np.ones(3) / 3, "valid")
    return smooth - np.quantile(smooth, MOTION.rest_quantile)


def find_repetitions(stretches: Sequence[Stretch], window: int) -> list[list[Burst]]:
    """The repetitions in each stretch of one gesture. A short stretch holds exactly one."""
    are_single = [len(each) <= MOTION.longest_single * window for each in stretches]
    found = list(map(_candidates, stretches, are_single, repeat(window)))
    usual = _usual_mass([burst for own in found for burst in own])
    return [
        own if is_single else _apart(own, usual, window)
        for is_single, own in zip(are_single, found, strict=True)
    ]


def bursts_in(stretch: Stretch, window: int) -> list[Burst]:
    """The same for one stretch that may hold any number, however short it is."""
    found = _candidates(stretch, False, window)
    return _apart(found, _usual_mass(found), window)


def are_gestures(stretches: Sequence[Stretch], found: Sequence[list[Burst]], window: int) -> bool:
    """Whether a class is short bursts that resemble each other, and not a lasting state."""
    bursts = [(each, burst) for each, own in zip(stretches, found, strict=True) for burst in own]
    if len(bursts) < 2 or len(bursts) * MOTION.longest_pause * window < sum(map(len, stretches)):
        return False
    peak = np.median([each.levels[burst.start : burst.stop].max() for each, burst in bursts])
    length = np.median([burst.stop - burst.start for _, burst in bursts])
    is_inside = np.mean([_is_between_pauses(each.levels, burst) for each, burst in bursts]) > 0.5
    return bool(
        peak >= MOTION.least_peak
        and length <= MOTION.longest_gesture * window
        and is_inside
        and likenesses(bursts, window).mean() >= MOTION.least_likeness
    )


def are_strays(
    stretches: Sequence[Stretch], found: Sequence[list[Burst]], window: int
) -> list[bool]:
    """Which stretches have several bursts that are chance movements, and not one gesture."""
    bursts = [(each, burst) for each, own in zip(stretches, found, strict=True) for burst in own]
    if not bursts:
        return [False] * len(stretches)
    parts = np.split(likenesses(bursts, window), np.cumsum([len(own) for own in found])[:-1])
    return [len(own) > 2 and own.mean() < MOTION.least_likeness for own in parts]


def likenesses(bursts: Sequence[tuple[Stretch, Burst]], window: int) -> Array:
    """How each burst's speeds over time correlate with those of the others, from -1 to 1."""
    moments = round(MOTION.tail * window) + np.arange(-window, 0)
    pictures = np.stack([each.moving.take(b.stop + moments, 0, mode="clip") for each, b in bursts])
    phases = np.array_split(pictures, min(PHASES, window), axis=1)
    pictures = np.stack([phase.mean(axis=1) for phase in phases], axis=1)
    for axis in (1, 2):  # every burst is louder than its surroundings, and that says nothing
        pictures -= pictures.mean(axis=axis, keepdims=True)
    vectors = pictures.reshape(len(pictures), -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    return np.sum(vectors * (vectors.sum(axis=0) - vectors), axis=1) / max(len(vectors) - 1, 1)


def _is_between_pauses(levels: Array, burst: Burst) -> bool:
    """And not cut out of a longer motion by a label, or by the recording's end."""
    beside = [at for at in (burst.start - 1, burst.stop) if 0 <= at < len(levels)]
    is_over, peak = burst.stop < len(levels), levels[burst.start : burst.stop].max()
    return is_over and bool(levels[beside].max() < MOTION.pause_level * peak)


def _usual_mass(bursts: list[Burst]) -> float:
    masses = np.sort([0, *(burst.mass for burst in bursts)])
    return masses[np.searchsorted(masses.cumsum(), masses.sum() / 2)]  # faint ones count little


def _candidates(stretch: Stretch, is_single: bool, window: int) -> list[Burst]:
    levels = stretch.levels[stretch.start : stretch.stop]
    peak = levels.max() if is_single else np.quantile(levels, MOTION.peak_quantile)
    active = np.flatnonzero(levels > MOTION.burst_level * max(peak, MOTION.least_peak))
    runs = np.split(active, 1 + np.flatnonzero(np.diff(active) > 1 + MOTION.burst_gap * window))
    bursts = [
        Burst(
            stretch.start + int(run[0]), stretch.start + int(run[-1]) + 1, float(levels[run].sum())
        )
        for run in runs
        if len(run)
    ]
    whole = Burst(stretch.start, stretch.stop, 0.0)  # for a motion that is too slow to stand out
    return [max(bursts, key=lambda burst: burst.mass, default=whole)] if is_single else bursts


def _apart(bursts: list[Burst], usual: float, window: int) -> list[Burst]:
    """Of two that end within a window of each other, the weaker is the hand coming or going."""
    kept: list[Burst] = []
    for burst in (each for each in bursts if each.mass >= MOTION.least_mass * usual):
        if not kept or burst.stop - kept[-1].stop >= window:
            kept.append(burst)
        elif burst.mass > kept[-1].mass:
            kept[-1] = burst
    return kept
