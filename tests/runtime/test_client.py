import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import zmq

from helpers import labels_of, nearest_of
from kaadar import Client, Subscriber
from kaadar.errors import KaadarError, NoAnswerError, RefusedError, SettingError


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("form", [np.asarray, list, iter, lambda frames: frames.astype(">f8")])
def test_streaming_gives_the_classifiers_decisions_in_order(server, classifier, chips, form):
    with Client(server.frames) as client:
        decisions = list(client.stream(form(chips)))
    assert [decision.seq for decision in decisions] == list(range(len(chips)))
    assert labels_of(decisions) == labels_of(classifier.classify(chips))


def test_a_live_source_gets_its_first_answer_before_it_is_asked_again(server, chips):
    asked = []
    source = (asked.append(index) or chips[index] for index in range(5))
    with Client(server.frames) as client:
        assert next(client.stream(source)).seq == 0
        assert asked == [0]


def test_an_abandoned_stream_leaves_no_answer_for_the_next_frame(server, chips):
    with Client(server.frames) as client:
        decisions = client.stream(iter(chips[:50]))
        next(decisions), next(decisions)
        assert client.classify(chips[-1], errors=True).errors.keys() >= {"truck"}
        assert client.classify(chips[-1]).nearest == "truck"


def test_a_late_answer_is_never_taken_for_the_next_frames(server, chips):
    with Client(server.frames, timeout=1) as client:
        client.classify(chips[0])
        with paused(server), pytest.raises(NoAnswerError):
            client.classify(chips[0])
        assert client.classify(chips[-1]).nearest == "truck"


def test_closing_delivers_all_that_was_sent(server, chips):
    with Client(server.frames) as client:
        for index in range(2000):
            client.send(chips[index % 200])
    with Client(server.frames) as client:
        assert client.status()["counters"]["decided"] == 2000


def test_a_script_that_forgets_to_close_still_delivers(server):
    script = f"import kaadar\nc = kaadar.Client({server.frames!r})\nc.send([[1] * 64] * 64)"
    subprocess.run([sys.executable, "-c", script], check=True)
    with Client(server.frames) as client:
        assert client.status()["counters"]["decided"] == 1


def test_closing_raises_with_the_number_undelivered(tmp_path, chips):
    client = Client(f"ipc://{tmp_path}/nobody", timeout=0.2)
    for chip in chips[:7]:
        client.send(chip)
    with pytest.raises(NoAnswerError, match="7 undelivered") as caught:
        client.close()
    assert caught.value.undelivered == 7
    with pytest.raises(KaadarError, match="closed"):
        client.send(chips[0])


def test_a_server_that_is_behind_pushes_back(server, chips):
    with Client(server.frames, timeout=1) as client:
        with paused(server), pytest.raises(NoAnswerError, match="256 undelivered"):
            [client.send(chips[0]) for _ in range(1000)]
        assert client.sync()["decided"] == 256


@pytest.mark.parametrize(
    ("frame", "cause"), [(np.ones((8, 8)), "1x8x8"), (np.full((64, 64), np.nan), "NaN")]
)
def test_a_producer_that_only_sends_learns_of_refusals(server, frame, cause):
    with pytest.raises(RefusedError, match=cause), Client(server.frames) as client:
        client.send(frame)


def test_a_refused_frame_raises_and_the_client_carries_on(server, chips):
    with Client(server.frames) as client:
        with pytest.raises(RefusedError, match="1x8x8") as caught:
            client.classify(np.ones((8, 8)))
        assert caught.value.code == "shape"
        with pytest.raises(RefusedError, match="limit is 16777216"):
            client.classify(np.ones((3000, 3000), np.float32))
        assert client.classify(chips[0]).nearest == "car"


def test_frames_sent_while_the_server_is_down_arrive_once_it_is_back(serve, chips, tmp_path):
    endpoints = {"frames": f"ipc://{tmp_path}/f", "decisions": f"ipc://{tmp_path}/d"}
    server = serve(**endpoints)
    with Client(server.frames) as client:
        client.send(chips[0])
        client.sync()
        server.process.kill()
        server.process.wait()
        for chip in chips[:3]:
            client.send(chip)
        serve(**endpoints)
        assert nearest_of(client.stream(chips[-2:])) == ["truck"] * 2
        assert client.sync()["decided"] == 5


def test_two_producers_with_one_name_do_not_mix(server, chips):
    with Client(server.frames, "mast") as first, Client(server.frames, "mast") as second:
        first.classify(chips[0])
        second.classify(chips[0])
        with pytest.raises(RefusedError, match="in use"):
            first.classify(chips[0])
        assert second.classify(chips[0]).seq == 1


def test_default_names_are_unique_and_bad_ones_are_refused_at_once(server):
    with Client(server.frames) as first, Client(server.frames) as second:
        assert first.name != second.name
    with pytest.raises(RefusedError, match="no '/'"):
        Client(server.frames, "a/b")
    with pytest.raises(SettingError, match="an endpoint looks like"):
        Client("127.0.0.1")


def test_the_wrong_socket_is_named(server, chips):
    with Client(server.decisions, timeout=2) as client, pytest.raises(KaadarError):
        client.classify(chips[0])


def test_zeromq_heartbeats_stay_off(server):
    with Client(server.frames) as client, Subscriber(server.decisions) as subscriber:
        for link in (client._connection._link, subscriber._feeds[0].link):
            assert (link.socket.get(zmq.HEARTBEAT_IVL), link.socket.tcp_keepalive) == (0, 1)
