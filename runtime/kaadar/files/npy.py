"""NumPy files, read a slice at a time: a memory map would keep every page that it touched."""

import math
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from kaadar.files.stored import check_loadable
from kaadar.model.frames import Array


class NpyArray:
    def __init__(self, file: IO[bytes]) -> None:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0
            if first_version
            else np.lib.format.read_array_header_2_0
        )
        self.shape, fortran_order, self.dtype = read_header(file)
        self._file, self._start = file, file.tell()
        self._sliceable = not fortran_order
        self._whole: Array | None = None

    def __getitem__(self, rows: Any) -> Array:
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects; save labels as labels.astype(str)")
        if not self._sliceable or isinstance(rows, tuple):
            if self._whole is None:
                check_loadable(math.prod(self.shape) * self.dtype.itemsize)
                self._file.seek(0)
                self._whole = np.lib.format.read_array(self._file, allow_pickle=False)
            return self._whole[rows]
        first, stop, _ = rows.indices(self.shape[0])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._start + first * row_bytes)
        data = self._file.read((stop - first) * row_bytes)
        if len(data) < (stop - first) * row_bytes:
            raise ValueError("it is cut short")
        return np.frombuffer(data, self.dtype).reshape(stop - first, *self.shape[1:])


def open_npy(path: Path, resources: ExitStack) -> dict[str, NpyArray]:
    return {"array": NpyArray(resources.enter_context(path.open("rb")))}


def open_npz(path: Path, resources: ExitStack) -> dict[str, NpyArray]:
    archive = resources.enter_context(zipfile.ZipFile(path))
    return {
        name.removesuffix(".npy"): NpyArray(resources.enter_context(archive.open(name)))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
