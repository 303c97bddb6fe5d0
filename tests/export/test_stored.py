"""Files from every format version still open, and still decide as they did when they were made."""

import json

import numpy as np
import pytest

from helpers import ROOT, bars, run
from kaadar.card import CARD_VERSION
from kaadar_export import export
from kaadar_train import enroll
from kaadar_train.description import CHECKPOINT_VERSION

STORED = ROOT / "tests" / "stored"
VERSIONS = range(1, max(CARD_VERSION, CHECKPOINT_VERSION) + 1)


def assert_decides_as_recorded(model, recording):
    recorded = json.loads(np.load(recording)["decisions"].item())
    now = [
        json.loads(line) for line in run("predict", model, recording, "--json").stdout.splitlines()
    ]
    assert [each["label"] for each in now] == [each["label"] for each in recorded]
    assert [each["novelty"] for each in now] == pytest.approx(
        [each["novelty"] for each in recorded], abs=0.05, rel=0.05
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_stored_files_keep_their_meaning(version, tmp_path):
    stored = STORED / f"version-{version}"
    assert_decides_as_recorded(stored.with_suffix(".onnx"), stored.with_suffix(".npz"))
    export(stored.with_suffix(".kaa"), tmp_path / "again.onnx")
    assert_decides_as_recorded(tmp_path / "again.onnx", stored.with_suffix(".npz"))
    assert enroll(stored.with_suffix(".kaa"), bars(3, 5)[0][10:], "new").names[-1] == "new"
