"""Distorted views of windows of profiles: the same motion, at another pace, place and strength.

They need only NumPy, so training and a device draw them alike.
"""

import numpy as np

from kaadar.model.card import Intake
from kaadar.motion.profiles import Array, is_moving_bin
from kaadar.motion.settings import MOTION, profile_bins

BANK = 256  # of warps and of noise, made in advance, since fresh ones cost more than a view


class Viewer:
    """`surrounds` are (N, time, values), each with a margin before and after its window.

    `shift` and `stretch` are the largest, as shares, along time, range and Doppler.
    """

    def __init__(
        self,
        surrounds: Array,
        intake: Intake,
        shift: tuple[float, float, float],
        stretch: tuple[float, float, float],
        seed: int,
    ) -> None:
        self._surrounds, self._window, self._channels = surrounds, intake.window, intake.shape[0]
        self._shift, self._stretch = shift[0], stretch[0]
        self._random = np.random.default_rng(seed)
        speeds, ranges = profile_bins(intake.shape)
        self._warps = np.zeros((BANK, speeds + ranges, speeds + ranges), np.float32)
        self._warps[:, :speeds, :speeds] = self._warp(speeds, speeds // 2, shift[2], stretch[2])
        self._warps[:, speeds:, speeds:] = self._warp(ranges, ranges / 2, shift[1], stretch[1])
        self._is_still = np.pad(~is_moving_bin(speeds), (0, ranges)).astype(np.float32)
        self._noise = MOTION.grain * self._normal(
            BANK, intake.window, self._channels, speeds + ranges
        )
        knots = self._normal(BANK, 6) @ self._hats(np.linspace(0, 5, intake.window)[None], 6)[0]
        self._swells = MOTION.swell * knots[..., None, None]
        self._rooms = self._still_echoes()

    def __call__(self, positions: Array) -> Array:
        """A fresh view of each example, as (N, window, values)."""
        count, random = len(positions), self._random
        warps = self._warps[random.integers(BANK, size=count)]
        warped = self._in_time(positions).reshape(count, -1, len(self._is_still)) @ warps
        views: Array = warped.reshape(count, self._window, self._channels, -1)
        noise = self._noise[random.integers(BANK, size=count)]
        swells = self._swells[random.integers(BANK, size=count)]

        # A fainter echo, as of a smaller or more distant hand, sinks into the noise.
        sample = views[:, ::4, :, ::2].swapaxes(1, 2).reshape(count, 1, self._channels, -1)
        floors = np.sort(sample)[..., sample.shape[-1] // 4, None]
        raised = MOTION.raised_floor * self._uniform(count, 1, 1, 1)
        views -= floors
        rooms = self._rooms[random.integers(BANK, size=count)] - floors
        np.maximum(rooms, np.where(raised > 0, raised, -np.inf), out=rooms)
        np.maximum(views, rooms + noise, out=views)
        views *= np.exp(MOTION.contrast * self._normal(count, 1, 1, 1))
        views += swells
        views += random.random((count, 1, 1, 1), np.float32) * noise[::-1]
        gains = MOTION.bin_gain * self._normal(count, 1, 1, len(self._is_still))
        gains += MOTION.still_gain * self._normal(count, 1, 1, 1) * self._is_still
        views += floors + gains + MOTION.channel_gain * self._normal(count, 1, self._channels, 1)
        return views.reshape(count, self._window, -1)

    def _still_echoes(self) -> Array:
        """A bank of what stays throughout an example, moved in range. Some of it is empty."""
        chosen = self._surrounds[self._random.integers(len(self._surrounds), size=BANK)]
        steady = np.sort(chosen, axis=1)[:, int(MOTION.bin_quantile * chosen.shape[1])]
        rooms = steady.reshape(BANK, self._channels, -1) @ self._warps
        rooms += MOTION.room_gain * self._normal(BANK, 1, 1)
        rooms[round(MOTION.other_rooms * BANK) :] = -np.inf
        return rooms[:, None]

    def _in_time(self, positions: Array) -> Array:
        """Moved and at another pace, about the moment at which a gesture ends."""
        count, window, length = len(positions), self._window, self._surrounds.shape[1]
        end = window * (1 - MOTION.tail) - 1
        pace = (1 + self._stretch) ** self._uniform(count, 1)
        moved = (length - window) / 2 + end + self._shift * window * self._uniform(count, 1)
        places = (moved + pace * (np.arange(window) - end)).round().clip(0, length - 1).astype(int)
        views = self._surrounds[positions[:, None], places]
        coarse = np.flatnonzero(self._random.random(count) < MOTION.coarse_views)
        views[coarse, 1:-1:2] = (views[coarse, :-2:2] + views[coarse, 2::2]) / 2
        return views

    def _warp(self, bins: int, centre: float, shift: float, stretch: float) -> Array:
        scales = (1 + stretch) ** self._uniform(BANK, 1)
        places = (
            centre + scales * (np.arange(bins) - centre) + shift * bins * self._uniform(BANK, 1)
        )
        return self._hats(places.clip(0, bins - 1), bins)

    def _hats(self, places: Array, bins: int) -> Array:
        """For (N, M) places, the (N, bins, M) weights of linear interpolation."""
        return (1 - np.abs(places[:, None] - np.arange(bins)[:, None])).clip(min=0).astype("f")

    def _uniform(self, *shape: int) -> Array:
        return 2 * self._random.random(shape, np.float32) - 1

    def _normal(self, *shape: int) -> Array:
        return self._random.standard_normal(shape, np.float32)
