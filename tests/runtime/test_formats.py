import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import Extra, shared_data
from kaadar.errors import DataError
from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import DataFile
from kaadar.model.card import Intake

h5py, imagecodecs, matlab, tifffile = map(Extra, ["h5py", "imagecodecs", "scipy.io", "tifffile"])

DEEP = np.random.default_rng(0).integers(0, 2**16, (6, 8)).astype(np.uint16)
SHALLOW = (DEEP >> 8).astype(np.uint8)


def read(path, **layout):
    return np.concatenate(
        [chunk.frames for chunk in read_chunks([DataFile(path)], Layout(**layout))]
    )


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_matlab_73(path, frame):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["image"] = frame.T  # MATLAB stores columns first
        file["image"].attrs["MATLAB_class"] = np.bytes_(frame.dtype.name)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_mstar(path, frame):
    fields = (
        "PhoenixHeaderLength= 00200\nnative_header_length= 0\nNumberOfColumns= 8\nNumberOfRows= 6"
    )
    header = f"\n[PhoenixHeaderVer01.04]\n{fields}\n".encode().ljust(200)
    path.write_bytes(header + np.stack([frame, 0 * frame]).astype(">f4").tobytes())


def save_numpy(path, array):
    with open(path, "wb") as file:
        np.save(file, array)


WRITERS = {
    "deep.png": lambda path, frame: Image.fromarray(frame).save(path),
    "deep.PGM": lambda path, frame: path.write_bytes(
        b"P5 8 6 65535\n" + frame.astype(">u2").tobytes()
    ),
    "deep-rgb.png": lambda path, frame: path.write_bytes(
        imagecodecs.png_encode(np.dstack([frame] * 3))
    ),
    "deep.tif": lambda path, frame: tifffile.imwrite(path, frame, compression="lzw"),
    "double.TIFF": lambda path, frame: tifffile.imwrite(path, frame.astype(float)),
    "rgb.tif": lambda path, frame: tifffile.imwrite(
        path, np.dstack([frame] * 3), photometric="rgb"
    ),
    "plain.NPY": save_numpy,
    "fortran.npy": lambda path, frame: np.save(path, np.asfortranarray(frame.astype(">i4"))),
    "one.npz": lambda path, frame: np.savez_compressed(path, chip=frame, rate=3, axis=np.arange(8)),
    "v5.MAT": lambda path, frame: matlab.savemat(path, {"x": frame, "fs": 1.0}, appendmat=False),
    "struct.mat": lambda path, frame: matlab.savemat(path, {"s": {"map": frame, "name": "a"}}),
    "v73.mat": write_matlab_73,
    "nested.h5": lambda path, frame: write_hdf5(path, **{"run/1": frame, "note": "text"}),
    "matrix.csv": lambda path, frame: np.savetxt(path, frame, "%d", ","),
    "matrix.txt": np.savetxt,
    "chip.015": write_mstar,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_lossless_format_gives_the_same_frame(tmp_path, name):
    WRITERS[name](tmp_path / name, DEEP)
    assert np.array_equal(read(tmp_path / name), DEEP[None, None])


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.startswith("matrix")])
def test_a_file_cut_short_is_named(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, DEEP)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match=f"cannot read .*{name}"):
        read(path)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_grey_saved_as_colour_is_grey(tmp_path, mode, suffix):
    if suffix == "tif":
        pytest.importorskip("tifffile")
    Image.fromarray(SHALLOW).convert(mode).save(tmp_path / f"a.{suffix}")
    frames = read(tmp_path / f"a.{suffix}")
    assert np.array_equal(frames / frames.max(), SHALLOW[None, None] / SHALLOW.max())


def test_colour_keeps_its_channels_and_pages_are_frames(tmp_path):
    planes = np.stack([SHALLOW, SHALLOW // 2, SHALLOW // 3])
    Image.fromarray(planes.transpose(1, 2, 0)).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="minisblack")
    assert np.array_equal(read(tmp_path / "a.png"), planes[None])
    assert np.array_equal(read(tmp_path / "a.tif"), planes[:, None])


@given(
    delimiter=st.sampled_from([",", ", ", ";", "; ", "\t", " ", "   "]),
    decimal_comma=st.booleans(),
    quoted=st.booleans(),
    mark=st.sampled_from(["", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "Range map, run 3", "# 2 x 5", "Échos 2024"]),
    header=st.sampled_from([None, "abcde", "01234", ["bin 1", "bin 2", "bin 3", "bin 4", "bin 5"]]),
    trailing=st.booleans(),
)
def test_text_as_people_save_it(
    files, delimiter, decimal_comma, quoted, mark, ending, title, header, trailing
):
    matrix = np.array([[1.5, -2.25, 3, 1e-7, 0], [4, 5.125, 6000.5, 7, -8]])
    decimal_comma &= quoted or "," not in delimiter
    cells = [
        [f"{v:g}".replace(".", ",") if decimal_comma else f"{v:g}" for v in row] for row in matrix
    ]
    rows = [[f'"{cell}"' for cell in row] for row in cells] if quoted else cells
    lines = [delimiter.join(row) + delimiter * trailing for row in [*filter(None, [header]), *rows]]
    (files / "text.csv").write_bytes((mark + ending.join([title, *lines, ""])).encode())
    assert np.array_equal(read(files / "text.csv"), matrix[None, None])


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        (",0,1,2,3\n0,5,6,7,9\n1,1,1,2,2\n", [[5, 6, 7, 9], [1, 1, 2, 2]]),
        ("3+4i,1-1i\n0+0i,2+0i\n", [[3 + 4j, 1 - 1j], [0, 2]]),
        ("-Inf,1\n2,3\n", [[-np.inf, 1], [2, 3]]),
    ],
)
def test_text_from_pandas_and_matlab(tmp_path, text, frame):
    (tmp_path / "a.csv").write_text(text)
    assert np.array_equal(read(tmp_path / "a.csv")[0, 0], frame)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5\n7,8,9\n", "line 2 has 2 values"),
        ("5,2,x,4\n4,5,6,7\n", "line 1 has 'x'"),
        ("1;2\n1.234,5;3\n", "line 2 has '1.234,5'"),
        ("1,2,3\n4,,6\n", "line 2 has ''"),
        ("1,2,3\n#DIV/0!,5,6\n7,8,9\n", "line 2 has '#DIV/0!'"),
        ("809\t1,910\n5\t6\n", "line 1 has '1,910'.*thousands"),
        ("just words\n", "no rows of numbers"),
        ("", "empty"),
    ],
)
def test_bad_text_names_its_line(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "a.csv")


def test_several_arrays_are_listed_and_can_be_chosen_as_channels(tmp_path):
    flat = np.arange(5 * 48.0).reshape(5, 48)
    write_hdf5(tmp_path / "a.h5", near=flat, far=-flat, label=np.ones((5, 1)))
    with pytest.raises(DataError, match=r"far \(5x48\).*near \(5x48\).*--array"):
        read(tmp_path / "a.h5")
    frames = read(tmp_path / "a.h5", arrays=("near", "far"), frame_shape=(6, 8))
    assert np.array_equal(frames, np.stack([flat, -flat], axis=1).reshape(5, 2, 6, 8))


def test_an_unclear_frame_axis_is_asked_for(tmp_path):
    cube = np.arange(6 * 8 * 5.0).reshape(6, 8, 5)
    matlab.savemat(tmp_path / "a.mat", {"cube": cube})
    with pytest.raises(DataError, match=r"6x8x5.*--frame-axis"):
        read(tmp_path / "a.mat")
    assert np.array_equal(
        read(tmp_path / "a.mat", frame_axis="last")[:, 0], cube.transpose(2, 0, 1)
    )


def test_a_model_tells_channels_from_frames(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 6, 8)))
    assert read(tmp_path / "a.npy", model=Intake(shape=(2, 6, 8))).shape == (1, 2, 6, 8)
    assert read(tmp_path / "a.npy", model=Intake(shape=(1, 6, 8))).shape == (2, 1, 6, 8)


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", frames=np.ones((2, 6, 8)), labels=np.array(["a", None]))
    with pytest.raises(DataError, match="pickled"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_a_large_array_is_read_in_little_memory(tmp_path, save):
    save(tmp_path / "large", np.zeros((4000, 64, 64), np.float32))
    tracemalloc.start()
    count = sum(len(b.frames) for b in read_chunks([DataFile(next(tmp_path.iterdir()))], Layout()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000
    assert peak < 24 * 2**20


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("HB03787.002", (128, 128)),
        ("chip_v73.mat", (128, 128)),
        ("001-NM-01-000.MAT", (192, 246)),
        ("simple_frame_1.npy", (128, 128)),
        ("heatmap.csv", (63, 64)),
    ],
)
def test_files_from_the_field(name, shape):
    pytest.importorskip("pymatreader")
    frames = read(shared_data("formats") / name)
    assert frames.shape == (1, 1, *shape)
    assert np.isfinite(frames).all()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"quality": 30}])
def test_a_jpeg_is_read_as_pillow_reads_it_and_a_cut_one_is_refused(tmp_path, options):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.tile(SHALLOW, (7, 9))).save(path, **options)
    content, wanted = path.read_bytes(), np.array(Image.open(path))[None, None]
    assert np.array_equal(read(path), wanted)
    path.write_bytes(content.replace(b"\xff\xda", b"\0\0\xff\xda", 1))  # as some cameras pad
    assert np.array_equal(read(path), wanted)
    Image.fromarray(wanted[0, 0]).save(path, "PNG")
    assert np.array_equal(read(path), wanted)
    path.write_bytes(content[:-200])
    with pytest.raises(DataError, match="truncated"):
        read(path)
