"""Which examples are near copies of each other, judged by their content and never their names.

Two looks at one object differ in their speckle. Copies share it, at whatever brightness.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np

from kaadar.classes.examples import Examples, evenly
from kaadar.classes.settings import CALIBRATION
from kaadar.model.frames import Array, centre_crop

SIDE = 64  # a centre this large has all the speckle that it takes
FINGERPRINT_VALUES = 1024  # two strangers then correlate by about 0.03
COMPARED_TOGETHER = 10_000  # the search grows with the square of this, and takes seconds
ROWS_AT_ONCE = 256
LINKS = 4  # from each example to earlier ones: enough to hold a family together


def near_copies(examples: Examples, positions: Array) -> list[tuple[int, int]]:
    """Pairs of indices into `positions`, with the most alike first."""
    links = []
    for first in range(0, len(positions), COMPARED_TOGETHER):
        part = positions[first : first + COMPARED_TOGETHER]
        for detail in (_slopes, _ripples):
            found = _links(_fingerprints(examples, part, detail))
            links += [(likeness, first + a, first + b) for likeness, a, b in found]
    return [(a, b) for _, a, b in sorted(links, reverse=True)]


def frame_numbers(examples: Examples, positions: Array) -> Array:
    """(N, time) numbers that are equal where windows hold the same frame, from whichever file."""
    frames = (frame for at in positions for frame in examples.surrounds[at])
    # Blank frames are alike without being one frame, so each gets a number of its own.
    checksums = [
        zlib.crc32(frame) << 31 ^ zlib.adler32(frame) if frame.max() > frame.min() else -1 - index
        for index, frame in enumerate(frames)
    ]
    return np.unique(checksums, return_inverse=True)[1].reshape(len(positions), -1)


def _links(prints: Array) -> Iterator[tuple[float, int, int]]:
    # Strangers correlate more by chance in frames that are small or smooth.
    sample = evenly(prints, ROWS_AT_ONCE)
    chance = np.quantile(np.abs(sample @ sample.T), 0.25)
    least = np.clip(np.tanh(CALIBRATION.copy_chances * chance), *CALIBRATION.copy_likeness)
    for start in range(0, len(prints), ROWS_AT_ONCE):
        stop = start + ROWS_AT_ONCE
        likeness = np.tril(prints[start:stop] @ prints[:stop].T, start - 1)
        for row in np.flatnonzero(likeness.max(axis=1) > least):
            alike = np.flatnonzero(likeness[row] > least)
            for other in alike[np.argsort(-likeness[row, alike])[:LINKS]]:
                yield float(likeness[row, other]), int(start + row), int(other)


def _fingerprints(examples: Examples, positions: Array, detail: Callable[[Array], Array]) -> Array:
    """Unit vectors of what sets each example's detail apart from its class's."""
    parts = []
    for part in examples.batches(positions):
        roots = np.sqrt(np.abs(examples.inputs(part), dtype=np.float32)).mean(axis=(1, 2))
        values = detail(centre_crop(roots, *np.minimum(roots.shape[1:], SIDE)))
        # Summing with random signs shortens the vectors, and keeps their correlations.
        values *= np.random.default_rng(0).choice([-1, 1], values.shape[1])
        values = np.pad(values, [(0, 0), (0, -values.shape[1] % FINGERPRINT_VALUES)])
        parts.append(values.reshape(len(part), -1, FINGERPRINT_VALUES).sum(axis=1))
    prints = _unit(np.concatenate(parts))
    return _unit(prints - prints.mean(axis=0))


def _slopes(planes: Array) -> Array:
    """The steps between neighbouring pixels, which copies in the same place share best."""
    steps = (np.diff(planes, axis=axis, append=planes.take([-1], axis)) for axis in (1, 2))
    return np.hstack([each.reshape(len(planes), -1) for each in steps])


def _ripples(planes: Array) -> Array:
    """The fine structure of the spectrum, which a shift or a mirror leaves as it is."""
    spectra = np.abs(np.fft.rfft2(planes - planes.mean(axis=(1, 2), keepdims=True)))
    spectra += np.roll(spectra[:, ::-1], 1, axis=1)
    spectra = spectra[:, : spectra.shape[1] // 2 + 1]
    around = np.pad(spectra, [(0, 0), (1, 1), (1, 1)], "edge")
    around = around[:, :-2] + around[:, 1:-1] + around[:, 2:]
    around = (around[..., :-2] + around[..., 1:-1] + around[..., 2:]) / 9
    return (spectra / (around + 1e-30) - 1).reshape(len(planes), -1).astype(np.float32)


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-20))
