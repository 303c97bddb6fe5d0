import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import zmq

from helpers import labels_of, nearest_of, paused
from kaadar import Client
from kaadar.errors import HandshakeError, KaadarError, NoAnswerError, RefusedError, SettingError


@pytest.mark.parametrize("form", [np.asarray, list, iter, lambda frames: frames.astype(">f8")])
def test_streaming_gives_the_classifiers_decisions_in_order(face, server, classifier, chips, form):
    with face.Client(server.frames) as client:
        decisions = list(client.stream(form(chips)))
    assert [decision.seq for decision in decisions] == list(range(len(chips)))
    assert labels_of(decisions) == labels_of(classifier.classify(chips))


def test_streamed_frames_are_freed_without_the_cycle_collector(server, chips, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    alive = weakref.ref(frames := chips.copy())
    with Client(server.frames) as client:
        list(client.stream(frames))
        del frames
        assert alive() is None


def test_a_live_source_gets_its_first_answer_before_it_is_asked_again(face, server, chips):
    asked = []
    source = (asked.append(index) or chips[index] for index in range(5))
    with face.Client(server.frames) as client:
        assert next(client.stream(source)).seq == 0
        assert asked == [0]


def test_no_answer_waits_for_a_source_that_pauses(face, server, chips):
    all_seen, waited = threading.Event(), []

    def source():
        yield from chips[:10]
        waited.append(all_seen.wait(10))
        yield chips[10]

    with face.Client(server.frames) as client:
        for decision in client.stream(source()):
            if decision.seq == 9:
                all_seen.set()
    assert (waited, decision.seq) == ([True], 10)


@pytest.mark.parametrize("fault", ["raises", "gives text", "lists text"])
def test_the_frames_before_a_sources_error_are_all_answered(face, server, chips, fault):
    def source():
        yield from chips[:100]
        if fault == "raises":
            raise ValueError("the sensor has no numbers")
        yield "text"

    seqs = []
    with face.Client(server.frames) as client, pytest.raises(ValueError, match="numbers"):
        seqs.extend(d.seq for d in client.stream(list(source()) if "lists" in fault else source()))
    assert seqs == list(range(100))


def test_a_source_may_reuse_its_buffer_and_restart_between_clips(face, server, classifier, chips):
    buffer = np.empty_like(chips[0])

    def source():
        for clip in np.split(chips, 4):
            client.restart()
            for buffer[:] in clip:
                yield buffer

    with face.Client(server.frames) as client:
        decisions = list(client.stream(source()))
    assert [decision.seq for decision in decisions] == 4 * list(range(50))
    assert labels_of(decisions) == labels_of(classifier.classify(chips))


def test_a_source_that_was_left_mid_pause_can_be_streamed_again_with_nothing_lost(
    face, server, chips
):
    has_paused, goes_on = threading.Event(), threading.Event()

    def source():
        yield from chips[:5]
        has_paused.set()
        goes_on.wait(10)
        yield from chips[5:20]

    frames = source()
    with face.Client(server.frames) as client:
        first = client.stream(frames)
        next(first), next(first), has_paused.wait(10)
        first.close()
        threading.Timer(0.1, goes_on.set).start()
        assert [decision.seq for decision in client.stream(frames)] == list(range(5, 20))
        assert client.sync()["decided"] == 20


def test_an_abandoned_stream_leaves_no_answer_for_the_next_frame(face, server, chips):
    with face.Client(server.frames) as client:
        decisions = client.stream(iter(chips[:50]))
        next(decisions), next(decisions)
        assert client.classify(chips[-1], errors=True).errors.keys() >= {"truck"}
        assert client.classify(chips[-1]).nearest == "truck"


def test_a_late_answer_is_never_taken_for_the_next_frames(face, server, chips):
    with face.Client(server.frames, timeout=1) as client:
        client.classify(chips[0])
        with paused(server), pytest.raises(NoAnswerError):
            client.classify(chips[0])
        assert client.classify(chips[-1]).nearest == "truck"


def test_closing_delivers_all_that_was_sent(face, server, chips):
    with face.Client(server.frames) as client:
        for index in range(2000):
            client.send(chips[index % 200])
    with face.Client(server.frames) as client:
        assert client.status()["counters"]["decided"] == 2000


def test_a_script_that_forgets_to_close_still_delivers(server):
    script = f"import kaadar\nc = kaadar.Client({server.frames!r})\nc.send([[1] * 64] * 64)"
    subprocess.run([sys.executable, "-c", script], check=True)
    with Client(server.frames) as client:
        assert client.status()["counters"]["decided"] == 1


def test_closing_raises_with_the_number_undelivered(face, tmp_path, chips):
    client = face.Client(f"ipc://{tmp_path}/nobody", timeout=0.2)
    for chip in chips[:7]:
        client.send(chip)
    with pytest.raises(NoAnswerError, match="7 undelivered") as caught:
        client.close()
    assert caught.value.undelivered == 7
    with pytest.raises(KaadarError, match="closed"):
        client.send(chips[0])


def test_a_server_that_is_behind_pushes_back(face, server, chips):
    with face.Client(server.frames, timeout=1) as client:
        with paused(server), pytest.raises(NoAnswerError, match="256 undelivered"):
            [client.send(chips[0]) for _ in range(1000)]
        assert client.sync()["decided"] == 256


@pytest.mark.parametrize(
    ("frame", "cause"), [(np.ones((8, 8)), "1x8x8"), (np.full((64, 64), np.nan), "NaN")]
)
def test_a_producer_that_only_sends_learns_of_refusals(face, server, frame, cause):
    with pytest.raises(RefusedError, match=cause), face.Client(server.frames) as client:
        client.send(frame)


def test_a_refused_frame_raises_and_the_client_carries_on(face, server, chips):
    with face.Client(server.frames) as client:
        with pytest.raises(RefusedError, match="1x8x8") as caught:
            client.classify(np.ones((8, 8)))
        assert caught.value.code == "shape"
        with pytest.raises(RefusedError, match="limit is 2100000"):
            client.classify(np.ones((3000, 3000), np.float32))
        assert client.classify(chips[0]).nearest == "car"


def test_frames_sent_while_the_server_is_down_arrive_once_it_is_back(face, serve, chips, tmp_path):
    endpoints = {"frames": f"ipc://{tmp_path}/f", "decisions": f"ipc://{tmp_path}/d"}
    server = serve(**endpoints)
    with face.Client(server.frames) as client:
        client.send(chips[0])
        client.sync()
        server.process.kill()
        server.process.wait()
        for chip in chips[:3]:
            client.send(chip)
        serve(**endpoints)
        assert nearest_of(client.stream(chips[-2:])) == ["truck"] * 2
        assert client.sync()["decided"] == 5


def test_a_live_sensor_can_drop_its_oldest_frames_while_the_server_is_away(
    face, serve, chips, tmp_path
):
    endpoints = {"frames": f"ipc://{tmp_path}/f", "decisions": f"ipc://{tmp_path}/d"}
    with face.Client(endpoints["frames"], "mast", drop_oldest=True) as client:
        for _ in range(1000):
            client.send(chips[0])
        assert client.dropped == 1000 - 256
        with face.Subscriber(serve(**endpoints).decisions) as subscriber:
            assert client.sync()["decided"] == 256
            assert [subscriber.receive(10).seq for _ in range(256)] == list(range(744, 1000))


def test_a_dropping_sensor_accounts_for_every_frame_through_a_stall(face, server, chips):
    with face.Client(server.frames, "mast", drop_oldest=True) as client:
        client.classify(chips[0])
        with paused(server):
            for _ in range(2000):
                client.send(chips[0])
        assert client.sync()["decided"] + client.dropped == 2001
        assert client.status()["streams"]["mast"]["lost"] == client.dropped == 2000 - 512


def test_two_producers_with_one_name_do_not_mix(face, server, chips):
    with face.Client(server.frames, "mast") as first, face.Client(server.frames, "mast") as second:
        first.classify(chips[0])
        second.classify(chips[0])
        with pytest.raises(RefusedError, match="in use"):
            first.classify(chips[0])
        assert second.classify(chips[0]).seq == 1


def test_default_names_are_unique_and_bad_ones_are_refused_at_once(face, server):
    with face.Client(server.frames) as first, face.Client(server.frames) as second:
        assert first.name != second.name
    with pytest.raises(RefusedError, match="no '/'"):
        face.Client(server.frames, "a/b")
    with pytest.raises(SettingError, match="an endpoint looks like"):
        face.Client("127.0.0.1")


def test_the_wrong_socket_is_named(face, server, chips):
    with (
        face.Client(server.decisions) as client,
        pytest.raises(HandshakeError, match="kind of socket"),
    ):
        client.classify(chips[0])


def test_zeromq_heartbeats_stay_off(face, server):
    with face.Client(server.frames) as client, face.Subscriber(server.decisions) as subscriber:
        for link in (client._connection.link, subscriber._servers[0].link):
            assert (link.socket.get(zmq.HEARTBEAT_IVL), link.socket.tcp_keepalive) == (0, 1)
