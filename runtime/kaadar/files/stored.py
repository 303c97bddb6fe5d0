"""Arrays that may still be on disk, and the limits that are checked before any is loaded."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from kaadar.model.frames import Array
from kaadar.text import dimensions

MAX_FRAME_VALUES = 2**26
MAX_LOADED_BYTES = 2**30  # of what cannot be read a slice at a time

SCAN_IT = "`kaadar scan` reads a larger scene of one channel, or any TIFF"

_COMPLEX_FIELDS = [("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q")]


class Stored(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: Any, /) -> Array:
        """Take a slice of the first axis, or a tuple of slices."""


@dataclass(frozen=True)
class Cells:
    """A MATLAB cell array, each of whose cells is a frame or a clip."""

    items: list[Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.items), *self.items[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.items[0].dtype

    def __getitem__(self, rows: Any) -> Array:
        return np.stack(self.items)[rows]


@dataclass(frozen=True)
class _Complex:
    """Complex values, put together as they are read."""

    shape: tuple[int, ...]
    parts: Callable[[Any], tuple[Array, Array]]  # the real and the imaginary, of some rows
    dtype = np.dtype(np.complex128)

    def __getitem__(self, rows: Any) -> Array:
        real, imaginary = self.parts(rows)
        return real + 1j * imaginary


def _from_arrays(real: Stored, imaginary: Stored) -> Stored:
    return _Complex(real.shape, lambda rows: (real[rows], imaginary[rows]))


def _from_records(records: Stored, real: str, imaginary: str) -> Stored:
    return _Complex(records.shape, lambda rows: itemgetter(real, imaginary)(records[rows]))


def with_parts_joined(named: Mapping[str, Stored]) -> dict[str, Stored]:
    """Two arrays of one shape that are named as I and Q are one array of complex values."""
    joined = dict(named)
    names = {name.lower(): name for name, array in named.items() if array.dtype.kind in "uif"}
    for pair in _COMPLEX_FIELDS:
        parts = [names[part] for part in pair if part in names and names[part] in joined]
        if len(parts) == 2 and named[parts[0]].shape == named[parts[1]].shape:
            joined[parts[0]] = _from_arrays(named[parts[0]], joined.pop(parts[1]))
    return joined


def as_complex_if_records(array: Stored) -> Stored:
    """Records of two numbers that are named as I and Q are complex values."""
    names = {name.lower(): name for name in array.dtype.names or ()}
    for pair in _COMPLEX_FIELDS:
        if names.keys() == set(pair) and all(array.dtype[n].kind in "uif" for n in names.values()):
            return _from_records(array, *(names[part] for part in pair))
    return array


def check_frame_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_FRAME_VALUES:
        raise ValueError(
            f"a frame of {dimensions(shape)} is past the limit of {MAX_FRAME_VALUES} values; "
            + SCAN_IT
        )


def check_loadable(size: int) -> None:
    if size > MAX_LOADED_BYTES:
        raise ValueError(
            f"it would have to be loaded whole, and its {size / 2**30:.1f} GiB are past the limit "
            f"of {MAX_LOADED_BYTES // 2**30}; split it, or save it as .npy with the frames first"
        )
