"""The range and the Doppler transform, each with its Hann window.

Each is one step of Cooley and Tukey's FFT, done as two matrix products. That is faster than
NumPy's FFT, takes the card's words in their own order, and computes no range that is not wanted.
Both give their bins in an order of their own, which `order` undoes.
"""

import math
from collections.abc import Callable

import numpy as np

from kaadar.radar.words import Array

SHORT = 24  # a transform of up to this length is quickest as a single product


def hann(length: int) -> Array:
    """Periodic, so that a constant reaches only the bins beside 0. A tone keeps its amplitude."""
    window = np.hanning(length + 1)[:-1] if length > 2 else np.ones(length)
    return window / window.sum()


class RangeTransform:
    """From the values of each chirp to its nearest bins.

    `decode` turns the values along a last axis into samples, in runs of `run` samples.
    """

    def __init__(
        self, samples: int, bins: int, decode: Callable[[Array], Array], run: int, parts: int
    ) -> None:
        pieces = _divisor(samples // run, near=math.sqrt(4 * bins))  # which evens out the two steps
        length = samples // pieces
        decoding = decode(np.eye(parts * length, dtype=np.float32))  # (values, samples) of a piece
        places = np.arange(0, samples, length)[:, None] + np.abs(decoding).argmax(axis=1)
        self._window = hann(samples)[places].astype(np.float32)

        # First across the pieces. Bins k and -k, modulo their number, share a cosine and a sine.
        # Bin 0 and the middle one have no sine, so they make one such group together.
        shared = np.arange((pieces + 1) // 2)
        angles = 2 * np.pi / pieces * np.outer(shared, np.arange(pieces))
        across = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        across[0, 1] = (-1) ** np.arange(pieces)
        self._across = across.reshape(-1, pieces).astype(np.float32)

        # Then along a piece, for the bins of each group.
        residues = np.arange(bins) % pieces
        is_middle = 2 * residues == pieces
        groups = np.minimum(residues, pieces - residues) * ~is_middle
        sines = -1j * np.sign(pieces - 2 * residues) * (groups > 0)
        factors, width = np.stack([~is_middle, sines + is_middle]), np.bincount(groups).max()
        along = np.zeros((len(shared), 2, len(decoding), width), np.complex64)
        self.order = np.empty(bins, int)
        for group in shared:
            own = np.flatnonzero(groups == group)
            waves = decoding @ _waves(np.arange(length), own, samples)
            along[group, ..., : len(own)] = factors[:, None, own] * waves
            self.order[own] = group * width + np.arange(len(own))
        self._along = along.view(np.float32).reshape(len(shared), -1, 2 * width)

    def __call__(self, values: Array) -> Array:
        """(chirps, values) real numbers to (chirps, bins) complex64."""
        pieces = np.multiply(values.reshape(-1, *self._window.shape), self._window, dtype="f")
        groups, _, width = self._along.shape
        sums = (self._across @ pieces).reshape(len(pieces), groups, -1)
        bins = np.empty((len(pieces), groups, width), np.float32)
        np.matmul(sums.swapaxes(0, 1), self._along, out=bins.swapaxes(0, 1))
        return bins.reshape(len(bins), -1).view(np.complex64)


class DopplerTransform:
    """Over the chirps of a frame. In `order`, standing still lies in the middle."""

    def __init__(self, chirps: int) -> None:
        length = 1 if chirps <= SHORT else _divisor(chirps, near=math.sqrt(chirps))
        pieces = chirps // length
        places = np.arange(chirps).reshape(pieces, length).T
        across = _waves(places, np.arange(pieces), chirps) * hann(chirps)[places, None]
        self._across = np.ascontiguousarray(across.swapaxes(1, 2), np.complex64)
        self._along = _waves(np.arange(length), np.arange(length), length).astype(np.complex64)
        self.order = np.fft.fftshift(np.arange(chirps).reshape(length, pieces).ravel())

    def __call__(self, values: Array) -> Array:
        """(N, chirps, columns) complex64 to the same, with Doppler bins for chirps."""
        length, pieces, _ = self._across.shape
        sums = self._across @ values.reshape(len(values), pieces, length, -1).swapaxes(1, 2)
        if length > 1:
            sums = self._along @ sums.reshape(len(values), length, -1)
        return sums.reshape(values.shape)


def _waves(places: Array, bins: Array, period: int) -> Array:
    return np.exp(-2j * np.pi / period * np.multiply.outer(places, bins))


def _divisor(number: int, near: float) -> int:
    divisors = (each for each in range(1, number + 1) if number % each == 0)
    return min(divisors, key=lambda each: abs(math.log(each / near)))
