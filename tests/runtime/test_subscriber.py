import signal
from itertools import islice

import numpy as np
import pytest

from helpers import labels_of, wait_until
from kaadar import Client, Subscriber
from kaadar.errors import NoAnswerError


def test_nothing_sent_after_subscribing_slips_by(face, server, chips):
    with face.Client(server.frames) as client:
        for _ in range(25):
            with face.Subscriber(server.decisions) as subscriber:
                assert client.classify(chips[0]) == subscriber.receive(timeout=10)


def test_a_stream_filter_takes_whole_names_and_sees_no_gaps(face, server, chips):
    with face.Subscriber(server.decisions, stream="mast") as subscriber:
        for name in ("mast-2", "mast"):
            with face.Client(server.frames, name) as client:
                list(client.stream(chips[:3]))
        assert [decision.stream for decision in islice(subscriber, 3)] == ["mast"] * 3
        assert (subscriber.missed, subscriber.receive(timeout=0)) == (0, None)


def test_a_late_subscriber_learns_the_current_label_and_then_its_changes(face, server, chips):
    with face.Client(server.frames, "mast") as client:
        list(client.stream(chips[40:60]))
        with face.Subscriber(server.decisions, events=True) as subscriber:
            list(client.stream(chips[-10:]))
            events = list(islice(subscriber, 2))
    assert labels_of(events) == ["carrier", "truck"]
    assert [event.previous for event in events] == ["car", "carrier"]


def test_a_slow_subscriber_knows_exactly_how_much_it_missed(face, serve, tmp_path):
    server, sent, received = serve(decisions=f"ipc://{tmp_path}/d"), 8000, []
    frame = np.zeros((64, 64), np.uint8)
    with face.Subscriber(server.decisions) as subscriber, face.Client(server.frames) as client:
        for _ in range(sent):
            client.classify(frame)

        def all_accounted_for():
            received.extend(iter(lambda: subscriber.receive(timeout=0), None))
            return len(received) + subscriber.missed >= sent

        wait_until(all_accounted_for)
        assert 0 < subscriber.missed == sent - len(received)


def test_one_subscriber_sees_the_streams_of_two_servers(face, serve, chips):
    servers = [serve(), serve()]
    with face.Subscriber([server.decisions for server in servers]) as subscriber:
        for name, server in zip("ab", servers, strict=True):
            with face.Client(server.frames, name) as client:
                list(client.stream(chips[:4]))
        assert sorted(decision.stream for decision in islice(subscriber, 8)) == list("aaaabbbb")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_server_is_noticed_and_its_successor_is_a_reset(face, serve, chips, tmp_path, fault):
    endpoints = {"frames": f"ipc://{tmp_path}/f", "decisions": f"ipc://{tmp_path}/d"}
    server = serve(**endpoints)
    with (
        face.Subscriber(server.decisions) as subscriber,
        face.Client(server.frames, "mast") as client,
    ):

        def is_alive():
            assert subscriber.receive(timeout=0.05) is None
            return subscriber.alive[server.decisions]

        assert client.classify(chips[0]) == subscriber.receive(timeout=10)
        server.process.send_signal(fault)
        try:
            wait_until(lambda: not is_alive())
        finally:
            server.process.kill()
            server.process.wait()
        serve(**endpoints)
        wait_until(is_alive)
        assert client.classify(chips[0]) == subscriber.receive(timeout=10)
        assert (subscriber.resets, subscriber.missed) == (1, 0)


def test_no_server_at_all_is_an_error_but_one_of_two_is_not(face, server, tmp_path):
    nobody = f"ipc://{tmp_path}/nobody"
    with pytest.raises(NoAnswerError, match="nobody"):
        face.Subscriber(nobody, timeout=0.2)
    with face.Subscriber(server.decisions, nobody, timeout=1) as subscriber:
        assert subscriber.alive == {server.decisions: True, nobody: False}


def test_a_sensor_that_dies_loses_its_label_for_old_and_new_subscribers(face, server, chips):
    with (
        face.Subscriber(server.decisions, events=True) as early,
        Client(server.frames, "mast") as client,
    ):
        list(client.stream(chips[:10]))
        label, silence = early.receive(10), early.receive(10)
        assert (label.label, label.silent) == ("car", False)
        assert (silence.state, silence.previous, silence.silent) == ("unknown", "car", True)
        stream = client.status()["streams"]["mast"]
        assert (stream["label"], stream["silent"]) == (None, True)
    with face.Subscriber(server.decisions, events=True) as late:
        assert late.receive(0) is None


@pytest.mark.parametrize("stream", [None, "mast"])
def test_losses_are_counted_though_their_stream_has_expired(serve, tmp_path, stream):
    server, received = serve("--idle", "0.5", decisions=f"ipc://{tmp_path}/d"), []
    with Subscriber(server.decisions, stream=stream) as subscriber:
        with Client(server.frames, "mast") as client:
            for _ in range(8000):
                client.classify(np.zeros((64, 64), np.uint8))
            wait_until(lambda: not client.status()["streams"])

        def all_accounted_for():
            received.extend(iter(lambda: subscriber.receive(timeout=0), None))
            return len(received) + subscriber.missed >= 8000

        wait_until(all_accounted_for)
        assert 0 < subscriber.missed == 8000 - len(received)


def test_an_events_subscriber_that_fell_behind_learns_the_true_label(serve, chips, tmp_path):
    server, believed = serve(decisions=f"ipc://{tmp_path}/d"), []
    flicker = np.tile((chips[[0, 0, 0, 199, 199, 199]] * 50).astype(np.uint8), (4000, 1, 1))
    with Subscriber(server.decisions, events=True) as subscriber, Client(server.frames) as client:
        list(client.stream(flicker))

        def believes_tank():
            list(client.stream(chips[100:110]))
            believed.extend(iter(lambda: subscriber.receive(timeout=0), None))
            return believed[-1].label == "tank"

        list(client.stream(chips[100:110]))
        wait_until(believes_tank)
        assert subscriber.missed > 0
