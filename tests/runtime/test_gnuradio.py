import itertools
import shutil
import struct
import subprocess

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT, WINDOW, clip, labels_of, spawn, wait_until
from kaadar import Client, Subscriber
from kaadar.server.arrivals import Rejection, frame_format
from kaadar.server.sources.gnuradio import Framer

SYSTEM_PYTHON = "/usr/bin/python3"  # the one that distributions build GNU Radio for


LAYOUT = frame_format("uint8", (3, 5))


@given(st.integers(0, 14), st.lists(st.integers(1, 44).filter(lambda n: n % 15), min_size=2))
def test_pieces_of_frames_are_refused_wherever_they_begin(start, lengths):
    framer, items = Framer(LAYOUT), bytes(range(15)) * 4
    arrivals = [each for n in lengths for each in framer.feed(items[start : start + n])]
    assert all("vector length to 15" in each.error.message for each in arrivals)
    assert isinstance(framer.feed(items[:15])[0], Rejection) == bool(sum(lengths) % 15)


@given(st.lists(st.integers(1, 2500), max_size=5))
def test_whole_frames_are_numbered_on(counts):
    framer = Framer(LAYOUT)
    blocks = [block for count in counts for block in framer.feed(bytes(15 * count))]
    assert [block.seq + n for block in blocks for n in range(block.count)] == list(
        range(sum(counts))
    )
    assert all(len(block.data) == 15 * block.count for block in blocks)


def test_items_follow_a_swap_but_a_large_frame_never_passes_for_small_ones(
    serve, cleanup, live_file, motion_file, chips
):
    sink = cleanup.enter_context(zmq.Context.instance().socket(zmq.PUSH))
    sink.bind("tcp://127.0.0.1:*")
    options = ["--gnuradio", sink.last_endpoint.decode(), "--gnuradio-socket", "push"]
    server = serve(*options, "--gnuradio-type", "float32", model=live_file)
    with Subscriber(server.decisions) as subscriber, Client(server.frames) as client:
        sink.send(chips[0])
        assert subscriber.receive(10).nearest == "car"
        shutil.copy(motion_file, live_file)
        wait_until(lambda: client.status()["counters"]["swaps"])
        sink.send(chips[:3])
        assert "1x64x64" in wait_until(lambda: client.status()["problems"])[0]
        for frame in clip("closer", 100)[2:-2]:
            sink.send(frame)
        assert [subscriber.receive(10) for _ in range(WINDOW)][-1].nearest == "closer"
        assert client.status()["problems"] == []


def test_a_pub_key_is_skipped_and_a_tag_header_is_refused_by_name(serve, cleanup, chips):
    sink = cleanup.enter_context(zmq.Context.instance().socket(zmq.XPUB))
    sink.bind("tcp://127.0.0.1:*")
    server = serve("--gnuradio", sink.last_endpoint.decode(), "--gnuradio-type", "complex64")
    sink.recv()  # the server's subscription
    items = (chips[-1] * np.complex64(1j)).tobytes()
    with Subscriber(server.decisions) as subscriber, Client(server.frames) as client:
        sink.send(struct.pack("<HBQQ", 0x5FF0, 1, 0, 0) + items)
        assert "Pass Tags" in wait_until(lambda: client.status()["problems"])[0]
        sink.send_multipart([b"key", items])
        decision = subscriber.receive(timeout=10)
    assert (decision.stream, decision.seq, decision.nearest) == ("gnuradio", 1, "truck")


@pytest.fixture(scope="module")
def gnuradio():
    if subprocess.run(["sh", "-c", f"{SYSTEM_PYTHON} -c 'import gnuradio.zeromq'"]).returncode:
        pytest.skip("needs the gnuradio package")


@pytest.mark.usefixtures("gnuradio")
@pytest.mark.parametrize(("sink", "flags"), [("pub", []), ("push", ["--push"])])
def test_a_real_flowgraph(serve, classifier, chips, tmp_path, cleanup, sink, flags):
    frames, endpoint = chips[::10], f"ipc://{tmp_path}/sink"
    frames.tofile(tmp_path / "frames.f32")
    server = serve("--gnuradio", endpoint, "--gnuradio-socket", sink, "--gnuradio-type", "float32")
    with Subscriber(server.decisions) as subscriber:
        script = ROOT / "deploy/gnuradio/replay.py"
        command = [script, tmp_path / "frames.f32", "4096", "--to", endpoint, "--rate", "200"]
        cleanup.callback(cleanup.enter_context(spawn(SYSTEM_PYTHON, *command, *flags)).kill)
        got = labels_of(itertools.islice(subscriber, len(frames)))
    wanted = labels_of(classifier.classify(frames))
    # The file repeats, and a PUB sink starts wherever the connection happened to be made.
    assert got in [wanted[shift:] + wanted[:shift] for shift in range(len(wanted))]
