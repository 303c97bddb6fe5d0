"""Short versions of the scenarios in benchmarks/faults.py."""

import os
import subprocess

import pytest

import faults
from helpers import needs
from kaadar_export import export


@pytest.fixture(scope="module")
def slow_file(model, files):
    export(model, files / "slow.onnx", form="quadratic")
    return files / "slow.onnx"


def test_swaps_under_load_lose_nothing(onnx_file, other_onnx_file, chips, tmp_path):
    figures = faults.soak([onnx_file, other_onnx_file], chips, tmp_path, count=20_000, swaps=14)
    assert (figures["swaps"], figures["lost"], figures["wrong or out of order"]) == (14, 0, 0)
    assert figures["memory swing after ten swaps, MiB"] < 10


def test_good_messages_are_answered_among_bad_ones(onnx_file, chips):
    figures = faults.malformed(onnx_file, chips, count=2000)
    assert figures["bad ones refused"] == figures["good ones right"] == 2000


def test_two_hundred_producers(onnx_file, chips):
    assert faults.crowd(onnx_file, chips, each=5)["right"] == 1000


@pytest.mark.parametrize("max_age", [None, 0.01])
def test_overload_pushes_back_or_sheds_and_starves_nobody(slow_file, chips, max_age):
    figures = faults.overload(slow_file, chips, seconds=1, max_age=max_age)
    assert figures["shed" if max_age else "pushed back"] > 0
    assert (figures["shed"] == 0) == (max_age is None)
    assert figures["unaccounted"] == 0
    assert figures["memory growth, MiB"] < 100


def test_a_stream_goes_on_through_restarts(onnx_file, chips):
    figures = faults.restart(onnx_file, chips, count=6000, kills=2)
    assert (figures["right and in order"], figures["restarts"]) == (6000, 2)


@needs("ip", "iproute2")
def test_a_link_is_cut_and_restored(onnx_file):
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs the right to make network namespaces")
    figures = faults.cut_link(onnx_file, seconds=0)
    assert figures["decided"] == figures["sent"] == 102
    assert (figures["seen by the subscriber"] < 102) == (figures["messages it knows it missed"] > 0)
