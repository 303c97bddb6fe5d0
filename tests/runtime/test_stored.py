"""Model files and recordings of every format version open, and decide as they did when made."""

import pytest

from helpers import STORED, assert_decides_as_recorded, assert_decides_as_released, shared_data
from kaadar.model.card import CARD_VERSION


@pytest.mark.parametrize("version", range(1, CARD_VERSION + 1))
def test_stored_model_files_keep_their_meaning(version):
    assert_decides_as_recorded(
        STORED / f"version-{version}.onnx", STORED / f"version-{version}.npz"
    )


@pytest.mark.parametrize("name", ["mstar", "gestures"])
def test_released_model_files_keep_their_meaning(name):
    assert_decides_as_released(shared_data(f"../released/{name}.onnx"), name)


def test_a_released_recording_replays_as_it_was_decided():
    (recording,) = shared_data("../released/recording").iterdir()
    assert_decides_as_recorded(shared_data("../released/mstar.onnx"), recording)
