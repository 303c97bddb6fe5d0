"""Data as it is published gives the clean file's frames and labels, or a question."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import Extra, clip, run, shared_data
from kaadar.errors import DataError
from kaadar.files.datasets import labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled
from kaadar.files.scale import ScaleVote
from kaadar.model.card import Intake

h5py, matlab, tifffile = map(Extra, ["h5py", "scipy.io", "tifffile"])

FRAMES = np.random.default_rng(0).integers(1, 255, (3, 1, 10, 12)).astype(np.uint8)
CHIP, NAMES = FRAMES[0, 0], ["tank", "car", "truck"]
MODEL = Intake(shape=(1, 10, 12))


def read(path, **layout):
    chunks = list(read_chunks(find_labelled(path, strict=False), Layout(**layout)))
    frames = np.concatenate([chunk.frames for chunk in chunks])
    return frames, [label for chunk in chunks for label in chunk.labels]


def save(path, **arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".mat":
        matlab.savemat(path, arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def cells(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


@given(order=st.permutations("NCHWQ"), suffix=st.sampled_from(["npz", "npy"]))
def test_axes_in_any_order_can_be_named(files, order, suffix):
    values, path = np.arange(720.0).reshape(3, 4, 5, 6, 2), files / f"axes.{suffix}"
    stored = values.transpose(["NCHWQ".index(letter) for letter in order])
    np.savez(path, data=stored) if suffix == "npz" else np.save(path, stored)
    assert np.array_equal(read(path, axes="".join(order))[0], values @ [1, 1j])


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (2, 3, 1, 0), (1, 2, 3, 0), (0, 1, 2, 3)])
def test_the_models_shape_settles_a_layout(tmp_path, order):
    frames = np.concatenate([FRAMES, FRAMES // 2], axis=1)
    np.save(tmp_path / "a.npy", frames.transpose(order))
    assert np.array_equal(read(tmp_path / "a.npy", model=Intake(shape=(2, 10, 12)))[0], frames)


@pytest.mark.parametrize(
    ("shape", "model", "choice"),
    [
        ((10, 12, 2), MODEL, "HWQ"),
        ((5, 32, 32, 8), None, "NHWC"),
        ((128, 128, 100), Intake(shape=(1, 64, 64), crop=True), "HWN"),
    ],
)
def test_an_ambiguous_layout_is_asked_for_with_its_option(tmp_path, shape, model, choice):
    np.save(tmp_path / "a.npy", np.ones(shape, np.uint8))
    with pytest.raises(DataError, match=f"--axes .*{choice}"):
        read(tmp_path / "a.npy", model=model)


def test_a_single_last_channel_and_matlabs_flat_order(tmp_path):
    keras = save(tmp_path / "a.npz", frames=FRAMES.transpose(0, 2, 3, 1), labels=NAMES)
    assert np.array_equal(read(keras)[0], FRAMES)
    np.save(tmp_path / "b.npy", np.stack([frame.ravel("F") for frame in FRAMES[:, 0]], axis=1))
    assert np.array_equal(read(tmp_path / "b.npy", frame_shape=(10, 12), axes="WH")[0], FRAMES)


@pytest.mark.parametrize("fields", [("real", "imag"), ("I", "Q"), ("re", "im")])
@pytest.mark.parametrize("kind", [">i2", "f4", "u1"])
def test_records_of_i_and_q_are_complex_and_no_neighbour_passes_for_them(tmp_path, fields, kind):
    records = np.rec.fromarrays([CHIP, CHIP // 2], dtype=[(name, kind) for name in fields])
    assert np.array_equal(read(save(tmp_path / "a.npz", a=records))[0][0, 0], CHIP + CHIP // 2 * 1j)
    with pytest.raises(DataError, match="several arrays"):
        read(save(tmp_path / "b.npz", echo=records, mask=CHIP))


@pytest.mark.parametrize(
    ("suffix", "arrays", "wanted"),
    [
        ("npz", {"X": FRAMES, "y": NAMES}, NAMES),
        ("npz", {"frames": FRAMES, "labels": np.eye(4)[[2, 0, 3]]}, ["2", "0", "3"]),
        ("mat", {"X": FRAMES[:, 0].transpose(1, 2, 0), "Y": NAMES}, NAMES),
        ("mat", {"frames": FRAMES[:, 0], "labels": cells(NAMES)}, NAMES),
        ("mat", {"chips": cells(list(FRAMES[:, 0])), "labels": np.eye(3)}, ["0", "1", "2"]),
        ("h5", {"frames": FRAMES, "labels": NAMES}, NAMES),
    ],
)
def test_labels_as_they_come(tmp_path, suffix, arrays, wanted):
    frames, labels = read(save(tmp_path / f"a.{suffix}", **arrays))
    assert (frames.tolist(), labels) == (FRAMES.tolist(), wanted)


def test_other_labels_are_named_and_an_axis_is_none(tmp_path):
    assert read(save(tmp_path / "a.npz", d=FRAMES, who=NAMES), label_array="who")[1] == NAMES
    assert read(save(tmp_path / "b.npz", z=CHIP, x=np.arange(12), y=np.arange(10)))[1] == [None]
    with pytest.raises(DataError, match="nor one-hot"):
        read(save(tmp_path / "c.npz", frames=FRAMES, labels=np.ones((3, 2))))


def test_marks_on_a_recordings_frames_narrow_its_folders_label(tmp_path):
    (tmp_path / "swipe").mkdir()
    marks = np.array([[0], [0], [1], [1], [1], [0], [0]])
    path = save(tmp_path / "swipe/a.npz", DS=np.ones((2, 9, 9, 7)), LABEL=marks, n=np.ones((7, 2)))
    assert read(path, window=3)[1] == list("0011100")
    assert read(tmp_path, window=3)[1] == [None, None, *["swipe"] * 3, None, None]


def test_a_publishers_recording_has_a_label_for_each_frame():
    pytest.importorskip("h5py")
    frames, labels = read(shared_data("formats/labelled-frames.h5"), window=24)
    assert (frames.shape, set(labels)) == ((70, 2, 32, 32), {"0", "1"})


def test_a_folder_of_single_frames_is_a_clip(motion_file, tmp_path):
    np.save(tmp_path / "whole.npy", frames := clip("closer", 100))
    for name in ("one", "two"):
        (tmp_path / "clips" / name).mkdir(parents=True)
        for index, frame in enumerate(frames):
            np.save(tmp_path / "clips" / name / f"{index}.npy", frame)
    whole, parts = (
        [
            (each["seq"], each["nearest"])
            for each in map(
                json.loads, run("predict", motion_file, path, "--json").stdout.split("\n")[:-1]
            )
        ]
        for path in (tmp_path / "whole.npy", tmp_path / "clips")
    )
    assert parts == 2 * whole


def test_a_profile_is_one_frame_as_a_row_or_a_column(tmp_path):
    np.savetxt(tmp_path / "a.csv", CHIP[0])
    np.save(tmp_path / "b.npy", CHIP[:1].T)
    np.save(tmp_path / "c.npy", CHIP[0])
    Image.fromarray(CHIP[:1].T).save(tmp_path / "d.png")
    assert read(tmp_path)[0].tolist() == 4 * [[[CHIP[0].tolist()]]]


@pytest.mark.parametrize("corner", [None, "", "Unnamed: 0", "range\\speed", "metres", "0"])
@pytest.mark.parametrize("top", [np.arange(12), np.linspace(-3, 2.5, 12)])
def test_a_tables_index_and_axes_are_no_data(tmp_path, corner, top):
    rows = [list(top), *CHIP.tolist()]
    if corner is not None:
        rows = [
            [first, *row] for first, row in zip([corner, *np.arange(10) / 4], rows, strict=True)
        ]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    assert read(tmp_path / "a.csv")[0].tolist() == FRAMES[:1].tolist()


def test_a_fence_is_skipped_and_a_footer_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("```csv\n1,5,2\n4,3,9\n```\n")
    assert read(tmp_path / "a.csv")[0].shape == (1, 1, 2, 3)
    (tmp_path / "a.csv").write_text("1,5,2,7\n4,3,9,1\nEnd of data\n")
    with pytest.raises(DataError, match="last line, 3, is 'End of data'"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "text", ["filename,class\na.png,car", "File Name;Label\na.png;car", "images/a.png car"]
)
def test_a_list_beside_its_images_labels_them(tmp_path, text):
    (tmp_path / "images").mkdir()
    Image.fromarray(CHIP).save(tmp_path / "images/a.png")
    (tmp_path / "labels.txt").write_text(text)
    assert read(tmp_path)[1] == read(tmp_path / "labels.txt")[1] == ["car"]
    (tmp_path / "labels.txt").write_text("filename,vehicle\na.png,car")
    with pytest.raises(DataError, match="named label; it has filename, vehicle"):
        find_labelled(tmp_path)


def test_folders_that_are_no_classes_and_notes_are_caught(tmp_path, caplog):
    for folder in ("a/train/car", "a/test/car", "b/ann/wave", "b/bob/wave"):
        (tmp_path / folder).mkdir(parents=True)
        np.save(tmp_path / folder / "0.npy", CHIP)
    (tmp_path / "b/ann/log.txt").write_text("Recorded on 3 May at the north range.")
    with pytest.raises(DataError, match=r"did you mean .*a/train"):
        find_labelled(tmp_path / "a")
    assert len(list(labelled(read_chunks(find_labelled(tmp_path / "b"), Layout())))) == 2
    assert "same subfolders (wave)" in caplog.text
    assert "ann/log.txt" in caplog.text


@pytest.mark.parametrize(("kind", "mark"), [("f4", -9999), ("u2", 65535), ("f4", np.nan)])
def test_a_geotiffs_missing_pixels_take_the_grounds_level(tmp_path, kind, mark):
    pixels = CHIP.astype(kind)
    pixels[:, 0] = mark
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, str(mark))])
    frame = read(tmp_path / "a.tif")[0][0, 0]
    assert np.array_equal(frame[:, 1:], CHIP[:, 1:])
    assert set(frame[:, 0]) == {np.median(CHIP[:, 1:])}


def test_tiffs_of_other_builds(tmp_path):
    def written(values, **options):
        tifffile.imwrite(tmp_path / "a.tif", values, **options)
        return read(tmp_path / "a.tif")[0].tolist()

    stack, bands = FRAMES[:, 0], np.dstack([*FRAMES[:, 0], CHIP // 2])
    assert written(stack, photometric="rgb", planarconfig="separate") == FRAMES.tolist()
    assert written(stack, imagej=True, truncate=True, metadata={"axes": "TYX"}) == FRAMES.tolist()
    assert written(255 - CHIP, photometric="miniswhite") == FRAMES[:1].tolist()
    assert written(bands, photometric="rgb", extrasamples=[0]) == [
        bands.transpose(2, 0, 1).tolist()
    ]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(CHIP, metadata=None)
        file.write(CHIP > 9, photometric="mask", subfiletype=4, metadata=None)
    assert read(tmp_path / "a.tif")[0].tolist() == FRAMES[:1].tolist()


def test_sixteen_bits_survive_in_ppm_and_in_an_mstar_scene(tmp_path):
    deep = FRAMES[:, 0].astype(">u2") * 201
    (tmp_path / "a.ppm").write_bytes(b"P6 12 10 65535\n" + np.dstack(deep).astype(">u2").tobytes())
    assert np.array_equal(read(tmp_path / "a.ppm")[0][0], deep)
    fields = (
        "PhoenixHeaderLength= 200\nnative_header_length= 512\nNumberOfColumns= 12\nNumberOfRows= 10"
    )
    (tmp_path / "b.000").write_bytes(fields.encode().ljust(712) + deep[:2].astype(">u2").tobytes())
    assert np.array_equal(read(tmp_path / "b.000")[0][0, 0], deep[0])


@pytest.mark.parametrize("name", ["a.npy", "a.csv", "a.png", "a.onnx"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    (tmp_path / name).write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    )
    assert "git lfs pull" in run("inspect", tmp_path / name, code=1).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label,begin,end\na.npy,car,0,2", "a column `end`"),
        ("path,label,onset,offset\na.npy,car,0,2", "a column `offset`"),
        (
            "path,label,t0,t1\na.npy,car,0,2\na.npy,tank,2,3",
            "line 3: all of a.npy is labelled both",
        ),
        ("path,label,start,stop\n-,-,frames,frames\na.npy,car,0,2", "line 2"),
        ("a.npy,car,0,2", "needs a header"),
    ],
)
def test_a_list_never_loses_its_spans_in_silence(tmp_path, text, cause):
    np.save(tmp_path / "a.npy", FRAMES)
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "list.csv")


@pytest.mark.parametrize("text", ["car,clip/0.npy", "image_id,label\nclip/,car"])
def test_a_list_may_put_its_label_first_or_name_a_folder(tmp_path, text):
    (tmp_path / "clip").mkdir()
    np.save(tmp_path / "clip/0.npy", CHIP)
    (tmp_path / "list.csv").write_text(text)
    assert read(tmp_path / "list.csv")[1] == ["car"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",5,2,7\n4,3,9,1\n8,1,1,6", "line 1 has ''"),
        (",a,b\n0,1,5\n1,4,3\nmean,2.5,4", "last line"),
    ],
)
def test_a_gap_or_a_summary_does_not_change_a_tables_shape(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "a.csv")


def test_flat_frames_are_not_cropped_as_one_scene_and_may_have_a_label_column(tmp_path):
    flat = FRAMES.reshape(3, -1)
    np.save(tmp_path / "a.npy", np.tile(flat, (5, 1)))
    with pytest.raises(DataError, match="--frame-shape 10x12"):
        read(tmp_path / "a.npy", model=Intake(shape=(1, 10, 12), crop=True))
    rows = [["label", *(f"p{i}" for i in range(120))]]
    rows += [[name, *row] for name, row in zip(NAMES, flat, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    frames, labels = read(tmp_path / "a.csv", frame_shape=(10, 12))
    assert (frames.tolist(), labels) == (FRAMES.tolist(), NAMES)


@pytest.mark.parametrize(("x", "y"), [("g/x", "g/y"), ("g/a", "g/labels"), ("XTrain", "YTrain")])
def test_labels_are_found_beside_their_frames(tmp_path, x, y):
    assert read(save(tmp_path / "a.h5", **{x: FRAMES, y: [4, 5, 6]}))[1] == ["4", "5", "6"]


@pytest.mark.parametrize(("y", "cause"), [([1, 2], r"holds .* y \(2\)"), ([1, np.nan, 2], "NaN")])
def test_labels_that_do_not_fit_are_named(tmp_path, y, cause):
    sources = find_labelled(save(tmp_path / "a.npz", x=FRAMES, y=y))
    with pytest.raises(DataError, match=cause):
        list(labelled(read_chunks(sources, Layout())))


def test_i_and_q_as_two_arrays_are_complex_unless_stacked_by_request(tmp_path):
    path = save(tmp_path / "a.npz", real=FRAMES, imag=-2.0 * FRAMES)
    assert read(path)[0].tolist() == (FRAMES * (1 - 2j)).tolist()
    assert read(path, arrays=("real", "imag"))[0].shape == (3, 2, 10, 12)
    noise, vote = np.random.default_rng(0).normal(size=(4, 2, 32, 32)), ScaleVote()
    vote.add(noise)
    assert vote.may_be_i_and_q
    vote.add(noise - 30)
    assert not vote.may_be_i_and_q


def test_tiffs_with_planes_as_channels_bands_of_i_and_q_or_a_rounded_mark(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, FRAMES[:, 0], imagej=True)
    assert read(path, model=MODEL)[0].tolist() == FRAMES.tolist()
    bands = np.dstack([CHIP, -2.0 * CHIP])
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig", metadata=None)
    assert read(path, axes="HWQ")[0].tolist() == (FRAMES[:1] * (1 - 2j)).tolist()
    gapped = CHIP.astype(np.float32)
    gapped[0, 0] = np.finfo(np.float32).min
    tifffile.imwrite(path, gapped, extratags=[(42113, "s", 0, "-3.40282e+38")])
    assert read(path)[0].min() >= CHIP.min()
