import json
import unicodedata

import numpy as np
import pytest
from PIL import Image

from helpers import run
from kaadar.errors import DataError
from kaadar.files.datasets import labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled


def put(path, frames=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.arange(frames * 30.0).reshape(frames, 5, 6))


def labels(data, **layout):
    chunks = labelled(read_chunks(find_labelled(data), Layout(**layout)))
    return [label for chunk in chunks for label in chunk.labels]


def test_class_folders_survive_strays_nesting_and_accents(tmp_path):
    decomposed = unicodedata.normalize("NFD", "véhicule")
    for name in ("a/10.npy", "a/2.npy", f"{decomposed}/monday/deep/é.npy"):
        put(tmp_path / name)
    strays = [".DS_Store", "a/Thumbs.db", "a/README.txt", "a/._2.npy", "README.md", "index.csv"]
    for name in strays:
        (tmp_path / name).write_bytes(b"\0stray")
    assert [source.path.name for source in find_labelled(tmp_path)] == ["2.npy", "10.npy", "é.npy"]
    assert labels(tmp_path) == ["a", "a", "véhicule"]


def test_a_folder_of_files_alone_is_one_class(tmp_path):
    put(tmp_path / "normal/1.npy", frames=2)
    assert labels(tmp_path / "normal") == ["normal"] * 2


def test_a_link_loop_and_an_empty_folder_are_errors(tmp_path):
    with pytest.raises(DataError, match="no data files"):
        labels(tmp_path)
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(DataError, match="links back"):
        labels(tmp_path)


def test_an_npz_brings_its_own_labels(tmp_path):
    np.savez(tmp_path / "a.npz", frames=np.ones((3, 4, 5, 6)), labels=[7.0, 8.0, 7.0])
    assert labels(tmp_path / "a.npz", window=1) == ["7", "8", "7"]
    assert labels(tmp_path / "a.npz", window=2) == list("777788887777")
    np.savez(tmp_path / "b.npz", frames=np.ones((3, 5, 6)), labels=[1, 2])
    with pytest.raises(DataError, match="3 frames but 2 labels"):
        labels(tmp_path / "b.npz")
    put(tmp_path / "c.npy")
    with pytest.raises(DataError, match="has no labels"):
        labels(tmp_path / "c.npy")


@pytest.mark.parametrize(
    "text",
    [
        "path,label,start,stop\nr/1.npy,up,1,3\nr/1.npy,down,4,\n",
        "\ufeffMy list\r\n\r\nLabel;Path;Start;Stop;Note\r\n"
        'up;r\\1.npy;1,0;3E+00;"a;b"\r\ndown;r/1.npy;4.0\r\n',
    ],
)
def test_a_list_labels_spans_of_a_recording(tmp_path, text):
    put(tmp_path / "r/1.npy", frames=6)
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert labels(tmp_path / "list.csv") == [None, "up", "up", None, "down", "down"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.npy,up,,", "line 2: there is no file"),
        ("1.npy,,,", "line 2: the label is empty"),
        ("1.npy,up,0.5,2", "line 2: .*'0.5'"),
        ("1.npy,up,3,2", "must come after"),
        ("1.npy,up,1,9", "has 6 frames"),
    ],
)
def test_a_bad_list_says_where(tmp_path, row, cause):
    put(tmp_path / "1.npy", frames=6)
    (tmp_path / "list.csv").write_text(f"path,label,start,stop\n{row}\n")
    with pytest.raises(DataError, match=cause):
        labels(tmp_path / "list.csv")


def test_inspect_counts_draws_and_names_a_corrupt_file(tmp_path):
    put(tmp_path / "data/a/1.npy", frames=7)
    put(tmp_path / "data/b/1.npy")
    (tmp_path / "data/b/2.png").write_bytes(b"not a picture")
    result = run("inspect", tmp_path / "data", "--json", "--sheet", tmp_path / "s.png", code=1)
    summary = json.loads(result.stdout)
    assert summary["classes"]["a"] == {"files": 1, "frames": 7, "shapes": [[1, 5, 6]]}
    assert (summary["scale"], summary["most"]) == ("magnitude", 209)
    assert "2.png" in result.stderr
    assert np.asarray(Image.open(tmp_path / "s.png")).std() > 0
