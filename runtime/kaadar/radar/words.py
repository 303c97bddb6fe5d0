"""The 16-bit words of TI's DCA1000 card, and the samples that they stand for (TI's SWRA581B)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaadar.radar.description import Radar, Words

Array = NDArray[Any]


def with_sign(words: Array, order: Words) -> Array:
    """A converter of 12 or 14 bits leaves the upper ones clear, even for a negative value."""
    spare = 16 - order.bits
    words = words.astype(np.int16, copy=False)
    return words << spare >> spare if spare else words


def paired(words: Array, q_first: bool) -> Array:
    """Complex samples from two lanes, which carry I0 I1 Q0 Q1 along the last axis."""
    groups = words.reshape(*words.shape[:-1], -1, 2, 2)
    return _complex(groups, q_first).reshape(*words.shape[:-1], -1)


def samples_of(frames: Array, radar: Radar) -> Array:
    """(N, chirps, receivers, samples) float32 or complex64, from N frames of words."""
    order, (chirps, _, samples) = radar.words, radar.sample_shape
    assert order is not None
    words = with_sign(frames.reshape(len(frames), -1), order).astype(np.float32)
    if order.lanes == 2:
        values = paired(words, order.q_first) if radar.is_complex else words
        return values.reshape(-1, *radar.sample_shape)
    lanes = words.reshape(len(words), chirps, samples, -1, 4)
    values = _complex(lanes, order.q_first) if radar.is_complex else lanes[..., 0, :]
    return values.swapaxes(2, 3).take(order.columns, axis=2)


def as_sent(frames: Array, lanes: int) -> Array:
    """Undo the reordering by which TI's command-line recorder puts each lane's words together."""
    return frames.reshape(-1, lanes, 2).swapaxes(1, 2).reshape(frames.shape)


def _complex(groups: Array, q_first: bool) -> Array:
    """The last two axes are I and Q, and the lanes."""
    values = np.empty(groups[..., 0, :].shape, np.complex64)
    for lane in range(groups.shape[-1]):  # NumPy is slow along a last axis this short
        values.real[..., lane] = groups[..., int(q_first), lane]
        values.imag[..., lane] = groups[..., 1 - q_first, lane]
    return values
