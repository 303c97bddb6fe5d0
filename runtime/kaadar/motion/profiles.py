"""Each frame is reduced once to how strong each speed is, and how much moves at each range."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaadar.model.card import Scale
from kaadar.motion.settings import MOTION, profile_bins

Array = NDArray[Any]
Shape = tuple[int, int, int]

# As arrays, which NumPy multiplies by sooner than by numbers.
TINY, HALF, FLOOR = (np.array(each, np.float32) for each in (1e-30, 0.5, MOTION.floor))


def is_moving_bin(count: int) -> Array:
    """Standing still lies in the middle of the Doppler bins, and leaks into those beside it."""
    reach = 2 if count >= 32 else 1 if count >= 6 else -1
    return np.abs(np.arange(count) - count // 2) > reach


def profiles_of(frames: Array, scale: Scale) -> Array:
    """(N, channels, ranges, Doppler bins) float32 to (N, values) logarithms of magnitudes.

    The values are each channel's Doppler profile and then its range profile. Still echoes are left
    out of the second, since they show the room and where the hand happens to rest.
    """
    over_ranges, over_moving, pooling = _weights(frames.shape[2:])
    with np.errstate(over="ignore", invalid="ignore"):  # such a frame is refused afterwards
        if scale == "db":
            power = np.exp(frames * np.float32(np.log(10) / 10))
        else:
            power = np.abs(frames) if scale == "power" else np.square(frames)
        by_range = power @ over_moving
        profiles = np.concatenate([over_ranges @ power, by_range], axis=2)
        profiles = profiles if pooling is None else profiles @ pooling
        profiles += (by_range @ over_ranges * FLOOR + TINY)[..., None]
        return np.log(profiles, out=profiles).reshape(len(frames), -1) * HALF


def moving_bins(profiles: Array, shape: Shape) -> Array:
    """The first channel's Doppler profile, without the still echoes."""
    return profiles.take(_moving_bins(shape), axis=-1)


def activity_of(excess: Array) -> Array:
    """How much moves, in nepers, from how far each of the `moving_bins` is above its level at rest.

    A large, still hand raises the noise in every bin alike, and that counts only half.
    This sorts `excess` in place.
    """
    excess.sort()
    return excess.dot(_activity_weights(excess.shape[-1]))


def resampled(rows: Array, places: Array) -> Array:
    """Rows at fractional places along the first axis."""
    before = places.astype(int)
    first, second = rows[before], rows[np.minimum(before + 1, len(rows) - 1)]
    return first + (second - first) * (places - before).astype(np.float32)[:, None]


def stride_for(rate: float | None, wanted: float | None) -> float:
    """How many frames at `rate` make one at the model's, or 1 if that is near enough or unknown."""
    stride = rate / wanted if rate and wanted else 1.0
    return 1.0 if 1 / MOTION.same_rate < stride < MOTION.same_rate else stride


@lru_cache(maxsize=8)
def _weights(sides: tuple[int, int]) -> tuple[Array, Array, Array | None]:
    (ranges, speeds), kept = sides, profile_bins((1, *sides))
    is_moving, pooling = is_moving_bin(speeds), None
    if kept != (speeds, ranges):
        by_speed = np.round((np.arange(speeds) - speeds // 2) * kept[0] / speeds) + kept[0] // 2
        by_range = kept[0] + np.arange(ranges) * kept[1] // ranges
        cells = np.concatenate([by_speed.clip(0, kept[0] - 1), by_range])
        pooling = cells[:, None] == np.arange(sum(kept))
        pooling = (pooling / pooling.sum(axis=0)).astype(np.float32)
    return (
        np.full(ranges, 1 / ranges, np.float32),
        (is_moving / is_moving.sum()).astype("f"),
        pooling,
    )


@lru_cache(maxsize=8)
def _moving_bins(shape: Shape) -> Array:
    return np.flatnonzero(is_moving_bin(profile_bins(shape)[0]))


@lru_cache(maxsize=8)
def _activity_weights(count: int) -> Array:
    """For sorted bins: the strongest quarter, less half the lower quartile."""
    weights, strongest = np.zeros(count, np.float32), -(-count // 4)
    weights[-strongest:] = 1 / strongest
    weights[count // 4] -= 0.5
    return weights
