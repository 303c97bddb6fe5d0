"""Checkpoints of every format version open, export, and decide as they did when made."""

import json

import pytest
import safetensors.numpy
from safetensors import safe_open

from helpers import (
    STORED,
    assert_decides_as_recorded,
    assert_decides_as_released,
    bars,
    shared_data,
)
from kaadar.model.card import CARD_VERSION
from kaadar_export import enroll, export
from kaadar_train import load, save
from kaadar_train.checkpoint.header import CHECKPOINT_VERSION, KEY


@pytest.mark.parametrize("version", range(1, CHECKPOINT_VERSION + 1))
def test_stored_checkpoints_keep_their_meaning(version, tmp_path):
    stored = STORED / f"version-{version}"
    save(load(stored.with_suffix(".kaa")), tmp_path / "again.kaa")
    export(tmp_path / "again.kaa", tmp_path / "again.onnx")
    assert_decides_as_recorded(tmp_path / "again.onnx", stored.with_suffix(".npz"))
    for model in (stored.with_suffix(".kaa"), tmp_path / "again.onnx"):
        assert enroll(model, bars(3, 5)[0][10:], "new").names[-1] == "new"


def test_a_stored_recipe_opens_though_a_new_one_could_not_have_its_values(tmp_path):
    with safe_open(STORED / "version-1.kaa", "numpy") as file:
        header = json.loads(file.metadata()[KEY])
    header["parts"]["recipe"] |= {"ridge": 2000.0, "shift_rows": 1.5, "rate": 20.0, "gain": 2.0}
    tensors = safetensors.numpy.load_file(STORED / "version-1.kaa")
    safetensors.numpy.save_file(tensors, tmp_path / "odd.kaa", {KEY: json.dumps(header)})
    export(tmp_path / "odd.kaa", tmp_path / "odd.onnx")
    assert_decides_as_recorded(tmp_path / "odd.onnx", STORED / "version-1.npz")
    taught = enroll(tmp_path / "odd.onnx", bars(3, 5)[0][10:], "new", force=True)
    assert taught.gallery.settings.ridge == 2000


@pytest.mark.parametrize("version", range(2, CARD_VERSION + 1))
def test_stored_model_files_can_be_taught(version, tmp_path):
    stored = STORED / f"version-{version}"
    taught = enroll(stored.with_suffix(".onnx"), bars(3, 5)[0][10:], "new")
    export(enroll(taught, remove="new"), tmp_path / "again.onnx")
    assert_decides_as_recorded(tmp_path / "again.onnx", stored.with_suffix(".npz"))


@pytest.mark.parametrize("name", ["mstar", "gestures"])
def test_released_checkpoints_keep_their_meaning(name, tmp_path):
    export(shared_data(f"../released/{name}.kaa"), tmp_path / "again.onnx")
    assert_decides_as_released(tmp_path / "again.onnx", name)
