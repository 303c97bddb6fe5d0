"""A file's size is checked before it is loaded, and a long one is read in parts."""

import io
import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image

from helpers import Extra, clip, run
from kaadar.errors import DataError
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled

h5py, tifffile = map(Extra, ["h5py", "tifffile"])


def huge_npy(path):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (32768, 32768)}
        np.lib.format.write_array_header_1_0(file, header)


def huge_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (32768, 32768), "f4")


def huge_png(path):
    small = io.BytesIO()
    Image.new("L", (1, 1)).save(small, "PNG")
    header = b"IHDR" + struct.pack(">II", 13000, 13000) + small.getvalue()[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    path.write_bytes(small.getvalue()[:12] + header + checksum + small.getvalue()[33:])


HUGE = {
    "a.npy": huge_npy,
    "a.h5": huge_hdf5,
    "a.png": huge_png,
    "a.tif": lambda path: tifffile.imwrite(path, shape=(16384, 16384), dtype="u1"),
}


@pytest.mark.parametrize("name", HUGE)
def test_limits_come_before_loading(tmp_path, name):
    HUGE[name](tmp_path / name)
    tracemalloc.start()
    with pytest.raises(DataError, match="limit"):
        list(read_chunks(find_labelled(tmp_path / name, strict=False), Layout()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 2**20


def test_a_long_recording_is_evaluated_in_little_memory(motion_file, tmp_path):
    (tmp_path / "still").mkdir()
    np.save(tmp_path / "still/a.npy", np.tile(clip("still", 0).astype(float), (3000, 1, 1)))
    tracemalloc.start()
    summary = json.loads(run("eval", motion_file, tmp_path, "--json").stdout)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (summary["count"], summary["accuracy"]) == (1, 1)
    assert peak < (tmp_path / "still/a.npy").stat().st_size * 0.6
