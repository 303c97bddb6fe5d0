"""Short versions of the scenarios in benchmarks/pressure.py."""

import re

import numpy as np
import pytest

import pressure
from helpers import ROOT
from kaadar_export import export
from kaadar_train import train

CAP = int(re.search(r"MemoryMax=(\d+)M", (ROOT / "deploy/systemd/kaadar.service").read_text())[1])


@pytest.fixture
def long_windows(tmp_path):
    clips = np.random.default_rng(0).random((6, 24, 2, 32, 32))
    # Windows of images hold whole frames, and so are the largest.
    model = train(clips, np.arange(6) // 3, kind="image", window=24, recipe="steps=2")
    export(model, tmp_path / "long.onnx")
    return tmp_path / "long.onnx"


def test_two_producers_of_the_largest_messages_are_pushed_back(onnx_file, chips):
    figures = pressure.large_messages(onnx_file, chips, producers=2, each=200)
    assert figures["decided"] == figures["sent"]
    assert figures["peak MiB"] < CAP / 2


def test_more_of_them_are_refused_what_does_not_fit(onnx_file, chips):
    figures = pressure.large_messages(onnx_file, chips.astype("u1"), producers=12, each=80)
    assert 0 < figures["refused"] == figures["sent"] - figures["decided"]
    assert figures["peak MiB"] < CAP


def test_recorded_windows_stay_within_bounds(long_windows, tmp_path):
    assert pressure.recorded_windows(long_windows, tmp_path, streams=1500)["peak MiB"] < CAP / 2


def test_a_swap_to_windows_keeps_only_the_streams_that_fit(
    onnx_file, chips, tmp_path, long_windows
):
    figures = pressure.swap_to_windows(onnx_file, long_windows, chips, tmp_path, streams=2000)
    assert figures["streams"] == figures["limit"] < 2000
    assert figures["peak MiB"] < CAP / 2


def test_peers_that_never_read_hold_a_bounded_number_of_bytes(onnx_file, chips):
    figures = pressure.unread_errors(onnx_file, chips.astype("u1"), messages=1200)
    assert figures["dropped"] > 0
    assert figures["growth, MiB"] < 60


def test_a_flood_of_status_questions_is_answered_whole(onnx_file, chips):
    assert pressure.status_flood(onnx_file, chips)["answered"] == 200


def test_each_frame_counts_once_through_stalls_swaps_and_bad_peers(
    onnx_file, other_onnx_file, chips, tmp_path
):
    figures = pressure.soak([onnx_file, other_onnx_file], chips, tmp_path, seconds=4)
    faults = [
        figures[key] for key in ("never published", "published twice", "wrong", "unaccounted")
    ]
    assert (faults, figures["healthy"]) == ([0, 0, 0, 0], True)
    assert figures["resent"] > 0
    assert figures["peak MiB"] < CAP
