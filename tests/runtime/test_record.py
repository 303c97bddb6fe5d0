"""Recording with no model, from the sources that a server has."""

import json
import re
import signal
import socket

import numpy as np
import pytest

from hands import performance
from helpers import KAADAR, run, spawn, wait_until
from kaadar import Client
from kaadar.files.front_ends import radar_of
from kaadar.files.layout import Layout, open_frames
from kaadar.motion.profiles import profiles_of
from kaadar.radar.description import FrontEnd
from kaadar.radar.maps import form_maps
from kaadar.stream.counting import RepetitionCounter
from kaadar_train.hand import RADAR, RATE, SETTINGS, Hand


@pytest.fixture
def record(tmp_path, cleanup):
    def start(label, *options):
        sockets = "--frames", f"ipc://{tmp_path}/f", "--decisions", f"ipc://{tmp_path}/d"
        process = spawn(*KAADAR, "record", tmp_path / "data", "--label", label, *sockets, *options)
        cleanup.callback(cleanup.enter_context(process).kill)
        assert any("frames on" in line for line in process.stderr)
        return process, sockets[1]

    return start


def finish(process):
    process.send_signal(signal.SIGINT)
    said = process.communicate()[0]
    assert process.returncode == 0
    return said


def test_raw_frames_are_counted_as_they_come_and_describe_themselves(
    record, gesture_file, tmp_path
):
    (settings := tmp_path / "profile.cfg").write_text(SETTINGS)
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        card = free.getsockname()
    process, _ = record("tap", "--radar", settings, "--dca1000", "{}:{}".format(*card))
    frames, sent = performance("tap", "tap", "tap")[0], 0
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        for number, part in enumerate(frames.reshape(-1, 512), 1):
            link.sendto(
                number.to_bytes(4, "little") + sent.to_bytes(6, "little") + bytes(part), card
            )
            if (sent := sent + part.nbytes) % frames[0].nbytes == 0:
                wait_until(
                    lambda n=sent: any(f.stat().st_size > n for f in tmp_path.rglob("*.npy")),
                    pause=0,
                )
    assert any("3 repetitions" in line for line in process.stderr)
    assert re.search(rf"wrote \S+/tap/\S+dca1000.npz: {len(frames)} frames", finish(process))
    (file,) = (tmp_path / "data" / "tap").iterdir()
    assert np.array_equal(np.load(file)["frames"], frames)
    assert radar_of(file) == RADAR
    events = json.loads(run("eval", gesture_file, tmp_path / "data", "--json").stdout)["events"]
    assert (events["hits"], events["false"]) == (3, 0)


def test_maps_keep_their_rate_and_a_restart_begins_a_new_file(record, tmp_path):
    process, endpoint = record("wischen ü")
    maps = form_maps(performance("swipe_left", "swipe_left")[0], FrontEnd(RADAR, 16))[:, 0]
    with Client(endpoint, "..a\n") as client:
        for seq, frame in enumerate(maps):
            client.send(frame, time=1e9 + seq / 25)
        client.restart()
        assert {each.state for each in client.stream(maps[:5])} == {"filling"}
    np.save(tmp_path / "more.npy", maps[:7].astype(np.float16))
    run("send", tmp_path / "more.npy", "--to", endpoint)
    assert "25 a second, 2 repetitions" in finish(process)
    found = []
    for file in sorted((tmp_path / "data" / "wischen ü").iterdir()):
        with open_frames(file, Layout()) as (part,):
            found.append((part.rows, part.row_shape, part.stated_rate))
    assert found == [(len(maps), (1, 16, 16), 25), (5, (1, 16, 16), None), (7, (1, 16, 16), None)]


def test_a_crash_loses_no_frame(record, chips, tmp_path):
    process, endpoint = record("car")
    with Client(endpoint) as client:
        list(client.stream(chips[:9]))
        client.status()
    process.kill()
    process.wait()
    (file,) = (tmp_path / "data" / "car").iterdir()
    assert np.array_equal(np.load(file)[:, 0], chips[:9])


def test_bad_labels_and_an_empty_recording_are_errors(record, tmp_path):
    for label in ("../up", ".hidden", "", "a\tb"):
        assert "a class's name" in run("record", tmp_path, "--label", label, code=1).stderr
    process, _ = record("nothing")
    process.terminate()
    assert "no frames came" in process.communicate()[1]
    assert list((tmp_path / "data").iterdir()) == []


def test_a_long_recording_is_counted_in_bounded_memory():
    front_end, counter = FrontEnd(RADAR, 16), RepetitionCounter()
    still, tap = (
        profiles_of(form_maps(frames, front_end), "magnitude")
        for frames in (Hand().rest(10), performance("tap")[0])
    )
    counts = []
    for profiles in [still, *[tap] * 100]:
        counter.add(profiles, front_end.map_shape)
        counts.append(counter.count(round(RATE)))
    assert counts == list(range(101))
    assert sum(map(len, counter._profiles)) < 5000
