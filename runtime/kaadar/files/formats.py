"""Which library opens which file. Each opener gives the file's arrays by name."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from kaadar.files.npy import open_npy, open_npz
from kaadar.files.pictures import open_picture, open_tiff
from kaadar.files.stored import Cells, Stored, check_frame_size, check_loadable
from kaadar.files.tables import TEXT_SUFFIXES, open_text
from kaadar.radar.ti import WordFiles

_MATLAB_BYTES = {"logical": 1, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "single": 4}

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
        items = value if isinstance(value, list) else []
        if isinstance(value, np.ndarray):
            yield name, value
        elif items and all(isinstance(item, str | int | float) for item in items):
            yield name, np.array(items)
        elif items and all(isinstance(item, np.ndarray) and item.size > 1 for item in items):
            yield name, Cells(items)
        elif isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
                yield from arrays(f"{name}.{key}" if name else str(key), inner)

    check_loadable(_matlab_bytes(path))
    return dict(arrays("", {k: v for k, v in read_mat(path).items() if not k.startswith("__")}))


def _matlab_bytes(path: Path) -> int:
    """The size that a file declares, which compression may hide."""
    import h5py
    import scipy.io  # which pymatreader brings

    if h5py.is_hdf5(path):
        with ExitStack() as resources:
            arrays = open_hdf5(path, resources).values()
            return sum(math.prod(each.shape) * each.dtype.itemsize for each in arrays)
    listed = scipy.io.whosmat(path, appendmat=False)
    return sum(math.prod(shape) * _MATLAB_BYTES.get(kind, 8) for _, shape, kind in listed)


def open_mstar(path: Path, resources: ExitStack) -> dict[str, Stored]:
    """A Phoenix header in ASCII, then big-endian magnitudes, then phases."""
    with path.open("rb") as file:
        header = file.read(8192)

    def field(name: bytes) -> int:
        if found := re.search(rb"^%s= *(\d+)" % name, header, re.MULTILINE):
            return int(found[1])
        raise ValueError(f"it has no MSTAR header with {name.decode()}")

    start = field(b"PhoenixHeaderLength") + field(b"native_header_length")
    shape = field(b"NumberOfRows"), field(b"NumberOfColumns")
    check_frame_size(shape)
    dtype = ">u2" if field(b"native_header_length") else ">f4"  # whole scenes have 16 bits
    values = np.fromfile(path, dtype, math.prod(shape), offset=start)
    if values.size < math.prod(shape):
        raise ValueError("it is cut short")
    return {"magnitude": values.reshape(shape)}


def open_words(path: Path, resources: ExitStack) -> dict[str, Stored]:
    return {"words": WordFiles(path)}


OPENERS: dict[str, Opener] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".bmp"), open_picture),
    **dict.fromkeys((".tif", ".tiff"), open_tiff),
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_matlab,
    ".bin": open_words,
    **dict.fromkeys((".h5", ".hdf5"), open_hdf5),
    **dict.fromkeys(TEXT_SUFFIXES, open_text),
}


def opener_for(path: Path) -> Opener | None:
    suffix = path.suffix.lower()
    return OPENERS.get(suffix) or (open_mstar if re.fullmatch(r"\.\d{3}", suffix) else None)
