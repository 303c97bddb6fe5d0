"""Model files and recordings of every format version open, and decide as they did when made."""

import numpy as np
import pytest

from helpers import (
    STORED,
    Extra,
    assert_decides_as_recorded,
    assert_decides_as_released,
    shared_data,
)
from kaadar import Classifier
from kaadar.model.card import CARD_VERSION
from kaadar.model.confidence import confidence
from kaadar.model.session import CONFIDENCE_NODES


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


def test_a_file_with_no_confidence_gets_the_usual_one():
    classifier = Classifier(STORED / "version-1.onnx")
    frames = np.random.default_rng(0).random((20, *classifier.card.input_shape), np.float32)
    *_, got, errors = classifier.score(frames, errors=True)
    assert got == pytest.approx(confidence(errors), rel=1e-4)


def test_the_nodes_that_give_it_are_those_of_their_source():
    onnx, parser = Extra("onnx"), Extra("onnx.parser")
    source = parser.parse_graph(CONFIDENCE_NODES.with_suffix(".onnxtxt").read_text())
    stored = onnx.load_from_string(CONFIDENCE_NODES.read_bytes()).graph
    assert onnx.printer.to_text(stored) == onnx.printer.to_text(source)
