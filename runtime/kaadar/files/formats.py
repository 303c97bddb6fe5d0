"""Which library opens which file. Each opener gives the file's arrays by name."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from kaadar.files.npy import open_npy, open_npz
from kaadar.files.pictures import open_picture, open_tiff
from kaadar.files.tables import open_text
from kaadar.model.frames import Array


class Stored(Protocol):
    """An array that may still be on disk, so that it can be read a slice at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


Opener = Callable[[Path, ExitStack], Mapping[str, Stored]]


def open_hdf5(path: Path, resources: ExitStack) -> dict[str, Stored]:
    import h5py

    file = resources.enter_context(h5py.File(path, "r"))
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if getattr(file[name], "shape", None)}


def open_matlab(path: Path, resources: ExitStack) -> dict[str, Stored]:
    from pymatreader import read_mat  # gives v7.3 arrays their axes as MATLAB shows them

    def arrays(name: str, value: object) -> Iterator[tuple[str, Stored]]:
        if isinstance(value, np.ndarray):
            yield name, value
        elif isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
                yield from arrays(f"{name}.{key}" if name else str(key), inner)

    return dict(arrays("", read_mat(path)))


def open_mstar(path: Path, resources: ExitStack) -> dict[str, Stored]:
    """A Phoenix header in ASCII, then big-endian magnitudes, then phases."""
    content = path.read_bytes()

    def field(name: bytes) -> int:
        if found := re.search(rb"^%s= *(\d+)" % name, content[:8192], re.MULTILINE):
            return int(found[1])
        raise ValueError(f"it has no MSTAR header with {name.decode()}")

    start = field(b"PhoenixHeaderLength") + field(b"native_header_length")
    shape = field(b"NumberOfRows"), field(b"NumberOfColumns")
    return {"magnitude": np.frombuffer(content, ">f4", shape[0] * shape[1], start).reshape(shape)}


OPENERS: dict[str, Opener] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".bmp"), open_picture),
    **dict.fromkeys((".tif", ".tiff"), open_tiff),
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_matlab,
    **dict.fromkeys((".h5", ".hdf5"), open_hdf5),
    **dict.fromkeys((".csv", ".tsv", ".txt"), open_text),
}


def opener_for(path: Path) -> Opener | None:
    suffix = path.suffix.lower()
    return open_mstar if re.fullmatch(r"\.\d{3}", suffix) else OPENERS.get(suffix)
