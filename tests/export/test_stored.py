"""Checkpoints of every format version open, export, and decide as they did when made."""

import pytest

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
from kaadar_train.checkpoint.header import CHECKPOINT_VERSION


@pytest.mark.parametrize("version", range(1, CHECKPOINT_VERSION + 1))
def test_stored_checkpoints_keep_their_meaning(version, tmp_path):
    stored = STORED / f"version-{version}"
    save(load(stored.with_suffix(".kaa")), tmp_path / "again.kaa")
    export(tmp_path / "again.kaa", tmp_path / "again.onnx")
    assert_decides_as_recorded(tmp_path / "again.onnx", stored.with_suffix(".npz"))
    for model in (stored.with_suffix(".kaa"), tmp_path / "again.onnx"):
        assert enroll(model, bars(3, 5)[0][10:], "new").names[-1] == "new"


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
