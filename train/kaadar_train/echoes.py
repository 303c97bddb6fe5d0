"""What an FMCW radar samples of point targets, and the words that TI's card makes of that."""

from typing import NamedTuple

import numpy as np

from kaadar.model.frames import Array
from kaadar.radar.description import Radar

NOISE = 4.0  # in steps of the converter, for I and for Q


class Targets(NamedTuple):
    """Each is (frames, targets)."""

    ranges: Array  # m
    speeds: Array  # m/s; receding is positive
    angles: Array  # radians from straight ahead, and positive toward the later receivers
    amplitudes: Array  # in steps of the converter


def echoes(radar: Radar, targets: Targets, random: np.random.Generator) -> Array:
    """(frames, chirps, receivers, samples), for receivers in a row half a wavelength apart."""
    ranges, speeds, angles, amplitudes = (np.asarray(each)[..., None] for each in targets)
    turns = len(radar.transmitters)
    loops = np.arange(radar.chirps * turns) / turns - radar.chirps / 2
    fast = ranges / radar.range_step * np.arange(radar.samples) / radar.samples
    slow = speeds / radar.speed_step * loops / radar.chirps + 2 * ranges / radar.wavelength
    across = -np.sin(angles) / 2 * (np.array(radar.receivers) - 1)
    waves = (np.exp(2j * np.pi * cycles) for cycles in (slow, across, fast))
    samples = np.einsum("ft,ftc,ftr,fts->fcrs", amplitudes[..., 0], *waves, optimize=True)
    samples += NOISE * random.standard_normal((*samples.shape, 2)) @ [1, 1j]
    return samples.astype(np.complex64) if radar.is_complex else samples.real.astype(np.float32)


def as_words(samples: Array, radar: Radar) -> Array:
    """Frames of samples as the card sends them, in `radar.raw_shape`."""
    order = radar.words
    assert order is not None
    parts = [samples.real, samples.imag][:: -1 if order.q_first else 1]
    parts = parts if radar.is_complex else [samples]
    if order.lanes == 2:
        words = np.stack([part.reshape(-1, 2) for part in parts], axis=1)
    else:
        words = np.zeros((*samples.shape[:2], radar.samples, len(parts), 4))
        words[..., list(order.columns)] = np.stack(parts, axis=-1).transpose(0, 1, 3, 4, 2)
    most = 2 ** (order.bits - 1)
    levels = words.round().clip(-most, most - 1).astype(np.int32) % (2 * most)
    return levels.astype(np.uint16).view(np.int16).reshape(-1, *radar.raw_shape)
