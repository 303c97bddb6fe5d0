import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from helpers import WINDOW, Extra, clip, nearest_of
from kaadar import Classifier
from kaadar.errors import FrameError, ModelError
from kaadar.model.card import CARD_KEY, Intake
from kaadar.model.frames import prepare

onnx = Extra("onnx")


def test_novelty_is_the_least_error_over_its_threshold(classifier, chips):
    card = classifier.card
    for decision in classifier.classify(chips[::20], errors=True):
        assert decision.nearest == min(decision.errors, key=decision.errors.get)
        threshold = card.thresholds[card.classes.index(decision.nearest)]
        assert decision.novelty == pytest.approx(decision.errors[decision.nearest] / threshold)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda frames: frames.astype(">f4"),
        lambda frames: frames.astype(float),
        np.asfortranarray,
        lambda frames: frames.repeat(2, axis=2)[:, :, ::2],
        lambda frames: frames * np.complex64(1j),
        lambda frames: frames[:, None],
        lambda frames: np.pad(frames, [(0, 0), (7, 8), (3, 3)], constant_values=np.nan),
        lambda frames: frames.tolist(),
    ],
)
def test_the_same_values_give_the_same_decision_in_any_form(classifier, chips, disguise):
    plain, other = (classifier.classify(frames) for frames in (chips[::25], disguise(chips[::25])))
    assert [(d.label, d.novelty) for d in other] == [(d.label, d.novelty) for d in plain]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_frame_that_is_not_finite_is_refused_alone(classifier, chips, value):
    frames = chips[:3].astype(float)
    frames[1, 5, 5] = value
    before, bad, after = classifier.classify(frames)
    assert (bad.state, bad.nearest, bad.novelty) == ("refused", None, None)
    assert "NaN or infinity" in bad.reason
    assert nearest_of([before, after]) == ["car", "car"]


def test_minus_infinity_is_the_floor_in_decibels():
    frames = np.array([[[-np.inf, -30], [-10, -20]], [[-np.inf] * 2] * 2], np.float32)
    ready, spoiled = prepare(frames, Intake(shape=(1, 2, 2), scale="db"))
    assert ready.reshape(2, 4).tolist() == [[-30, -30, -10, -20], [0, 0, 0, 0]]
    assert spoiled == []
    assert np.isneginf(frames[0, 0, 0])  # the caller's array is untouched


def test_a_wrong_shape_gives_both_shapes(classifier):
    with pytest.raises(FrameError, match=r"1x48x64.*1x64x64 or larger"):
        classifier.classify(np.ones((2, 48, 64)))
    with pytest.raises(FrameError, match=r"frame\[None\]"):
        classifier.classify(np.ones((64, 64)))
    with pytest.raises(FrameError, match="numbers"):
        classifier.classify([[["a"]]])
    assert classifier.classify([]) == classifier.classify(np.ones((0, 64, 64))) == []


def test_without_size_a_larger_frame_is_an_error(motion_file):
    with pytest.raises(FrameError, match=r"1x17x16.*1x16x16$"):
        Classifier(motion_file).stream().push(np.ones((17, 16)))


def test_a_stream_fills_its_window_and_then_announces_once(motion_file):
    stream, states, events = Classifier(motion_file).stream("hand"), [], []
    for frame in clip("closer", seed=100):
        states.append(stream.push(frame).state)
        events += stream.events
    assert states[: WINDOW - 1] == ["filling"] * (WINDOW - 1)
    assert "filling" not in states[WINDOW - 1 :]
    assert [(event.stream, event.label) for event in events] == [("hand", "closer")]
    assert stream.label == "closer"


def test_clips_along_a_first_axis_get_one_decision_each(motion_file):
    clips = np.stack([clip("further", 100), clip("closer", 101)])[:, 2:-2, None]
    assert nearest_of(Classifier(motion_file).classify(clips)) == ["further", "closer"]


def _rewritten(path, change):
    graph = onnx.load(path)
    change(graph)
    return graph.SerializeToString()


def _newer(graph):
    entry = next(entry for entry in graph.metadata_props if entry.key == CARD_KEY)
    entry.value = json.dumps({"version": 99})


def _damaged(graph):
    weights = max(
        (a.t for node in graph.graph.node for a in node.attribute), key=lambda t: t.ByteSize()
    )
    values = onnx.numpy_helper.to_array(weights)
    weights.CopyFrom(onnx.numpy_helper.from_array(values[::-1], weights.name))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda path: path.read_bytes()[:5000], "not a whole ONNX file"),
        (lambda path: b"", "not a whole ONNX file"),
        (lambda path: _rewritten(path, lambda g: g.ClearField("metadata_props")), "no kaadar card"),
        (lambda path: _rewritten(path, _newer), "format version 99"),
        (lambda path: _rewritten(path, _damaged), "fails its self-check"),
    ],
)
def test_a_bad_model_file_is_named_with_its_fault(onnx_file, tmp_path, content, cause):
    (tmp_path / "bad.onnx").write_bytes(content(onnx_file))
    with pytest.raises(ModelError, match=f"bad.onnx.*{cause}"):
        Classifier(tmp_path / "bad.onnx")


def test_telemetry_is_off_before_onnxruntime_is_imported():
    spy = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and print(os.environ.get('ORT_DISABLE_TELEMETRY')))\n"
        "from kaadar import Classifier"
    )
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", spy], env=environment).split() == [b"1"]


def test_a_model_starts_no_threads(onnx_file):
    before = psutil.Process().num_threads()
    loaded = Classifier(onnx_file)
    loaded.classify(np.ones((4, 64, 64)))
    assert psutil.Process().num_threads() <= before
