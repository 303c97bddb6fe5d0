"""What a capture shows over time, in bounded memory: enough to see that it is decoded rightly."""

from typing import NamedTuple

import numpy as np

from kaadar.radar.description import FrontEnd, Radar
from kaadar.radar.maps import form_maps
from kaadar.radar.words import Array

MOST_COLUMNS = 1800
# The transmitter leaks straight into the receiver, and shows as a still echo up to this range.
LEAKAGE_METRES = {"TI": 0.12, "Infineon": 0.1, "Acconeer": 0.06}
WINDOW_REACH = 1  # bins, to which a Hann window spreads an echo on either side


class Echo(NamedTuple):
    strength: float
    range: float  # m
    speed: float  # m/s


class Overview:
    """`by_range` and `by_speed` have a row for every `step` frames, with their strongest echoes."""

    def __init__(self, radar: Radar) -> None:
        self.radar, self.frames, self.step = radar, 0, 1
        self._front_end = FrontEnd(radar, len(radar.ranges))
        self._peaks = np.zeros(self._front_end.map_shape[1:], np.float32)
        self._rows: list[Array] = []

    def add(self, frames: Array) -> None:
        maps = np.nan_to_num(form_maps(frames, self._front_end)[:, 0], posinf=0)
        self._peaks = np.maximum(self._peaks, maps.max(axis=0))
        for row in np.hstack([maps.max(axis=2), maps.max(axis=1)]):
            if self.frames % self.step:
                np.maximum(self._rows[-1], row, out=self._rows[-1])
            else:
                if len(self._rows) == MOST_COLUMNS:
                    self._rows = list(map(np.maximum, self._rows[::2], self._rows[1::2]))
                    self.step *= 2
                self._rows.append(row.copy())
            self.frames += 1

    @property
    def by_range(self) -> Array:
        return np.array(self._rows)[:, : self._front_end.bins]

    @property
    def by_speed(self) -> Array:
        return np.array(self._rows)[:, self._front_end.bins :]

    def strongest(self) -> Echo:
        """Of any frame, leaving out the antenna's own leakage."""
        radar, peaks, still = self.radar, self._peaks.copy(), self.radar.chirps // 2
        profile = peaks[:, still]
        leaked = int(np.searchsorted(radar.ranges, LEAKAGE_METRES[radar.maker]))
        leaked = leaked if radar.points else max(leaked, 1 + WINDOW_REACH)
        while 0 < leaked < len(profile) and profile[leaked] < profile[leaked - 1]:
            leaked += 1  # the leakage's far slope
        slow = slice(max(still - WINDOW_REACH, 0), still + WINDOW_REACH + 1)
        if leaked < len(profile):
            peaks[:leaked, slow] = 0
        if radar.sampling == "complex" and not radar.points:  # the last bins lie just before 0 m
            peaks[-1 - WINDOW_REACH :, slow] = 0
        row, column = np.unravel_index(peaks.argmax(), peaks.shape)
        return Echo(float(peaks[row, column]), radar.ranges[row], radar.speeds[column])
