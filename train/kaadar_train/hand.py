"""A hand that makes gestures before a small 60 GHz radar, recorded as TI's tools would."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaadar.errors import SettingError
from kaadar.model.frames import Array
from kaadar.radar.ti_settings import from_cfg
from kaadar_train.echoes import Targets, as_words, echoes

SETTINGS = """\
% A simulated sensor: two receivers, 16 chirps of 64 samples, and 30 frames a second.
channelCfg 3 1 0
adcCfg 2 1
adcbufCfg -1 0 1 1 1
profileCfg 0 60 760 6 40 0 0 90 1 64 2000 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
frameCfg 0 0 16 0 33.333 1 0
lvdsStreamCfg -1 0 1 0
"""
RADAR = from_cfg(SETTINGS)
RATE = RADAR.frame_rate or 0.0

# Places are complex numbers, in metres: across the radar, and away from it.
HOME = 0.35j
PARTS = np.array([0, -0.03 - 0.04j, 0.01 - 0.06j, 0.03 - 0.04j, 0.1j])  # palm, fingers, wrist
PART_AMPLITUDES = np.array([12.0, 4.0, 5.0, 4.0, 6.0])  # at one metre
STILL_THINGS = {0.04j: 900.0, 0.5 + 1.1j: 60.0, -0.4 + 1.9j: 80.0}  # leakage, furniture, a wall
SWAY = 0.004  # of a hand at rest, in metres


class Gesture(NamedTuple):
    seconds: float
    path: Callable[[Array], Array]  # from the share of its time to the hand's way from home


def _bump(done: Array) -> Array:
    return np.sin(np.pi * done) ** 2


GESTURES = {
    "double_tap": Gesture(0.9, lambda done: -0.09j * _bump(2 * done)),
    "swipe_left": Gesture(0.7, lambda done: -0.26 * _bump(done)),
    "swipe_right": Gesture(0.7, lambda done: 0.26 * _bump(done)),
    "tap": Gesture(0.5, lambda done: -0.11j * _bump(done)),
}
UNSEEN = {
    "wiggle": Gesture(0.9, lambda done: 0.03j * np.sin(8 * np.pi * done) * np.sin(np.pi * done)),
}


class Hand:
    """Each call gives the next raw frames. No two performances are quite alike."""

    def __init__(self, seed: int | list[int] = 0) -> None:
        self._random, self._frames = np.random.default_rng(seed), 0
        self._home = HOME + self._random.uniform(-0.03, 0.03, 2) @ [1, 1j]

    def rest(self, seconds: float) -> Array:
        return self._record(Gesture(seconds, np.zeros_like))

    def perform(self, name: str) -> Array:
        seconds, path = (GESTURES | UNSEEN)[name]
        pace, size = self._random.uniform(0.85, 1.15, 2)
        return self._record(Gesture(seconds * pace, lambda done: size * path(done)))

    def repeat(self, name: str, times: int) -> tuple[Array, list[tuple[int, int]]]:
        """One uncut recording, and the first frame of each repetition with the first after it."""
        parts = [self.rest(self._random.uniform(1.2, 2))]
        for _ in range(times):
            parts += [self.perform(name), self.rest(self._random.uniform(1.2, 2))]
        ends = np.cumsum([len(part) for part in parts]).tolist()
        return np.concatenate(parts), list(zip(ends[:-1:2], ends[1::2], strict=True))

    def _record(self, gesture: Gesture) -> Array:
        count, instant = max(round(gesture.seconds * RATE), 1), 1e-3
        frames = np.arange(count) + 0.5 + np.array([[0], [instant]])
        seconds, self._frames = (self._frames + frames) / RATE, self._frames + count
        sway = SWAY * (np.sin(1.3 * seconds) + 1j * np.sin(2.1 * seconds))
        hand = (self._home + sway + gesture.path(frames / count))[..., None] + PARTS
        still = np.broadcast_to(list(STILL_THINGS), (2, count, len(STILL_THINGS)))
        places, later = np.concatenate([hand, still], axis=-1)
        ranges = np.abs(places)
        amplitudes = np.tile([*PART_AMPLITUDES, *STILL_THINGS.values()], (count, 1))
        amplitudes[:, : len(PARTS)] /= ranges[:, : len(PARTS)] ** 2
        speeds = (np.abs(later) - ranges) / instant * RATE
        targets = Targets(ranges, speeds, np.arctan2(places.real, places.imag), amplitudes)
        return as_words(echoes(RADAR, targets, self._random), RADAR)


def write_captures(folder: Path, seed: int) -> Iterator[tuple[Path, int]]:
    """Write a capture of each gesture into `train`, `test` and `unseen`, with the true spans."""
    splits = {"train": (GESTURES, 20), "test": (GESTURES, 10), "unseen": (UNSEEN, 10)}
    if taken := [str(folder / split) for split in splits if (folder / split).exists()]:
        raise SettingError(f"{taken[0]} exists already; choose another folder")
    for number, (split, (gestures, times)) in enumerate(splits.items()):
        rows = ["path,label,start,stop"]
        for index, name in enumerate(gestures):
            (folder / split / name).mkdir(parents=True)
            path = Path(split, name, "adc_data_Raw_0.bin")
            frames, spans = Hand([seed, number, index]).repeat(name, times)
            frames.astype("<i2").tofile(folder / path)
            rows += [f"{path.as_posix()},{name},{start},{stop}" for start, stop in spans]
            yield folder / path, times
        (folder / split / "profile.cfg").write_text(SETTINGS)
        (folder / f"{split}.csv").write_text("\n".join(rows) + "\n")
