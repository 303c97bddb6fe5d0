import itertools
import struct
import subprocess

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT, labels_of, spawn, wait_until
from kaadar import Client, Subscriber
from kaadar.server.arrivals import frame_format
from kaadar.server.sources.gnuradio import Reassembler

SYSTEM_PYTHON = "/usr/bin/python3"  # the one that distributions build GNU Radio for


@given(st.lists(st.integers(0, 600), max_size=12))
def test_frames_are_reassembled_from_any_pieces(cuts):
    items, reassembler = (
        np.arange(150, dtype=np.float32).tobytes(),
        Reassembler(frame_format("float32", (3, 5))),
    )
    pieces = [items[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(items)])]
    blocks = [block for piece in pieces for block in reassembler.feed(piece)]
    assert b"".join(each.data for each in blocks) == items
    assert [each.seq + i for each in blocks for i in range(each.count)] == list(range(10))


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
    assert (decision.stream, decision.seq, decision.nearest) == ("gnuradio", 0, "truck")


@pytest.fixture(scope="module")
def gnuradio():
    if subprocess.run(["sh", "-c", f"{SYSTEM_PYTHON} -c 'import gnuradio.zeromq'"]).returncode:
        pytest.skip("needs the gnuradio package")


@pytest.mark.usefixtures("gnuradio")
@pytest.mark.parametrize(("sink", "flags"), [("pub", []), ("push", ["--push", "--unframed"])])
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
