"""Batches for the features of motion: views of the examples, and of gestures that nobody made.

A gesture played backwards, with its speeds reversed, run into another or with its frames jumbled is
a class of its own for the labels' head alone. The features then tell such motions apart, so a
gesture that was never trained is less often taken for one that was, and is easier to enroll.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from kaadar.classes.copies import viewer_for
from kaadar.classes.examples import Examples, evenly
from kaadar.classes.kernels import squared_distances
from kaadar.classes.motions import surround
from kaadar.model.frames import Array
from kaadar.motion.repetitions import Burst
from kaadar.motion.settings import MOTION, profile_bins
from kaadar_train.features.centring import Centring
from kaadar_train.settings import INVENTION, AugmentationSettings

Repetition = tuple[Array, Burst]  # a recording's profiles, and where in them it lies
Invented = tuple[Array, int]  # profiles, and the first frame after their motion


class MotionAugmenter:
    def __init__(
        self, examples: Examples, centring: Centring, settings: AugmentationSettings, seed: int
    ) -> None:
        self._centring, self._settings = centring, settings
        self._random = np.random.default_rng(seed)
        self._view = viewer_for(examples.surrounds, examples.intake, settings, seed)
        invented = list(_invent(examples, self._random)) if settings.decoys else []
        self.extra_classes = len(invented)
        self._numbers = np.repeat(np.arange(len(invented)), [len(each) for each in invented])
        if invented:
            surrounds = np.concatenate(invented)
            self._view_invented = viewer_for(surrounds, examples.intake, settings, seed + 1)

    def draw(self, positions: Tensor) -> Tensor:
        return self._maps(self._view(positions.numpy()))

    def batch(self, positions: Tensor, targets: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """Two views of each example and of some invented gestures, and then a few empty windows."""
        views = [[self._view(positions.numpy())] for _ in range(2)]
        if self.extra_classes:
            count = min(round(self._settings.decoys * len(positions)), len(self._numbers))
            chosen = self._random.choice(len(self._numbers), count, replace=False)
            targets = torch.cat([targets, torch.from_numpy(classes + self._numbers[chosen])])
            for own in views:
                own.append(self._view_invented(chosen))
        maps = self._maps(np.concatenate([part for own in views for part in own]))
        empty = self.empty_maps(INVENTION.empty_a_batch)
        return torch.cat([maps, empty]), targets

    def empty_maps(self, count: int) -> Tensor:
        """Windows of noise alone, more or less grainy."""
        shape = count, self._centring.intake.window, self._centring.map_shape[0]
        grain = self._random.random((count, 1, 1), np.float32)
        return self._maps(grain * self._random.standard_normal(shape, np.float32))

    def _maps(self, windows: Array) -> Tensor:
        return self._centring.maps(torch.from_numpy(windows))


def _invent(examples: Examples, random: np.random.Generator) -> Iterator[Array]:
    """The surrounds of each made-up class that is not just like a real one."""
    intake, window = examples.intake, examples.intake.window
    speeds = profile_bins(intake.shape)[0]
    by_name: dict[str, list[Repetition]] = {name: [] for name in sorted(examples.gestures)}
    for recording in examples.recordings:
        for name, burst in recording.repetitions:
            first = max(burst.start - 2 * window, 0)
            near = recording.profiles[first : burst.stop + 2 * window]
            by_name[name].append((near, Burst(burst.start - first, burst.stop - first, 0)))
    every = [each for own in by_name.values() for each in own]

    def mirrored(profiles: Array, burst: Burst) -> Invented:
        by_channel = profiles.reshape(len(profiles), intake.shape[0], -1).copy()
        by_channel[..., :speeds] = by_channel[..., (speeds // 2 * 2 - np.arange(speeds)) % speeds]
        return by_channel.reshape(profiles.shape), burst.stop

    def backwards(profiles: Array, burst: Burst) -> Invented:
        return profiles[::-1], len(profiles) - burst.start

    def undone(profiles: Array, burst: Burst) -> Invented:
        return backwards(mirrored(profiles, burst)[0], burst)

    def run_on(profiles: Array, burst: Burst) -> Invented:
        earlier, its = every[random.integers(len(every))]
        joined = np.concatenate([earlier[: its.stop], profiles[max(burst.start - 1, 0) :]])
        return joined, len(joined) - (len(profiles) - burst.stop)

    def jumbled(profiles: Array, burst: Burst) -> Invented:
        shuffled = profiles.copy()
        random.shuffle(shuffled[burst.start : burst.stop])
        return shuffled, burst.stop

    def cut(own: list[Repetition], change: Callable[[Array, Burst], Invented]) -> Array:
        made = (change(*own[at]) for at in evenly(np.arange(len(own)), INVENTION.most_examples))
        tail = round(MOTION.tail * window)
        return np.stack([surround(profiles, stop + tail, window) for profiles, stop in made])

    real = [
        _outline(cut(own, lambda p, burst: (p, burst.stop)), examples) for own in by_name.values()
    ]
    for own in by_name.values():
        for change in (mirrored, backwards, undone, run_on, jumbled):
            surrounds = cut(own, change)
            if not any(_is_like(_outline(surrounds, examples), other) for other in real):
                yield surrounds


def _outline(surrounds: Array, examples: Examples) -> Array:
    """The Doppler profiles in each window, smoothed over time and less their means."""
    intake, margin = examples.intake, examples.time_margin
    windows = surrounds[:, margin : margin + intake.window]
    by_channel = windows.reshape(*windows.shape[:2], intake.shape[0], -1)
    speeds = by_channel[..., : profile_bins(intake.shape)[0]]
    phases = np.array_split(speeds, min(INVENTION.phases, intake.window), axis=1)
    outline = np.stack([phase.mean(axis=1) for phase in phases], axis=1)
    outline = (outline - outline.mean(axis=1, keepdims=True)).reshape(len(outline), -1)
    return outline / (np.linalg.norm(outline, axis=1, keepdims=True) + 1e-12)


def _is_like(made: Array, real: Array) -> bool:
    """Whether made-up windows lie as near to a class's as these do to each other."""
    own = np.diag(np.full(len(real), np.inf))
    usual = np.median((squared_distances(real, real) + own).min(axis=1))
    return bool(np.median(squared_distances(made, real).min(axis=1)) <= INVENTION.alike * usual)
